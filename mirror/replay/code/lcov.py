"""Reads the coverage of an application in any language from LCOV files, in which each test is named after a record."""

import gzip
import io
import itertools
import os
import zlib
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from pathlib import Path

import msgspec

from mirror import textfiles
from mirror.errors import UsageError
from mirror.middleware.outline import outline
from mirror.replay.code import v8_coverage
from mirror.replay.code.index import GZIP_MAGIC, MODULE_SCOPE, UNKNOWN_INDENT, Source, Statement

_MAX_LINE = 64 * 1024  # characters; the rest of a longer line is ignored


@dataclass(slots=True)
class _Section:
    """Holds what one test did in one source file."""

    test: str
    file: str
    listed_lines: set[int] = field(default_factory=set)
    lines_run: set[int] = field(default_factory=set)
    function_lines: dict[str, int] = field(default_factory=dict)  # the first line, by the function's name
    entered_lines: set[int] = field(default_factory=set)  # on which a function or a branch that ran begins


class Lcov:
    """Reads LCOV files with `tests`, and then describes the source files that they named with `sources`."""

    def __init__(self, record_ids: Container[str]) -> None:
        self._record_ids = record_ids
        self._runnable_lines: dict[str, set[int]] = defaultdict(set)  # by file
        # By file: each function's last line by its first. The last is 0 where LCOV does not give it.
        self._functions: dict[str, dict[int, int]] = defaultdict(dict)
        self._function_starts = cache(v8_coverage.function_starts)

    def tests(self, path: Path) -> Iterator[tuple[str, dict[str, set[int]]]]:
        """Yields each test's name with the lines that it ran, by file. A test's sections must follow one another.

        In a folder, files that are not LCOV are skipped, since tools keep their raw data and HTML reports there too.
        """
        files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
        sections = (section for file in files for section in self._sections(file))
        is_lcov = False
        for test, sections_of_test in itertools.groupby(sections, attrgetter("test")):
            is_lcov = True
            lines_run: dict[str, set[int]] = defaultdict(set)
            for section in sections_of_test:
                self._runnable_lines[section.file] |= section.listed_lines
                if lines := self._lines_really_run(section):
                    lines_run[section.file] |= lines
            if lines_run:
                yield test, lines_run
        if not is_lcov:
            raise UsageError(f"--lcov: {path} is not LCOV: it has no SF line")

    def sources(self) -> dict[str, Source]:
        """Describes each file. One that is on this disk also gets digests, by which a stale index can be realigned."""
        sources = {}
        for file in self._runnable_lines:
            source = msgspec.convert(outline(file), Source) if os.path.isfile(file) else Source()
            source.statements = source.statements or list(self._statements(file))
            sources[file] = source
        return sources

    def _sections(self, path: Path) -> Iterator[_Section]:
        """Names each section after its `TN` line, or else after the file or folder that has a record's id."""
        path_names = (part.partition(".")[0] for part in reversed(path.absolute().parts))
        id_in_path = next((name for name in path_names if name in self._record_ids), "")
        test = id_in_path
        section = None
        for number, line in enumerate(_read_lines(path), 1):
            tag, _, value = line.strip().partition(":")
            value = value.strip()
            if tag == "TN" and value:  # c8 and others write an empty one before each section
                test = value if value in self._record_ids else id_in_path or value
            elif tag == "SF":
                if section:
                    yield section
                section = _Section(test, _relative_path(value))
            elif tag in ("DA", "FN", "FNL", "FNDA", "BRDA") and section:
                try:
                    self._add_entry(tag, value.split(","), section)
                except (ValueError, IndexError):
                    raise UsageError(f"--lcov: {path}, line {number}, is not a valid {tag} line") from None
        if section:
            yield section

    def _lines_really_run(self, section: _Section) -> set[int]:
        if not (section.entered_lines and v8_coverage.is_from_v8(section.file, section.listed_lines)):
            return section.lines_run
        starts = self._function_starts(section.file)
        return {line for line in section.lines_run if line not in starts or starts[line] in section.entered_lines}

    def _add_entry(self, tag: str, fields: list[str], section: _Section) -> None:
        if tag == "DA":  # line,count
            section.listed_lines.add(int(fields[0]))
            if float(fields[1]) > 0:
                section.lines_run.add(int(fields[0]))
        elif tag == "BRDA":  # line,block,branch,count
            if fields[-1] not in ("-", "0"):
                section.entered_lines.add(int(fields[0]))
        elif tag == "FNDA":  # count,name
            if fields[0] != "0" and fields[-1] in section.function_lines:
                section.entered_lines.add(section.function_lines[fields[-1]])
        else:
            self._add_function(tag, fields, section)

    def _add_function(self, tag: str, fields: list[str], section: _Section) -> None:
        """Reads `FN:first,[last,]name` or `FNL:index,first[,last]`."""
        if tag == "FNL":
            span = fields[1:]
        else:
            span = fields[:2] if len(fields) > 2 else fields[:1]  # The name could be taken for a last line.
        has_end = len(span) > 1 and span[1].isdecimal()
        section.function_lines[fields[-1]] = int(span[0])
        self._functions[section.file][int(span[0])] = int(span[1]) if has_end else 0

    def _statements(self, file: str) -> Iterator[Statement]:
        """Takes each runnable line as a statement. A function with no known end runs up to the next one."""
        functions = self._functions[file]
        scope = MODULE_SCOPE
        scope_end = 0
        for number, line in enumerate(sorted(self._runnable_lines[file] | set(functions))):
            if line in functions:
                yield Statement(line, line, UNKNOWN_INDENT, "def", MODULE_SCOPE)
                scope = number
                scope_end = functions[line]
                continue
            if 0 < scope_end < line:
                scope = MODULE_SCOPE
            yield Statement(line, line, UNKNOWN_INDENT, "code", scope)


def _relative_path(file: str) -> str:
    path = Path(file.replace("\\", "/"))
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()


def _read_lines(path: Path) -> Iterator[str]:
    try:
        with path.open("rb") as raw:
            is_gzipped = raw.peek().startswith(GZIP_MAGIC)
            text, _ = textfiles.open_text(io.BufferedReader(gzip.GzipFile(fileobj=raw)) if is_gzipped else raw)
            with text:
                text.reconfigure(errors="replace")  # The index is JSON, which cannot hold invalid bytes of a path.
                while line := text.readline(_MAX_LINE):
                    yield line
                    while line and not line.endswith("\n"):
                        line = text.readline(_MAX_LINE)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UsageError(f"--lcov: {path} is cut short or damaged") from None
    except OSError as error:
        raise UsageError(f"--lcov: cannot read {path}: {error.strerror}") from None
