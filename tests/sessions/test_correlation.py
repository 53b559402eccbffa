"""A target is sent its own ids and tokens, and in its replies those count as equal to the primary's."""

import gzip
import json
from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from mirror.exchange import Answer
from mirror.sessions import fields
from mirror.sessions.equivalence import EquivalentValues
from mirror.sessions.layout import Slots
from mirror.sessions.store import ANYWHERE, SearchableStore
from tests.support.records import fold, found, noise, response
from tests.support.tokens import Tokens
from tests.support.tracking import Live, created, request

TOKENS = Tokens()
HTML = ("Content-Type", "text/html")


@pytest.fixture
def order():
    """Returns a tracker that has seen the primary create order 7, and the candidate create it as order 9."""
    live = Live()
    live("POST /orders", created({"id": 7}), created({"id": 9}))
    return live


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("/orders/7", "/orders/9"),
        ("/v2/users/7/orders/7/pay?page=7&order_id=7&limit=7", "/v2/users/7/orders/9/pay?page=7&order_id=9&limit=7"),
        ("/orders?id=7&order=7&after=7", "/orders?id=9&order=7&after=9"),
        ("/users?id=7", "/users?id=7"),
        ("/orders/77", "/orders/77"),
        ("/orders?ids=6,7,77", "/orders?ids=6,9,77"),
    ],
)
def test_order_7_is_neither_page_7_nor_user_7(order, target, expected):
    assert order(f"GET {target}").target == expected


@pytest.mark.parametrize(
    ("media_type", "body"),
    [
        (
            "application/json",
            '{ "orderId": ORDER, "order": {"id": "ORDER"}, "order_ids": [ORDER],'
            ' "orders": 7, "note": "order 7", "x": 1.10 }',
        ),
        ("application/x-www-form-urlencoded", "order_id=ORDER&quantity=7&a=%20"),
        ("text/xml", '<pay user="7"><order id="ORDER"/><amount>7</amount></pay>'),
        (
            "multipart/form-data; boundary=b",
            '--b\r\nContent-Disposition: form-data; name="order_id"\r\n\r\nORDER\r\n--b--\r\n',
        ),
        (
            "application/json",
            '{"query": "query A($x: ID, $n: Int) { order(id: $x, first: $n) { a } }",'
            ' "variables": {"x": ORDER, "n": 7}}',
        ),
        ("application/json", '{"query": "mutation { pay(orderId: ORDER, cents: 7) { ok } }"}'),
    ],
)
def test_in_a_body_every_other_byte_stays(order, media_type, body):
    original = body.replace("ORDER", "7").encode()
    rewritten = body.replace("ORDER", "9").encode()
    plain = request("POST /payments", original, content_type=media_type)
    compressed = request("POST /payments", gzip.compress(original), content_type=media_type, content_encoding="gzip")
    assert order(plain).body == rewritten
    assert order(compressed).body == rewritten


def test_a_pair_is_equal_only_where_it_names_that_object(order):
    order("GET /orders", [{"id": 7, "links": {"self": "/orders/7"}}], [{"id": 9, "links": {"self": "/orders/9"}}])
    order("GET /cart", {"purchase_id": 7, "text": "Order 7 is paid"}, {"purchase_id": 9, "text": "Order 9 is paid"})
    order("GET /page", *(response(f'<td>{n}<td><a href="/orders/{n}">Open</a>'.encode(), HTML) for n in (7, 9)))
    report = fold(order.records)
    assert found(report) == []
    assert noise(report)["$[*].id"] == "paired"
    order("GET /stats", {"user_id": 7, "quantity": 7}, {"user_id": 9, "quantity": 9})
    assert found(fold(order.records)) == [("value", "$.quantity"), ("value", "$.user_id")]


def test_a_paired_place_holds_no_key_that_redaction_replaced(order):
    order("GET /a", *({"first_name": "Annabel", "by": {"Annabel": {"order_id": n}}} for n in (7, 9)))
    sealed = order.records[-1]
    assert sealed.record.comparison.paired == ["$.by.*.order_id"]
    assert b"Annabel" not in sealed.line


def test_only_what_a_write_created_is_paired():
    live = Live()
    live("POST /orders", *(created({"id": n, "customer_id": n + 2, "total": n, "lines": [{"id": n}]}) for n in (1, 2)))
    people = [{"uuid": TOKENS.uuid()} for _ in range(2)]
    live("GET /people/1", *people)
    live("GET /people/1", *people)
    live("POST /search", {"hits": [{"id": 5}]}, {"hits": [{"id": 6}]})
    assert {place for _, place in found(fold(live.records))} == {"$.customer_id", "$.total", "$.uuid", "$.hits[*].id"}


def test_an_id_that_is_issued_again_is_paired_anew(order):
    order("DELETE /orders/7")
    order("POST /orders", {"id": 7}, {"id": 10})
    assert order("GET /orders/7").target == "/orders/10"


def test_a_random_id_that_first_shows_in_a_list_is_paired():
    live = Live()
    old, new = (TOKENS.uuid() for _ in range(2))
    live("POST /notes/add", response(b"", ("Location", "/"), status=303))
    live("GET /", *(response(f'<a href="/notes/{note}">Note</a>'.encode(), HTML) for note in (old, new)))
    assert live(f"GET /notes/{old}").target == f"/notes/{new}"
    assert found(fold(live.records)) == []


def test_cursors_are_paired_anywhere_and_short_etags_on_their_path():
    live = Live()
    old, new = (f"+/{Tokens(seed).base64(13)[2:]}" for seed in (1, 2))
    primary_next, candidate_next = (f"/a?cursor={quote(cursor, '')}" for cursor in (old, new))
    primary = response({"next": primary_next}, ("ETag", 'W/"0"'))
    candidate = response({"next": candidate_next}, ("ETag", 'W/"1"'))
    live("GET /a", primary, candidate)
    assert live.last == "equal"
    assert live(f"GET {primary_next}").target == candidate_next
    assert live(request("PUT /a", if_match='W/"0"')).headers == [("if-match", 'W/"1"')]
    assert live(request("PUT /b", if_match='W/"0"')).headers == [("if-match", 'W/"0"')]


def test_the_time_of_a_write_is_equal_later_and_no_other_time_is():
    live = Live()
    live("POST /notes", created({}))
    written = live.now
    live.now += 600

    def note(at):
        return {"at": datetime.fromtimestamp(at, UTC).isoformat()}

    live("GET /notes", note(written), note(written + 0.02))
    assert found(fold(live.records)) == []
    live("GET /notes", note(written - 86400), note(written - 86400 + 0.02))
    assert found(fold(live.records)) == [("value", "$.at")]


@pytest.mark.parametrize(("delay", "is_equal"), [(10, True), (15, True), (8, False), (22, False)])
def test_the_time_of_a_write_is_remembered_among_many_that_fall_behind(delay, is_equal):
    equivalent = EquivalentValues(None, None)
    for number in range(200):  # production took a second for these, and the candidate ten
        ended = 1.7e9 + number / 200
        equivalent.note_write(Answer(None, "", ended, 0.01), Answer(None, "", ended + 10 + number / 20, 0.01))
    times = [datetime.fromtimestamp(1.7e9 + seconds, UTC).isoformat() for seconds in (0, delay)]
    assert equivalent.are_equivalent((), {}, *times, is_nameless=False) == is_equal


def test_users_add_and_forbid_pairs():
    pairs = [
        {"from": "POST /checkout $.ticket_no", "to": "/receipts/* path[1]"},
        {"from": "/carts $.id", "forbid": True},
    ]
    live = Live(sessions__pairs=[*pairs, {"to": "query.order_id", "forbid": True}])
    live("POST /checkout", {"ticket_no": 5}, {"ticket_no": 6})
    live("POST /orders", {"id": 7}, {"id": 9})
    assert live("GET /receipts/5").target == "/receipts/6"
    assert live("GET /orders/7?order_id=7").target == "/orders/9?order_id=7"
    live("POST /carts", {"id": 1}, {"id": 2})
    findings = fold(live.records).findings
    assert [(finding.place, finding.routes) for finding in findings] == [("$.id", ["POST /carts"])]


def test_the_id_of_a_json_rpc_call_is_not_an_object_id():
    live = Live()
    call = {"jsonrpc": "2.0", "id": 7, "method": "order.create"}
    live(request("POST /rpc", call), *({"jsonrpc": "2.0", "id": 7, "result": {"id": n}} for n in (7, 9)))
    sent = live(request("POST /rpc", call | {"method": "order.get", "params": {"id": 7}}))
    sent_call = json.loads(sent.body)
    assert sent_call["id"] == 7
    assert sent_call["params"] == {"id": 9}


def test_the_fields_of_each_message_are_extracted_once(monkeypatch):
    def renewing(cookie_value, order_id):
        cookies = [("Set-Cookie", f"{name}={cookie_value}") for name in ("session", "csrftoken")]
        return created({"id": order_id}, *cookies)

    live = Live()
    live("POST /orders", renewing("p1", 7), renewing("c1", 9))
    extracted = []

    def counting(extract):
        def count_extraction(*arguments):
            found_fields = extract(*arguments)
            extracted.append(tuple(field.text for field in found_fields))
            return found_fields

        return count_extraction

    monkeypatch.setattr(fields, "with_keys", counting(fields.with_keys))  # ends the extraction of a head
    monkeypatch.setattr(Slots, "fields", counting(Slots.fields))
    # The candidate renews no cookie, so the tracker also reads the cookies that it sent there.
    sent = request("POST /orders", {"order_id": 7}, cookie="session=p1; csrftoken=p1")
    live(sent, renewing("p2", 8), created({"id": 10}, ("ETag", "c2")))
    assert ("7",) in extracted
    assert len(extracted) == len(set(extracted))


def test_the_store_is_bounded_and_expires():
    store = SearchableStore(100_000, 60)
    store.put((ANYWHERE, "lasting-1"), "kept")
    for number in range(10_000):
        store.put((ANYWHERE, f"fleeting-{number}"), number, is_lasting=False)
    matches = store.find("lasting-1 fleeting-1 fleeting-9999 xlasting-1 lasting-12")
    assert [item for _, _, item in matches] == ["kept", 9999]
    store.advance(61)
    assert not store
