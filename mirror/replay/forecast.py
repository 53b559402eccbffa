"""Estimates for a dry run how long requests will take, and which of them the targets will turn away."""

import heapq

from mirror.capture.record import Record
from mirror.capture.requests import recorded_answer, restore_request
from mirror.config.settings import Settings
from mirror.replay.catalog.rows import RequestKind, Row
from mirror.sessions import identity
from mirror.sessions.dependencies import DependencyTracker
from mirror.sessions.rejection import primary_asked_for_login
from mirror.sessions.steps import Step
from mirror.sessions.supplied_headers import SuppliedHeaders
from redact import Redactor


class Timeline:
    """Schedules requests as a replay does, with their recorded durations: each write alone, and reads side by side."""

    def __init__(self, settings: Settings) -> None:
        replay = settings.replay
        self._concurrency = replay.effective_concurrency
        self._min_interval = 1 / settings.candidate.rate if settings.candidate.rate else 0
        self._pace = replay.pace
        self._first_started: float | None = None  # in the recording
        self._next_start = 0.0
        self._in_flight: list[tuple[float, str]] = []  # a heap of their ends and ids

    def add(self, row: Row) -> float:
        """Returns the seconds from the first request until this one has been answered."""
        is_write = row.kind != RequestKind.READ
        start = max(self._next_start, self._due(row))
        for end, other_id in self._in_flight:
            if is_write or other_id in row.needs:
                start = max(start, end)
        while self._in_flight and (self._in_flight[0][0] <= start or len(self._in_flight) >= self._concurrency):
            start = max(start, heapq.heappop(self._in_flight)[0])
        end = start + row.cost
        heapq.heappush(self._in_flight, (end, row.id))
        own_time = (row.cost - row.took) / 2  # The rest of it passes while others are in flight.
        self._next_start = max(end if is_write else start + own_time, start + self._min_interval)
        return end

    def _due(self, row: Row) -> float:
        started = row.ended - row.took
        if self._first_started is None:
            self._first_started = started
        return (started - self._first_started) / self._pace if self._pace else 0


class Logins:
    """Tells which requests will have a credential that works. One from a capture is a pseudonym, and does not."""

    def __init__(self, settings: Settings, rows: list[Row], redactor: Redactor | None) -> None:
        self._target = settings.candidate
        self._tracker = DependencyTracker(settings.sessions)
        self._supplied = SuppliedHeaders([settings.candidate], redactor)
        self._public_routes = {row.route for row in rows if row.session is None and 0 < row.status < 300}
        self._is_open: dict[str | None, bool] = {}  # by session, whether the targets have issued its credential

    def note_unsent(self, row: Row) -> None:
        if row.kind == RequestKind.HARMLESS:
            self._is_open[row.session] = False

    def is_let_in(self, row: Row, record: Record) -> bool:
        """Call it for each request that is sent, in order."""
        request = restore_request(record.request)
        is_write = row.kind != RequestKind.READ
        if not (is_write or row.session or identity.is_logged_in(request)):
            return True
        step = self._tracker.add_exchange(row.id, request, recorded_answer(record), is_write, is_allowed=True)
        if primary_asked_for_login(step):
            return True
        if step.is_login:
            is_registered = step.registration is not None
            self._is_open[row.session] = is_registered or self._gets_test_credential(step, in_fields=True)
            return self._is_open[row.session]
        if not identity.is_logged_in(request):
            self._is_open.setdefault(row.session, bool(step.issued_values))
            return True
        is_public = row.route in self._public_routes
        return is_public or self._is_open.get(row.session) or self._gets_test_credential(step, in_fields=False)

    def _gets_test_credential(self, step: Step, in_fields: bool) -> bool:
        withheld = self._supplied.withheld_from(step)
        fields = (value for value in self._target.fields if value.is_chosen(withheld))
        if any(value.place and value.place.applies_to(step.method, step.path) for value in fields):
            return True
        headers = (value for value in self._target.headers if value.is_chosen(withheld))
        return not in_fields and any(self._supplied.is_credential(value.name.lower()) for value in headers)
