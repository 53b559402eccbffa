"""Defines a run's manifest, which counts the requests that have no record and says how the run ended."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Struct

from mirror.capture.heartbeat import Heartbeat
from mirror.capture.record import FORMAT, format_time
from mirror.config.files import replace_file
from mirror.config.invocation import Invocation
from mirror.outside_calls import OutsideCalls
from mirror.route_counts import RouteCount

SUFFIX = ".manifest.json"
OUTDATED_SUFFIX = ".outdated" + SUFFIX  # of a manifest that could not be replaced
_MAX_MINUTES = 1440  # older counts are added to the oldest minute that is kept
MAX_FILES = 1000  # in each list of changed lines
MAX_MISSING_ROUTES = 100
_MAX_NAMES = 100  # of deleted segments


class Share(Struct):
    """How many of the requests or routes a replay compared."""

    covered: int = 0
    total: int = 0


class Lines(Struct):
    """Some lines of one source file."""

    file: str
    lines: list[tuple[int, int]]  # ranges in the new file, both ends included


class ChangedLine(Struct, omit_defaults=True, frozen=True, order=True):
    """The first line of one change in a diff."""

    file: str
    line: int  # in the new file
    is_guess: bool = False  # no index or map says that the requests reach it


class ChangedLines(Struct, omit_defaults=True):
    """How well a replay covered the lines that a diff changed."""

    total: int  # of the lines that the index or a `replay.map` rule knows about
    covered: int
    unreached: list[Lines]  # no request that could be sent reaches these
    unsent: list[Lines]  # reached, but by no request that was compared
    unsure: list[Lines]  # under a new condition, which a compared request reached
    untraced: list[str]  # changed files that neither the index nor a rule knows about
    stale: list[str]  # files that have changed since the index was made
    guessed: int  # requests that the index lacks
    is_indexed: bool = False  # the replay had an index


class Coverage(Struct, omit_defaults=True):
    """How a replay chose its requests, and how much of the capture they covered."""

    order: str
    seed: int
    requests: Share
    routes: Share
    lines: ChangedLines | None = None
    quiet: int = 0  # random draws since the last new finding
    notes: list[str] = []
    missing_routes: list[str] = []  # the first of those that were not compared


class Shard(Struct):
    """One part of a replay that was split with `--shard`."""

    index: int  # from 0 or from 1
    count: Annotated[int, msgspec.Meta(gt=0)]
    label: str = ""  # candidate.label
    split: str = ""  # the key's id, if the shard itself redacted the records
    routes: dict[str, bool] = {}  # whether each was compared

    @property
    def number(self) -> int:
        """The index from 0 to `count` - 1, however the user counted."""
        return self.index % self.count


class SavedFinding(Struct):
    """Names the finding that `repro --save` wrote a capture for, and the records that test it."""

    kind: str
    place: str
    transition: str
    records: list[str]


class Manifest(Struct, kw_only=True):
    """What is known of a run besides its records. It is stored as JSON, so the fields keep their names."""

    v: int = FORMAT
    run: str
    command: str  # `serve`, `replay`, `repro` or `import`
    candidate: str | None = None  # the candidate's label
    invocation: Invocation = msgspec.field(default_factory=Invocation)
    source: str = ""  # the `source` in a replay's records
    key: str = ""  # the id of the key that a replay used
    capture: str = ""  # a digest that differs between replays of different records
    shard: Shard | None = None
    records: int = 0  # how many a replay made
    started: str
    ended: str | None = None
    stopped: str | None = None
    heartbeat: Heartbeat | None = None  # until the run has ended
    unread: bool = False  # the budget ended before a replay had read its capture
    budget_needed: int = 0  # if the budget ended a replay, about how many seconds would cover what it missed
    not_reset: bool = False  # a replay sent writes to a target that has no reset command
    coverage: Coverage | None = None
    finding_lines: dict[str, list[ChangedLine]] = {}  # by a finding's id, the changes that its requests reach
    minutes: dict[str, dict[str, dict[str, int]]] = {}  # minute, outcome, reason: count
    routes: list[RouteCount] = []
    outside_calls: list[OutsideCalls] = []  # a replay's also has those of its capture's production
    deleted_segments: int = 0
    last_deleted: list[str] = []
    only_in_store: int = 0  # records that the disk cap deleted after they were shipped
    sent: list[str] = []  # a replay's record ids, in the order of sending
    dependencies: list[str] = []  # those outside its filter or shard, which are stored but not counted
    finding: SavedFinding | None = None

    def count(self, now: float, outcome: str, reason: str, count: int = 1) -> None:
        """Counts requests that have no record, in the minute of `now`."""
        minute = format_time(now)[: len("2026-12-25T10:00")] + "Z"
        self._add(minute, outcome, reason, count)
        if len(self.minutes) > _MAX_MINUTES:
            for old_outcome, reasons in self.minutes.pop(min(self.minutes)).items():
                for old_reason, old_count in reasons.items():
                    self._add(min(self.minutes), old_outcome, old_reason, old_count)

    def note_deleted(self, segments: list[str]) -> None:
        self.deleted_segments += len(segments)
        self.last_deleted = [*self.last_deleted, *segments][-_MAX_NAMES:]

    def _add(self, minute: str, outcome: str, reason: str, count: int) -> None:
        reasons = self.minutes.setdefault(minute, {}).setdefault(outcome, {})
        reasons[reason] = reasons.get(reason, 0) + count


def to_line_ranges(files: Mapping[str, set[int]]) -> list[Lines]:
    """Joins each file's line numbers into ranges. Files without lines are left out."""
    result = []
    for path, lines in sorted(files.items()):
        firsts = sorted(line for line in lines if line - 1 not in lines)
        lasts = sorted(line for line in lines if line + 1 not in lines)
        if lines:
            result.append(Lines(path, list(zip(firsts, lasts, strict=True))))
    return result[:MAX_FILES]


def write_manifest(folder: Path, run: str, content: bytes) -> None:
    """Replaces the run's manifest atomically. Raises OSError."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    replace_file(folder / f"{run}{SUFFIX}", content + b"\n")
    (folder / f"{run}{OUTDATED_SUFFIX}").unlink(missing_ok=True)


def mark_outdated(folder: Path, run: str) -> None:
    """Renames the run's manifest, which works even on a full disk. Raises OSError."""
    (folder / f"{run}{SUFFIX}").rename(folder / f"{run}{OUTDATED_SUFFIX}")


encode_manifest = msgspec.json.encode
