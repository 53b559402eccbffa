"""Compares bodies: JSON as trees with exact numbers, anything else as decoded bytes."""

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from mirror.compare import traits
from mirror.compare.difference import RawDifference, type_name
from redact import Response, content
from redact.messages import header

_decode = json.JSONDecoder(parse_float=Decimal, parse_constant=lambda word: f"<{word}>").decode


def decoded(reply: Response) -> bytes | None:
    """None where the body is not at hand. One whose compression is broken equals only its like."""
    if not isinstance(reply.body, bytes):
        return None
    try:
        return content.decompress(reply.body, header(reply.headers, "content-encoding")) if reply.body else b""
    except content.Unreadable:
        return b"\0undecodable\0" + reply.body


def compare(
    expected: Response, before: bytes, actual: Response, after: bytes, times: traits.Times
) -> list[RawDifference]:
    try:
        return list(_trees(("$",), "", _tree(expected, before), _tree(actual, after), times))
    except (content.Unreadable, ValueError, ArithmeticError, RecursionError):
        return [RawDifference("value", ("body",))]


def _tree(reply: Response, data: bytes) -> Any:
    content_type = header(reply.headers, "content-type")
    text = content.decode(data, content_type)[0].removeprefix("\ufeff")
    if "json" not in content_type.lower() and text.lstrip()[:1] not in ("{", "["):
        raise ValueError("not JSON")
    return _decode(text)


def _trees(
    path: tuple[str | int, ...], name: str, expected: Any, actual: Any, times: traits.Times
) -> Iterator[RawDifference]:
    if isinstance(expected, list) and isinstance(actual, list):
        expected, actual = dict(enumerate(expected)), dict(enumerate(actual))
    elif not (isinstance(expected, dict) and isinstance(actual, dict)):
        if type(expected) is not type(actual) or expected != actual or str(expected) != str(actual):
            kind = "value" if type_name(expected) == type_name(actual) else "type"
            same_sort = not isinstance(expected, bool) and not isinstance(actual, bool)
            yield RawDifference(
                kind, path, expected, actual, traits.of(name, expected, actual, times) if same_sort else ()
            )
        return
    for key, value in expected.items():
        if key in actual:
            yield from _trees((*path, key), key if isinstance(key, str) else name, value, actual[key], times)
        else:
            yield RawDifference("removed", (*path, key), expected=value)
    for key, value in actual.items():
        if key not in expected:
            yield RawDifference("added", (*path, key), actual=value)
