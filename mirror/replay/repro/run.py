"""Reproduces one finding: on each of its routes, it sends the exchange that needs the fewest requests."""

import contextlib
import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from mirror.capture.filter import Filter
from mirror.capture.manifest import Manifest
from mirror.capture.reader import Capture
from mirror.capture.record import unique_name
from mirror.capture.requests import restore_request
from mirror.capture.seal import Sealer
from mirror.config import learned
from mirror.config.settings import Settings
from mirror.decide.findings import FindingKey
from mirror.pipeline.clock import Clock
from mirror.pipeline.selection import select
from mirror.pipeline.transport import OpenTransport
from mirror.reasons import Reason
from mirror.replay.catalog.catalog import Catalog
from mirror.replay.catalog.rows import RequestKind, Row
from mirror.replay.dependencies import MAX_DEPENDENCIES, Dependencies, recorded_order
from mirror.replay.repro.evidence import Judgement, NewExchange, Result, judge, not_compared
from mirror.replay.repro.sending import Attempt, RecordSender
from mirror.replay.repro.source import Sighting, read_source
from mirror.report.filtered_capture import FilteredCapture
from mirror.report.fold import Fold
from redact import Redactor
from redact.model.places import CALL
from redact.model.routes import Route

MAX_ROUTES = 10  # of a finding, that are tried
_MAX_OTHER_EXCHANGES = 50  # that are tried before a finding is called fixed
_TRIES_IF_UNSTABLE = 10  # a reply that varies may be right by chance
_NO_OUTBOUND = "the finding is in an outbound call, and those are not answered; pass --candidate-outbound HOST:PORT"
_STRAY_WRITE = "the candidate made an outbound write that could be tied to no request, and so was not compared"


@dataclass(slots=True, repr=False)
class Outcome:
    judgement: Judgement
    key: FindingKey | None  # of the wanted finding, if that is known
    attempts: list[Attempt] = field(default_factory=list)  # in the order of sending
    deciding: Attempt | None = None  # the one that the judgement is about
    tried_ids: list[str] = field(default_factory=list)  # the records that once showed the finding
    routes_to_allow: list[str] = field(default_factory=list)  # the writes that were needed but are not allowed
    untried_routes: int = 0
    omits_writes: bool = False


class Repro:
    """Reads the capture when it is made, and sends in `run`. It must be closed."""

    def __init__(
        self,
        wanted_id: str,
        record_ids: Sequence[str],
        capture: Capture,
        settings: Settings,
        warn: Callable[[str], None],
    ) -> None:
        self.run_name = unique_name()
        self._wanted_id = wanted_id
        self._capture = capture
        self._settings = settings
        self._warn = warn
        self._fold = Fold(settings, noise=learned.read(settings.compare.learned, settings.compare.decisions))
        filtered = FilteredCapture(capture, Filter(), settings)
        self._source = read_source(filtered, self._fold, wanted_id, record_ids)
        # The rows are made as if all writes were allowed, so that those which are needed can be named.
        all_writes = replace(settings.candidate, allow_writes=(Route.parse("*"),))
        self._catalog = Catalog(replace(settings, candidate=all_writes))
        self._catalog.load(capture, math.inf, False, warn)
        _order_as_sent(self._catalog, filtered.manifests)
        self._dependencies = Dependencies(self._catalog, self._catalog.rows())

    async def run(
        self, redactor: Redactor, clock: Clock, open_transport: OpenTransport, sends_all_writes: bool = False
    ) -> Outcome:
        settings = self._settings
        key = self._source.key
        is_in_call = key is not None and key.place.startswith(f"{CALL} ")
        calls = None
        if settings.candidate.outbound:
            from mirror.replay.calls import ReplayCalls  # it imports `cryptography`, which is slow

            calls = ReplayCalls(settings, clock, redactor, self._warn)
            calls.learn_from(self._capture.manifests())
        elif is_in_call:
            return Outcome(Judgement(Result.NOT_EXERCISED, _NO_OUTBOUND), key)
        sealer = Sealer(redactor, self.run_name, settings)
        async with calls.answering(self._catalog) if calls else contextlib.nullcontext():
            outbound = calls.outbound if calls else None
            sender = RecordSender(settings, self._catalog, sealer, clock, open_transport, outbound, self._warn)
            try:
                await sender.start()
                outcome = await self._try_each_route(sender, sends_all_writes)
            finally:
                await sender.close()
        has_stray_write = calls and any(entry.server == "candidate" and entry.is_write for entry in calls.outside)
        if is_in_call and has_stray_write and outcome.judgement.result == Result.FIXED:
            outcome.judgement = Judgement(Result.NOT_EXERCISED, _STRAY_WRITE)
        return outcome

    def close(self) -> None:
        self._fold.close()
        self._catalog.reader.close()

    async def _try_each_route(self, sender: RecordSender, sends_all_writes: bool) -> Outcome:
        """Stops at the first route on which the finding shows. It is fixed only if it is fixed on each."""
        by_cost = sorted((min(sightings, key=self._cost) for sightings in self._source.sightings), key=self._cost)
        chosen = sorted(by_cost[:MAX_ROUTES], key=lambda sighting: recorded_order(self._row(sighting)))
        outcome = Outcome(not_compared(Reason.UNREADABLE), self._source.key, sender.attempts)
        for sighting in chosen:
            judgement, attempt = await self._try(sighting, sender, sends_all_writes)
            is_open = outcome.deciding is not None and outcome.judgement.result == Result.NOT_EXERCISED
            outcome.tried_ids.append(sighting.record.id)
            if judgement.result == Result.SHOWS or not is_open:
                outcome.judgement, outcome.deciding = judgement, attempt
            if judgement.result == Result.SHOWS:
                return outcome
        if outcome.judgement.result == Result.FIXED and (found := await self._find_again(outcome.tried_ids, sender)):
            outcome.judgement, outcome.deciding = found
            outcome.tried_ids.append(outcome.deciding.row.id)
            return outcome
        outcome.omits_writes = self._omits_writes(self._row(chosen[-1]), sender)
        outcome.untried_routes = len(by_cost) - len(chosen)
        if outcome.judgement.result == Result.NOT_EXERCISED:
            refused = (attempt.row for attempt in sender.attempts if attempt.reason == Reason.WRITE)
            outcome.routes_to_allow = list(dict.fromkeys(row.route.partition("#")[0] for row in refused))
        return outcome

    async def _find_again(self, tried_ids: list[str], sender: RecordSender) -> tuple[Judgement, Attempt] | None:
        """Looks for the finding in its other exchanges, since a fix may cover only some of its cases.

        They get all earlier writes, up to the limit. For a write, which is sent only once, that is the only second try.
        """
        others = [other for route in self._source.sightings for other in route if other.record.id not in tried_ids]
        others.sort(key=lambda other: recorded_order(self._row(other)))
        for sighting in others[:_MAX_OTHER_EXCHANGES]:
            row = self._row(sighting)
            was_written = row.written and row.id in self._dependencies.picked_ids
            has_later_writes = any(
                earlier.row.written and recorded_order(earlier.row) > recorded_order(row) for earlier in sender.attempts
            )
            if was_written or (has_later_writes and self._settings.baseline.url is None):
                continue  # A write is sent once, and a recorded reply does not show later writes.
            earlier_writes = bisect_left(self._dependencies.writes, recorded_order(row), key=recorded_order)
            rows = self._rows_for(row, with_all_writes=earlier_writes <= MAX_DEPENDENCIES)
            if not all(map(self._is_allowed, rows)):
                rows = self._rows_for(row, with_all_writes=False)
            if all(map(self._is_allowed, rows)):
                judgement, attempt = await self._send_and_judge(sighting, rows, sender)
                if judgement.result == Result.SHOWS:
                    return judgement, attempt
        return None

    async def _try(self, sighting: Sighting, sender: RecordSender, sends_all_writes: bool) -> tuple[Judgement, Attempt]:
        """Sends what the exchange is known to depend on. If the finding does not show, a read gets all earlier writes.

        That holds even where it seems fixed: the fault may lie in data that the old version's reply does not show.
        """
        row = self._row(sighting)
        if not self._is_allowed(row):  # What it depends on would be sent in vain.
            refused = [needed for needed in self._rows_for(row, sends_all_writes) if not self._is_allowed(needed)]
            attempts = [await sender.send(needed) for needed in refused]
            return not_compared(Reason.WRITE), attempts[-1]
        judgement, attempt = await self._send_and_judge(sighting, self._rows_for(row, sends_all_writes), sender)
        is_read = row.kind != RequestKind.CHANGE
        has_refused = any(earlier.reason == Reason.WRITE for earlier in sender.attempts)
        seems_fixed = judgement.result == Result.FIXED
        is_doubtful = self._omits_writes(row, sender) if seems_fixed else judgement.may_need_writes
        if is_doubtful and is_read and not has_refused and self._dependencies.lacks_writes(row):
            rows = self._rows_for(row, with_all_writes=True)
            if len(rows) <= MAX_DEPENDENCIES:
                second = await self._send_and_judge(sighting, rows, sender)
                # These writes come out of order, so other data after them says nothing against a fix.
                if not seems_fixed or second[0].result == Result.SHOWS:
                    judgement, attempt = second
        is_unstable = self._source.key is not None and self._source.key.kind == "unstable"
        for _ in range(_TRIES_IF_UNSTABLE - 1 if is_unstable and is_read else 0):
            if judgement.result == Result.FIXED:
                judgement, attempt = await self._send_and_judge(sighting, [row], sender)
        return judgement, attempt

    async def _send_and_judge(
        self, sighting: Sighting, rows: list[Row], sender: RecordSender
    ) -> tuple[Judgement, Attempt]:
        """The last of the `rows` is the sighting's."""
        for row in rows:
            self._dependencies.picked_ids.add(row.id)
            attempt = await sender.send(row)
        if attempt.reason or attempt.sealed is None:
            return not_compared(attempt.reason or Reason.UNREADABLE), attempt
        record = attempt.sealed.record
        self._fold.add(record)
        writes = [earlier for earlier in sender.attempts[:-1] if earlier.row.written]
        times = [recorded_order(earlier.row) for earlier in writes]
        now = NewExchange(
            record,
            self._fold.decisions().decide(record),
            attempt.baseline_reply,
            has_writes=bool(writes),
            lacks_writes=self._dependencies.lacks_writes(row) or any(earlier.reason for earlier in writes),
            omits_writes=self._omits_writes(row, sender),
            is_reordered=times != sorted(times),
        )
        return judge(self._wanted_id, self._source.key, sighting, now), attempt

    def _omits_writes(self, row: Row, sender: RecordSender) -> bool:
        sent_ids = {attempt.row.id for attempt in sender.attempts if not attempt.reason}
        unsent = (write for write in self._expected_writes if write.id not in sent_ids)
        return any(recorded_order(write) < recorded_order(row) for write in unsent)

    @cached_property
    def _expected_writes(self) -> list[Row]:
        """Has the writes that are allowed now, or that the finding's run did send."""
        sendable = (write for write in self._dependencies.writes if not write.reason)
        return [write for write in sendable if self._is_allowed(write) or self._was_sent(write)]

    def _was_sent(self, row: Row) -> bool:
        comparison = self._catalog.reader.record(row).comparison
        return comparison is not None and comparison.outcome != "skipped"

    def _rows_for(self, row: Row, with_all_writes: bool) -> list[Row]:
        """Returns what has yet to be sent before the row, and then the row."""
        dependencies = self._dependencies
        rows = {needed.id: needed for needed in dependencies.with_dependencies(row)}
        for write in dependencies.writes if with_all_writes else ():
            if recorded_order(write) < recorded_order(row) and write.id not in dependencies.picked_ids:
                rows.update((needed.id, needed) for needed in dependencies.with_needs(write))
        del rows[row.id]
        return [*sorted(rows.values(), key=recorded_order), row]

    def _cost(self, sighting: Sighting) -> tuple[int, int]:
        rows = self._dependencies.with_dependencies(self._row(sighting))
        return sum(1 for row in rows if not self._is_allowed(row)), len(rows)

    def _is_allowed(self, row: Row) -> bool:
        if row.kind == RequestKind.READ:
            return True
        refusal, _ = select(restore_request(self._catalog.reader.record(row).request), self._settings.candidate)
        return refusal != Reason.WRITE

    def _row(self, sighting: Sighting) -> Row:
        return self._catalog.by_id[sighting.record.id]


def _order_as_sent(catalog: Catalog, manifests: list[Manifest]) -> None:
    """Gives the rows of one replay the order in which it sent them, since that order made the state that it found."""
    if len(manifests) != 1 or not manifests[0].sent:
        return
    positions = {record_id: position for position, record_id in enumerate(manifests[0].sent, 1)}
    for row in catalog.by_id.values():
        row.ended = positions.get(row.id, 0)
