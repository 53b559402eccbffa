"""Scores on messages in the style of real APIs, written and model-labelled without sight of the rules.

In the TOML files, «label|value» marks a value as it is on the wire, and ‹a32› stands for characters drawn at run time.
"""

import base64
import json
import random
import re
import string
import tomllib
import uuid
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from redact import Redactor, Request, Response

_MARK = re.compile(r"«(\w+)\|(.*?)»", re.DOTALL)
_ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "b": string.ascii_letters + string.digits + "+/",
    "h": "0123456789abcdef",
    "H": "0123456789ABCDEF",
    "U": string.ascii_uppercase + string.digits,
    "d": string.digits,
}
_SEPARATOR = re.compile(r"([\"<>&=\n,|]|%3[CE]|%22|\\\")")


@dataclass
class Score:
    total: Counter = field(default_factory=Counter)
    right: Counter = field(default_factory=Counter)
    wrong: list[tuple[str, str]] = field(default_factory=list)  # the label, and the value with what precedes it
    omitted: int = 0


def _generate(name: str, rng: random.Random) -> str:
    def draw(alphabet: str, size: int) -> str:
        return "".join(rng.choices(_ALPHABETS[alphabet], k=size))

    if name == "uuid":
        return str(uuid.UUID(int=rng.getrandbits(128), version=4))
    if name == "jwt":
        parts = (json.dumps(part).encode() for part in ({"alg": "HS256"}, {"sub": draw("a", 12)}, draw("a", 30)))
        return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
    if name == "basic":
        return base64.b64encode(f"{draw('a', 10)}:{draw('a', 14)}".encode()).decode()
    if name == "pem":
        return "\\n".join(
            [f"-----{'BEGIN'} PRIVATE KEY-----", draw("b", 64), draw("b", 64), "-----END PRIVATE KEY-----\\n"]
        )
    return draw(name[0], int(name[1:]))


def _expand(marked: str, rng: random.Random) -> tuple[str, list[tuple[str, int, int]]]:
    text, marks, at = "", [], 0
    for mark in _MARK.finditer(marked):
        text += marked[at : mark.start()]
        value = re.sub(r"‹(\w+)›", lambda match: _generate(match[1], rng), mark[2])
        marks.append((mark[1], len(text), len(text) + len(value)))
        text, at = text + value, mark.end()
    return text + marked[at:], marks


def _survives(before: str, after: str, start: int, end: int) -> bool:
    """Whether the value still stands in its own field. Pseudonyms keep the separators, so fields are counted."""
    old, new = _SEPARATOR.split(before), _SEPARATOR.split(after)
    if len(old) != len(new):
        return before[max(0, start - 4) : end] in after or (end - start >= 6 and before[start:end] in after)
    first, last = (len(_SEPARATOR.split(before[:at])) - 1 for at in (start, end))
    value = before[start:end]
    return "".join(new[first : last + 1]).count(value) >= "".join(old[first : last + 1]).count(value)


def score(redactor: Redactor, name: str) -> Score:
    result, rng = Score(), random.Random(1)
    files = sorted(Path(__file__).parent.glob(f"{name}*.toml"))
    for message in (message for file in files for message in tomllib.loads(file.read_text())["message"]):
        texts = [message.get("target", "/"), message.get("body", ""), *message.get("headers", [])]
        (target, _), (body, _), *lines = parts = [_expand(text, rng) for text in texts]
        headers = [tuple(line.encode().decode("latin-1").split(": ", 1)) for line, _ in lines]
        if message["side"] == "request":
            redacted = redactor.exchange(Request("POST", target, headers, body.encode())).request
        else:
            redacted = redactor.exchange(Request("GET", "/"), Response(200, headers, body.encode())).response
        result.omitted += bool(redacted.body and redacted.body.omitted)
        written = "\n".join(": ".join(pair) for pair in redacted.headers).encode("latin-1").decode()
        afters = [
            getattr(redacted, "target", "/"),
            (redacted.body and redacted.body.text) or "",
            *[written] * len(lines),
        ]
        for (before, marks), after in zip(parts, afters, strict=True):
            for label, start, end in marks:
                result.total[label] += 1
                if _survives(before, after, start, end) == (label == "keep"):
                    result.right[label] += 1
                else:
                    result.wrong.append((label, before[max(0, start - 50) : end]))
    return result
