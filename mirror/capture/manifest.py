"""A run's manifest: what has no record, and how the run ended."""

import contextlib
import os
from pathlib import Path

import msgspec
from msgspec import Struct

from mirror.capture.record import FORMAT, format_time

SUFFIX = ".manifest.json"
_MAX_MINUTES = 1440  # older counts are added to the oldest minute that is kept
_MAX_NAMES = 100  # of deleted segments


class Manifest(Struct, kw_only=True):
    v: int = FORMAT
    run: str
    command: str  # `serve` or `replay`
    candidate: str | None = None  # its label
    started: str
    ended: str | None = None
    stopped: str | None = None
    unread: bool = False  # the budget ended before a replay had read its capture
    not_reset: bool = False  # a replay sent writes to a target that has no reset command
    minutes: dict[str, dict[str, dict[str, int]]] = {}  # minute, outcome, reason: count
    deleted_segments: int = 0
    last_deleted: list[str] = []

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


def write_manifest(folder: Path, run: str, content: bytes) -> None:
    """Replace the run's manifest at one stroke. Raises OSError."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = folder / f".{run}.draft"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(content + b"\n")
        draft.replace(folder / f"{run}{SUFFIX}")
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise


encode_manifest = msgspec.json.encode
