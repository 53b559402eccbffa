"""Reads and updates the history file (format 1), which lists the requests that showed a finding or caused an incident.

Ranking sends those requests early. An entry's weight fades with its age, and a faded finding is forgotten.
"""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mirror.capture.record import Record, format_time, parse_time
from mirror.config import files
from mirror.config.accepted import Accepted
from mirror.decide.accepted import AcceptedChanges, RouteNames
from mirror.errors import UsageError
from mirror.replay.catalog.rows import RequestKind, Row

FORMAT = 1
MAX_ENTRIES = 500  # from findings, and as many again from incidents
_MAX_MEBIBYTES = 64
_MAX_RECORD_BYTES = 32 * 1024  # of a larger record, only the traits are kept
_DAY = 86400  # seconds
_FINDING_HALF_LIFE = 30  # days
_INCIDENT_HALF_LIFE = 180  # days
_INCIDENT_WEIGHT = 4.0  # on its first day, when a finding weighs 1
_MIN_WEIGHT = 1 / 64  # a finding that weighs less is forgotten
_TRAILING_COMMA = re.compile(r",(?=\s*\]\s*\}\s*\Z)")  # A user who deletes the last entry's line leaves one.


class Entry(Struct, omit_defaults=True):
    """Remembers one request."""

    time: str  # when it last showed a finding, or was added for an incident
    route: str
    gist: int  # the `request_hash` of its row
    traits: list[str]
    findings: list[str] = []  # their ids
    despite: list[str] = []  # the labels of the accepted changes that were too narrow to cover those
    incident: str | None = None  # the user's note
    record: Record | None = None  # without its reply's body; kept only for a request that can be sent alone

    @property
    def why(self) -> str:
        day = self.time[: len("YYYY-MM-DD")]
        return f"showed a finding on {day}" if self.incident is None else f"stood behind an incident on {day}"

    def weight(self, now: float) -> float:
        """Returns a weight that changes only from one day to the next, so that a run can be repeated."""
        days = max(0, now // _DAY - parse_time(self.time) // _DAY)
        if self.incident is None:
            return float(0.5 ** (days / _FINDING_HALF_LIFE))
        return float(_INCIDENT_WEIGHT * 0.5 ** (days / _INCIDENT_HALF_LIFE))


class WeightedEntry(NamedTuple):
    entry: Entry
    weight: float


class _HistoryFile(Struct):
    v: int
    entries: list[Entry]


class _Versioned(Struct):
    v: int


def make_entry(row: Row, record: Record | None, now: float) -> Entry:
    """Returns a new entry, to which the caller adds its findings or its incident.

    Give no record where captures are encrypted. The entry then has none of the request's values.
    """
    texts = (row.request_traits, row.short_values if record else "", row.reply_traits)
    traits = [trait for text in texts for trait in text.split("\n") if trait]
    if record is None:
        return Entry(format_time(now), row.route, row.request_hash, traits)
    response = replace(record.response, body=None) if record.response else None
    stripped = replace(record, comparison=None, response=response, descriptors=None)
    can_be_sent_alone = row.kind != RequestKind.CHANGE and not row.needs
    keeps_record = can_be_sent_alone and len(msgspec.json.encode(stripped)) <= _MAX_RECORD_BYTES
    return Entry(format_time(now), row.route, row.request_hash, traits, record=stripped if keeps_record else None)


def weigh(entries: Iterable[Entry], accepted: Sequence[Accepted], now: float) -> list[WeightedEntry]:
    """Returns the entries that still count, the heaviest first.

    An incident always counts. A finding counts until it is accepted or has faded.
    """
    accepted_changes = AcceptedChanges(accepted)
    counting = []
    for entry in entries:
        weight = entry.weight(now)
        has_open_finding = any(
            _labels(accepted_changes, finding, entry.route).issubset(entry.despite) for finding in entry.findings
        )
        if entry.incident is not None or (has_open_finding and weight >= _MIN_WEIGHT):
            counting.append(WeightedEntry(entry, weight))
    return sorted(counting, key=lambda weighted: (-weighted.weight, weighted.entry.gist))


def _labels(accepted: AcceptedChanges, finding_id: str, route: str) -> set[str]:
    return {entry.label for entry in accepted.entries_for(finding_id, RouteNames(route))}


def read(path: Path) -> list[Entry]:
    """Returns no entries for a file that is missing or empty. Raises UsageError for one that is damaged."""
    if not os.path.exists(path):
        return []
    try:
        text = _TRAILING_COMMA.sub("", files.read_text(path, _MAX_MEBIBYTES))
        if not text.strip():
            return []
        version = msgspec.json.decode(text, type=_Versioned).v
        if version > FORMAT:
            raise UsageError(f"{path} is in format {version}, and this release reads {FORMAT}; upgrade traffic-mirror")
        entries = msgspec.json.decode(text, type=_HistoryFile).entries
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"--history: {path} is not a history ({error}); restore it, or move it away") from None
    except ValueError as error:
        raise UsageError(f"--history: {error}") from None
    for number, entry in enumerate(entries, 1):
        try:
            parse_time(entry.time)
            if entry.record:
                parse_time(entry.record.time)
        except (ValueError, OverflowError):
            raise UsageError(f"--history: {path}: entry {number} has a time that is not ISO 8601") from None
    return entries


def update(path: Path, added: Iterable[Entry], accepted: Sequence[Accepted], now: float) -> None:
    """Adds entries to the file, and drops those that no longer count. Raises OSError and UsageError.

    It reads the file again under a lock, because several runs may share it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with _lock_folder(path.parent):
        entries = {entry.gist: entry for entry in read(path)}
        narrow = AcceptedChanges([change for change in accepted if change.is_narrow])
        for entry in added:
            if earlier := entries.get(entry.gist):
                entry.findings = sorted({*earlier.findings, *entry.findings})
                if entry.incident is None:
                    entry.incident = earlier.incident
            entry.despite = sorted({label for found in entry.findings for label in _labels(narrow, found, entry.route)})
            entries[entry.gist] = entry
        counting = [entry for entry, _ in weigh(entries.values(), accepted, now)]
        incidents = [entry for entry in counting if entry.incident is not None]
        findings = [entry for entry in counting if entry.incident is None]
        if len(incidents) > MAX_ENTRIES:
            raise UsageError(f"--history: {path} may hold {MAX_ENTRIES} incidents; delete the lines of old ones")
        # Each entry has a line of its own, so that a user can delete it.
        lines = b",\n".join(map(msgspec.json.encode, incidents + findings[:MAX_ENTRIES]))
        files.replace_file(path, b'{"v": %d, "entries": [\n%s\n]}\n' % (FORMAT, lines))


@contextlib.contextmanager
def _lock_folder(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
