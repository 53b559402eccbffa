"""Reads and writes the entries of HAR 1.2 files. `har_parser` deals with what browsers put in them."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import partial
from http.client import responses
from importlib.metadata import version
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from mirror.capture.record import Record
from mirror.convert import entry, exact, har_parser, lenient
from mirror.convert.attachments import Attachments
from mirror.convert.entry import Entry, from_wire
from mirror.convert.har_bodies import BodyReader
from redact import Body, RedactedResponse, Request
from redact.model.headers import Headers, header
from redact.model.routes import split_target

_HOST = re.compile(r"[\w.:\[\]-]+", re.ASCII)


def read(data: bytes, limit: int, attachments: Attachments) -> Entry:
    """Reads one entry. `limit` is the largest body, in bytes. Raises Skip."""
    parsed = lenient.decode(data, har_parser.HarEntry)
    bodies = BodyReader(limit, attachments)
    request, scheme = har_parser.to_request(parsed.request, bodies)
    if har_parser.has_unread_body(parsed.request, request.body, data):
        request.body = entry.not_recorded()
    if parsed.request.exact:
        authority = "".join(split_target(parsed.request.url)[0].split("://")[1:])
        request = exact.restore(request, parsed.request.exact, partial(_round_trip, authority=authority))
    return har_parser.to_entry(parsed, request, scheme, bodies)


def document(entries: Iterable[bytes]) -> Iterator[bytes]:
    """Yields a whole file around these entries. Nothing comes out before the first entry has been made."""
    creator = msgspec.json.encode({"name": "traffic-mirror", "version": version("traffic-mirror")})
    opening = b'{"log":{"version":"1.2","creator":%b,"entries":[\n' % creator
    is_empty = True
    for data in entries:
        yield (opening if is_empty else b",\n") + data
        is_empty = False
    yield (opening if is_empty else b"\n") + b"]}}\n"


def write(record: Record, request: Request) -> bytes:
    forwarded = header(request.headers, "x-forwarded-proto").partition(",")[0].lower()
    scheme = "https" if "https" in (record.scheme, forwarded) else "http"
    hosts = (header(request.headers, "host"), record.origin or "", "localhost")
    authority = next(host for host in hosts if _HOST.fullmatch(host))
    har_request = _format_request(request, scheme, authority)
    if extra := exact.extra_field(request, partial(_round_trip, authority=authority)):
        har_request["_exact"] = extra
    response = record.response or RedactedResponse(0, [], None)
    milliseconds = response.duration_ms or 0
    if not 0 <= milliseconds < math.inf:
        milliseconds = 0
    return msgspec.json.encode(
        {
            "startedDateTime": record.time,
            "time": milliseconds,
            "request": har_request,
            "response": _format_response(response, record.error, request.protocol),
            "cache": {},
            "timings": {"send": 0, "wait": milliseconds, "receive": 0},
            "_id": record.id,
        }
    )


def _round_trip(request: Request, authority: str) -> Request:
    har_request = msgspec.convert(_format_request(request, "http", authority), har_parser.HarRequest)
    return entry.normalise_request(har_parser.to_request(har_request, BodyReader(entry.NO_LIMIT))[0])


def _format_request(request: Request, scheme: str, authority: str) -> dict[str, Any]:
    origin, path, rest = split_target(entry.percent_encode(request.target.encode("latin-1")))
    cookies = [cookie for name, value in request.headers if name.lower() == "cookie" for cookie in value.split(";")]
    parameters = parse_qsl(rest[1:], keep_blank_values=True) if rest.startswith("?") else []
    body = request.body
    content_type = from_wire(header(request.headers, "content-type"))
    har_request = {
        "method": request.method,
        "url": (origin or f"{scheme}://{authority}") + (path if path.startswith("/") else "/") + rest,
        "httpVersion": request.protocol or "HTTP/1.1",
        "cookies": _format_cookies(cookies),
        "headers": _format_pairs(request.headers),
        "queryString": [{"name": name, "value": value} for name, value in parameters],
        "headersSize": -1,
        "bodySize": len(body) if isinstance(body, bytes) else body.bytes or -1,
    }
    if isinstance(body, Body):
        har_request["postData"] = {"mimeType": content_type, "text": "", **_omission_fields(body)}
    elif body:
        har_request["postData"] = {"mimeType": content_type, "text": exact.body_text(request.headers, body)}
    return har_request


def _format_response(response: RedactedResponse, error: str | None, protocol: str) -> dict[str, Any]:
    body = response.body or Body("")
    headers = [*response.headers, *response.trailers] if protocol else response.headers  # HAR has no trailers
    content_type = "application/json" if body.message else from_wire(header(headers, "content-type"))
    content: dict[str, Any] = {"size": body.bytes or 0, "mimeType": content_type}
    if body.omitted:
        content |= _omission_fields(body)
    elif body.text is None:
        content |= {"size": len(body.decoded()), "text": body.base64, "encoding": "base64"}
    else:
        content |= {"size": len(body.decoded()), "text": body.text}
    return {
        "status": response.status,
        "statusText": responses.get(response.status, ""),
        "httpVersion": protocol or "HTTP/1.1",
        "cookies": _format_cookies(value.partition(";")[0] for name, value in headers if name.lower() == "set-cookie"),
        "headers": _format_pairs(headers),
        "content": content,
        "redirectURL": from_wire(header(headers, "location")),
        "headersSize": -1,
        "bodySize": -1,
    } | ({"_error": error} if error else {})


def _omission_fields(body: Body) -> dict[str, Any]:
    return {"comment": f"The body was not stored: {body.omitted}.", "_omitted": body.omitted}


def _format_pairs(pairs: Headers) -> list[dict[str, str]]:
    return [{"name": name, "value": from_wire(value)} for name, value in pairs]


def _format_cookies(cookies: Iterable[str]) -> list[dict[str, str]]:
    split = (cookie.strip().partition("=") for cookie in cookies)
    return _format_pairs([(from_wire(name), value) for name, _, value in split if name])
