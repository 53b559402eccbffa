"""The history file, format 1: requests that showed a finding, or stood behind an incident."""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mirror.capture.record import Record, format_time, parse_time
from mirror.config import files
from mirror.config.accepted import Accepted
from mirror.errors import UsageError
from mirror.replay.catalog.rows import Kind, Row
from mirror.report.acceptances import Acceptances
from mirror.report.routes import Merged

FORMAT = 1
MAX_ENTRIES = 500  # from findings, and as many from incidents
_MAX_MEBIBYTES = 64
_MAX_RECORD = 32 * 1024  # bytes; of a larger one only the traits are kept
_DAY = 86400
_HALF_LIFE, _INCIDENT_HALF_LIFE = 30, 180  # days
_INCIDENT = 4.0
_FORGOTTEN = 1 / 64
_LAST_COMMA = re.compile(r",(?=\s*\]\s*\}\s*\Z)")  # left by deleting the last entry's line


class Entry(Struct, omit_defaults=True):
    time: str
    route: str
    gist: int
    traits: list[str]
    findings: list[str] = []
    incident: str | None = None  # the user's note
    record: Record | None = None  # without its reply's body, for a read that can be sent alone

    @property
    def why(self) -> str:
        day = self.time[:10]
        return f"showed a finding on {day}" if self.incident is None else f"stood behind an incident on {day}"

    def weight(self, now: float) -> float:
        """It changes only from one day to the next, so that a run can be repeated."""
        days = max(0, now // _DAY - parse_time(self.time) // _DAY)
        if self.incident is None:
            return float(0.5 ** (days / _HALF_LIFE))
        return float(_INCIDENT * 0.5 ** (days / _INCIDENT_HALF_LIFE))


class _File(Struct):
    v: int
    entries: list[Entry]


class _Versioned(Struct):
    v: int


def entry_of(row: Row, record: Record, now: float) -> Entry:
    traits = [trait for text in (row.shape, row.words, row.reply) for trait in text.split("\n") if trait]
    kept = replace(record, comparison=None, response=record.response and replace(record.response, body=None))
    is_alone = row.kind != Kind.CHANGE and not row.needs and len(msgspec.json.encode(kept)) <= _MAX_RECORD
    return Entry(format_time(now), row.route, row.gist, traits, record=kept if is_alone else None)


def weighed(entries: Iterable[Entry], accepted: Sequence[Accepted], now: float) -> list[tuple[Entry, float]]:
    """Those that count, the heaviest first."""
    acceptances = Acceptances(accepted)

    def counts(entry: Entry) -> bool:
        is_open = any(acceptances.reason(each, entry.route, Merged(entry.route)) is None for each in entry.findings)
        return entry.incident is not None or (is_open and entry.weight(now) >= _FORGOTTEN)

    return [(entry, entry.weight(now)) for entry in _ordered(filter(counts, entries), now)]


def read(path: Path) -> list[Entry]:
    """A file that is missing or empty is an empty history."""
    if not os.path.exists(path):
        return []
    try:
        text = _LAST_COMMA.sub("", files.read_text(path, _MAX_MEBIBYTES))
        if not text.strip():
            return []
        if (version := msgspec.json.decode(text, type=_Versioned).v) > FORMAT:
            raise UsageError(f"{path} is in format {version}, and this release reads {FORMAT}; upgrade traffic-mirror")
        entries = msgspec.json.decode(text, type=_File).entries
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"--history: {path} is not a history ({error}); restore it, or move it away") from None
    except ValueError as error:
        raise UsageError(f"--history: {error}") from None
    for number, entry in enumerate(entries, 1):
        try:
            parse_time(entry.time), entry.record and parse_time(entry.record.time)
        except (ValueError, OverflowError):
            raise UsageError(f"--history: {path}: entry {number} has a time that is not ISO 8601") from None
    return entries


def update(path: Path, added: Iterable[Entry], accepted: Sequence[Accepted], now: float) -> None:
    """Adds to what the file holds by now, as runs may share it. Raises OSError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _locked(path.parent):
        entries = {entry.gist: entry for entry in read(path)}
        for entry in added:
            if known := entries.get(entry.gist):
                entry.findings = sorted({*known.findings, *entry.findings})
                entry.incident = known.incident if entry.incident is None else entry.incident
            entries[entry.gist] = entry
        kept = [entry for entry, _ in weighed(entries.values(), accepted, now)]
        incidents = [entry for entry in kept if entry.incident is not None]
        if len(incidents) > MAX_ENTRIES:
            raise UsageError(f"--history: {path} may hold {MAX_ENTRIES} incidents; delete the lines of old ones")
        kept = incidents + [entry for entry in kept if entry.incident is None][:MAX_ENTRIES]
        lines = b",\n".join(map(msgspec.json.encode, kept))
        files.replace_file(path, b'{"v": %d, "entries": [\n%s\n]}\n' % (FORMAT, lines))


def _ordered(entries: Iterable[Entry], now: float) -> list[Entry]:
    return sorted(entries, key=lambda entry: (-entry.weight(now), entry.gist))


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
