"""Makes random exchanges whose shapes recur, and redactors with and without plans to compare on them."""

import gzip
import json
import random
import uuid
from html import escape
from urllib.parse import quote_plus

from redact import Body, Request, Response, Rule
from redact.engine import template_learning, templates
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
