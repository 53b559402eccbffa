"""Loads what strategies are compared on: a capture, and changes whose findings are all known from brute force."""

import contextlib
import json
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from bench.ranking.truth.applications import Workspace
from bench.ranking.truth.hosting import checkout, patched
from mirror.capture.reader import Capture
from mirror.cli.output import warn
from mirror.config import accepted
from mirror.config.settings import Settings
from mirror.decide.findings import REWORDINGS
from mirror.errors import UsageError
from mirror.replay import history
from mirror.replay.catalog.catalog import Catalog
from mirror.replay.catalog.rows import RequestKind
from mirror.replay.code import index, patch
from mirror.replay.code.changes import Changes
from mirror.replay.code.clues import add_clues
from mirror.replay.coverage import CoverageTracker
from mirror.replay.plan import Plan
from mirror.replay.plan_inputs import PlanInputs
from mirror.report.fold import Fold

DIFF = "change.diff"  # in the folder of a past run
_MAX_REMEMBERED = 20  # findings of a change, as in a replay


@dataclass
class Case:
    """Holds one faulty change, and every finding that it causes."""

    name: str
    findings: dict[str, set[str]]  # by the id of the record that shows them
    changes: Changes | None = None  # its diff, as a replay without an index reads it
    indexed_changes: Changes | None = None

    @cached_property
    def all_findings(self) -> set[str]:
        return set().union(*self.findings.values())


class Study:
    """Holds a capture and its cases. Duplicates share their findings and their cost, whichever of them was sent."""

    def __init__(self, capture: Path, index_file: Path | None, settings: Settings) -> None:
        self.settings = replace(settings, replay=replace(settings.replay, order="ranked"))
        self.cases: list[Case] = []
        self.index = index.read(index_file) if index_file else None
        self.catalog = Catalog(settings)
        self.catalog.load(Capture([capture], warn), math.inf, True, warn)
        self.rows = [row for row in self.catalog.rows() if row.reason is None]
        self._inputs = {False: PlanInputs(), True: PlanInputs(self.index)}  # by whether they have the index
        self._plans = {key: Plan(self.catalog, self.settings, inputs) for key, inputs in self._inputs.items()}
        self.distinct = [row for row in self._plans[False].population.rows if row.reason is None]
        self._distinct_ids = {(row.key, row.status): row.id for row in self.distinct}
        self.costs = {row.id: row.cost for row in self.rows}

    @property
    def total_cost(self) -> float:
        """Gives the time that brute force takes."""
        return sum(self.costs[row.id] for row in self.distinct)

    def plan(
        self,
        seed: int,
        has_index: bool = False,
        changes: Changes | None = None,
        entries: Sequence[history.WeightedEntry] = (),
    ) -> Plan:
        """Returns a plan from which nothing has been picked. Grouping the requests is slow, so plans are reused."""
        plan = self._plans[has_index]
        plan.population.start_over(seed)
        plan.dependencies.picked_ids.clear()
        plan.coverage = CoverageTracker(plan.population, changes, self.settings.replay.map)
        self._inputs[has_index].history = list(entries)
        return plan

    def add_truth(self, workspace: Workspace) -> None:
        """Adds the cases that `bench.ranking.truth` has prepared, and the cost that it measured for each request."""
        if workspace.application.has_writes:  # brute force sent the duplicates too, and they met other data
            self._distinct_ids = {}
        costs = json.loads(workspace.costs.read_text())
        self.costs |= {self._distinct_id(record_id): seconds for record_id, seconds in costs.items()}
        with checkout(workspace) as tree:
            for path in sorted(workspace.changes.glob("*.json")):
                result = json.loads(path.read_text())
                if result["outcome"] == "detected":
                    with patched(tree, path.with_suffix(".patch")):
                        self._add(path.stem, result["findings"], path.with_suffix(".patch"), tree)

    def add_run(self, folder: Path) -> None:
        """Adds the case of a run of `mirror replay --exhaustive --dir FOLDER`."""
        run = Capture([folder], warn)
        if [manifest.stopped for manifest in run.manifests()] != ["exhausted"]:
            raise UsageError(f"{folder} must hold one replay, which sent everything: run it with --exhaustive")
        with contextlib.closing(Fold(self.settings, accepted.read(self.settings.compare.accepted))) as fold:
            for record, _ in run.records():
                fold.add(record)
            reported = fold.report().findings
            judge = fold.decisions()
            wanted = {finding.id for finding in reported if not (finding.is_accepted or finding.kind in REWORDINGS)}
            findings = {record.id: wanted & judge.result_for(record)[1] for record, _ in run.records()}
        self._add(folder.name, findings, folder / DIFF if (folder / DIFF).exists() else None, Path.cwd())

    def histories(self) -> Iterator[Sequence[history.WeightedEntry]]:
        """Yields, for each case, what the cases before it have left in a history, the latest first."""
        entries: dict[int, history.Entry] = {}
        for case in self.cases:
            yield [history.WeightedEntry(entry, 1.0) for entry in reversed(entries.values())][: history.MAX_ENTRIES]
            examples = {finding: record_id for record_id, shown in case.findings.items() for finding in sorted(shown)}
            for record_id in list(examples.values())[:_MAX_REMEMBERED]:
                row = self.catalog.by_id[record_id]
                entries.pop(row.request_hash, None)
                entries[row.request_hash] = history.make_entry(row, self.catalog.reader.record(row), time.time())

    def _add(self, name: str, findings: dict[str, set[str]], diff: Path | None, source: Path) -> None:
        """`source` is the checkout that the diff belongs to."""
        case = Case(name, {})
        if diff:
            case.changes, case.indexed_changes = (Changes(patch.read(diff), known) for known in (None, self.index))
            add_clues(case.changes.all + case.indexed_changes.all, source, math.inf)
        for record_id, shown in findings.items():
            distinct_id = self._distinct_id(record_id)
            if shown and distinct_id:
                case.findings.setdefault(distinct_id, set()).update(shown)
        if any(row.id in case.findings for row in self.distinct):
            self.cases.append(case)

    def _distinct_id(self, record_id: str) -> str | None:
        """Returns the id of the distinct request that stands for this record, if there is one."""
        row = self.catalog.by_id.get(record_id)
        if row is None or row.reason:
            return None
        is_own = row.kind == RequestKind.CHANGE or (row.key, row.status) not in self._distinct_ids
        return record_id if is_own else self._distinct_ids[row.key, row.status]
