"""Reads coverage of any language from LCOV files, in which each test is named after a record."""

import codecs
import gzip
import io
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec

from mirror.errors import UsageError
from mirror.middleware.outline import outline
from mirror.replay.code.index import Source, Statement

_MAX_LINE = 64 * 1024  # characters; of a longer one, the rest is passed over


class Lcov:
    def __init__(self) -> None:
        self._lines: dict[str, set[int]] = defaultdict(set)  # that can run
        self._functions: dict[str, dict[int, int]] = defaultdict(dict)  # first line, and last if it is given

    def tests(self, path: Path) -> Iterator[tuple[str, dict[str, set[int]]]]:
        """Each test's name, and the lines that it ran. A test's sections must follow one another."""
        name, file = "", None
        ran: dict[str, set[int]] = defaultdict(set)
        for number, line in enumerate(_lines(path), 1):
            tag, _, rest = line.strip().partition(":")
            if tag == "TN" and rest.strip() != name:
                yield from [(name, ran)] * bool(ran)
                name, ran = rest.strip(), defaultdict(set)
            elif tag == "SF":
                file = _relative(rest.strip())
            elif tag in ("DA", "FN", "FNL") and file is not None:
                parts = rest.split(",")[tag == "FNL" :]
                try:
                    first = int(parts[0])
                    if tag != "DA":
                        has_end = len(parts) > 1 + (tag == "FN") and parts[1].isdecimal()
                        self._functions[file][first] = int(parts[1]) if has_end else 0
                    elif float(parts[1]) > 0:
                        ran[file].add(first)
                except (ValueError, IndexError):
                    raise UsageError(f"--lcov: {path}, line {number}, is not a valid {tag} line") from None
                self._lines[file].update([first] * (tag == "DA"))
        if file is None:
            raise UsageError(f"--lcov: {path} is not LCOV: it has no SF line")
        yield from [(name, ran)] * bool(ran)

    def sources(self) -> dict[str, Source]:
        """With digests for the files that are at hand, so that a stale index can be told and mended."""
        sources = {file: msgspec.convert(outline(file) if os.path.isfile(file) else {}, Source) for file in self._lines}
        for file, source in sources.items():
            source.statements = source.statements or list(self._statements(file))
        return sources

    def _statements(self, file: str) -> Iterator[Statement]:
        functions, lines = self._functions[file], sorted(self._lines[file] | set(self._functions[file]))
        scope = end = -1
        for number, line in enumerate(lines):
            scope = -1 if line in functions or 0 < end < line else scope
            yield Statement(line, line, -1, "def" if line in functions else "code", scope)
            if line in functions:
                scope, end = number, functions[line]


def _relative(file: str) -> str:
    path = Path(file.replace("\\", "/"))
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            is_wide = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            with io.TextIOWrapper(file, "utf-16" if is_wide else "utf-8-sig", "replace") as text:
                while line := text.readline(_MAX_LINE):
                    yield line
                    while line and not line.endswith("\n"):
                        line = text.readline(_MAX_LINE)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UsageError(f"--lcov: {path} is cut short or damaged") from None
    except OSError as error:
        raise UsageError(f"--lcov: cannot read {path}: {error.strerror}") from None
