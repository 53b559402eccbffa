"""What strategies are compared on: a capture, and changes of which brute force has shown every finding."""

import contextlib
import json
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mirror.capture.reader import Capture
from mirror.cli.output import warn
from mirror.config import accepted
from mirror.config.settings import Settings
from mirror.errors import UsageError
from mirror.replay import history
from mirror.replay.catalog.catalog import Catalog
from mirror.replay.catalog.rows import Row
from mirror.replay.code import index
from mirror.replay.ranking.population import Population
from mirror.report.fold import Fold
from mirror.report.model import REWORDINGS

DIFF = "change.diff"  # in the folder of a past run
_REMEMBERED = 20  # findings of a change, as in a replay


@dataclass
class Case:
    name: str
    diff: Path | None
    findings: dict[str, set[str]]  # by the id of the record that shows them

    @cached_property
    def all(self) -> set[str]:
        return set().union(*self.findings.values())


class Study:
    """Duplicates share their findings and their cost, whichever of them was sent."""

    def __init__(self, capture: Path, index_file: Path | None, settings: Settings) -> None:
        self.settings, self.cases = settings, []
        self.index = index.read(index_file) if index_file else None
        self.catalog = Catalog(settings)
        self.catalog.load(Capture([capture], warn), math.inf, True, warn)
        self.rows = [row for row in self.catalog.rows() if row.reason is None]
        self.distinct = Population(self.rows, settings, None).rows
        self._standing_for = {(row.key, row.status): row.id for row in self.distinct}
        self.costs = {row.id: row.cost for row in self.distinct}

    def add_truth(self, folder: Path) -> None:
        """From `python -m bench.ranking.truth`, which has measured each request's cost."""
        costs = json.loads((folder / "costs.json").read_text())
        self.costs |= {self._distinct_id(name): seconds for name, seconds in costs.items()}
        for path in sorted(folder.glob("changes/*.json")):
            if (result := json.loads(path.read_text()))["outcome"] == "detected":
                self._add(path.stem, path.with_suffix(".patch"), result["findings"])

    def add_run(self, folder: Path) -> None:
        """From `mirror replay --exhaustive --dir FOLDER`."""
        run = Capture([folder], warn)
        if [each.stopped for each in run.manifests()] != ["exhausted"]:
            raise UsageError(f"{folder} must hold one replay, which sent everything: run it with --exhaustive")
        with contextlib.closing(Fold(self.settings, accepted.read(self.settings.compare.accepted))) as fold:
            for record, _ in run.records():
                fold.add(record)
            found, judge = fold.report().findings, fold.judge()
            wanted = {each.id for each in found if not (each.is_accepted or each.kind in REWORDINGS)}
            findings = {each.id: wanted & judge.of(each)[1] for each, _ in run.records()}
        self._add(folder.name, folder / DIFF if (folder / DIFF).exists() else None, findings)

    def histories(self) -> Iterator[Sequence[tuple[history.Entry, float]]]:
        """For each case, what the cases before it have left in a history, the latest first."""
        entries: dict[int, history.Entry] = {}
        for case in self.cases:
            yield [(entry, 1.0) for entry in reversed(entries.values())][: history.MAX_ENTRIES]
            examples = {finding: name for name, own in case.findings.items() for finding in sorted(own)}
            for name in list(examples.values())[:_REMEMBERED]:
                row = self.catalog.by_id[name]
                entries.pop(row.gist, None)
                entries[row.gist] = history.entry_of(row, self.catalog.shelf.record(row), time.time())

    def _add(self, name: str, diff: Path | None, findings: dict[str, set[str]]) -> None:
        case = Case(name, diff, {})
        for record, own in findings.items():
            if own and (distinct := self._distinct_id(record)):
                case.findings.setdefault(distinct, set()).update(own)
        self.cases += [case] * bool(case.findings)

    def _distinct_id(self, name: str) -> str | None:
        row: Row | None = self.catalog.by_id.get(name)
        return row and (name if name in self.costs else self._standing_for.get((row.key, row.status)))
