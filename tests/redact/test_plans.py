"""A plan gives what the plain path gives, byte for byte and place for place, and its cache is bounded."""

import gc
import gzip
import json
import random
import re
import tracemalloc
import uuid
from html import escape
from urllib.parse import quote_plus

import pytest

from redact import Body, Request, Response, Rule
from redact.engine import compiled_policy, patterns, plans, scan, slots, template_learning, templates
from redact.model.formats import json as json_format
from tests.support.redaction import TOKEN, VISA, with_policy

POLICIES = {
    "default": {},
    "drop": {"keep": ["$.user"], "rules": [Rule(names=["note", "number"], action="drop")]},
    "allow-list": {"allow_list": True},
    "text": {"rules": [Rule(names=["note"], kind="text"), Rule(kinds=["phone"], action="constant")]},
    "patterns": {"rules": [Rule(patterns=[r"^73\d$", r"ord-\d+"]), Rule(patterns=["Lee"], action="keep")]},
}
FIELDS = ["id", "name", "email", "card", "number", "cvv", "value", "key", "type", "user", "lat", "note", "items", "q"]
FIELDS += [
    "password",
    "query",
    "b5",
    "message",
    "phone",
    "token",
    "ip",
    "text",
    "first_name",
    "error",
    "cookie",
    "status",
]
NAMES = [*FIELDS, *FIELDS, "a@mail.test", "é", "variables", "columns", "rows", 'q"\\', "Rosalind", "12345678"]
TEXTS = ["12345678", "", "password", "Ann Lee", VISA, "call me now", " Déjà vu, 2 fois!", "SELECT a FROM t", "5 kg"]
TEXTS += [TOKEN, f"see {TOKEN} now", "ann@mail.test", 'say "hi" \\', "\\", "é\n", '{"pwd": "hunter2"}', "/a?token=abc"]
TEXTS += ["Rosalind", "null", "shipped", "email", "737", "81.2.3.4", "+1 415 555 0134", "No such user", " Ann ", "a=b"]
TEXTS += ["5f3a9c1e5b7d0f3a9c1e5b7d", "2024-03-01T09:30:00Z", "87f0a8b2e3c14d5f9a6b7c8d9e0f1a2b", "Um9zYWxpbmQgTGVl"]
TEXTS += ["a9f6e2cbbb1d9d4b7e3f", "10.0.0.1, 81.2.3.4", "127.0.0.1", "fdd3bd3a0b0b6b0c3b1f0e1f7a1a4d55"]
SCALARS = [None, True, 0, -7, 737, 52.52001, 1e22, int(VISA), 12345678, 10**30, 13812345678, "\ud800"]
HEADERS = ["Cookie", "cookie", "Authorization", "Referer", "X-Forwarded-For", "X-Password", "X-Note", "Host"]
HEADERS += ["X-User-Name", "Set-Cookie", "X-Request-Id", "ETag", "Content-MD5", "Location", "Content-Length"]
SEGMENTS = ["users", "products", "reset", "login", "phone", "orders", "v1", ""]
USUAL_VALUES = [
    lambda rng: f"u{rng.getrandbits(30)}@mail.test",
    lambda rng: rng.randbytes(12).hex(),
    lambda rng: f"Ann {rng.choice(['Lee', 'Faure', 'Rosalind'])}",
    lambda rng: rng.choice(["open", "shipped", "A red kettle"]),
    lambda rng: str(rng.randrange(10**6)),
    lambda rng: f"81.2.{rng.randrange(256)}.4",
]
TEMPLATES = [
    ("text/html", '<p class="{0}">{1}</p><a href="/{0}/{2}?{0}={1}">{2}</a><input name="{0}" value="{1}">', escape),
    ("text/html", '<h1>Hello {1}</h1><script>var state = {{"{0}": "{2}"}};</script>', escape),
    ("application/xml", '<r><{0} key="{1}">{2}</{0}></r>', escape),
    ("text/csv", "id,{0}\n1,{1}\n2,{2}\n", str),
    ("text/plain", "{0}: {1}\n{2}", str),
    ("application/x-ndjson", '{{"{0}": {1}, "message": {2}}}\n', json.dumps),
]


def text(rng):
    """Returns a text that recurs, or a new one of a kind that services send."""
    if rng.random() < 0.55:
        return rng.choice(TEXTS)
    word = "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randrange(1, 9)))
    digits = "".join(rng.choices("0123456789", k=rng.randrange(1, 20)))
    hex_digits = rng.randbytes(rng.choice([4, 8, 12, 16, 20])).hex()
    address = ".".join(str(rng.choice([0, 10, 127, rng.randrange(300)])) for _ in range(4))
    names = [word, f"{word.title()} Mc{word}", f"{word}@mail.test", f"Buy {word} for {digits}"]
    numbers = [digits, f"+{digits}", f"0.{digits}", f"-{digits}", address, f"ord-{digits}"]
    return rng.choice(
        [*names, *numbers, hex_digits, hex_digits.upper(), *near_shortcuts(rng, word, digits, hex_digits)]
    )


def near_shortcuts(rng, word, digits, hex_digits):
    """Returns values that a shortcut takes, or that it nearly would."""
    ending = rng.choice(["test", "co.uk", "png", "json", "service", "2x.com", "x"])
    local_part = rng.choice([word, "git", VISA, "13812345678", hex_digits, f"{word}.{word}+1", f"-{word}"])
    ids = [f"{word}_{hex_digits}", word + hex_digits, f"{digits}{word}", f"dapi{hex_digits}", "de89370400440532013000x"]
    links = [f"https://shop.test/{part}" for part in (word, digits, f"?pin={digits}", f"reset/{hex_digits}", VISA)]
    blurred = [f" {word}@mail.test", f"{hex_digits}\n", f"{word}={hex_digits}", "NULL", f"{word}%40mail.test"]
    return [f"{local_part}@{word}.{ending}", *map(rng.choice, [ids, ids, links, blurred])]


def document(shape, rng, depth=0):
    """`shape` draws the names and the nesting, so that they can recur with other values."""
    choice = shape.random()
    if depth > 3 or (depth and choice < 0.7):
        value = text(rng) if shape.random() < 0.75 else rng.choice(SCALARS)
        return json.dumps(value, ensure_ascii=value == "\ud800" or rng.random() < 0.7)
    items = [document(shape, rng, depth + 1) for _ in range(shape.randrange(6))]
    if shape.random() < 0.25:
        return "[" + ", ".join(items) + "]"
    members = [json.dumps(shape.choice(NAMES)) + shape.choice([":", " :\n "]) + item for item in items]
    return "{" + ",".join(members) + "}"


def fields(shape, rng, separator):
    quote = shape.choice([quote_plus, quote_plus, lambda value: value.encode().decode("latin-1")])
    return separator.join(f"{shape.choice(FIELDS)}={quote(text(rng))}" for _ in range(shape.randrange(1, 4)))


def message(shape, rng):
    """Returns headers and a body."""
    headers = []
    for name in shape.choices(HEADERS, k=shape.randrange(4)):
        value = fields(shape, rng, "; ") if "ookie" in name else shape.choice(["", "", "Bearer "]) + text(rng)
        headers.append((name, value.encode().decode("latin-1")))
    choice = shape.random()
    if choice < 0.15:
        return headers, b""
    if choice < 0.3:
        return [*headers, ("Content-Type", "application/x-www-form-urlencoded")], fields(shape, rng, "&").encode()
    if choice < 0.55:
        media_type, template, quote = shape.choice(TEMPLATES)
        body = "".join(template.format(shape.choice(FIELDS), quote(text(rng)), quote(text(rng))) for _ in range(2))
        return [*headers, ("Content-Type", media_type)], body.encode()
    body = document(shape, rng).encode()
    if rng.random() < 0.05:  # It is cut short, or has a stray character.
        cut = rng.randrange(len(body))
        body = body[:cut] + rng.choice([b"", b"1" + body[cut:], b'"' + body[cut:], b"\\" + body[cut:]])
    return [*headers, ("Content-Type", shape.choice(["application/json"] * 5 + ["text/html", "text/csv"]))], body


def exchanges(count, shape_count, seed=1):
    rng = random.Random(seed)
    for _ in range(count):
        shape = random.Random(rng.randrange(shape_count) + seed * 10**6)
        path = [
            shape.choice(SEGMENTS) if shape.random() < 0.6 else quote_plus(text(rng), "@")
            for _ in range(shape.randrange(4))
        ]
        target = "/" + "/".join(path) + ("?" + fields(shape, rng, "&") if shape.random() < 0.5 else "")
        request = Request(rng.choice(["GET", "POST"]), target, *message(shape, rng))
        yield request, Response(rng.choice([200, 200, 400]), *message(shape, rng))


def learn_at_once(monkeypatch):
    """Has a template made from the first two samples. Returns a list that grows with each exchange that one fits."""
    for name, value in {"_FIRST_WAIT": 0, "_MIN_SAMPLES": 2, "_MIN_WAIT": 1, "_MAX_WAIT": 4}.items():
        monkeypatch.setattr(template_learning, name, value)
    runs = []
    run = templates._run
    monkeypatch.setattr(templates, "_run", lambda *arguments: runs.append(None) or run(*arguments))
    return runs


def steady_exchanges(count, seed):
    """Yields runs of one shape. Most values are constant or of one kind, and now and then any value is any text."""
    rng = random.Random(seed)

    def exchange(shape):
        def value():
            usual = shape.choice([*USUAL_VALUES, lambda _: constant, lambda _: constant])
            constant = shape.choice([text(shape), "open", "A red kettle", "password"])
            return text(rng) if rng.random() < 0.02 else usual(rng)

        def members(depth=0):
            content = {name: value() for name in shape.sample(FIELDS, shape.randrange(1, 5))}
            if depth < 2 and shape.random() < 0.5:
                content[shape.choice(FIELDS)] = [members(depth + 1)] * shape.randrange(3)
            return content | {"total": rng.choice([7, 7, 7, 7, 7, rng.choice(SCALARS[2:-1])])}

        def pairs(separator):
            return separator.join(f"{name}={quote_plus(value())}" for name in shape.sample(FIELDS, 2))

        def message(has_body):
            names = shape.sample([*HEADERS, "Accept", "Cookie", "Accept-Language"], 2)
            headers = [(name, pairs("; ") if "ookie" in name else value().encode().decode("latin-1")) for name in names]
            if not has_body:
                return headers, b""
            body = json.dumps(members(), ensure_ascii=shape.random() < 0.5).encode()
            if shape.random() < 0.2:
                headers, body = [*headers, ("Content-Encoding", "gzip")], gzip.compress(body)
            return [*headers, ("Content-Type", "application/json"), ("Content-Length", str(len(body)))], body

        last = shape.choice([str(rng.randrange(999)), str(uuid.UUID(int=rng.getrandbits(128), version=4))])
        target = f"/{shape.choice(SEGMENTS)}/{last}" + shape.choice(["", "?" + pairs("&")])
        method = shape.choice(["GET", "GET", "POST"])
        request = Request(method, target, *message(method == "POST"))
        reply = Response(rng.choice([200, 200, 200, 400]), *message(shape.random() < 0.9))
        return request, shape.choice([reply] * 6 + [None, Response(200, [], Body(omitted="not_logged"))])

    for number in range(count):
        yield exchange(random.Random(seed * 10**6 + number // 30))


def without_plans(policy):
    redactor = with_policy(**policy)
    redactor._compiler.for_request("GET", []).has_shortcuts = False
    return redactor


@pytest.mark.parametrize("policy", POLICIES.values(), ids=POLICIES)
@pytest.mark.parametrize(("count", "shapes"), [(120, 12), pytest.param(5000, 200, marks=pytest.mark.long)])
def test_the_same_exchanges_and_the_same_replacements(monkeypatch, policy, count, shapes):
    monkeypatch.setattr(plans, "_MIN_SIGHTINGS", 1 if count < 1000 else 2)
    learn_at_once(monkeypatch)
    planned, plain = with_policy(**policy), without_plans(policy)
    for number, (request, reply) in enumerate(exchanges(count, shapes)):
        sent = (request.target, request.headers, request.body, reply.headers, reply.body)
        assert planned.exchange(request, reply) == plain.exchange(request, reply), sent
        if number % 4 == 0:
            assert planned.replies(request, [reply]) == plain.replies(request, [reply]), sent
    assert len(planned._compiler._plans.plans) > shapes
    assert not plain._compiler._plans.plans


@pytest.mark.parametrize(
    ("policy", "count"),
    [("default", 300), *(pytest.param(name, 4500, marks=pytest.mark.long) for name in POLICIES if name != "drop")],
)
def test_the_same_by_a_template(monkeypatch, policy, count):
    runs = learn_at_once(monkeypatch)
    planned, plain = with_policy(**POLICIES[policy]), without_plans(POLICIES[policy])
    for request, reply in steady_exchanges(count, seed=1):
        sent = (request.target, request.headers, request.body, reply and (reply.headers, reply.body))
        assert planned.exchange(request, reply) == plain.exchange(request, reply), sent
    assert len(runs) > count / 20


@pytest.mark.parametrize("count", [60, pytest.param(3000, marks=pytest.mark.long)])
def test_the_same_for_cryptic_names_near_a_card(count):
    def members(shape, depth):
        names = shape.sample(
            ["a1", "b5", "cc", "d", "e2", "note", "status", "total", "id", "key", "value"], 8 - 3 * depth
        )
        return {name: value(shape, depth) for name in names}

    def value(shape, depth):
        if depth < 2 and shape.random() < 0.15:
            return shape.choice([members(shape, depth + 1), [members(shape, depth + 1)], []])
        return rng.choice([VISA, "737", "737", "12/29", "Ann Lee", "open", "open"]) if shape.random() < 0.9 else 737

    rng = random.Random(1)
    planned, plain = with_policy(), without_plans({})
    for _ in range(count):
        content = members(random.Random(rng.randrange(count // 10)), 0)
        query = "&".join(f"{name}={quote_plus(item)}" for name, item in content.items() if isinstance(item, str))
        request = Request("POST", f"/pay?{query}", [("Content-Type", "application/json")], json.dumps(content).encode())
        assert planned.exchange(request) == plain.exchange(request), content


def test_the_same_for_a_text_that_only_a_catalogue_keeps():
    planned, plain = with_policy(), without_plans({})
    content = {"title": "A red kettle, by ann@mail.test", "tag": "Red kettle", "reviews": [{"comment": "Red kettle"}]}
    reply = Response(200, [("Content-Type", "application/json")], json.dumps(content).encode())
    for target in ["/products"] * 4 + ["/orders", "/products?note=Red+kettle", "/users/7/products", "/products/7"]:
        assert planned.exchange(Request("GET", target), reply) == plain.exchange(Request("GET", target), reply)


def test_a_secret_of_nothing_but_padding_does_not_stop_the_redaction():
    assert "ann@" not in with_policy().text('{"token": "==========", "email": "ann@mail.test"}').text


def test_a_template_gives_way_to_what_its_samples_did_not_have(monkeypatch):
    def exchange(number, status="open", key="colour", host="shop.test"):
        token = random.Random(number).randbytes(12).hex()
        content = {
            "status": status.format(token),
            "token": token,
            "option": {"key": key, "value": "red_7"},
            "b5": "737",
        }
        headers = [("Host", host), ("Cookie", f"sid={token[::-1]}")]
        reply = Response(200, [("Content-Type", "application/json")], json.dumps(content).encode())
        return Request("GET", f"/orders/{number}", headers), reply

    runs = learn_at_once(monkeypatch)
    plain = without_plans({})
    statuses = ["ann@mail.test", "{}", "see {}", VISA, 'a "b" \\', "Odile Fontaine", "", "\0", "\2", "é"]
    for surprise in [*({"status": status} for status in statuses), {"key": "password"}, {"host": "a\0b"}]:
        planned = with_policy()
        runs.clear()
        for number in range(8):
            planned.exchange(*exchange(number, status=f"step_{number}"))
        assert runs
        assert planned.exchange(*exchange(9, **surprise)) == plain.exchange(*exchange(9, **surprise)), surprise


def test_a_short_text_has_a_file_only_after_a_mark():
    [pattern] = [pattern for pattern in patterns.default_patterns() if pattern.format == "file"]
    assert not any(pattern.compiled.search(text) for text in ["A" * 59, "AAAA\n" * 11, "A" * 57 + "\nA"])
    for text in ["data:;base64,A", "H4sI" + "A" * 20, "A" * 60 + "\nA"]:
        assert patterns.PatternSet([pattern]).occurring_in(text) == [pattern]


def test_the_same_while_the_caches_overflow(monkeypatch):
    monkeypatch.setattr(plans, "MAX_PLAN_BYTES", 60_000)
    monkeypatch.setattr(plans, "MAX_OUTCOME_BYTES", 20_000)
    monkeypatch.setattr(compiled_policy, "MAX_CACHED", 500)
    planned, plain = with_policy(), without_plans({})
    for request, reply in exchanges(100, 6, seed=2):
        assert planned.exchange(request, reply) == plain.exchange(request, reply)


def test_a_known_shape_is_not_parsed_and_a_known_value_is_not_scanned(monkeypatch):
    def redacted(email):
        body = json.dumps({"items": [{"title": "A red kettle", "count": 2}], "user": {"email": email}})
        return json.loads(redactor.text(body).text)

    redactor = with_policy()
    first, *_ = [redacted(f"ann{number}@mail.test") for number in range(4)]
    for name in ("parse", "decode_valid"):
        monkeypatch.setattr(json_format, name, None)
    monkeypatch.setattr(scan.Scanner, "search_text", None)
    later = redacted("bob@mail.test")
    assert later["items"] == first["items"] != [{"title": "A red kettle", "count": 2}]
    assert later["user"]["email"].endswith("@example.com")


def inert_text(rng):
    digits = "".join(rng.choices("0123456789", k=30))
    clock = "{}-{:02}-{:02}T{:02}:{:02}:{:02}".format(rng.randrange(1900, 2100), *rng.choices(range(100), k=5))
    alphabet = rng.choice(["0123456789abcdef", "0123456789" * 5 + "abcdef"])
    hex_digits = "".join(rng.choices(alphabet, k=62))
    return rng.choice(
        [
            rng.choice(["", "-"])
            + digits[: rng.randrange(1, 11)]
            + rng.choice(["", "." + digits[rng.randrange(10, 30) :]]),
            clock + rng.choice(["", "." + digits[: rng.randrange(1, 10)]]) + rng.choice(["", "Z", "+01:00", "-11:30"]),
            str(uuid.UUID(hex_digits[:32], version=4)),
            digits[0] + hex_digits[: rng.randrange(14, 63)] + "e",
        ]
    )


@pytest.mark.parametrize("count", [2000, pytest.param(200_000, marks=pytest.mark.long)])
def test_a_search_would_change_no_inert_value(monkeypatch, count):
    rng = random.Random(1)
    texts = [inert_text(rng) for _ in range(count)]
    assert all(map(patterns.is_inert, texts))
    monkeypatch.setattr(compiled_policy, "is_inert", lambda _: False)
    redactor = with_policy()
    for text in texts:
        assert redactor.value(text, rng.choice(["", "q", "comment", "status", "blob"])) == text


@pytest.mark.parametrize("count", [3000, pytest.param(200_000, marks=pytest.mark.long)])
def test_no_other_default_pattern_occurs_in_a_token_or_an_ip_address(count):
    rng = random.Random(1)
    search = patterns.PatternSet(patterns.default_patterns()).occurring_in
    prefixes = [word for pattern in patterns.default_patterns() for word in re.findall("[a-z]{2,}", pattern.regex)]
    for _ in range(count):
        alphabet = rng.choice(["0123456789abcdef", "0123456789" * 9 + "x", "abcdefghijklmnopqrstuvwxyz0123456789"])
        token = rng.choice(["", "", *rng.sample(prefixes, 1)]) + "".join(rng.choices(alphabet, k=rng.randrange(2, 70)))
        address = ".".join(str(rng.randrange(256)) for _ in range(4))
        for text in (token, address, "11010519491231002x", "dapi" + "1a" * 16):
            form = slots._usual_form(text)
            if form and form.lastgroup != "id":
                assert [pattern.name for pattern in search(text)] == {"token": [], "ip": ["IP address"]}[form.lastgroup]


def test_a_name_that_stays_in_a_catalogue_is_replaced_elsewhere():
    redactor = with_policy()
    reply = Response(200, [("Content-Type", "application/json")], b'{"Odile Fontaine": 1}')
    assert "Odile" in redactor.exchange(Request("GET", "/products"), reply).response.body.text
    assert "Odile" not in redactor.exchange(Request("GET", "/scores"), reply).response.body.text


def test_a_list_of_a_new_length_is_planned_from_its_objects(monkeypatch):
    def redacted(count):
        people = [{"id": number, "email": f"ann{number}@mail.test", "tags": [None, 1.5]} for number in range(count)]
        return json.loads(redactor.text(json.dumps(people)).text)

    redactor = with_policy()
    [first] = redacted(1)
    monkeypatch.setattr(json_format, "parse", None)
    monkeypatch.setattr(scan.Scanner, "clean_shape", None)
    people = redacted(7)
    assert people[0] == first
    assert all(person["email"].endswith("@example.com") for person in people)


def test_an_unchanged_body_keeps_its_digest_however_often_it_comes():
    redactor = with_policy()
    reply = Response(200, [("Content-MD5", "abc")], rb'{"path": "\/a"}')
    for _ in range(5):
        assert redactor.exchange(Request("GET", "/"), reply).response.headers == reply.headers


def test_a_known_text_of_a_page_still_gives_way_to_what_the_request_sent():
    planned, plain = with_policy(), without_plans({})
    reply = Response(200, [("Content-Type", "text/html")], b"<p>Results for red kettle here</p>")
    for target in ["/find"] * 4 + ["/find?comment=red+kettle"]:
        assert planned.exchange(Request("GET", target), reply) == plain.exchange(Request("GET", target), reply)


def test_a_label_is_read_again_in_each_message():
    redactor = with_policy()
    for label in ["colour"] * 3 + ["password", "colour"]:
        text = redactor.text(json.dumps([{"name": label, "value": "red_7"}])).text
        assert ("red_7" in text) == (label == "colour")


@pytest.mark.long
@pytest.mark.parametrize("times", [1, 3], ids=["no shape recurs", "each recurs and never comes again"])
def test_the_cache_stays_within_its_bounds(monkeypatch, times):
    monkeypatch.setattr(plans, "MAX_PLAN_BYTES", 300_000)
    monkeypatch.setattr(plans, "MAX_OUTCOME_BYTES", 200_000)
    redactor = with_policy()
    tracemalloc.start()
    for request, reply in exchanges(600, 10**6):
        for _ in range(times):
            redactor.exchange(request, reply)
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    redactor._compiler._plans.clear()
    gc.collect()
    freed = held - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 0 < freed < 500_000


def test_the_same_for_targets_that_differ_in_their_numbers():
    rng = random.Random(1)
    planned, plain = with_policy(), without_plans({})
    for _ in range(300):
        numbers = [str(rng.randrange(10 ** rng.randrange(1, 13))) for _ in range(3)]
        ids = [str(uuid.UUID(int=rng.getrandbits(128), version=4)), "12345678-1234-4234-8234-1234567890cc"]
        path = rng.choices([*SEGMENTS, *numbers, *numbers, "ssn", "zip", TOKEN, *ids], k=3)
        query = rng.choice(["", "?page={}", "?q={}&zip={}", "?name=ssn&value={}", "?a@mail.test={}", "?{}", "?t=&x={}"])
        request = Request("GET", "/" + "/".join(path) + query.format(*numbers))
        assert planned.exchange(request) == plain.exchange(request), request.target
