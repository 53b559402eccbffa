"""Facts about two values that only their raw form shows. The fold decides what they mean."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from email.utils import parsedate_to_datetime
from typing import Any

from redact.names import words

FRESH = "fresh"  # each was generated for its own reply
SAME_VALUE = "same_value"  # one instant or number, written in two ways
MESSAGE = "message"  # prose for people, with the same numbers and codes in it

_NOW = 30.0  # seconds between a reply's time and a "now" in it, for clocks that disagree
_PER_REQUEST = re.compile(r"(?:request|req|trace|span|correlation)id$|nonce$|^traceparent$")
_MESSAGE_NAMES = frozenset({"message", "msg", "detail", "reason", "error", "description", "hint"})
_FACTS = re.compile(r"\w*\d(?:[\w.,]*\w)?|\b[A-Z_]{3,}\b")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_HTTP_DATE = re.compile(r"[A-Z][a-z]{2}, \d\d? [A-Z][a-z]{2} \d{4} ")
_DIGITS = re.compile(r"\.\d+|\d+")


@dataclass(frozen=True, slots=True)
class Times:
    """When each reply was made, in seconds since the epoch."""

    expected: float
    actual: float


def of(name: str, expected: Any, actual: Any, times: Times) -> tuple[str, ...]:
    if not isinstance(expected, str) and not isinstance(actual, str) and expected == actual:
        return (SAME_VALUE,)
    before, after = _instant(expected), _instant(actual)
    if before is not None and after is not None:
        if abs(before - times.expected) <= _NOW and abs(after - times.actual) <= _NOW:
            return (FRESH,) if _layout(expected) == _layout(actual) else (SAME_VALUE,)
        return (SAME_VALUE,) if before == after else ()
    if not (isinstance(expected, str) and isinstance(actual, str) and expected and actual):
        return ()
    named = words(name)
    if _PER_REQUEST.search("".join(named)):
        return (FRESH,)
    is_prose = " " in expected and " " in actual and bool(named) and named[-1] in _MESSAGE_NAMES
    return (MESSAGE,) if is_prose and sorted(_FACTS.findall(expected)) == sorted(_FACTS.findall(actual)) else ()


def _instant(value: Any) -> float | None:
    if type(value) in (int, Decimal):  # seconds, milliseconds, microseconds or nanoseconds, from 2001 to 2286
        scale = next((scale for scale in (1, 10**3, 10**6, 10**9) if 10**9 * scale <= value < 10**10 * scale), None)
        return float(value / scale) if scale else None
    if not isinstance(value, str) or len(value) > 40:
        return None
    try:
        if _ISO.match(value):
            moment = datetime.fromisoformat(value)
        elif _HTTP_DATE.match(value):
            moment = parsedate_to_datetime(value)
        else:
            return None
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return None


def _layout(value: Any) -> str:
    """How an instant is written. A fraction is left out, as serializers do when it is zero."""
    text = value if isinstance(value, str) else str(int(value))
    if _HTTP_DATE.match(text):
        return "http"
    return _DIGITS.sub(lambda run: "" if run[0][0] == "." else "0" * len(run[0]), text)
