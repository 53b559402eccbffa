import json
import random

import pytest

from redact import Request
from tests.support.records import compared, fold, found, response
from tests.support.tokens import Tokens

TOKENS = Tokens()


def typed(media_type):
    return lambda text: response(text.encode(), ("Content-Type", media_type))


XML, CSV, TEXT, NDJSON = map(typed, ("application/xml", "text/csv", "text/plain", "application/x-ndjson"))


def page(body):
    return typed("text/html")(f"<!doctype html><title>Shop</title><body>{body}")


def header(name, value):
    return response(b"", (name, value))


def typed_item(prefix, namespace, instance="http://www.w3.org/2001/XMLSchema-instance"):
    return XML(f'<a xmlns:i="{instance}" xmlns:{prefix}="{namespace}"><b i:type="{prefix}:Book"/></a>')


def items(*numbers):
    return [{"id": number, "size": number % 3, "price": 10 * number} for number in numbers]


@pytest.mark.parametrize(
    ("primary", "candidate", "expected"),
    [
        (items(1, 2, 3), items(1, 9, 2, 3), [("added", "$[*]")]),
        (items(1, 2, 3), items(2, 3), [("removed", "$[*]")]),
        (items(1, 2, 3), items(3, 1, 2), [("order", "$")]),
        (items(1, 2, 3), [*items(3, 1), {"id": 2, "size": 2, "price": 0}], [("value", "$[*].price"), ("order", "$")]),
        ([1, 1, 2], [1, 2, 2], [("value", "$[*]")]),
        (*({"at": f"2020-01-01T00:00:00.00000000{n}Z"} for n in (1, 2)), [("value", "$.at")]),
        ({"n": 2**63}, {"n": 2**63 + 1}, [("value", "$.n")]),
        ({"by": {"1001": 1, "1002": 1}}, {"by": {"1001": 2, "1002": 2}}, [("value", "$.by.*")]),
        (dict.fromkeys("abcde", 1), {"a": 1}, [("removed", "$.*")]),
        (NDJSON('{"a":1}\n{"a":2}\n'), NDJSON('{"a": 1}\n{"a": 2}'), []),
        (NDJSON('{"a":1}\n{"a":2}\n'), NDJSON('{"a":1}\n{"a":3}\n'), [("value", "$.a")]),
        (TEXT('{"a": 1, "b": 2}'), TEXT('{"b":2,"a":1}'), []),
        (XML('<a x="1" y="2"><b>1</b></a>'), XML("<?xml version='1.0'?>\n<a y='2' x='1'>\n <b>1</b>\n</a>"), []),
        (XML('<p:a xmlns:p="u"><p:b/></p:a>'), XML('<a xmlns="u"><b></b></a>'), []),
        (XML('<a><b n="1">x</b></a>'), XML('<a><b n="2">x</b></a>'), [("value", "xml:/a/b/@n")]),
        (XML("<a><b>1</b><b>2</b></a>"), XML("<a><b>0</b><b>1</b><b>2</b></a>"), [("added", "xml:/a/b")]),
        (XML("<a><b/><c/></a>"), XML("<a><c/><b/></a>"), [("order", "xml:/a")]),
        (XML("<a><b/><c/></a>"), XML("<a><c/><b/><d/></a>"), [("order", "xml:/a"), ("added", "xml:/a/d")]),
        (typed_item("p", "urn:shop"), typed_item("q", "urn:shop"), []),
        (typed_item("p", "urn:shop"), typed_item("p", "urn:other"), [("value", "xml:/a/b/@type")]),
        (*(XML(f'<a xmlns:p="{space}" p:n="1"/>') for space in "uv"), [("value", "xml:/a/@xmlns.n")]),
        (b'{"open":true}', b'{"open":false,"open":true}', [("type", "$.open")]),
        (b'[{"a":1,"a":1}]', b'[{"a":[1,1]}]', [("type", "$[*].a")]),
        (b'{"a":1,"b":":"}', b'{"a":0,"a":1,"b":"\\u003a"}', [("type", "$.a")]),
        (b'{"a":1,"a":3}', b'{"a":2,"a":3}', [("value", "$.a[*]")]),
        (b'{"a":1,"a":3}', b'{"a": 1, "a": 3}', []),
        (NDJSON('{"a":1}\n{"a":2}'), NDJSON('{"a":1}\n{"a":0,"a":2}'), [("type", "$.a")]),
        (TEXT("a\nb\n"), TEXT("a\r\nc\r\n"), [("value", "body"), ("format", "body")]),
        (XML("<a>1"), XML("<a>2"), [("value", "body")]),
        (CSV("id,size\n1,2\n3,4\n"), CSV('id,size\r\n1,"2"\r\n3,4'), []),
        (CSV("id,size\n1,2\n3,4\n"), CSV("id,size\n1,2\n3,5\n"), [("value", "csv.size")]),
        (CSV("id,size\n1,2\n3,4\n"), CSV("id,size\n0,9\n1,2\n3,4\n"), [("added", "csv.*")]),
        (CSV("id,size\n1,2\n"), CSV("id\n1\n"), [("removed", "csv.size")]),
        (TEXT("one\ntwo\n"), TEXT("zero\none\ntwo\n"), [("added", "body")]),
        (TEXT("one\ntwo\nthree"), TEXT("zero\none\nthree"), [("value", "body")]),
        (page("<p class='a b'>Hi  there</p>"), page('\n<p class="b a">Hi there\n</p>'), []),
        (page("<p>Hi <b>there</b></p>"), page("<div><span>Hi there</span></div>"), [("markup", "html:*")]),
        (page("<main><p>Sum: 5</p></main>"), page("<main><p>Sum: 6</p></main>"), [("value", "html:main p")]),
        (page("<nav><a href=/a>Go</a></nav>"), page("<nav><a href=/b>Go</a></nav>"), [("value", "html:nav a")]),
        (
            page("<form><input name=a><input name=b></form>"),
            page("<form><input name=a></form>"),
            [("removed", "html:form"), ("markup", "html:*")],
        ),
        (header("Content-Type", "text/html;charset=UTF-8"), header("content-type", 'text/html; charset="utf-8"'), []),
        (header("Content-Type", "text/html"), header("Content-Type", "text/plain"), [("value", "header.content-type")]),
        (header("Vary", "Accept, Cookie"), header("Vary", "cookie,accept"), []),
        (header("Set-Cookie", "a=1; Path=/; Secure"), header("Set-Cookie", "a=1; secure; path=/"), []),
        (header("Location", "http://shop.test/a?x=1&y=2"), header("Location", "/a?y=2&x=1"), []),
        (
            header("Location", "https://shop.test/a"),
            header("Location", "http://shop.test/a"),
            [("value", "header.location")],
        ),
        (header("Location", "//shop.test/a"), header("Location", "//other.test/a"), [("value", "header.location")]),
        ({"headers": {"Accept": "*/*"}}, {"headers": {"Accept": "*/*", "X-Mirror": "1"}}, []),
        ({"error": "No such order"}, {"error": "We found no such order"}, [("wording", "$.error")]),
        ({"error": "expired"}, {"error": "revoked"}, [("value", "$.error")]),
        ({"message": "Failed with E_LIMIT"}, {"message": "Failed with E_FUNDS"}, [("value", "$.message")]),
        ({"message": "Refund approved"}, {"message": "Refund denied"}, [("value", "$.message")]),
        *(
            ({"message": old}, {"message": new}, [("value", "$.message")])
            for old, new in (
                ("The balance is $50", "The balance is -$50"),
                ("50 exceeds the limit of 100", "100 exceeds the limit of 50"),
                ("The limit is 5 kg", "The limit is 5 lb"),
                ("It must be at least 5", "It must be at most 5"),
                ("Failed: card-declined", "Failed: card-expired"),
            )
        ),
        (
            *({"results": [{"title": f"A {colour} hat"}]} for colour in ("red", "blue")),
            [("value", "$.results[*].title")],
        ),
        (*(response({"state": state}, status=409) for state in ("In transit", "Delivered")), [("value", "$.state")]),
        ({"pull_request_id": "17"}, {"pull_request_id": "18"}, [("value", "$.pull_request_id")]),
        (*({"preset_id": 1234567890123456789 + n} for n in (0, 1)), [("value", "$.preset_id")]),
        (*({"valid_until": f"2099-01-01T00:00:0{n}Z"} for n in (0, 1)), [("value", "$.valid_until")]),
        (*(header("Set-Cookie", f"test=checkout_variant_{n}") for n in (1, 2)), [("value", "cookie.test")]),
        (*([{"rule": "age", "ok": ok}, {"rule": "kyc", "ok": not ok}] for ok in (True, False)), [("value", "$[*].ok")]),
        (*({name: sort(1) for name in "abcdefghi"} for sort in (int, str)), [("type", "$.*")]),
        (page("<table><tr><td>50<td></table>"), page("<table><tr><td><td>50</table>"), [("order", "html:table")]),
        (page("<table><tr><td>50</table>"), page("<table><tr><td><td>50</table>"), [("markup", "html:*")]),
        (XML("<a>x <b/></a>"), XML("<a><b/> x</a>"), [("order", "xml:/a")]),
        ({"title": "Blue kettle"}, {"title": "Red kettle"}, [("value", "$.title")]),
    ],
    ids=lambda value: ascii(getattr(value, "body", value))[:40],
)
def test_meaning(primary, candidate, expected):
    report = fold([compared(primary, candidate, target=Request("GET", "/", [("Host", "shop.test")]))])
    assert found(report) == expected
    assert report.counts.matched == (not expected)


@pytest.mark.parametrize("make", [lambda n: n, lambda n: n % 7, lambda n: items(n)[0], lambda n: [n, "a"]])
def test_one_element_more_among_ten_thousand_is_one_difference(make):
    before = [make(number) for number in range(10_000)]
    [difference] = compared(before, [*before[:17], make(-10), *before[17:]]).record.comparison.differences
    assert (difference.kind, difference.count) == ("added", 1)


def test_two_insertions_among_repeated_values_are_no_reordering():
    before = random.Random(1).choices(range(10), k=3000)
    assert found(fold([compared(before, [*before[:20], 4, *before[20:2500], 3, *before[2500:]])])) == [
        ("added", "$[*]")
    ]


@pytest.mark.long
def test_ten_thousand_shuffled_elements_with_fresh_ids_differ_only_in_order():
    before, after = ([item | {"trace_id": TOKENS.hex()} for item in items(*range(10_000))] for _ in "ab")
    random.Random(1).shuffle(after)
    assert found(fold([compared(before, after)])) == [("order", "$")]


@pytest.mark.long
def test_two_documents_match_exactly_if_they_are_equal():
    rng = random.Random(4)

    def tree(depth):
        if depth == 0 or rng.random() < 0.2:
            return rng.choice([0, 1, True, None, "", "a", "1", 1.5])
        parts = [tree(depth - 1) for _ in range(rng.randrange(4))]
        return parts if rng.random() < 0.6 else dict(zip(rng.sample("abc", 3), parts, strict=False))

    def changed(value):
        if rng.random() < 0.1:
            return tree(2)
        if isinstance(value, list):
            return rng.sample(value, len(value)) if rng.random() < 0.2 else [*map(changed, value)]
        return {name: changed(item) for name, item in reversed(value.items())} if isinstance(value, dict) else value

    for _ in range(1500):
        one = [tree(4)]
        other = [changed(one[0])]
        is_equal = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
        assert (compared(one, other).record.comparison.outcome == "equal") == is_equal, (one, other)
