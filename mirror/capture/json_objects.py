"""Cuts a stream of JSON into its objects, without parsing them.

A streaming parser would end at the first bad entry, give no line numbers, and hold a huge string whole.
"""

import re
from collections.abc import Iterator
from typing import IO

from mirror.capture.streams import BLOCK

ELIDED = "\0elided"  # stands for a string over the limit

_ELIDED = b'"\\u0000elided"'
_LOOK = 512  # bytes that are at hand on both sides of a position
_INSIDE = rb'(?:[^"\\\n]++|\\[^\n])*+'
_FLAT = rb'[^"{}]++|"' + _INSIDE + rb'"'
_STRING = re.compile(_INSIDE)
_TO_A_BRACE = re.compile(rb"(?:%b|(?<![\n\t ])\{(?:%b)*+\})*+" % (_FLAT, _FLAT))
_BETWEEN = re.compile(rb"(?:[\s,\[]|\xef\xbb\xbf)*+")
_JUNK = re.compile(rb'(?s)(?:"' + _INSIDE + rb'"|.)[^{\],]*+')
_OPENING = re.compile(rb'\{\s*+"[^"]*+"')
_ARRAY = re.compile(rb"\s*+\[\s*+[{\]]")
_FIRST_LINES = re.compile(rb"\s*+\{([^\n]*+)\s*+(.?)")


def is_spread(start: bytes) -> bool:
    """Whether a file that begins so has objects in an array or over several lines, and not one on each line."""
    if lines := _FIRST_LINES.match(start):
        return not lines[1].rstrip(b", \t\r").endswith(b"}") and lines[2] == b'"'
    return bool(_ARRAY.match(start))


class Objects:
    def __init__(self, file: IO[bytes], max_size: int, max_string: int) -> None:
        self.line = 1
        self.is_cut = False  # the last array had no end
        self._file, self._max_size, self._max_string = file, max_size, max_string
        self._buffer, self._at = b"\n", 1
        self._has_ended = False
        self._margin = b""  # the line break and the indentation before each object, if they begin their lines

    def seek(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        """Goes past the next match, which must be short."""
        while not (match := pattern.search(self._buffer, self._at)):
            self._advance(max(self._at, len(self._buffer) - _LOOK))
            if not self._fill():
                return None
        self._advance(match.end())
        return match

    def in_array(self) -> Iterator[tuple[int, bytes | None]]:
        """Each with its line, up to the end of the array. None stands for what is too large; b"" for no object."""
        self._margin, self.is_cut = b"", True
        while first := self._next():
            if first == b"{":
                yield self.line, self._object()
            elif first == b"]" and not (self._margin[1:] and len(self._own_margin()) > len(self._margin)):
                self._advance(self._at + 1)
                self.is_cut = False
                return
            else:
                yield self.line, b""
                self._skip_junk()

    def in_file(self) -> Iterator[tuple[int, bytes | None]]:
        while self._next():
            yield from self.in_array()

    def _next(self) -> bytes:
        while True:
            self._advance(self._end_of(_BETWEEN))
            if len(self._buffer) - self._at >= _LOOK or not self._fill():
                return self._buffer[self._at : self._at + 1]

    def _skip_junk(self) -> None:
        if self._margin[1:]:
            self.seek(re.compile(self._margin + rb"(?=\{)|\n[ \t]{0,%d}(?=\])" % (len(self._margin) - 1)))
        else:
            self._advance(self._end_of(_JUNK))

    def _object(self) -> bytes | None:
        """One that lacks a brace ends where the next begins, as far as the layout shows that."""
        self._margin, opening = self._own_margin(), _OPENING.match(self._buffer, self._at, self._at + _LOOK)
        if opening and self._margin and self._margin + b'"' in opening[0]:  # nothing is indented
            self._margin = b""
        sibling = self._margin + (opening[0] if opening and self._margin == b"\n" else b"{")
        parts, size, depth = [self._advance(self._at + 1)], 1, 1
        while depth:
            part = self._advance(self._end_of(_TO_A_BRACE))
            if len(self._buffer) - self._at >= _LOOK or not self._fill():
                mark = self._buffer[self._at : self._at + 1]
                if not mark or (self._margin and self._buffer.startswith(sibling, self._at - len(self._margin))):
                    depth = 0
                else:
                    depth += (mark == b"{") - (mark == b"}")
                    part += self._string() if mark == b'"' else self._advance(self._at + 1)
            if (size := size + len(part)) <= self._max_size:
                parts.append(part)
        return b"".join(parts) if size <= self._max_size else None

    def _string(self) -> bytes:
        """One that lacks its closing quote ends with its line."""
        parts, size = [self._advance(self._at + 1)], 0
        while True:
            part = self._advance(self._end_of(_STRING))
            if (size := size + len(part)) <= self._max_string:
                parts.append(part)
            if len(self._buffer) - self._at > 1 or not self._fill():
                parts.append(self._advance(self._at + self._buffer.startswith(b'"', self._at)))
                return b"".join(parts) if size <= self._max_string else _ELIDED

    def _own_margin(self) -> bytes:
        before = self._buffer[max(0, self._at - _LOOK) : self._at]
        _, mark, blanks = before.rpartition(b"\n")
        return b"" if blanks.strip(b" \t") else mark and mark + blanks

    def _end_of(self, pattern: re.Pattern[bytes]) -> int:
        match = pattern.match(self._buffer, self._at)
        return match.end() if match else self._at

    def _advance(self, end: int) -> bytes:
        passed, self._at = self._buffer[self._at : end], end
        self.line += passed.count(b"\n")
        return passed

    def _fill(self) -> bool:
        block = b"" if self._has_ended else self._file.read(BLOCK)
        if block:
            cut = max(0, self._at - _LOOK)
            self._buffer, self._at = self._buffer[cut:] + block, self._at - cut
        self._has_ended = not block
        return bool(block)
