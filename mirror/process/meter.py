"""Counts in a child, until its next readings go to the supervisor. `admin/metrics.py` describes each name."""

from bisect import bisect_left
from collections import defaultdict

from mirror.process.messages import Readings

BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0)  # seconds
BUCKETS = (*map(str, BOUNDS), "+Inf")


class Meter:
    def __init__(self) -> None:
        self.counts: dict[tuple[str, ...], float] = defaultdict(int)

    def observe(self, name: str, seconds: float) -> None:
        self.counts[name, BUCKETS[bisect_left(BOUNDS, seconds)]] += 1
        self.counts[name, "sum"] += seconds

    def take(self, **gauges: float) -> Readings:
        counts, self.counts = self.counts, defaultdict(int)
        return Readings(counts, gauges)
