"""Measures how closely together production has lately got the requests that are mirrored."""

import math
from bisect import bisect_left, bisect_right, insort
from itertools import compress, repeat
from operator import add, itemgetter, le, sub

_MEMORY = 60.0  # seconds for which a peak counts
# The numbers of requests whose shortest time span is kept. They are the round ones, as the limits on rates are.
_COUNTS = (
    *range(1, 11),
    *(12, 15, 16, 20, 25, 30, 32, 40, 50, 60, 64, 75, 80),
    *(100, 120, 128, 150, 200, 250, 300, 400, 500, 600, 750, 1000),
)
HISTORY = _COUNTS[-1]  # requests; no peak is about more than these
_at_counts_from_end = itemgetter(*[-count for count in _COUNTS])
_at_counts_before_last = itemgetter(*[-count - 1 for count in _COUNTS])


class PeakLoad:
    """Knows the most requests that were in flight at once, and the shortest time in which any number of them began."""

    def __init__(self) -> None:
        self._starts = [-math.inf] * HISTORY  # sorted; the filling saves a check of the length
        # The requests are shared out among as few clients as could have sent them, each client one at a time. This
        # holds the sorted times at which each client's last request ended.
        self._clients: list[float] = []
        # For each count n: the shortest time from a request's start to that of the n-th after it, and when that was.
        self._spans = [math.inf] * len(_COUNTS)
        self._spans_seen = [-math.inf] * len(_COUNTS)
        self._oldest_seen = -math.inf  # no later than any of those
        self._limits = [-math.inf] * len(_COUNTS)  # the spans, with no limit in place of one that is too long

    @property
    def concurrency(self) -> int:
        return len(self._clients) or 1

    def add(self, started: float, ended: float) -> None:
        """Takes in one exchange. They should come in the order in which they ended, or the concurrency is overrated."""
        self._add_to_clients(started, ended)
        self._add_to_spans(started, ended)

    def earliest_start(self, earlier_starts: list[float]) -> float:
        """Returns when a request may follow these, so that they come no faster than at the peak.

        They are sorted, and filled up to `HISTORY` with minus infinity.
        """
        earliest: float = max(map(add, _at_counts_from_end(earlier_starts), self._limits))
        return earliest

    def _add_to_clients(self, started: float, ended: float) -> None:
        """Gives the request to the client that became free last, so that those of an earlier peak are forgotten."""
        clients = self._clients
        free = bisect_right(clients, started)
        if free:
            del clients[free - 1]
        insort(clients, ended)
        if len(clients) > HISTORY or clients[0] < ended - _MEMORY:
            del clients[: max(bisect_left(clients, ended - _MEMORY), len(clients) - HISTORY)]

    def _add_to_spans(self, started: float, ended: float) -> None:
        """Measures the spans that end with this request, and with the latest one, which may have overtaken it."""
        starts = self._starts
        position = bisect_right(starts, started)
        starts.insert(position, started)
        if self._oldest_seen < ended - _MEMORY:
            self._forget_spans(ended - _MEMORY)
        self._measure_spans(position, ended)
        if position < len(starts) - 1:
            self._measure_spans(len(starts) - 1, ended)
        if len(starts) > 3 * HISTORY:
            del starts[HISTORY : 2 * HISTORY]

    def _measure_spans(self, last: int, now: float) -> None:
        starts = self._starts
        is_latest = last == len(starts) - 1
        earlier = _at_counts_before_last(starts) if is_latest else [starts[last - count] for count in _COUNTS]
        spans = list(map(sub, repeat(starts[last]), earlier))
        for index in compress(range(len(spans)), map(le, spans, self._spans)):
            span = self._spans[index] = spans[index]
            self._spans_seen[index] = now
            self._limits[index] = span if span < _MEMORY else -math.inf

    def _forget_spans(self, before: float) -> None:
        for index, seen in enumerate(self._spans_seen):
            if seen < before:
                self._spans[index] = math.inf
        self._oldest_seen = min(self._spans_seen)
