"""Reads captures, also while they are being written."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from mirror.capture import files, manifest, record, streams
from mirror.capture.files import File
from mirror.capture.json_objects import Objects, is_spread
from mirror.capture.manifest import Manifest
from mirror.capture.record import FORMAT, Record
from mirror.errors import UsageError

MAX_LINE = 128 * 1024 * 1024  # bytes; the worker holds back no more than half of this
_MAX_WARNINGS = 10
_MAX_BAD_LINES = 1000
_START = 4096  # bytes, by which a file's layout is told
_UNREADABLE = (ValueError, ArithmeticError, RecursionError)


class _Versioned(msgspec.Struct):
    v: int


class Capture:
    """The segments and manifests in some folders, files and buckets."""

    def __init__(
        self, paths: Iterable[Path], warn: Callable[[str], None], since: float | None = None, until: float | None = None
    ) -> None:
        """The times only spare downloads: records from outside them may still come."""
        self.unreadable = 0  # lines
        self.bad_lines: dict[File, list[int]] = {}  # the numbers of each segment's first ones
        self._warn = warn
        self._warned: set[str] = set()
        self._is_named = files.find(paths, since, until)
        self._manifests = [file for file in self._is_named if file.name.endswith(manifest.SUFFIX)]
        self.segments = [file for file in self._is_named if not file.name.endswith(manifest.SUFFIX)]

    def manifests(self) -> Iterator[Manifest]:
        for path in files.fetching_ahead(self._manifests):
            try:
                with path.open("rb") as file:
                    content = streams.unpacked(file, lambda: None).read(MAX_LINE)
                _check_version(path, content)
                yield msgspec.json.decode(content, type=Manifest)
            except (OSError, streams.Unopenable, *_UNREADABLE):
                raise UsageError(f"{path} is not a readable manifest; restore it, or move it away") from None

    def records(self, newest_first: bool = False) -> Iterator[tuple[Record, bytes]]:
        """Each record with its line. A bad line is skipped, counted and located."""
        return (entry[:2] for path in self.in_order(newest_first) for entry in self.entries(path))

    def in_order(self, newest_first: bool) -> Iterator[File]:
        """The segments, for a new pass over them."""
        self.unreadable, self.bad_lines = 0, {}
        return files.fetching_ahead(sorted(self.segments, key=lambda file: file.name, reverse=newest_first))

    def entries(self, path: File) -> Iterator[tuple[Record, bytes, int, int]]:
        """Also each line's place among those that `lines` gives, and, in a plain segment, where it ends."""
        is_empty, bad_before = True, self.unreadable
        for at, (number, line, end) in enumerate(self._lines(path)):
            if line.strip() and (parsed := self._parse(path, number, line)):
                is_empty = False
                yield parsed, line, at, end
        if self._is_named[path] and is_empty and self.unreadable > bad_before:
            raise UsageError(f"{path} holds no record; name a capture, or make one of it with `mirror import`")

    def lines(self, path: File) -> Iterator[bytes]:
        return (line for _, line, _ in self._lines(path))

    def note_bad_line(self, path: File, number: int) -> None:
        self.unreadable += 1
        if len(numbers := self.bad_lines.setdefault(path, [])) < _MAX_BAD_LINES:
            numbers.append(number)
        self._complain(f"{path}, line {number}, is not a record; skipped")

    def _parse(self, path: File, number: int, line: bytes) -> Record | None:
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

    def _lines(self, path: File) -> Iterator[tuple[int, bytes, int]]:
        def note_damage() -> None:
            self.unreadable += 1
            self._complain(f"{path} is cut short or damaged; the rest of it is skipped")

        try:
            with path.open("rb") as raw:
                start, file = streams.peeked(streams.unpacked(raw, note_damage), _START)
                if is_spread(start):
                    objects = Objects(file, MAX_LINE, MAX_LINE).in_file()
                    yield from ((number, (text or b"?") + b"\n", 0) for number, text in objects)
                    return
                can_tell = file is raw and isinstance(path, Path)
                for number, line in enumerate(streams.lines(file, MAX_LINE), 1):
                    yield number, b"?\n" if line is None else line, raw.tell() if can_tell else 0
        except FileNotFoundError:
            self._complain(f"{path} was deleted before it could be read")
        except streams.Unopenable as problem:
            raise UsageError(f"{path} {problem}") from None
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None

    def _complain(self, message: str) -> None:
        if len(self._warned) < _MAX_WARNINGS and message not in self._warned:
            self._warned.add(message)
            self._warn(message + "; more such warnings are left out" * (len(self._warned) == _MAX_WARNINGS))


def is_plain(path: Path) -> bool:
    """Whether a line of this segment can be read again from its place in the file."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return streams.unpacked(file, lambda: None) is file and not is_spread(file.read(_START))
    except (OSError, streams.Unopenable):
        return False


def _check_version(path: File, content: bytes) -> None:
    try:
        version = msgspec.json.decode(content, type=_Versioned).v
    except _UNREADABLE:
        return
    if version > FORMAT:
        raise UsageError(f"{path} is in format {version}, and this release reads {FORMAT}; upgrade traffic-mirror")
