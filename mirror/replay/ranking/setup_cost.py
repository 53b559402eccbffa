"""Estimates how long the writes take that must be sent before a request, so that ranking can prefer cheap ones."""

from collections import defaultdict
from collections.abc import Sequence

from mirror.replay.catalog.rows import RequestKind, Row

_MAX_SECONDS_FACTOR = 20  # times the request's own cost; in a long session, most writes concern something else


class SetupCosts:
    """Assumes that a request needs the earlier writes of its session. Finding the real ones means reading records."""

    def __init__(self, rows: Sequence[Row]) -> None:
        """The `rows` must be in their recorded order."""
        self._earlier_seconds: dict[str, float] = {}  # by the id of each row that has writes before it
        self._sent_seconds: dict[str | None, float] = defaultdict(float)  # of writes, by session
        written_seconds: dict[str | None, float] = defaultdict(float)
        for row in rows:
            if row.session in written_seconds:
                self._earlier_seconds[row.id] = written_seconds[row.session]
            if _is_write_in_session(row):
                written_seconds[row.session] += row.cost
        self.has_writes = bool(written_seconds)

    def start_over(self) -> None:
        self._sent_seconds.clear()

    def mark_sent(self, row: Row) -> None:
        if _is_write_in_session(row):
            self._sent_seconds[row.session] += row.cost

    def of(self, row: Row) -> float:
        unsent_seconds = self._earlier_seconds.get(row.id, 0) - self._sent_seconds.get(row.session, 0)
        return min(max(unsent_seconds, 0), _MAX_SECONDS_FACTOR * row.cost)


def _is_write_in_session(row: Row) -> bool:
    return row.kind == RequestKind.CHANGE and row.reason is None and row.session is not None
