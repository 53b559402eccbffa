"""Reads and writes the request log: one JSON object for each request, with `method`, `path`, `headers` and `body`."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode

import msgspec
from msgspec import Raw

from mirror.capture.json_objects import ELIDED
from mirror.capture.record import Record
from mirror.config.access_log import HEADER_PART
from mirror.convert import entry, exact, lenient
from mirror.convert.entry import MALFORMED, Skip, from_wire
from mirror.reasons import Reason
from redact import Body, Request
from redact.model.headers import FRAMING, Headers, header


def read(fields: Mapping[str, Any], limit: int) -> tuple[Request, str]:
    """Takes the parts that have a value, with the body as JSON. Returns the request and its scheme. Raises Skip."""
    request, scheme = _parse_request(fields, limit)
    if extra := fields.get("exact"):
        request = exact.restore(request, extra, _round_trip)
    return request, scheme


def write(record: Record, request: Request) -> bytes:
    line = _to_object(request) | {"time": record.time}
    if extra := exact.extra_field(request, _round_trip):
        line["exact"] = extra
    return msgspec.json.encode(line) + b"\n"


def _round_trip(request: Request) -> Request:
    fields = _to_object(request)
    fields["body"] = msgspec.json.encode(fields.get("body"))
    return entry.normalise_request(_parse_request(fields, entry.NO_LIMIT)[0])


def _parse_request(fields: Mapping[str, Any], limit: int) -> tuple[Request, str]:
    method = fields.get("method", "GET")
    url = fields.get("path")
    if not (isinstance(method, str) and isinstance(url, str)):
        raise Skip(MALFORMED, "it needs a path, and its method and path must be text")
    if query := fields.get("query"):
        encoded = encode_form(query) if isinstance(query, dict) else str(query).removeprefix("?")
        in_url = parse_qsl(url.partition("?")[2], keep_blank_values=True)
        if not set(parse_qsl(encoded, keep_blank_values=True)).issubset(in_url):
            url += ("&" if "?" in url else "?") + encoded
    request, scheme = entry.request_from_url(method, url, _headers(fields))
    headers, body = parse_body(fields.get("body", b"null"), request.headers)
    request.headers, request.body = entry.restore_compression(headers, entry.limit_body(body, limit))
    size = entry.stated_length(headers) or entry.parse_size(str(fields.get("content_length")))
    if fields.get("omitted") or (not body and size):
        request.body = entry.not_recorded()
    return request, scheme


def _headers(fields: Mapping[str, Any]) -> Headers:
    """Returns those under `headers`, and those that have a key of their own."""
    headers: Headers = lenient.parse_headers(fields.get("headers"))
    for part, value in fields.items():
        if part.startswith(HEADER_PART) or (part == "host" and "://" not in fields["path"].partition("?")[0]):
            headers = with_default(headers, part.removeprefix(HEADER_PART).title(), entry.to_wire(str(value)))
    return headers


def with_default(headers: Headers, name: str, value: str) -> Headers:
    return headers if header(headers, name.lower()) else [*headers, (name, value)]


def parse_body(raw: bytes, headers: Headers) -> tuple[Headers, bytes | Body]:
    """Returns the headers and the body to send for the JSON value of `body`.

    A string is the body's text, unless the type is JSON and the text is no object or array. An object becomes a form if
    the type says so. Anything else is sent as JSON.
    """
    content_type = header(headers, "content-type").lower()
    if raw == b"null":
        return headers, b""
    if json.dumps(ELIDED).encode() in raw:
        return headers, Body(omitted=Reason.TOO_LARGE, bytes=0)
    if raw.startswith(b'"'):
        text = lenient.decode(raw, str)
        if "json" not in content_type or not text or text.lstrip()[:1] in ("{", "["):
            return headers, entry.encode_body(text, headers)
    elif raw.startswith(b"{") and "urlencoded" in content_type:
        return headers, encode_form(json.loads(raw, parse_float=str)).encode()
    return with_default(headers, "Content-Type", "application/json"), lenient.compact(raw)


def encode_form(fields: Mapping[str, Any]) -> str:
    pairs = []
    for name, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if value is not None:
                pairs.append((name, value if isinstance(value, str) else json.dumps(value)))
    return urlencode(pairs, errors="surrogateescape")


def _to_object(request: Request) -> dict[str, Any]:
    headers: dict[str, str] = {}
    first_spellings: dict[str, str] = {}
    for spelling, value in entry.without(request.headers, *FRAMING, "content-encoding"):
        name = first_spellings.setdefault(spelling.lower(), spelling)
        separator = "; " if name.lower() == "cookie" else ", "
        headers[name] = headers[name] + separator + from_wire(value) if name in headers else from_wire(value)
    path = entry.percent_encode(request.target.encode("latin-1"))
    line: dict[str, Any] = {"method": request.method, "path": path, "headers": headers}
    if isinstance(request.body, Body):
        line["omitted"] = request.body.omitted
    elif request.body:
        line["body"] = _body_value(
            exact.body_text(request.headers, request.body), header(request.headers, "content-type")
        )
    return line


def _body_value(text: str, content_type: str) -> Raw | str:
    """Returns a JSON body as a value of the line, and any other as a string."""
    if "json" in content_type.lower():
        try:
            return Raw(msgspec.json.format(text.encode(), indent=-1))
        except (ValueError, RecursionError):
            pass
    return text
