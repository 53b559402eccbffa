"""Latency per route, from histograms that add up in any order."""

import math
from collections import Counter

from mirror.capture.record import Record
from mirror.reasons import Failure
from mirror.report.model import Latency, Spread

Histogram = dict[int, int]

_STEPS = 16  # to a doubling, so a percentile is within about 2%
_MIN_COUNT = 5
_FACTOR = 1.5
_MARGIN = 25.0  # milliseconds


def durations(record: Record) -> tuple[float, float, float] | None:
    """The old version's, the candidate's, and what is surely the candidate's own. A timeout counts for its length."""
    comparison = record.comparison
    if comparison is None or (comparison.outcome == "failed" and comparison.reason != Failure.TIMEOUT):
        return None
    expected, actual, crowded = comparison.baseline_ms, comparison.duration_ms, _FACTOR * comparison.crowded_ms
    if comparison.against == "baseline":  # it had the same load, if not the same luck
        crowded = min(crowded, expected or 0)
    elif record.response:
        expected = record.response.duration_ms
    return None if expected is None or actual is None else (expected, actual, actual - crowded)


def note(histogram: Histogram, milliseconds: float) -> bool:
    """Whether that took a new bucket."""
    bucket = round(_STEPS * math.log2(min(max(milliseconds, 0.01), 1e9)))
    histogram[bucket] = histogram.get(bucket, 0) + 1
    return histogram[bucket] == 1


def compare(route: str, expected: Counter[int], actual: Counter[int], own: Counter[int]) -> Latency:
    old, new, count = spread(expected), spread(own), actual.total()
    is_median_worse = _is_worse(old.p50, new.p50) and new.p25 > old.p75 and count >= _MIN_COUNT
    is_tail_worse = new.p95 >= 4 * old.p95 and new.p95 - old.p95 >= 10 * _MARGIN and count >= 20 * _MIN_COUNT
    return Latency(route, count, old, spread(actual), is_median_worse or is_tail_worse)


def _is_worse(old: float, new: float) -> bool:
    return new >= _FACTOR * old and new - old >= _MARGIN


def spread(histogram: Counter[int]) -> Spread:
    ranks = [math.ceil(share * histogram.total()) for share in (0.25, 0.5, 0.75, 0.95)]
    found: list[float] = []
    seen = 0
    for bucket, count in sorted(histogram.items()):
        seen += count
        found += [float(f"{2 ** (bucket / _STEPS):.3g}") for rank in ranks[len(found) :] if rank <= seen]
    return Spread(*found)
