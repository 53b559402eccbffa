"""Runs every strategy on a study, and gives the results as Markdown."""

import math
import statistics
from collections.abc import Iterator

from bench.ranking.scoring import first_seen, run_until_stable, wilson
from bench.ranking.strategies import DEFAULT, STRATEGIES, Trial
from bench.ranking.study import Study

TIME_SHARES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)  # the table has a column for each
GOAL = 0.02  # the share of the time at which the findings are counted
_STABILITY_TRIALS = 20  # each orders most of the capture, which is slow


def make_trials(study: Study, seed: int = 0) -> list[Trial]:
    """Returns a trial for each case. Each has a seed of its own, so that no lucky shuffle serves them all."""
    pairs = enumerate(zip(study.cases, study.histories(), strict=True), seed * len(study.cases))
    return [Trial(study, case, history, number) for number, (case, history) in pairs]


def lines(study: Study) -> Iterator[str]:
    trials = make_trials(study)
    sizes = [len(case.findings) for case in study.cases]
    yield (
        f"{len(study.rows):,} requests, {len(study.distinct):,} distinct, taking {study.total_cost:.1f} s. "
        f"{len(trials)} changes with findings. The median one shows in {statistics.median(sizes):.0f} requests, and "
        f"{sum(1 for size in sizes if size <= 5)} show in five or fewer.\n"
    )
    columns = " | ".join(f"{100 * share:g}%" for share in TIME_SHARES)
    yield f"| Changes caught by | {columns} | Findings at {GOAL:.0%} |"
    yield "|---" * (len(TIME_SHARES) + 2) + "|"
    for name in STRATEGIES:
        yield _strategy_row(name, trials)
    yield from _stability_lines(trials[:_STABILITY_TRIALS])


def _strategy_row(name: str, trials: list[Trial]) -> str:
    first_times = []
    shares_found = []
    for trial in trials:
        times = first_seen(trial, STRATEGIES[name](trial), TIME_SHARES[-1], GOAL).values()
        first_times.append(min(times, default=math.inf))
        shares_found.append(sum(1 for time in times if time <= GOAL) / len(trial.case.all_findings))
    cells = [_percentage(sum(1 for time in first_times if time <= share), len(trials)) for share in TIME_SHARES]
    return f"| {name} | {' | '.join(cells)} | {100 * statistics.mean(shares_found):.0f} |"


def _stability_lines(trials: list[Trial]) -> Iterator[str]:
    stops = [run_until_stable(trial, STRATEGIES[DEFAULT](trial)) for trial in trials]
    stable = [stop for stop in stops if stop.is_stable]
    yield f"\nWith no budget, {len(stable)} of {len(trials)} runs stopped as `stable`."
    if stable:
        yield (
            f"The median one took {statistics.median(stop.time_share for stop in stable):.0%} of the time. "
            f"{sum(1 for stop in stable if stop.has_missed_all)} had missed the change, "
            f"{sum(1 for stop in stable if stop.missed_findings)} had missed some finding, and in "
            f"{sum(1 for stop in stable if stop.unseen_share > 0.01)} over 1% of the requests would have shown a "
            "new one."
        )


def _percentage(hits: int, count: int) -> str:
    low, high = wilson(hits, count)
    return f"{100 * hits / count:.1f} ({100 * low:.0f} to {100 * high:.0f})"
