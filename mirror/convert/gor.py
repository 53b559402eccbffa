"""Reads and writes GoReplay's files.

They hold raw HTTP messages in any order, with a line of three monkey emoji after each. Before each message is a line
with its type (1 for a request, 2 for its reply, 3 for a replay's reply), an id, a time and a latency.
"""

import hashlib
import re
from codecs import BOM_UTF8
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import responses
from typing import IO, NamedTuple

from mirror.capture.record import Record, parse_time
from mirror.capture.streams import BLOCK
from mirror.convert import entry
from mirror.convert.entry import MALFORMED, Entry, Skip
from mirror.reasons import Reason
from mirror.wire.fields import END, chunk, from_pairs, last_chunk, to_pairs
from mirror.wire.head import ProtocolError, normalize_lines
from mirror.wire.reader import MAX_HEAD, ReplyReader
from redact import Body, RedactedResponse, Request, Response
from redact.model import content
from redact.model.headers import FRAMING, Headers, header

_MONKEYS = "\U0001f435\U0001f648\U0001f649".encode()
_SEPARATOR = b"\n" + _MONKEYS + b"\n"
_META = re.compile(rb"\s*+([123]) (\S{1,100}) (-?\d{1,20})(?: (-?\d{1,20}))?[^\n]{0,200}\n")
START = re.compile(_META.pattern + rb"\s*+(?:HTTP/|\S++ [^\n]+ HTTP/)|(?s:.*?)\n" + _MONKEYS + rb"\r?\n\s*+[123] ")
_SEPARATOR_LINE = re.compile(rb"\n" + _MONKEYS + rb"(\r?)\n")
_INTERIM_REPLIES = re.compile(rb"(?:HTTP/1\.1 10[023][^\n]*+\n(?:[^\r\n]++\r?\n)*+\r?\n)++")
_HEAD_END = re.compile(rb"\r*\n\r*\n")
_REQUEST_LINE = re.compile(rb"(\S++) (.+) (?i:HTTP)/[\d.]++\s*+")
_STATUS_LINE = re.compile(rb"HTTP/[\d.]++ ++(\d{3})(?:\s.*)?")
_MAX_WAITING = 32 * 1024 * 1024  # bytes of messages whose other half has not come
_OVERHEAD = 500  # bytes of memory for each of those, besides its data


@dataclass(slots=True, repr=False)
class _Message:
    line: int
    time: float
    latency: float
    data: bytes
    size: int  # of the whole message; `data` may be only its start


@dataclass(slots=True)
class _Halves:
    """The messages with one id that have come so far."""

    request: _Message | None = None
    reply: _Message | None = None

    @property
    def has_final_reply(self) -> bool:
        return self.reply is not None and not _is_interim(self.reply.data)

    @property
    def size(self) -> int:
        return sum(_OVERHEAD + len(message.data) for message in (self.request, self.reply) if message)


class _Parsed(NamedTuple):
    start_line: bytes
    headers: Headers
    body: bytes | Body
    trailers: Headers


def read(file: IO[bytes], limit: int) -> Iterator[tuple[int, Entry | Skip]]:
    """Pairs each request with its reply, and yields them with a line number. A replay's replies are ignored."""
    waiting = OrderedDict[bytes, _Halves]()
    waiting_size = 0
    for line, data, size in _split_messages(file, MAX_HEAD + 2 * limit):
        meta = _META.match(data)
        if meta is None:
            yield line, Skip(MALFORMED, "it does not begin with a type, an id and a time")
            continue
        kind, exchange_id, time, latency = meta.groups(b"0")
        if kind == b"3":
            continue
        message = _Message(line, int(time) / 1e9, int(latency) / 1e9, data[meta.end() :], size - meta.end())
        is_request = kind == b"1"
        halves = waiting.pop(exchange_id, None) or _Halves()
        waiting_size -= halves.size
        is_id_reused = halves.request is not None if is_request else halves.has_final_reply
        if is_id_reused:
            yield _make_entry(halves, limit)
            halves = _Halves()
        if is_request:
            halves.request = message
        else:
            halves.reply = message
        if halves.request and halves.has_final_reply:
            yield _make_entry(halves, limit)
            continue
        waiting[exchange_id] = halves
        waiting_size += halves.size
        while waiting_size > _MAX_WAITING:
            _, oldest = waiting.popitem(last=False)
            waiting_size -= oldest.size
            yield _make_entry(oldest, limit)
    yield from (_make_entry(halves, limit) for halves in waiting.values())


def _split_messages(file: IO[bytes], max_kept: int) -> Iterator[tuple[int, bytes, int]]:
    """Yields each message's line number, up to `max_kept` of its first bytes, and its whole size."""
    line = 1  # at the start of the buffer
    first_line = 1  # of the current message
    kept = b""
    size = 0
    buffer = b""
    has_ended = False
    while not has_ended:
        block = file.read(BLOCK)
        has_ended = not block
        if has_ended:  # The last separator may be missing, or lack its line feed.
            block = b"\n" if buffer.endswith(_MONKEYS) else _SEPARATOR
        buffer += block
        start = 0
        for separator in _SEPARATOR_LINE.finditer(buffer):
            part = buffer[start : separator.start()]
            kept += part[: max_kept - len(kept)]
            size += len(part)
            if separator[1] and size == len(kept):  # An editor has changed the line ends to CRLF.
                kept = kept.removesuffix(b"\r")
                size = len(kept)
            data = kept.removeprefix(BOM_UTF8).lstrip()  # Where files were joined, a message may begin with one.
            if data:
                skipped = kept[: len(kept) - len(data)]
                yield first_line + skipped.count(b"\n"), data, size - len(skipped)
            line += part.count(b"\n") + _SEPARATOR.count(b"\n")
            first_line = line
            kept = b""
            size = 0
            start = separator.end()
        # The buffer's last bytes stay in it, as they may be the start of a separator.
        part = buffer[start : max(start, len(buffer) - len(_SEPARATOR) - 1)]
        buffer = buffer[start + len(part) :]
        kept += part[: max_kept - len(kept)]
        size += len(part)
        line += part.count(b"\n")


def _is_interim(data: bytes) -> bool:
    return _INTERIM_REPLIES.fullmatch(data[:MAX_HEAD]) is not None


def _make_entry(halves: _Halves, limit: int) -> tuple[int, Entry | Skip]:
    if halves.request is None:
        assert halves.reply
        return halves.reply.line, Skip("no_request", "it is a reply whose request is not in the file")
    started = halves.request.time
    try:
        request = _parse_request(halves.request, limit)
        if halves.reply is None:
            return halves.request.line, Entry(request, time=started)
        latency = halves.reply.latency if halves.reply.latency < entry.MAX_DURATION else 0
        duration = max(halves.reply.time - started, latency)
        reply = _parse_reply(halves.reply, limit)
        return halves.request.line, Entry(request, reply, is_whole=True, time=started, duration=duration)
    except Skip as skip:
        return halves.request.line, skip


def _parse_request(message: _Message, limit: int) -> Request:
    start_line, headers, body, trailers = _parse(message.data, message.size, limit, is_reply=False)
    match = _REQUEST_LINE.fullmatch(start_line)
    if match is None:
        raise Skip(MALFORMED, "it has no request line")
    return Request(match[1].decode("latin-1"), match[2].decode("latin-1"), headers, body, trailers)


def _parse_reply(message: _Message, limit: int) -> Response | None:
    """Returns the final reply, after any interim ones, or None if it is damaged."""
    data = message.data
    while re.match(rb"HTTP/1\.1 10[023]", data) and (end := _HEAD_END.search(data)):
        data = data[end.end() :]
    size = message.size - (len(message.data) - len(data))
    try:
        start_line, headers, body, trailers = _parse(data, size, limit, is_reply=True)
    except Skip:
        return None
    match = _STATUS_LINE.fullmatch(start_line)
    return Response(int(match[1]), headers, body, trailers) if match else None


def _parse(data: bytes, size: int, limit: int, is_reply: bool) -> _Parsed:
    """Parses a message of `size` bytes, of which `data` may be only the start. Raises Skip."""
    if end := _HEAD_END.search(data, 0, MAX_HEAD):
        head = data[: end.start()]
        rest = data[end.end() :]
    elif size < MAX_HEAD and data.endswith(b"\n"):
        head = data.rstrip()
        rest = b""
    else:
        raise Skip(MALFORMED, "its head is cut short, or is over 128 KiB")
    start_line, _, fields = normalize_lines(re.sub(rb"\r+\n", b"\n", head)).partition(b"\r\n")
    if fields and not all(b":" in field for field in fields.split(b"\r\n")):
        raise Skip(MALFORMED, "one of its headers has no name")
    headers = to_pairs(b"\r\n" + fields) if fields else []
    if size > len(data):
        return _Parsed(start_line, headers, Body(omitted=Reason.TOO_LARGE, bytes=size - len(data) + len(rest)), [])
    if "chunked" in header(headers, "transfer-encoding").lower():
        body, trailers = _decode_chunks(rest)
        return _Parsed(start_line, entry.without(headers, "content-length"), entry.limit_body(body, limit), trailers)
    body = _unchunked_body(rest, entry.stated_length(headers), is_reply)
    return _Parsed(start_line, headers, entry.limit_body(body, limit), [])


def _unchunked_body(rest: bytes, length: int | None, is_reply: bool) -> bytes | Body:
    """Returns the body in the bytes after a head, given its `Content-Length`. Raises Skip."""
    if _MONKEYS in rest[length:]:
        raise Skip(MALFORMED, "the separator after it is damaged")
    if length is None:
        return rest if is_reply or rest.strip() else b""
    if len(rest) - rest.count(b"\r\n") == length:  # An editor has changed the line ends to CRLF.
        rest = rest.replace(b"\r\n", b"\n")
    return rest[:length] if len(rest) >= length else entry.not_recorded(length)


def _decode_chunks(data: bytes) -> tuple[bytes | Body, Headers]:
    reader = ReplyReader()
    reader.feed(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked" + END + data)
    try:
        reader.head(False)
        body = reader.body()
    except ProtocolError:
        return entry.not_recorded(len(data)), []
    return (body, to_pairs(reader.trailers)) if reader.done else (entry.not_recorded(len(data)), [])


def write(record: Record, request: Request) -> bytes | None:
    """Returns a record's messages, or None if its request's body is omitted. Raises ValueError if it is not HTTP."""
    if isinstance(request.body, Body):
        return None
    exchange_id = hashlib.blake2b(f"{record.run} {record.id}".encode(), digest_size=12).hexdigest()
    started = round(parse_time(record.time) * 1e6) * 1000
    line = f"{request.method} {request.target} HTTP/1.1"
    request_message = _format_message(
        f"1 {exchange_id} {started} 0", line, request.headers, request.body, request.trailers
    )
    if record.response is None or record.error:
        return request_message
    reply = record.response
    nanoseconds = round((reply.duration_ms or 0) * 1e6)
    line = f"HTTP/1.1 {reply.status} {responses.get(reply.status, 'Unknown')}"
    return request_message + _format_message(
        f"2 {exchange_id} {started + nanoseconds} {nanoseconds}", line, *_reply_as_sent(reply), reply.trailers
    )


def _reply_as_sent(reply: RedactedResponse) -> tuple[Headers, bytes | None]:
    """Returns a reply's headers and body as they were sent. A body that was not stored looks like one cut short."""
    if reply.body is None:
        is_chunked = reply.trailers or "chunked" in header(reply.headers, "transfer-encoding")
        return reply.headers, b"" if is_chunked else None
    if reply.body.omitted:
        return [*entry.without(reply.headers, *FRAMING), ("Content-Length", str(reply.body.bytes or 1))], None
    try:
        return reply.headers, content.compress(reply.body.decoded(), reply.body.encoding or "")
    except content.Unreadable:
        raise ValueError("unknown encoding") from None


def _format_message(meta: str, line: str, headers: Headers, body: bytes | None, trailers: Headers) -> bytes:
    """The format has no escape for its separator, so a body that holds it goes in chunks that split it."""
    if re.search(r"[\0\r\n]", line):
        raise ValueError("not one line")
    if body is not None and (trailers or _MONKEYS in body or "chunked" in header(headers, "transfer-encoding").lower()):
        headers = entry.without(headers, "content-length")
        if not header(headers, "transfer-encoding"):
            headers.append(("Transfer-Encoding", "chunked"))
        parts = re.split(b"(?<=%b)(?=%b)" % (_MONKEYS[:4], _MONKEYS[4:]), body)
        body = b"".join(map(chunk, parts)) + last_chunk(from_pairs(trailers))
    elif body is not None:
        headers = entry.with_content_length(headers, body, add_if_missing=bool(body))
    return f"{meta}\n{line}".encode("latin-1") + from_pairs(headers) + END + (body or b"") + _SEPARATOR
