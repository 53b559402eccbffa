"""Plays an order against the stored outcomes. Time is the requests' cost, as a share of sending all distinct ones."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from bench.ranking.strategies import Trial
from mirror.replay.ranking.inputs import Pick
from mirror.replay.stability import Stability

_Z = 1.96


class Stop(NamedTuple):
    share: float
    is_stable: bool
    missed: int  # findings
    has_missed_all: bool
    unseen: float  # the share of the distinct requests that would have shown a missed finding


def first_seen(trial: Trial, picks: Iterable[Pick], until: float) -> dict[str, float]:
    """When each finding was first seen. A request counts once it has ended."""
    costs, case = trial.study.costs, trial.case
    seen, spent, total = {}, 0.0, sum(costs.values())
    for pick in picks:
        spent += costs[pick.row.id] / total
        if spent > until or len(seen) == len(case.all):
            break
        seen = dict.fromkeys(case.findings.get(pick.row.id, ()), spent) | seen
    return seen


def stop(trial: Trial, picks: Iterable[Pick]) -> Stop:
    """Where a run with no budget ends."""
    costs, case = trial.study.costs, trial.case
    stability, seen, spent, is_stable = Stability(trial.study.settings.replay.stable_after), set(), 0.0, False
    for position, pick in enumerate(picks):
        findings, is_draw = case.findings.get(pick.row.id, set()), pick.input == "random"
        spent, seen = spent + costs[pick.row.id], seen | findings
        stability.note_result(position, findings, is_draw)
        if is_stable := is_draw and stability.note_draw() and stability.is_stable():
            break
    unseen = sum(not own <= seen for own in case.findings.values()) / len(costs)
    return Stop(spent / sum(costs.values()), is_stable, len(case.all - seen), not seen, unseen)


def wilson(hits: int, count: int) -> tuple[float, float]:
    """The 95% interval of a proportion."""
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return max(0, centre - half), min(1, centre + half)
