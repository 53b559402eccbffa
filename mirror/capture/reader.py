"""Reads captures, also while they are being written."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, AnyStr, cast

import msgspec

from mirror.capture import manifest, record
from mirror.capture.manifest import Manifest
from mirror.capture.record import FORMAT, Record
from mirror.errors import UsageError

MAX_LINE = 128 * 1024 * 1024  # bytes; the worker holds back no more than half of this
_MAX_WARNINGS = 10
_MAX_BAD_LINES = 1000
_SEGMENTS = (".jsonl", ".jsonl.gz")
_GZIP = b"\x1f\x8b"
_WIDE = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_UNREADABLE = (ValueError, ArithmeticError, RecursionError)


class _Versioned(msgspec.Struct):
    v: int


class Capture:
    """The segments and manifests in some folders and files."""

    def __init__(self, paths: Iterable[Path], warn: Callable[[str], None]) -> None:
        self.unreadable = 0  # lines
        self.bad_lines: dict[Path, list[int]] = {}  # the numbers of each segment's first ones
        self._warn = warn
        self._warnings = 0
        self._named: set[Path] = set()
        found: dict[Path, Path] = {}
        for path in paths:
            if not os.path.exists(path):
                raise UsageError(f"{path} does not exist or cannot be reached; name a capture's folder or a segment")
            if not path.is_dir():
                self._named.add(path)
            for file in _files(path) if path.is_dir() else [path]:
                found.setdefault(Path(os.path.realpath(file)), file)
        self._manifests = sorted(file for file in found.values() if file.name.endswith(manifest.SUFFIX))
        self.segments = sorted(set(found.values()).difference(self._manifests))

    def manifests(self) -> Iterator[Manifest]:
        for path in self._manifests:
            try:
                with path.open("rb") as file:
                    content = file.read(MAX_LINE)
                _check_version(path, content)
                yield msgspec.json.decode(content, type=Manifest)
            except (OSError, *_UNREADABLE):
                raise UsageError(f"{path} is not a readable manifest; restore it, or move it away") from None

    def records(self) -> Iterator[tuple[Record, bytes]]:
        """Each record with its line. A bad line is skipped, counted and located."""
        return (entry[:2] for path in self.segments for entry in self.entries(path))

    def entries(self, path: Path) -> Iterator[tuple[Record, bytes, int, int]]:
        """Also each line's number and, in a plain segment, where it ends."""
        is_empty, bad_before = True, self.unreadable
        for number, (line, end) in enumerate(self._lines(path), 1):
            if line.strip() and (parsed := self._parse(path, number, line)):
                is_empty = False
                yield parsed, line, number, end
        if path in self._named and is_empty and self.unreadable > bad_before:
            raise UsageError(f"{path} holds no record; name a capture that `mirror serve` wrote")

    def lines(self, path: Path) -> Iterator[bytes]:
        return (line for line, _ in self._lines(path))

    def note_bad_line(self, path: Path, number: int) -> None:
        self.unreadable += 1
        if len(numbers := self.bad_lines.setdefault(path, [])) < _MAX_BAD_LINES:
            numbers.append(number)
        self._complain(f"{path}, line {number}, is not a record; skipped")

    def _parse(self, path: Path, number: int, line: bytes) -> Record | None:
        try:
            parsed = record.decode(line)
            if parsed.v == FORMAT:
                record.parse_time(parsed.time)
                return parsed
        except _UNREADABLE:
            pass
        _check_version(path, line)
        if line.endswith(b"\n") or not line.startswith(b'{"v":'[: len(line)]):
            self.note_bad_line(path, number)
        else:
            self._complain(f"{path}, line {number}, is torn or still being written; skipped")
        return None

    def _lines(self, path: Path) -> Iterator[tuple[bytes, int]]:
        try:
            with path.open("rb") as raw:
                file = cast(io.BufferedReader, gzip.GzipFile(fileobj=raw)) if raw.peek(2)[:2] == _GZIP else raw
                if file.peek(2)[:2] in _WIDE:
                    with io.TextIOWrapper(file, "utf-16", "replace") as text:
                        yield from ((line.encode(), 0) for line in _bounded(text, "\n"))
                else:
                    can_tell = file is raw and raw.seekable()
                    for line in _bounded(file, b"\n"):
                        yield line.removeprefix(codecs.BOM_UTF8), raw.tell() if can_tell else 0
        except FileNotFoundError:
            self._complain(f"{path} was deleted before it could be read")
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.unreadable += 1
            self._complain(f"{path} is cut short or damaged; the rest of it is skipped")
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None

    def _complain(self, message: str) -> None:
        self._warnings += 1
        if self._warnings <= _MAX_WARNINGS:
            self._warn(message + ("; more such warnings are left out" if self._warnings == _MAX_WARNINGS else ""))


def is_plain(path: Path) -> bool:
    """Whether a line of this segment can be read again from its place in the file."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(2) not in (_GZIP, *_WIDE)
    except OSError:
        return False


def _files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "lost+found"]
        for name in names:
            if name.endswith((*_SEGMENTS, manifest.SUFFIX)) and not name.startswith("."):
                yield Path(parent, name)


def _bounded(file: IO[AnyStr], end: AnyStr) -> Iterator[AnyStr]:
    """Lines, up to one that has no end: its rest may be written at any moment, and is not a line of its own."""
    while line := file.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            while (rest := file.readline(MAX_LINE)) and not rest.endswith(end):
                pass
            line = line[:100] + end
        yield line
        if not line.endswith(end):
            return


def _check_version(path: Path, content: bytes) -> None:
    try:
        version = msgspec.json.decode(content, type=_Versioned).v
    except _UNREADABLE:
        return
    if version > FORMAT:
        raise UsageError(f"{path} is in format {version}, and this release reads {FORMAT}; upgrade traffic-mirror")
