"""Runs every strategy on a study, and prints Markdown."""

import math
import statistics
from collections.abc import Iterator

from bench.ranking.scoring import first_seen, stop, wilson
from bench.ranking.strategies import DEFAULT, STRATEGIES, Trial
from bench.ranking.study import Study

SHARES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
GOAL = 0.02


def trials(study: Study, seed: int = 0) -> list[Trial]:
    """Each has a seed of its own, so that no lucky shuffle serves them all."""
    pairs = enumerate(zip(study.cases, study.histories(), strict=True), seed * len(study.cases))
    return [Trial(study, case, history, number) for number, (case, history) in pairs]


def lines(study: Study) -> Iterator[str]:
    own, count = trials(study), len(study.cases)
    sizes = [len(case.findings) for case in study.cases]
    yield (
        f"{len(study.rows):,} requests, {len(study.distinct):,} distinct, taking {sum(study.costs.values()):.1f} s. "
        f"{count} changes with findings. The median one shows in {statistics.median(sizes):.0f} requests, and "
        f"{sum(size <= 5 for size in sizes)} show in five or fewer.\n"
    )
    yield f"| Changes caught by | {' | '.join(f'{100 * share:g}%' for share in SHARES)} | Findings at {GOAL:.0%} |"
    yield "|---" * (len(SHARES) + 2) + "|"
    for name, strategy in STRATEGIES.items():
        seen = [first_seen(trial, strategy(trial), SHARES[-1]) for trial in own]
        firsts = [min(each.values(), default=math.inf) for each in seen]
        cells = [_caught(sum(first <= share for first in firsts), count) for share in SHARES]
        found = [
            sum(at <= GOAL for at in each.values()) / len(trial.case.all) for each, trial in zip(seen, own, strict=True)
        ]
        yield f"| {name} | {' | '.join(cells)} | {100 * statistics.mean(found):.0f} |"
    stable = [each for trial in own if (each := stop(trial, STRATEGIES[DEFAULT](trial))).is_stable]
    yield f"\nWith no budget, {len(stable)} of {count} runs stopped as `stable`."
    if stable:
        yield (
            f"The median one took {statistics.median(each.share for each in stable):.0%} of the time. "
            f"{sum(each.has_missed_all for each in stable)} had missed the change, "
            f"{sum(each.missed > 0 for each in stable)} had missed some finding, and in "
            f"{sum(each.unseen > 0.01 for each in stable)} over 1% of the requests would have shown a new one."
        )


def _caught(hits: int, count: int) -> str:
    low, high = wilson(hits, count)
    return f"{100 * hits / count:.1f} ({100 * low:.0f} to {100 * high:.0f})"
