"""Gives a file's bytes as they were before it was compressed, or saved as UTF-16 or with a byte-order mark."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO, Any, cast

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK = 256 * 1024  # bytes
_MAGIC = 6  # bytes
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)


class Unopenable(Exception):
    """The message goes after the file's name."""


class _Joined(io.RawIOBase):
    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks, self._rest = filter(None, blocks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def unpacked(file: IO[bytes], on_damage: Callable[[], None]) -> IO[bytes]:
    """The file itself, if it is plain and can seek. A stream that is cut short gives what it has."""
    start, file = peeked(file, _MAGIC)
    if opener := next((each for magic, each in _OPENERS.items() if start.startswith(magic)), None):
        start, file = peeked(_joined(_until_damage(opener, file, on_damage)), _MAGIC)
    if start.startswith(codecs.BOM_UTF8):
        file.read(len(codecs.BOM_UTF8))
    elif encoding := _wide_encoding(start):
        return _joined(text.encode() for text in codecs.iterdecode(blocks(file), encoding, "replace"))
    return file


def peeked(file: IO[bytes], size: int) -> tuple[bytes, IO[bytes]]:
    """The next bytes, and a file that still has them."""
    start = file.read(size)
    if not file.seekable():
        return start, _joined(chain([start], blocks(file)))
    file.seek(-len(start), io.SEEK_CUR)
    return start, file


def with_line_feeds(start: bytes, file: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    """For what `peeked` gives, where lines end in a bare CR."""
    if b"\n" in start or b"\r" not in start:
        return start, file
    return start.replace(b"\r", b"\n"), _joined(block.replace(b"\r", b"\n") for block in blocks(file))


def blocks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: cast(io.BufferedIOBase, file).read1(BLOCK), b"")


def lines(file: IO[bytes], limit: int) -> Iterator[bytes | None]:
    """None stands for a line over the limit. One that has no end is the last: its rest may be written at any moment."""
    while line := file.readline(limit):
        if len(line) == limit and not line.endswith(b"\n"):
            while (line := file.readline(BLOCK)) and not line.endswith(b"\n"):
                pass
            yield None
        else:
            yield line.removeprefix(codecs.BOM_UTF8)
        if not line.endswith(b"\n"):
            return


def _joined(parts: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Joined(parts), BLOCK)


def _until_damage(opener: Callable[[Any], Any], packed: IO[bytes], on_damage: Callable[[], None]) -> Iterator[bytes]:
    try:
        with opener(packed) as file:
            yield from blocks(file)
    except (*_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):  # bz2 has no error of its own
            raise
        on_damage()


def _only_member(file: IO[bytes]) -> IO[bytes]:
    try:
        archive = zipfile.ZipFile(file)
        [member] = [each for each in archive.infolist() if not (each.is_dir() or each.filename.startswith("__MACOSX/"))]
        return archive.open(member)
    except (ValueError, OSError, RuntimeError, zipfile.BadZipFile):
        raise Unopenable("is a zip archive that does not hold just one readable file; unpack it first") from None


def _wide_encoding(start: bytes) -> str | None:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return {b"x\0x\0": "utf-16-le", b"\0x\0x": "utf-16-be"}.get(re.sub(rb"[^\0]", b"x", start[:4]))


_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"PK\3\4": _only_member,
}
