"""Turns a HAR entry into an exchange, and notices the bodies that browsers leave out or cut short."""

import re
from typing import Any

from msgspec import Struct, field

from mirror.convert import entry, lenient
from mirror.convert.entry import MALFORMED, SAFE_METHODS, Entry, Skip, to_wire
from mirror.convert.har_bodies import BodyReader, Content, encode_query, number
from redact import Body, Request, Response
from redact.model.headers import Headers, header

_MAX_FRAMING = 64  # bytes that an empty body may take on the wire, once it is compressed and chunked
_HOST_WITHOUT_SCHEME = re.compile(r"[\w-]++(?:\.[\w-]++)++(?:/|\Z)")
_EMPTY_FILE = re.compile(rb'filename="[^"\r\n]{1,300}+"(?:\r\n[^\r\n]++){0,4}+\r\n\r\n\r\n--')
_ABOUT_POSTED = ("mimeType", "encoding", "size", "compression")  # keys of `postData` that never hold the body
_POSTED = ("text", "params", "comment")


class HarRequest(Struct, rename="camel"):
    """Tools write headers, cookies and parameters in many ways: see `lenient.parse_pairs`."""

    url: str
    method: str
    headers: Any = None
    cookies: Any = None
    query_string: Any = None
    post_data: Content | str | None = None
    body_size: Any = None
    body: Any = None  # It is not in the standard, so it only shows that there was one.
    exact: Any = field(name="_exact", default=None)
    # HTTP Toolkit has a binary body here, and says here that it left one out of `postData`.
    binary_content: Content | None = field(name="_content", default=None)
    body_status: Any = field(name="_requestBodyStatus", default=None)

    @property
    def posted(self) -> Content | None:
        return self.binary_content or (Content(self.post_data) if isinstance(self.post_data, str) else self.post_data)


class _Response(Struct, rename="camel"):
    status: int | str | None = None
    headers: Any = None
    content: Content | None = None
    body_size: Any = None
    error: Any = field(name="_error", default=None)
    failure: Any = field(name="_failureText", default=None)  # Playwright's name for the error


class HarEntry(Struct, rename="camel"):
    request: HarRequest
    response: _Response | None = None
    started_date_time: Any = None
    time: Any = None


class _RequestWithAnyKeys(Struct, rename="camel"):
    post_data: dict[str, Any]


class _EntryWithAnyKeys(Struct):
    request: _RequestWithAnyKeys


def has_unread_body(har_request: HarRequest, body: bytes | Body, data: bytes) -> bool:
    """Returns whether `postData` has a body under other keys, or is itself the parsed body. `data` is the entry."""
    posted = har_request.post_data
    if not isinstance(posted, Content) or isinstance(body, Body) or (body and posted.mime_type is not None):
        return False
    members = lenient.decode(data, _EntryWithAnyKeys).request.post_data
    others = [key for key, value in members.items() if key not in _ABOUT_POSTED and value not in (None, "", [], {})]
    if body:
        return any(key not in _POSTED and not key.startswith("_") for key in others)
    return bool(number(posted.size)) or (not posted.file and any(key != "comment" for key in others))


def to_entry(har_entry: HarEntry, request: Request, scheme: str, bodies: BodyReader) -> Entry:
    """Adds the entry's reply and times to its request. Raises Skip."""
    reply = None
    is_whole = False
    response = har_entry.response
    if response and str(response.status).isdigit():
        headers = lenient.parse_headers(response.headers)
        body = _reply_body(response, headers, bodies)
        reply = Response(int(response.status or 0), *entry.restore_compression(headers, body))
        is_whole = bool(headers) and not (response.error or response.failure)
    time = lenient.parse_time(har_entry.started_date_time)
    return Entry(request, reply, is_whole, time, number(har_entry.time) / 1000, scheme)


def to_request(har_request: HarRequest, bodies: BodyReader) -> tuple[Request, str]:
    """Returns the request and its URL's scheme. Raises Skip."""
    url = har_request.url
    if url.startswith(("{{", "${")):
        raise Skip(MALFORMED, "its URL begins with a variable that was not filled in")
    if _HOST_WITHOUT_SCHEME.match(url):
        url = f"http://{url}"
    if har_request.query_string and "?" not in url:
        listed = har_request.query_string
        query = listed.removeprefix("?") if isinstance(listed, str) else encode_query(lenient.parse_pairs(listed))
        url = f"{url.partition('#')[0]}?{query}"
    headers = _request_headers(har_request)
    body = _request_body(har_request, headers, bodies)
    request, scheme = entry.request_from_url(har_request.method, url, headers)
    request.headers, request.body = entry.restore_compression(request.headers, body)
    return request, scheme


def _request_headers(har_request: HarRequest) -> list[tuple[str, str]]:
    headers = lenient.parse_headers(har_request.headers)
    authority = header(headers, ":authority")
    if authority and not header(headers, "host"):
        headers.insert(0, ("Host", authority))
    cookies = [value for name, value in headers if name.lower() == "cookie"]
    if len(cookies) != 1:  # HTTP/2 sends each cookie in a header of its own, and some tools only list them.
        cookies = cookies or [to_wire("=".join(cookie)) for cookie in lenient.parse_pairs(har_request.cookies)]
        if cookies:
            headers = [*entry.without(headers, "cookie"), ("Cookie", "; ".join(cookies))]
    posted = har_request.posted or Content()
    if posted.mime_type and (posted.text or posted.params or posted.file) and not header(headers, "content-type"):
        headers.append(("Content-Type", to_wire(posted.mime_type)))
    return headers


def _request_body(har_request: HarRequest, headers: list[tuple[str, str]], bodies: BodyReader) -> bytes | Body:
    size = entry.stated_length(headers) or int(number(har_request.body_size))
    body = bodies.read_posted(har_request.posted or Content(), headers, size)
    if not body:
        is_missing = size > 0 or _announces_a_body(har_request, headers)
    else:
        is_missing = _is_cut_short(body, size) or _lacks_uploaded_file(body, size, headers)
    return entry.not_recorded(size) if is_missing else body


def _reply_body(response: _Response, headers: Headers, bodies: BodyReader) -> bytes | Body:
    content = response.content or Content()
    size = number(content.size)
    body = bodies.read(content, headers)
    if body:
        is_missing = _is_cut_short(body, size)
    else:
        stated = entry.stated_length(headers)
        is_shown_empty = content.size == 0 and number(response.body_size) <= _MAX_FRAMING
        is_size_unknown = content.text is None and not content.file and stated is None and not is_shown_empty
        is_missing = size > 0 or bool(stated) or is_size_unknown
    return entry.not_recorded(int(size)) if is_missing else body


def _lacks_uploaded_file(body: bytes | Body, size: int, headers: Headers) -> bool:
    """Browsers leave a file's bytes out of an upload, and keep the rest of the form."""
    is_upload = "multipart/" in header(headers, "content-type").lower() and not header(headers, "content-encoding")
    if not (is_upload and isinstance(body, bytes) and b"filename=" in body):
        return False
    return size > len(body) if size else _EMPTY_FILE.search(body) is not None


def _is_cut_short(body: bytes | Body, size: float) -> bool:
    """Browsers keep only the start of a large body. A little may be missing just because somebody masked a secret."""
    if not isinstance(body, bytes) or size <= len(body):
        return False
    return size > min(1.1 * len(body) + 1024, 2 * len(body) + 256) or lenient.is_broken_json(body)


def _announces_a_body(har_request: HarRequest, headers: Headers) -> bool:
    """Returns whether a write of unknown size shows any sign of a body."""
    if har_request.body_status or har_request.body:
        return True
    if har_request.method.upper() in SAFE_METHODS or entry.stated_length(headers) is not None:
        return False
    if har_request.body_size == 0:  # Some tools count only a stated length.
        return bool(header(headers, "transfer-encoding"))
    posted_type = har_request.posted and har_request.posted.mime_type
    return bool(posted_type or header(headers, "content-type") or header(headers, "transfer-encoding"))
