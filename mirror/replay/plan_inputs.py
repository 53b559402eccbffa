"""Reads what a plan depends on besides the capture: a diff, an index, a history, a filter, or a run to repeat."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mirror.capture.manifest import Manifest
from mirror.capture.reader import Capture
from mirror.config.accepted import Accepted
from mirror.config.replay import ReplaySettings
from mirror.errors import UsageError
from mirror.replay import history
from mirror.replay.code import index, patch
from mirror.replay.code.changes import Changes
from mirror.replay.code.clues import add_clues
from mirror.replay.code.index import Index
from mirror.replay.history import WeightedEntry

_CLUES_SHARE = 0.05  # of the budget, for reading the checkout and following the callers of the changed code
_MAX_CLUES_SECONDS = 10


@dataclass(slots=True)
class PlanInputs:
    """Holds the optional inputs of a plan."""

    index: Index | None = None
    changes: Changes | None = None  # of the diff
    history: list[WeightedEntry] = field(default_factory=list)  # the heaviest first
    repeat: Manifest | None = None  # an earlier run whose requests are to be sent again
    filtered_ids: set[str] | None = None  # the records that pass the filter, if there is one


def read_plan_inputs(settings: ReplaySettings, accepted: Sequence[Accepted], warn: Callable[[str], None]) -> PlanInputs:
    """Reads the index, the diff and the history that the settings name."""
    inputs = PlanInputs()
    if settings.index:
        inputs.index = index.read(settings.index)
    if settings.diff:
        diffs = patch.read(settings.diff)
        if not diffs:
            warn(f"--diff: {settings.diff} is empty; in CI, check that the base branch was fetched")
        inputs.changes = Changes(diffs, inputs.index)
        if settings.effective_order == "ranked":
            add_clues(inputs.changes.all, Path.cwd(), min(_CLUES_SHARE * settings.effective_budget, _MAX_CLUES_SECONDS))
    if settings.history:
        inputs.history = history.weigh(history.read(settings.history), accepted, time.time())
    return inputs


def run_to_repeat(path: Path, warn: Callable[[str], None]) -> Manifest:
    """Returns the manifest of the latest finished replay at this path."""
    runs = [run for run in Capture([path], warn).manifests() if run.command == "replay" and run.ended]
    if not runs:
        raise UsageError(f"--repeat: {path} has no replay's manifest; name the --dir of the run, or its manifest")
    return max(runs, key=lambda run: run.started)
