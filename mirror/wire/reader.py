"""Splits a byte stream into messages. No I/O: feed bytes, then pull a head and its body."""

import re

from mirror.wire.fields import BLOCK, END, TOKEN
from mirror.wire.head import (
    CHUNKED,
    REQUEST_LINE,
    UNTIL_CLOSE,
    ProtocolError,
    ReplyHead,
    RequestHead,
    parse_reply,
    parse_request,
    tidy,
)

MAX_HEAD = 128 * 1024  # and trailers; four times the 32 KB that large single-sign-on cookies reach
MAX_CHUNK_LINE = 4096

_CHUNK_LINE = re.compile(rb"([0-9A-Fa-f]{1,16})[ \t]*+(?:;[^\r\n\0]*+)?(\r?)\n")
_SLOPPY_END = re.compile(rb"\r?\n\r?\n")
_NEVER_IN_HEAD = re.compile(rb"\0|(?<!\r)\n|\r[^\n]")
_METHOD_START = re.compile(TOKEN)
_TRAILERS = re.compile(BLOCK)
_FRAMING_TRAILER = re.compile(rb"(?i)\r\n(?:content-length|transfer-encoding|host):")

_SIZE, _DATA, _DATA_END, _TRAILER = range(4)


class _Reader:
    __slots__ = ("_left", "_length", "_phase", "_searched", "buffer", "done", "trailers")
    _strict: bool

    def __init__(self) -> None:
        self.buffer = b""  # fed and not yet pulled
        self.done = True  # the last head's body has been pulled whole
        self.trailers = b""
        self._length = self._left = self._searched = 0
        self._phase = _SIZE

    def feed(self, data: bytes) -> None:
        self.buffer += data

    def body(self) -> bytes:
        """As much of the body as has arrived, without its framing."""
        if self.done:
            return b""
        if self._length == CHUNKED:
            return self._chunks()
        if self._length == UNTIL_CLOSE:
            payload, self.buffer = self.buffer, b""
            return payload
        payload, self.buffer = self.buffer[: self._left], self.buffer[self._left :]
        self._left -= len(payload)
        self.done = not self._left
        return payload

    def _begin(self, length: int, offset: int) -> None:
        self.buffer = self.buffer[offset:]
        self._length = self._left = length
        self._searched = 0
        self._phase = _SIZE
        self.done = not length
        self.trailers = b""

    def _await_more(self) -> None:
        if len(self.buffer) >= MAX_HEAD:
            raise ProtocolError("head or trailers over 128 KiB", 431)
        if self._strict and _NEVER_IN_HEAD.search(self.buffer, self._searched):
            raise ProtocolError("malformed line end")
        self._searched = max(0, len(self.buffer) - 3)

    def _chunks(self) -> bytes:
        buffer, at, parts = self.buffer, 0, []
        while at < len(buffer) and self._phase != _TRAILER:
            if self._phase == _DATA:
                parts.append(buffer[at : at + self._left])
                at += len(parts[-1])
                self._left -= len(parts[-1])
                self._phase = _DATA if self._left else _DATA_END
                continue
            after = self._chunk_size(at) if self._phase == _SIZE else self._chunk_end(at)
            if after == at:
                break
            at = after
        self.buffer = buffer[at:]
        if self._phase == _TRAILER:
            self._trailers()
        return b"".join(parts)

    def _chunk_size(self, at: int) -> int:
        line = _CHUNK_LINE.match(self.buffer, at, at + MAX_CHUNK_LINE)
        if line is None:
            if len(self.buffer) - at >= MAX_CHUNK_LINE or self.buffer.find(b"\n", at) >= 0:
                raise ProtocolError("malformed chunk size")
            return at
        if self._strict and not line[2]:
            raise ProtocolError("malformed line end")
        self._left = int(line[1], 16)
        self._phase = _DATA if self._left else _TRAILER
        # The last chunk's line end stays: with it, the trailers are a block that ends as a head does.
        return line.end() if self._left else line.start(2)

    def _chunk_end(self, at: int) -> int:
        ending = self.buffer[at : at + 2]
        if ending == b"\r":
            return at
        if ending != b"\r\n" and (self._strict or ending[:1] != b"\n"):
            raise ProtocolError("chunk longer than its size")
        self._phase = _SIZE
        return at + (2 if ending == b"\r\n" else 1)

    def _trailers(self) -> None:
        end = _SLOPPY_END.search(self.buffer, self._searched, MAX_HEAD)
        if end is None:
            self._await_more()
            return
        block = self.buffer[: end.start()] if self._strict else tidy(self.buffer[: end.start()])
        if not _TRAILERS.fullmatch(block) or (self._strict and (end[0] != END or _FRAMING_TRAILER.search(block))):
            raise ProtocolError("malformed trailers")
        self._begin(0, end.end())
        self.trailers = block


class RequestReader(_Reader):
    __slots__ = ("_line_checked",)
    _strict = True

    def __init__(self) -> None:
        super().__init__()
        self._line_checked = False

    def head(self) -> RequestHead | None:
        """The next request's head, once it is whole. Call it only when `done`."""
        if self.buffer.startswith(b"\r\n"):  # RFC 9112 2.2: some clients send a line end after a body
            self.buffer = re.sub(rb"\A(?:\r\n)++", b"", self.buffer)
        end = self.buffer.find(END, self._searched, MAX_HEAD)
        if end < 0:
            self._check_start()
            self._await_more()
            return None
        head = parse_request(self.buffer[:end])
        self._line_checked = False
        self._begin(head.length, end + 4)
        return head

    def _check_start(self) -> None:
        """Refuse at once what will never end in a blank line: a TLS handshake, HTTP/0.9."""
        if self._line_checked or self.buffer in (b"", b"\r"):
            return
        end = self.buffer.find(b"\r\n", self._searched)
        if not (REQUEST_LINE.fullmatch(self.buffer, 0, end) if end >= 0 else _METHOD_START.match(self.buffer, 0, 1)):
            raise ProtocolError("malformed request line")
        self._line_checked = end >= 0


class ReplyReader(_Reader):
    __slots__ = ()
    _strict = False

    def head(self, to_head_request: bool) -> ReplyHead | None:
        """The next reply's head, interim or final, once it is whole. Call it only when `done`."""
        end = self.buffer.find(END, self._searched, MAX_HEAD)
        if end >= 0 and (head := parse_reply(self.buffer[:end], to_head_request)):
            self._begin(head.length, end + 4)
            return head
        self.buffer = self.buffer.lstrip(b"\r\n")
        if not b"HTTP/1.".startswith(self.buffer[:7]):
            raise ProtocolError("not an HTTP/1 reply")
        sloppy = _SLOPPY_END.search(self.buffer, self._searched, MAX_HEAD)
        if sloppy is None:
            self._await_more()
            return None
        head = parse_reply(tidy(self.buffer[: sloppy.start()]), to_head_request)
        if head is None:
            raise ProtocolError("malformed reply head")
        self._begin(head.length, sloppy.end())
        return head
