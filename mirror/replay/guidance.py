"""What a replay is told beside its capture: a diff, an index, a history, a filter, or a run to repeat."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mirror.capture.manifest import Manifest
from mirror.capture.reader import Capture
from mirror.config.accepted import Accepted
from mirror.config.replaying import ReplaySettings
from mirror.errors import UsageError
from mirror.replay import history
from mirror.replay.code import index, patch
from mirror.replay.code.changes import Changes


@dataclass(slots=True)
class Guidance:
    index: "index.Index | None" = None
    changes: Changes | None = None
    history: "list[tuple[history.Entry, float]]" = field(default_factory=list)
    repeat: Manifest | None = None
    wanted: set[str] | None = None  # the ids that a filter takes


def read_guidance(settings: ReplaySettings, accepted: Sequence[Accepted], warn: Callable[[str], None]) -> Guidance:
    guidance = Guidance(index.read(settings.index) if settings.index else None)
    if settings.diff:
        if not (files := patch.read(settings.diff)):
            warn(f"--diff: {settings.diff} is empty; in CI, check that the base branch was fetched")
        guidance.changes = Changes(files, guidance.index)
    if settings.history:
        guidance.history = history.weighed(history.read(settings.history), accepted, time.time())
    return guidance


def run_to_repeat(path: Path, warn: Callable[[str], None]) -> Manifest:
    """The last one, in a folder of several."""
    runs = [each for each in Capture([path], warn).manifests() if each.command == "replay" and each.ended]
    if not runs:
        raise UsageError(f"--repeat: {path} has no replay's manifest; name the --dir of the run, or its manifest")
    return max(runs, key=lambda each: each.started)
