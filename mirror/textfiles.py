"""Turns the bytes of an input file into text.

A file is UTF-8 unless a byte-order mark says that it is UTF-16, which is what Windows PowerShell writes. `webencodings`
reads the mark. Message bodies are not decoded here, because they name their own charset.
"""

import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import webencodings

MARK_SIZE = 3  # bytes at the start of a file that are enough for `encoding_of`
NOT_TEXT = "has NUL bytes (if it is UTF-16 without a byte-order mark, save it as UTF-8)"  # follows a file's name
_UNMARKED = "latin1"  # No mark selects this encoding, so getting it back means that there was no mark.


class Encoding(NamedTuple):
    """How a file was saved. `mark + text.encode(name, errors)` saves text in the same way."""

    name: str
    mark: bytes

    @property
    def errors(self) -> str:
        """The error handler that loses least. Only UTF-8 can carry invalid bytes through unchanged."""
        return "surrogateescape" if self.name == "utf-8" else "replace"


def decode(data: bytes, errors: str = "strict") -> str:
    """Returns a file's text, without the mark. Line ends stay as they are. By default it raises UnicodeDecodeError."""
    text: str = webencodings.decode(data, "utf-8", errors)[0]
    return text


def encoding_of(start: bytes) -> Encoding:
    """Returns the encoding of a file that begins with these bytes."""
    encoding = webencodings.decode(start[:MARK_SIZE], _UNMARKED)[1]
    if encoding is webencodings.lookup(_UNMARKED):
        return Encoding("utf-8", b"")
    return Encoding(encoding.name, "\N{BYTE ORDER MARK}".encode(encoding.name))


def open_text(file: io.BufferedReader, newline: str | None = None) -> tuple[io.TextIOWrapper, Encoding]:
    """Opens a file of any size as text, after its mark. Invalid bytes are never an error: see `Encoding.errors`."""
    encoding = encoding_of(file.peek(MARK_SIZE))
    file.read(len(encoding.mark))
    return io.TextIOWrapper(file, encoding.name, encoding.errors, newline), encoding


def to_utf8(data: bytes) -> bytes:
    """Returns a file as UTF-8 without a mark, for parsers of bytes. Data that has no mark comes back unchanged."""
    return b"".join(iter_utf8([data], encoding_of(data)))


def iter_utf8(blocks: Iterable[bytes], encoding: Encoding) -> Iterator[bytes]:
    """Does what `to_utf8` does, for a file that comes in blocks."""
    texts = webencodings.iter_decode(blocks, "utf-8", encoding.errors)[0]
    return (text.encode("utf-8", "surrogateescape") for text in texts)
