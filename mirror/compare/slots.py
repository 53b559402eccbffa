"""Finds the numbers and tokens in a text, so that a timing in a footer does not hide the version beside it."""

import re
from collections import Counter
from typing import NamedTuple

_MAX_SLOTS = 8  # that differ; with more, the text differs as a whole
_TOKEN = re.compile(
    r"[A-Z][a-z]{2}, \d\d? [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d (?:GMT|[+-]\d{4})"
    r"|\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*+(?:Z|[+-]\d\d:?\d\d)?"
    r"|(?<![\w+/])(?=[\w+/]{20,200}+(?![\w+/]))(?=[\w+/]*?[a-z][A-Z])[\w+/]++=*+"  # base64
    r"|(?:[\w+-]|%2[BbFf]|%3[Dd])++(?:[.:,]\d[\w+-]*+)*+"
)
_VARIABLE = re.compile(r"\d|(?=.{16})(?:[^A-Z]*+[A-Z]){4}")
_WORD = re.compile(r"[^\W\d_]+")


class Slot(NamedTuple):
    name: str  # the words before it
    identity: str  # the same in another text of the same pattern
    expected: str
    actual: str


def differing(expected: str, actual: str) -> list[Slot]:
    """Empty if the texts differ in more than their slots, or are one token each."""
    (around, before), (others, after) = _split(expected), _split(actual)
    if around != others or not any(around):
        return []
    slots, seen = [], Counter[str]()
    for at, (old, new) in enumerate(zip(before, after, strict=True)):
        name = " ".join(_WORD.findall(around[at][-30:])[-2:])
        context = f"{name.rpartition(' ')[2]}|{''.join(_WORD.findall(around[at + 1][:30])[:1]) if not name else ''}"
        seen[context] += 1
        if old != new:
            slots.append(Slot(name, f"{context}|{seen[context]}", old, new))
    return slots if len(slots) <= _MAX_SLOTS else []


def _split(text: str) -> tuple[list[str], list[str]]:
    around, tokens, at = [], [], 0
    for token in _TOKEN.finditer(text):
        if _VARIABLE.search(token[0][:200]):
            start = token.start() + (6 if token[0].startswith("nonce-") else 0)  # as in a security policy
            around.append(text[at:start])
            tokens.append(text[start : token.end()])
            at = token.end()
    return [*around, text[at:]], tokens
