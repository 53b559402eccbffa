"""Defines an exchange from another tool's file, and normalises it to what the proxy could have seen.

An entry is not redacted yet. Its target and headers are in wire form: bytes that are read as Latin-1.
"""

import re
from collections.abc import Iterable
from dataclasses import InitVar, dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from mirror.reasons import Failure, Reason
from mirror.wire.fields import TOKEN
from mirror.wire.reader import MAX_HEAD
from redact import Body, Request, Response
from redact.model import content
from redact.model.headers import DROPPED_ON_IMPORT, FRAMING, Headers, header
from redact.model.routes import split_target

# These are the reasons for which an entry is skipped.
AMBIGUOUS = "ambiguous"
MALFORMED = "malformed"
NOT_HTTP = "not_http"
TOO_LARGE = "too_large"

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
MAX_DURATION = 86400  # seconds; a longer one is a mistake in the file
NO_LIMIT = 1 << 62  # as a limit on a body's size

_TOKEN = re.compile(TOKEN.decode())
_HOST = re.compile(r"(?:[\w.-]*+|\[[\da-fA-F:.]++\])(?::\d{0,5})?", re.ASCII)
_UNSENDABLE = re.compile(r"[\0- \x7f]")  # in a target
_LINE_BREAKS = re.compile(r"[\r\n]+")
_SCHEMES = {"http": "http", "ws": "http", "https": "https", "wss": "https"}
_VISIBLE_ASCII = bytes(range(0x21, 0x7F))
# gzip and zstd data begin so, and gzip that a tool has mistaken for text.
_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\x1f\xc2\x8b", b"\x1f\xef\xbf\xbd")
_MAX_METHOD = 32
_MAX_SIZE_DIGITS = 18
_MAX_CACHED_HEAD = 500  # characters of headers; those that a log has are few, and recur
_LATEST = 253_000_000_000  # seconds since the epoch: near the year 9999


class Skip(Exception):
    """Says why an entry is not imported. The message may name a key, but never quotes a value."""

    def __init__(self, reason: str, problem: str) -> None:
        super().__init__(problem)
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return Skip, (self.reason, str(self))


@dataclass(slots=True, repr=False)
class Entry:
    """One request and its reply, as far as the file has that. Making one normalises it, and may raise Skip."""

    request: Request
    reply: Response | None = None
    is_whole: bool = False  # whether the file has the reply, and not only its status
    time: float | None = None  # when it began
    duration: float = 0
    scheme: str = ""
    log_prefix: bytes = b""  # the line's text before the time, which tells apart equal entries of two servers
    is_normal: InitVar[bool] = False  # Its maker knows that only the time may need normalising.

    def __post_init__(self, is_normal: bool) -> None:
        if self.time is not None and not 0 <= self.time < _LATEST:
            self.time = None
        if is_normal:
            return
        self.request = normalise_request(self.request)
        if self.reply and 100 <= self.reply.status <= 999:
            _normalise_reply(self.reply, self.request.method)
        else:
            self.reply = None
            self.is_whole = False
        if not 0 < self.duration < MAX_DURATION:
            self.duration = 0


def _normalise_reply(reply: Response, method: str) -> None:
    if reply.headers:
        reply.headers = _normalise_headers(
            (name, value) for name, value in reply.headers if _TOKEN.fullmatch(name) and "\0" not in value
        )
    if method == "HEAD" or reply.status in (204, 304) or reply.status < 200:
        reply.body = b""
    else:
        reply.headers = with_content_length(reply.headers, reply.body, add_if_missing=False)


def not_recorded(size: int = 0) -> Body:
    """Returns the placeholder for a body that the file does not have."""
    return Body(omitted=Failure.NOT_RECORDED, bytes=max(size, 0))


def limit_body(body: bytes | Body, limit: int) -> bytes | Body:
    """Returns the body, or a placeholder if it is over the limit."""
    return Body(omitted=Reason.TOO_LARGE, bytes=len(body)) if isinstance(body, bytes) and len(body) > limit else body


def stated_length(headers: Headers) -> int | None:
    text = header(headers, "content-length")
    return parse_size(text.partition(",")[0].strip()) if text else None


def parse_size(text: str) -> int | None:
    return int(text) if text.isdigit() and text.isascii() and len(text) <= _MAX_SIZE_DIGITS else None


def to_bytes(text: str) -> bytes:
    """Encodes text as UTF-8. Bytes that were not UTF-8 in the file come back as they were."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeError:
        return text.encode(errors="replace")


def to_wire(text: str) -> str:
    """Returns text in wire form."""
    return text if text.isascii() else to_bytes(text).decode("latin-1")


def percent_encode(url: bytes) -> str:
    """Escapes spaces, control characters and bytes beyond ASCII. Escapes that are there already stay."""
    return quote(url, _VISIBLE_ASCII)


def from_wire(wire: str) -> str:
    """Undoes `to_wire`, as far as the bytes are UTF-8."""
    return wire if wire.isascii() else wire.encode("latin-1", "replace").decode(errors="replace")


def request_from_url(method: str, url: str, headers: Headers) -> tuple[Request, str]:
    """Returns the request that a client would send for this URL, and the URL's scheme. Raises Skip."""
    url = re.sub(r"\A(?=[\w.-]++:\d++(?:/|\Z))", "http://", url.strip().partition("#")[0])  # HOST:PORT has no scheme
    origin, path, query = split_target(percent_encode(to_bytes(url)))
    scheme, _, authority = origin.partition("://")
    if (origin and scheme.lower() not in _SCHEMES) or re.match(r"(?i)(?:data|blob|about|javascript|mailto):", url):
        raise Skip(NOT_HTTP, "its URL is not HTTP")
    host = authority.rpartition("@")[2]
    if host and not header(headers, "host"):
        headers = [("Host", host), *headers]
    target = path + query if path.startswith("/") or (path == "*" and not origin) else f"/{path}{query}"
    return Request(method, target, headers), _SCHEMES.get(scheme.lower(), "")


def encode_body(text: str, headers: Headers) -> bytes:
    """Encodes a body's text in the charset that it declares, or else as UTF-8."""
    data = to_bytes(text)
    try:
        return text.encode(content.declared_charset(data, header(headers, "content-type")), "surrogateescape")
    except (UnicodeError, LookupError):
        return data


def restore_compression(headers: Headers, body: bytes | Body) -> tuple[Headers, bytes | Body]:
    """Makes a body agree with its `Content-Encoding`, since many tools store it decompressed and keep the header."""
    coding = header(headers, "content-encoding")
    if not (coding and body and isinstance(body, bytes)):
        return headers, body
    try:
        content.decompress(body, coding)
    except content.Unreadable as reason:
        if str(reason) == "unknown_encoding":
            return without(headers, "content-encoding"), body
        if str(reason) == "broken_encoding" and body.startswith(_COMPRESSED):
            return headers, not_recorded()
        if str(reason) == "broken_encoding":
            return headers, content.compress(body, coding)
    return headers, body


def without(headers: Headers, *names: str) -> list[tuple[str, str]]:
    return [pair for pair in headers if pair[0].lower() not in names]


def normalise_request(request: Request) -> Request:
    """Returns the request in a form that can be sent over HTTP/1.1. Raises Skip if there is none."""
    method = request.method.strip().upper()
    target = request.target
    if not _TOKEN.fullmatch(method) or len(method) > _MAX_METHOD:
        raise Skip(MALFORMED, "its method is not one word")
    has_path = target.startswith("/") or split_target(target)[0] or (method, target) == ("OPTIONS", "*")
    if method == "CONNECT" or not has_path:
        raise Skip(NOT_HTTP, "it asks for no path")
    lines = tuple(request.headers)
    is_small = sum([len(name) + len(value) for name, value in lines]) <= _MAX_CACHED_HEAD
    headers, size = (_cached_request_headers if is_small else _request_headers)(lines)
    if len(target) + size > MAX_HEAD:
        raise Skip(TOO_LARGE, "its target and headers are over 128 KiB")
    if " " in target or not target.isprintable():
        target = _UNSENDABLE.sub(lambda match: f"%{ord(match[0]):02X}", target)
    framed = with_content_length(list(headers), request.body, add_if_missing=bool(request.body))
    return Request(method, target, framed, request.body, _normalise_headers(request.trailers))


def _request_headers(lines: Headers) -> tuple[Headers, int]:
    """Returns a request's normalised headers, and their size."""
    headers = _normalise_headers(lines)
    if not _HOST.fullmatch(header(headers, "host")):  # Hosts are not redacted, so other text must not pass as one.
        headers = without(headers, "host")
    if header(headers, "upgrade").startswith("h2"):
        headers = without(headers, "upgrade")
    return headers, sum([len(name) + len(value) for name, value in headers])


_cached_request_headers = lru_cache(4096)(_request_headers)


def _normalise_headers(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Drops HTTP/2's and hop-by-hop headers, and splits values at line breaks, with which browsers join them."""
    result = []
    for raw_name, values in headers:
        name = raw_name.strip()
        if name.startswith(":") or not name or name.lower() in DROPPED_ON_IMPORT:
            continue
        if not _TOKEN.fullmatch(name) or "\0" in values:
            raise Skip(MALFORMED, "one of its headers cannot be sent")
        if "\n" in values or "\r" in values:
            result += [(name, value.strip(" \t")) for value in _LINE_BREAKS.split(values.strip("\r\n"))]
        else:
            result.append((name, values.strip(" \t")))
    return result


def with_content_length(headers: Headers, body: bytes | Body, add_if_missing: bool) -> Headers:
    """Returns the headers with a `Content-Length` that is true for this body, unless the body is omitted."""
    if isinstance(body, Body):
        return headers
    if add_if_missing and not any(name.lower() in FRAMING for name, _ in headers):
        return [*headers, ("Content-Length", str(len(body)))]
    return [(name, str(len(body)) if name.lower() == "content-length" else value) for name, value in headers]
