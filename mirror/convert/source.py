"""Detects a file's format from its content, cuts the file into entries, and parses them."""

import contextlib
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

from mirror import age, textfiles
from mirror.capture import streams
from mirror.capture.json_objects import ObjectSplitter, is_multiline
from mirror.config.access_log import AccessLogSettings
from mirror.convert import gor, har, lenient
from mirror.convert.attachments import Attachments
from mirror.convert.entry import AMBIGUOUS, MALFORMED, TOO_LARGE, Entry, Skip
from mirror.convert.logs.formats import TABLE
from mirror.convert.logs.reader import W3C_FIELDS, LogReader, Survey
from mirror.convert.logs.spans import NOT_A_SERVER_SPAN
from mirror.errors import UsageError

HAR = "HAR"
HAR_ENTRIES = "HAR entries"
GOR = "GoReplay"
ACCESS_LOG = "access log"
REQUEST_LOG = "request log"
CAPTURE = "capture"

_KNOWN_FORMATS = (
    "HAR, a GoReplay file, a request log (JSONL with `path`), or an access log. "
    "For an access log in a format of your own, pass --log-format, or --log-key if it is JSON"
)
_SAMPLE_SIZE = 1024 * 1024  # bytes at a file's start, within which its format must show
_SAMPLE_ENTRIES = 5000  # likewise
_SURVEYED_ENTRIES = 200  # requests at a log's start, from which its description is made
_MAX_ENTRY = 16 * 1024 * 1024  # bytes, unless 16 times the limit on a body is more
# This matches `log` or `entries` in the outermost object, so that a request log with a HAR file in a body is not one.
_HAR_START = re.compile(
    rb'\s*+\[?\s*+\{(?:[^{}\[\]"]|(?!"(?:log|entries)")"(?:[^"\\]|\\.)*+")*+'
    rb'"(?:log"\s*+:\s*+\{\s*+"(?:version|creator|browser|pages|entries|comment|_\w+)"|entries"\s*+:\s*+\[)'
)
_HAR_ENTRIES_OR_REQUEST = re.compile(rb'"(?:(entries)"\s{0,100}:\s{0,100}\[|request"\s{0,100}:\s{0,100}\{)')
_RECORD_START = re.compile(rb'\s*+\[?\s*+\{\s*+"v"\s*+:\s*+\d++\s*+,\s*+(?:"id":\s*+"\w++",\s*+)?"run"')
_LONG_REQUEST = re.compile(rb'\s*+\[?\s*+\{(?s:.{0,2000}?)"(?:path|request)"\s*+:')

# An entry's text, or what became of it where cutting the file takes parsing it.
RawEntry = bytes | Entry | Skip
RawEntries = Iterator[tuple[int, RawEntry]]  # each with its line number
_TELLING_PROBLEMS = (lenient.NOT_UTF8, NOT_A_SERVER_SPAN)  # They explain why a whole file is refused.
_NO_SETTINGS = AccessLogSettings()


class Source:
    """An open file to import, or standard input for `-`. `format` is None if it is in no known format.

    `limit` is the largest body, in bytes. The methods raise UsageError if the file cannot be read.
    """

    def __init__(self, path: Path, limit: int, log_settings: AccessLogSettings = _NO_SETTINGS) -> None:
        self.name = "standard input" if str(path) == "-" else str(path)
        self.is_damaged = False
        self.survey = Survey()  # of a log's first entries
        self.problem = ""  # why a file that looks like a log has no entry that can be read
        self._limit = limit
        self._log_settings = log_settings
        self._max_entry = max(_MAX_ENTRY, 16 * limit)
        self._attachments = Attachments(path, limit)
        self.format: str | None = None
        with self._translate_errors(), contextlib.ExitStack() as on_failure:
            self._raw = sys.stdin.buffer if str(path) == "-" else path.open("rb")
            on_failure.callback(self.close)
            self.size = os.fstat(self._raw.fileno()).st_size if self._raw.seekable() else 0
            file = streams.unpack(self._raw, self._note_damage)
            start, self._file = streams.with_line_feeds(*streams.peek(file, _SAMPLE_SIZE))
            self.is_empty = not start.strip()
            self._is_encrypted = start.startswith(age.MAGIC)
            self._has_nul = b"\0" in start
            self._is_multiline = is_multiline(start)
            self.format = self._detect_format(start)
            on_failure.pop_all()

    @property
    def position(self) -> int:
        """How many of the file's `size` bytes have been read. Both are 0 for a pipe."""
        return self._raw.tell() if self.size else 0

    @cached_property
    def _log(self) -> LogReader:
        """Only a log is worth compiling the formats for."""
        return LogReader(self._log_settings, self._limit)

    def close(self) -> None:
        self._raw.close()
        self._attachments.close()

    def refusal(self) -> UsageError:
        """Returns the error that says why this file cannot be imported."""
        if self.format == CAPTURE:
            return UsageError(f"{self.name} is a capture already; `mirror replay` and `mirror report` read it as it is")
        if self._is_encrypted:
            return UsageError(f"{self.name} is encrypted; pipe `age -d` to `mirror import -`, unless it is a capture")
        if self.problem:
            return UsageError(f"{self.name}, {self.problem}")
        if self._has_nul:
            return UsageError(
                f"{self.name} is in no known format, and {textfiles.NOT_TEXT}; it must be {_KNOWN_FORMATS}"
            )
        return UsageError(
            f"{self.name} is {'empty' if self.is_empty else 'in no known format'}; it must be {_KNOWN_FORMATS}"
        )

    def raw_entries(self) -> RawEntries:
        """Cuts the file into entries, which `parse` then takes in any order, and in any process."""
        with self._translate_errors():
            if self.format == GOR:
                yield from gor.read(self._file, self._limit)
            elif self.format == HAR:
                yield from self._har_entries()
            else:
                yield from self._log_entries(self._file)

    def parse(self, raw: RawEntry, survey: Survey | None = None) -> Entry | Skip:
        if not isinstance(raw, bytes):
            return raw
        try:
            if self.format in (HAR, HAR_ENTRIES):
                return har.read(raw.removesuffix(b","), self._limit, self._attachments)
            if raw.startswith(W3C_FIELDS):
                directive, _, line = raw.partition(b"\n")
                return self._log.read_w3c(directive, line, survey)
            return self._log.read(raw, survey)
        except Skip as skip:
            return skip
        except (ValueError, RecursionError):
            return Skip(MALFORMED, "it is nested too deeply, or has a value that cannot be read")

    def _detect_format(self, start: bytes) -> str | None:
        if _RECORD_START.match(start):
            return CAPTURE
        if _HAR_START.match(start):
            return HAR
        if gor.START.match(start):
            return GOR
        sample = list(islice(self._log_entries(io.BytesIO(start)), _SAMPLE_ENTRIES))
        if file_format := _format_of_objects(raw for _, raw in sample):
            return file_format
        self._log.expect(self._take_survey(sample))
        self.survey = self._take_survey(sample)
        if self.survey.layouts:
            self.problem = ""
            is_request_log = all(layout.format is TABLE.request_log for layout in self.survey.layouts)
            return REQUEST_LOG if is_request_log else ACCESS_LOG
        if len(start) == _SAMPLE_SIZE and _LONG_REQUEST.match(start):  # Its first entry is longer than the sample.
            return REQUEST_LOG
        return None

    def _take_survey(self, sample: list[tuple[int, RawEntry]]) -> Survey:
        survey = Survey()
        self.problem = ""
        for line, raw in sample:
            entry = self.parse(raw, survey)
            if isinstance(entry, Entry):
                survey.note_entry(entry)
            elif not self.problem and (
                entry.reason == AMBIGUOUS or str(entry) in _TELLING_PROBLEMS or self._log_settings.format
            ):
                self.problem = f"line {line}, cannot be imported: {entry}"
            if survey.layouts.total() >= _SURVEYED_ENTRIES:
                break
        return survey

    def _har_entries(self) -> RawEntries:
        objects = self._splitter(self._file)
        while match := objects.skip_past(_HAR_ENTRIES_OR_REQUEST):
            if match[1]:
                yield from ((line, self._too_large() if data is None else data) for line, data in objects.read_array())
                self.is_damaged |= objects.is_cut_short
            else:
                yield objects.line, Skip(MALFORMED, "it is outside the list of entries")

    def _log_entries(self, file: IO[bytes]) -> RawEntries:
        """Cuts a log, which has its entries on lines or in an array. A W3C log's line comes after its `#Fields`."""
        if self._is_multiline:
            for line, data in self._splitter(file).read_file():
                yield line, self._too_large() if data is None else data
            return
        directive = b""
        for line, data in enumerate(streams.lines(file, self._max_entry), 1):
            if data is None:
                yield line, self._too_large()
                continue
            text = data.strip(b" \t\r\n\0\x1a")  # Log rotation leaves NULs, and DOS tools end a file with Ctrl-Z.
            if not text.startswith(b"#"):
                if text:
                    yield line, directive + text
            elif text.startswith(W3C_FIELDS):
                directive = text + b"\n"

    def _too_large(self) -> Skip:
        return Skip(TOO_LARGE, f"it is over {self._max_entry >> 20} MiB")

    def _splitter(self, file: IO[bytes]) -> ObjectSplitter:
        return ObjectSplitter(file, self._max_entry, self._max_entry // 4)

    def _note_damage(self) -> None:
        self.is_damaged = True

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except streams.BadArchive as problem:
            raise UsageError(f"{self.name} {problem}") from None
        except OSError as error:
            raise UsageError(f"cannot read {self.name}: {error.strerror}") from None


def _format_of_objects(sample: Iterable[RawEntry]) -> str | None:
    """Returns the format of a file whose first whole object is a record or an entry of a HAR file."""
    for raw in sample:
        if isinstance(raw, bytes) and raw.startswith(b"{"):
            with contextlib.suppress(Skip):
                keys = set(map(str.lower, lenient.decode(raw.removesuffix(b","), dict[str, Any])))
                if keys >= {"v", "redaction"}:
                    return CAPTURE
                if "starteddatetime" in keys:
                    return HAR_ENTRIES
                if keys:
                    return None
    return None
