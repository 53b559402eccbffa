"""Plays an order of requests against their stored findings.

Time is measured as the requests' cost, as a share of the cost of sending all distinct ones.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from bench.ranking.strategies import Trial
from mirror.replay.ranking.inputs import Pick
from mirror.replay.stability import Stability

_Z = 1.96  # the normal quantile of a 95% interval


class Stop(NamedTuple):
    """Describes where a run with no budget ended."""

    time_share: float
    is_stable: bool
    missed_findings: int
    has_missed_all: bool
    unseen_share: float  # of the distinct requests, those that would have shown a missed finding


def first_seen(trial: Trial, picks: Iterable[Pick], until: float, enough: float) -> dict[str, float]:
    """Returns the time at which each finding was first seen. A request counts once it has ended.

    It stops at the time `until`, or at the time `enough` if it has seen a finding by then.
    """
    costs = trial.study.costs
    total_cost = trial.study.total_cost
    seen: dict[str, float] = {}
    spent = 0.0
    for pick in picks:
        spent += costs.get(pick.row.id, 0) / total_cost
        if spent > (enough if seen else until) or len(seen) == len(trial.case.all_findings):
            break
        for finding in trial.case.findings.get(pick.row.id, ()):
            seen.setdefault(finding, spent)
    return seen


def run_until_stable(trial: Trial, picks: Iterable[Pick]) -> Stop:
    costs = trial.study.costs
    case = trial.case
    stability = Stability(trial.study.settings.replay.stable_after)
    seen = set()
    spent = 0.0
    is_stable = False
    for position, pick in enumerate(picks):
        findings = case.findings.get(pick.row.id, set())
        is_random = pick.input == "random"
        spent += costs.get(pick.row.id, 0)
        seen |= findings
        stability.note_result(position, findings, is_random)
        is_stable = is_random and stability.note_draw() and stability.is_stable()
        if is_stable:
            break
    unseen_requests = [findings for findings in case.findings.values() if not findings <= seen]
    return Stop(
        time_share=spent / trial.study.total_cost,
        is_stable=is_stable,
        missed_findings=len(case.all_findings - seen),
        has_missed_all=not seen,
        unseen_share=len(unseen_requests) / len(trial.study.distinct),
    )


def wilson(hits: int, count: int) -> tuple[float, float]:
    """Returns Wilson's 95% interval of a proportion."""
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    half_width = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return max(0, centre - half_width), min(1, centre + half_width)
