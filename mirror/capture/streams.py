"""Reads large input files as streams of UTF-8 bytes, whether or not they are compressed or can seek."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO, Any, cast

from mirror import textfiles

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK = 256 * 1024  # bytes
_MAGIC_SIZE = 6  # bytes; xz has the longest magic number
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)


class BadArchive(Exception):
    """A zip archive cannot be read as one file. The message is written to follow the file's name."""


class _BlockReader(io.RawIOBase):
    """Makes a readable file of an iterable of blocks."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(data))
        buffer[:size] = data[:size]
        self._rest = data[size:]
        return size


def unpack(file: IO[bytes], on_damage: Callable[[], None]) -> IO[bytes]:
    """Returns the file's content, decompressed and as UTF-8. A plain file that can seek is returned itself.

    If compressed data is cut short or damaged, the content ends there and `on_damage` is called.
    """
    start, file = peek(file, _MAGIC_SIZE)
    for magic, decompressor in _DECOMPRESSORS.items():
        if start.startswith(magic):
            start, file = peek(as_file(_decompress(decompressor, file, on_damage)), textfiles.MARK_SIZE)
            break
    encoding = textfiles.encoding_of(start)
    return as_file(textfiles.iter_utf8(blocks(file), encoding)) if encoding.mark else file


def peek(file: IO[bytes], size: int) -> tuple[bytes, IO[bytes]]:
    """Returns the next bytes, and a file from which they can still be read."""
    start = file.read(size)
    if not file.seekable():
        return start, as_file(chain([start], blocks(file)))
    file.seek(-len(start), io.SEEK_CUR)
    return start, file


def with_line_feeds(start: bytes, file: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    """Takes what `peek` returns, and turns CR into LF in both if lines end in CR alone."""
    if b"\n" in start or b"\r" not in start:
        return start, file
    return start.replace(b"\r", b"\n"), as_file(block.replace(b"\r", b"\n") for block in blocks(file))


def blocks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: cast(io.BufferedIOBase, file).read1(BLOCK), b"")


def lines(file: IO[bytes], limit: int) -> Iterator[bytes | None]:
    """Yields each line, or None for one that is over the limit.

    It stops after a line without a line feed. A writer may add the rest at any moment, which is not a new line.
    """
    while line := file.readline(limit):
        if len(line) == limit and not line.endswith(b"\n"):
            while line and not line.endswith(b"\n"):
                line = file.readline(BLOCK)
            yield None
        else:
            yield line.removeprefix(BOM_UTF8)  # Where files were joined with `cat`, any line may begin with one.
        if not line.endswith(b"\n"):
            return


def as_file(parts: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(_BlockReader(parts), BLOCK)


def _decompress(
    decompressor: Callable[[Any], Any], compressed: IO[bytes], on_damage: Callable[[], None]
) -> Iterator[bytes]:
    try:
        with decompressor(compressed) as file:
            yield from blocks(file)
    except (*_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):  # The system failed. For damage, bz2 raises an OSError without a number.
            raise
        on_damage()


def main_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Returns an archive's only file, or its only HAR file, beside which Playwright puts bodies. Raises ValueError."""
    members = [info for info in archive.infolist() if not (info.is_dir() or info.filename.startswith("__MACOSX/"))]
    [member] = [info for info in members if info.filename.lower().endswith(".har")] or members
    return member


def _open_zip(file: IO[bytes]) -> IO[bytes]:
    try:
        archive = zipfile.ZipFile(file)
        return archive.open(main_member(archive))
    except (OSError, zipfile.BadZipFile):
        raise BadArchive("is a zip archive that is cut short or damaged, or that comes from a pipe") from None
    except (ValueError, RuntimeError):
        raise BadArchive(
            "is a zip archive that does not hold just one readable file, or one HAR file; unpack it first"
        ) from None


_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"PK\3\4": _open_zip,
}
