"""Keeps requests exact through an export and an import.

HAR and the request log cannot express everything, such as raw bytes or a repeated header. Such a request is written a
second time, exactly, in an extra field.
"""

from collections.abc import Callable
from itertools import chain

import msgspec
from msgspec import Struct

from mirror.convert.entry import Skip, normalise_request, without
from redact import Body, Request
from redact.model import content
from redact.model.headers import FRAMING, Headers, header

RoundTrip = Callable[[Request], Request]  # writes a request in the format's standard fields, and reads it back


class Exact(Struct, omit_defaults=True):
    """The content of the extra field."""

    target: str
    headers: list[tuple[str, str]]
    body: bytes = b""
    trailers: list[tuple[str, str]] = []


def extra_field(request: Request, round_trip: RoundTrip) -> Exact | None:
    """Returns the extra field for a request, or None if the standard fields are enough."""
    try:
        if _is_same(round_trip(request), request):
            return None
    except Skip:
        return None
    body = request.body if isinstance(request.body, bytes) else b""
    return Exact(request.target, list(request.headers), body, list(request.trailers))


def restore(parsed: Request, field: object, round_trip: RoundTrip) -> Request:
    """Returns the request in the extra field. If somebody has edited the standard fields, it returns those instead."""
    try:
        exact = msgspec.convert(field, Exact)
        for text in chain([exact.target], *exact.headers, *exact.trailers):
            text.encode("latin-1")  # This raises for text that is not in wire form.
        body = parsed.body if isinstance(parsed.body, Body) else exact.body
        original = Request(parsed.method, exact.target, exact.headers, body, exact.trailers)
        return original if _is_same(round_trip(original), normalise_request(parsed)) else parsed
    except (ValueError, Skip):
        return parsed


def body_text(headers: Headers, body: bytes) -> str:
    """Returns a body decompressed and decoded. If it is not text, only the extra field has its bytes."""
    try:
        body = content.decompress(body, header(headers, "content-encoding")) if body else b""
        return content.decode(body, header(headers, "content-type"))[0] if body else ""
    except content.Unreadable:
        return body.decode(errors="replace")


def _is_same(first: Request, second: Request) -> bool:
    """Compares two requests, apart from their framing and from why a body was omitted."""

    def comparable(request: Request) -> Request:
        body = request.body if isinstance(request.body, bytes) else Body()
        return Request(request.method, request.target, without(request.headers, *FRAMING), body, list(request.trailers))

    return comparable(first) == comparable(second)
