"""Splits a byte stream into messages, without I/O. The caller feeds bytes, and then pulls a head and its body."""

import re
from typing import ClassVar

from msgspec import Struct

from mirror.wire.fields import BLOCK, END, TOKEN
from mirror.wire.head import (
    CHUNKED,
    REQUEST_LINE,
    UNTIL_CLOSE,
    ProtocolError,
    ReplyHead,
    RequestHead,
    normalize_lines,
    parse_reply,
    parse_request,
)
from mirror.wire.usual_heads import match_reply, match_request

MAX_HEAD = 128 * 1024  # bytes, also of trailers; four times the 32 KB that large single-sign-on cookies reach
MAX_CHUNK_LINE = 4096
_END_SIZE = len(END)

_CHUNK_LINE = re.compile(rb"([0-9A-Fa-f]{1,16})[ \t]*+(?:;[^\r\n\0]*+)?(\r?)\n")
_BLANK_LINE = re.compile(rb"\n\r?\n")  # a search is fast only for a pattern that begins with a fixed byte
_METHOD_START = re.compile(TOKEN)
_TRAILERS = re.compile(BLOCK)
_FRAMING_TRAILER = re.compile(rb"(?i)\r\n(?:content-length|transfer-encoding|host):")

# What comes next in a chunked body. They are plain numbers because an enum's members are slower to look up.
_SIZE, _DATA, _DATA_END, _TRAILER = range(4)


class _Reader(Struct, gc=False):
    """Reads bodies and trailers, which requests and replies frame alike. As a `Struct`, it is quick to make."""

    _strict: ClassVar[bool]

    buffer: bytes = b""  # fed and not yet pulled
    done: bool = True  # the last head's body has been pulled whole
    trailers: bytes = b""
    _length: int = 0
    _remaining: int = 0  # bytes of the body, or of the current chunk
    _searched: int = 0  # how much of the buffer is known not to hold the end of a head or of trailers
    _phase: int = _SIZE

    def feed(self, data: bytes) -> None:
        self.buffer += data

    def body(self) -> bytes:
        """Returns as much of the body as has arrived, without its framing."""
        if self.done:
            return b""
        if self._length == CHUNKED:
            return self._read_chunks()
        if self._length == UNTIL_CLOSE:
            payload = self.buffer
            self.buffer = b""
            return payload
        payload = self.buffer[: self._remaining]
        self.buffer = self.buffer[self._remaining :]
        self._remaining -= len(payload)
        self.done = not self._remaining
        return payload

    def _start_body(self, length: int, offset: int) -> None:
        self.buffer = self.buffer[offset:]
        self._length = self._remaining = length
        self._searched = 0
        self._phase = _SIZE
        self.done = not length
        self.trailers = b""

    def _check_incomplete(self) -> None:
        """Raises ProtocolError if the incomplete head or trailers in the buffer can no longer become valid."""
        if len(self.buffer) >= MAX_HEAD:
            raise ProtocolError("head or trailers over 128 KiB", 431)
        if self._strict and _has_stray_control(self.buffer, self._searched):
            raise ProtocolError("malformed line end")
        self._searched = max(0, len(self.buffer) - 3)

    def _find_sloppy_end(self) -> tuple[int, int] | None:
        """Returns where the two line ends after a head or trailers begin and end, whether they have CRs or not."""
        match = _BLANK_LINE.search(self.buffer, self._searched, MAX_HEAD)
        if match is None:
            return None
        start, end = match.span()
        return start - self.buffer.endswith(b"\r", 0, start), end

    def _read_chunks(self) -> bytes:
        buffer = self.buffer
        offset = 0
        parts = []
        while offset < len(buffer) and self._phase != _TRAILER:
            if self._phase == _DATA:
                parts.append(buffer[offset : offset + self._remaining])
                offset += len(parts[-1])
                self._remaining -= len(parts[-1])
                self._phase = _DATA if self._remaining else _DATA_END
                continue
            next_offset = self._read_chunk_size(offset) if self._phase == _SIZE else self._read_chunk_end(offset)
            if next_offset == offset:
                break
            offset = next_offset
        self.buffer = buffer[offset:]
        if self._phase == _TRAILER:
            self._read_trailers()
        return b"".join(parts)

    def _read_chunk_size(self, offset: int) -> int:
        """Returns the offset after a chunk's size line, or the same offset if the line is incomplete."""
        line = _CHUNK_LINE.match(self.buffer, offset, offset + MAX_CHUNK_LINE)
        if line is None:
            if len(self.buffer) - offset >= MAX_CHUNK_LINE or self.buffer.find(b"\n", offset) >= 0:
                raise ProtocolError("malformed chunk size")
            return offset
        if self._strict and not line[2]:
            raise ProtocolError("malformed line end")
        self._remaining = int(line[1], 16)
        self._phase = _DATA if self._remaining else _TRAILER
        # The last chunk's line end stays: with it, the trailers are a block that ends as a head does.
        return line.end() if self._remaining else line.start(2)

    def _read_chunk_end(self, offset: int) -> int:
        """Returns the offset after the line end that follows a chunk's data, or the same offset if it is incomplete."""
        ending = self.buffer[offset : offset + 2]
        if ending == b"\r":
            return offset
        if ending != b"\r\n" and (self._strict or ending[:1] != b"\n"):
            raise ProtocolError("chunk longer than its size")
        self._phase = _SIZE
        return offset + (2 if ending == b"\r\n" else 1)

    def _read_trailers(self) -> None:
        ending = self._find_sloppy_end()
        if ending is None:
            self._check_incomplete()
            return
        start, end = ending
        block = self.buffer[:start] if self._strict else normalize_lines(self.buffer[:start])
        is_refused = self._strict and (self.buffer[start:end] != END or _FRAMING_TRAILER.search(block))
        if is_refused or not _TRAILERS.fullmatch(block):
            raise ProtocolError("malformed trailers")
        self._start_body(0, end)
        self.trailers = block


class RequestReader(_Reader):
    """Reads requests strictly, so that the primary cannot frame them in another way than the proxy did."""

    _strict = True
    _line_checked: bool = False

    def head(self) -> RequestHead | None:
        """Returns the next request's head, or None until it is whole. Call it only when `done`."""
        if not self._searched and (usual := match_request(self.buffer)):
            self._line_checked = False
            self._start_body(usual[0].length, usual[1])
            return usual[0]
        if self.buffer.startswith(b"\r\n"):  # RFC 9112 2.2: some clients send a line end after a body
            self.buffer = re.sub(rb"\A(?:\r\n)++", b"", self.buffer)
        end = self.buffer.find(END, self._searched, MAX_HEAD)
        if end < 0:
            self._check_start()
            self._check_incomplete()
            return None
        head = parse_request(self.buffer[:end])
        self._line_checked = False
        self._start_body(head.length, end + _END_SIZE)
        return head

    def _check_start(self) -> None:
        """Refuses at once what will never end in a blank line, such as a TLS handshake or HTTP/0.9."""
        if self._line_checked or self.buffer in (b"", b"\r"):
            return
        end = self.buffer.find(b"\r\n", self._searched)
        is_whole = end >= 0
        match = REQUEST_LINE.fullmatch(self.buffer, 0, end) if is_whole else _METHOD_START.match(self.buffer, 0, 1)
        if match is None:
            raise ProtocolError("malformed request line")
        self._line_checked = is_whole


class ReplyReader(_Reader):
    """Reads replies leniently, and normalizes their line ends and folded headers."""

    _strict = False

    def head(self, to_head_request: bool) -> ReplyHead | None:
        """Returns the next reply's head, interim or final, or None until it is whole. Call it only when `done`."""
        if not (self._searched or to_head_request) and (usual := match_reply(self.buffer)):
            self._start_body(usual[0].length, usual[1])
            return usual[0]
        end = self.buffer.find(END, self._searched, MAX_HEAD)
        head = parse_reply(self.buffer[:end], to_head_request) if end >= 0 else None
        if head:
            self._start_body(head.length, end + _END_SIZE)
            return head
        self.buffer = self.buffer.lstrip(b"\r\n")
        if not b"HTTP/1.".startswith(self.buffer[:7]):
            raise ProtocolError("not an HTTP/1 reply")
        ending = self._find_sloppy_end()
        if ending is None:
            self._check_incomplete()
            return None
        start, end = ending
        head = parse_reply(normalize_lines(self.buffer[:start]), to_head_request)
        if head is None:
            raise ProtocolError("malformed reply head")
        self._start_body(head.length, end)
        return head


def _has_stray_control(buffer: bytes, start: int) -> bool:
    """Returns whether there is a NUL, or a CR or LF outside a CRLF, from `start` on. The last byte may begin a CRLF.

    A regular expression would take many times as long, and a client could spend that time of ours for nothing.
    """
    if buffer.endswith(b"\r", 0, start):
        start -= 1
    rest = buffer[start:].removesuffix(b"\r").replace(b"\r\n", b"")
    return b"\0" in rest or b"\r" in rest or b"\n" in rest
