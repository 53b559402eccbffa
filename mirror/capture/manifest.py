"""A run's manifest: what has no record, and how the run ended."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Struct

from mirror.capture.record import FORMAT, format_time
from mirror.config.files import replace_file

SUFFIX = ".manifest.json"
_MAX_MINUTES = 1440  # older counts are added to the oldest minute that is kept
MAX_FILES = 1000  # in each list of changed lines
_MAX_NAMES = 100  # of deleted segments


class Share(Struct):
    covered: int = 0
    total: int = 0


class Lines(Struct):
    file: str
    lines: list[tuple[int, int]]  # ranges in the new file, both ends included


class ChangedLines(Struct):
    total: int  # that the index or a map can speak for
    covered: int
    unreached: list[Lines]  # by any request that could be sent
    unsent: list[Lines]  # reached, but by no request that was compared
    unsure: list[Lines]  # under a new condition, which a compared request reached
    untraced: list[str]  # files with changes that neither can speak for
    stale: list[str]  # files that have changed since the index was made
    guessed: int  # requests that the index lacks


class Coverage(Struct, omit_defaults=True):
    """How a replay chose, and how far it came."""

    order: str
    seed: int
    requests: Share
    routes: Share
    lines: ChangedLines | None = None
    quiet: int = 0  # random draws since the last new finding
    notes: list[str] = []


class Shard(Struct):
    index: int  # from 0 or from 1
    count: Annotated[int, msgspec.Meta(gt=0)]
    label: str = ""  # candidate.label
    split: str = ""  # the key's id, if the shard itself redacted the records
    routes: dict[str, bool] = {}  # whether each was compared

    @property
    def number(self) -> int:
        return self.index % self.count


class Manifest(Struct, kw_only=True):
    v: int = FORMAT
    run: str
    command: str  # `serve`, `replay` or `import`
    candidate: str | None = None  # its label
    source: str = ""  # of a replay's records
    key: str = ""  # the id of a replay's own
    capture: str = ""  # differs between replays that had different records before them
    shard: Shard | None = None
    records: int = 0  # that a replay made
    started: str
    ended: str | None = None
    stopped: str | None = None
    unread: bool = False  # the budget ended before a replay had read its capture
    not_reset: bool = False  # a replay sent writes to a target that has no reset command
    coverage: Coverage | None = None
    minutes: dict[str, dict[str, dict[str, int]]] = {}  # minute, outcome, reason: count
    deleted_segments: int = 0
    last_deleted: list[str] = []
    only_in_store: int = 0  # records that the disk cap deleted after they were shipped
    sent: list[str] = []  # a replay's record ids, in the order of sending

    def count(self, now: float, outcome: str, reason: str, count: int = 1) -> None:
        self._add(format_time(now)[:16] + "Z", outcome, reason, count)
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


def listed_lines(files: Mapping[str, set[int]]) -> list[Lines]:
    result = []
    for path, lines in sorted(files.items()):
        firsts = sorted(line for line in lines if line - 1 not in lines)
        lasts = sorted(line for line in lines if line + 1 not in lines)
        result += [Lines(path, list(zip(firsts, lasts, strict=True)))] * bool(lines)
    return result[:MAX_FILES]


def write_manifest(folder: Path, run: str, content: bytes) -> None:
    """Replace the run's manifest at one stroke. Raises OSError."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    replace_file(folder / f"{run}{SUFFIX}", content + b"\n")


encode_manifest = msgspec.json.encode
