"""Takes the result of every live copy: into the metrics and the gate's evidence at once, and to the disk later."""

import math
import random
from collections import Counter, defaultdict

from mirror import crash
from mirror.capture.seal import Redacted, Sealer
from mirror.decide.loss import NO_SUCH_ROUTE
from mirror.outside_calls import OutsideCalls
from mirror.pipeline.clock import Clock
from mirror.process.child import SupervisorConnection
from mirror.process.fork import OverLimit
from mirror.process.messages import Copy, Receipt
from mirror.process.meter import Meter
from mirror.reasons import Reason
from mirror.route_counts import UNKNOWN_ROUTE
from mirror.worker.lost_routes import LostRoutes
from mirror.worker.outage import OutageEnd
from mirror.worker.recorder import Recorder
from mirror.worker.schedule import LiveJob
from mirror.worker.settings import WorkerSettings
from mirror.worker.stats import LiveStats
from redact import Key, Redactor, Request

_UNSENT = (Reason.OVERLOAD, Reason.RATE_CAP, Reason.BACKED_OFF, Reason.TOO_LARGE, Reason.BODY_OMITTED, Reason.NO_REPLY)


def make_sealer(config: WorkerSettings) -> Sealer:
    return Sealer(Redactor(Key(config.secret), config.settings.redact.policy), config.run, config.settings)


class LiveSink:
    """Implements the pipeline's `Sink` for all of a worker's runs."""

    def __init__(self, config: WorkerSettings, parent: SupervisorConnection, clock: Clock, max_pending: int) -> None:
        """At most `max_pending` bytes of records wait for a slow disk."""
        capture = config.settings.capture
        self._parent = parent
        self._meter = Meter()
        self._in_progress: set[LiveJob] = set()
        self._ended_by_link = Counter[int]()
        self._receipts: dict[int, Receipt] = defaultdict(Receipt)
        self._lost_routes = LostRoutes(make_sealer(config), config.prefixes)
        self._run = config.run
        self._outage_end = OutageEnd()
        self._sample = capture.sample
        self._recorder = Recorder(capture, parent, self._meter, max_pending) if capture.enabled else None
        self._stats = LiveStats(config, self._meter, clock) if config.settings.admin.listen else None

    def configure(self, config: WorkerSettings) -> None:
        self._run = config.run
        self._sample = config.settings.capture.sample
        self._lost_routes.sealer = make_sealer(config)
        if self._recorder:
            self._recorder.configure(config.settings.capture)
        if self._stats:
            self._stats.configure(config)

    def split_evidence(self, moment: float) -> None:
        if self._stats:
            self._stats.split_at(moment)

    def expect(self, job: LiveJob) -> None:
        """Takes a job that will come to `write` or `count`."""
        self._in_progress.add(job)

    def wants_record(self, job: LiveJob, reason: Reason) -> bool:
        """A copy that would not be written anyway is only counted, which saves redacting it."""
        if reason == Reason.SAMPLED_OUT and not self._recorder:
            return False
        return reason not in (Reason.SAMPLED_OUT, Reason.NO_CANDIDATE) or not self._is_thinned(job)

    def write(self, job: LiveJob, sealed: Redacted) -> None:
        self._in_progress.discard(job)
        if job.primary.calls:
            job.close_calls()
        comparison = sealed.record.comparison
        outcome = comparison.outcome if comparison else "skipped"
        if comparison is None:
            reason: str = Reason.NO_CANDIDATE
        else:
            reason = comparison.reason if comparison.reason and outcome != "differed" else ""
        if reason == Reason.BACKED_OFF:
            self._outage_end.note_backed_off()
        if self._stats:
            self._stats.add_record(sealed.record, self._place_in_time(job, sealed.record.run))
        if self._recorder and outcome == "equal" and self._is_thinned(job):
            self._recorder.count(job.link, outcome, Reason.SAMPLED_OUT)
            self._recorder.count_on_route(job.primary.started, sealed.record.route, outcome, Reason.SAMPLED_OUT)
        elif self._recorder:
            self._recorder.write(job.link, sealed)
        self._lost_routes.learn(job.request, sealed.record.route)
        self._note_end(job.link, outcome, reason)
        self._add_to_receipt(job, is_missed_write=job.step.is_write and _was_missed(outcome, reason))

    def count(self, job: LiveJob, outcome: str, reason: Reason) -> None:
        self._in_progress.discard(job)
        self._count(job.link, outcome, reason)
        self._add_to_receipt(job)
        if outcome == "dropped":
            # A stop has no time to redact, and cuts off whatever came last.
            request = None if reason == Reason.SHUTDOWN else job.request
            route = self._find_route(request, job.primary.reply.status if job.primary.reply else 0)
            self._count_on_route(job.primary.started, job.started, route, reason, 1)

    def count_copy(self, link: int, copy: Copy, outcome: str, reason: Reason) -> None:
        """Counts a copy that did not become a job."""
        self._add_to_receipt(copy)
        if not copy.lost:
            self._count(link, outcome, reason)

    def count_stub(self, stub: Copy, request: Request | None, reason: str, is_missed_write: bool = False) -> None:
        """Counts lost copies under the route of `request`, if they have one. They are in the totals already."""
        self._add_to_receipt(stub, is_missed_write)
        route = self._find_route(request, stub.status)
        if stub.count > 1:  # the others may have been other operations
            route = route.partition("#")[0]
        if stub.count:
            self._count_on_route(stub.time, stub.started, route, reason, stub.count)

    def count_outside(self, calls: OutsideCalls) -> None:
        if self._stats:
            self._stats.count_outside(calls)
        if self._recorder:
            self._recorder.count_outside(calls)

    def settle_link(self, link: int, missing: int, clock: Clock) -> None:
        """Counts the copies that a serving process reported as sent, and that died with it. So did their stubs.

        `missing` is negative if it sent more than it lived to report.
        """
        if missing > 0:
            self._count(link, "dropped", Reason.WORKER_LOST, missing)
            self._count_on_route(clock.time(), clock.monotonic(), "", Reason.WORKER_LOST, missing)
        else:
            self._ended_by_link[link] += missing
            if self._recorder:
                self._recorder.accounted_by_link[link] += missing

    def report_error(self, job: LiveJob, error: BaseException) -> Reason:
        return self.log_error(error)

    def log_error(self, error: BaseException) -> Reason:
        """Logs an error that cost an exchange, and returns the reason under which that is counted."""
        if isinstance(error, OverLimit) and not error.is_memory:
            self._parent.warn("large_exchange_dropped", reason=str(error))
            return Reason.OVERLOAD
        if isinstance(error, MemoryError | OverLimit):
            self._parent.warn("short_of_memory", advice="an exchange was dropped; raise the container's memory limit")
            return Reason.OVERLOAD
        self._parent.error("internal_error", **crash.describe(error))
        return Reason.INTERNAL_ERROR

    def send_stats(self, gauges: dict[str, float], received_until: float = -math.inf) -> None:
        """Sends the supervisor what was measured since the last call.

        Every exchange that ended before `received_until` has been counted, or given to `expect`.
        """
        complete_until = min([received_until, *(job.ended for job in self._in_progress)])
        if self._recorder:
            self._recorder.complete_until = complete_until
        if not self._parent.is_keeping_up:  # without receipts the copies soon stop, which bounds what waits here
            return
        evidence = self._stats.take_evidence() if self._stats else b""
        stats = self._meter.take(**gauges, pending_bytes=self._recorder.pending_bytes if self._recorder else 0)
        stats.gauges["outage_end"] = self._outage_end.time
        stats.gauges["complete_until"] = complete_until
        stats.evidence_batch = evidence
        stats.prefixes = self._lost_routes.take_learned()
        stats.ended = self._ended_by_link
        stats.receipts = self._receipts
        self._ended_by_link = Counter()
        self._receipts = defaultdict(Receipt)
        self._parent.channel.send(stats)

    async def close(self) -> None:
        if self._recorder:
            await self._recorder.close()
        self.send_stats({})

    def _place_in_time(self, job: LiveJob, run: str) -> float:
        """Returns the exchange's time in the gate's window. That is its sending, which says which canary answered."""
        if job.answers is None or run != self._run:  # an earlier run still sends to its own candidate
            return job.started
        self._outage_end.note(job.sent, job.primary, job.answers.candidate)
        if self._outage_end.time == job.sent:
            self.split_evidence(job.sent)
        return job.sent

    def _is_thinned(self, job: LiveJob) -> bool:
        """Draws whether `capture.sample` leaves the record out. One that a replay may need is always kept."""
        return random.random() >= self._sample and not job.step.may_be_needed

    def _count(self, link: int, outcome: str, reason: Reason, count: int = 1) -> None:
        self._note_end(link, outcome, reason, count)
        if self._stats:
            self._stats.count(outcome, reason, count)
        if self._recorder:
            self._recorder.count(link, outcome, reason, count)

    def _find_route(self, request: Request | None, status: int) -> str:
        if request is None or status in NO_SUCH_ROUTE:
            return ""
        try:
            return self._lost_routes.find(request)
        except Exception as error:  # noqa: BLE001  it must still be counted
            self.log_error(error)
            return UNKNOWN_ROUTE

    def _count_on_route(self, time: float, started: float, route: str, reason: str, count: int) -> None:
        """`time` and `started` are the same moment, by the wall clock and by the monotonic one."""
        if self._stats:
            self._stats.count_on_route(started, route, reason, count)
        if self._recorder:
            self._recorder.count_on_route(time, route, "dropped", reason, count)

    def _add_to_receipt(self, ended: LiveJob | Copy, is_missed_write: bool = False) -> None:
        receipt = self._receipts[ended.source]
        receipt.ended.append(ended.seq)
        if is_missed_write:
            receipt.missed_writes.append(ended.seq)

    def _note_end(self, link: int, outcome: str, reason: str, count: int = 1) -> None:
        self._ended_by_link[link] += count
        self._meter.counts["exchanges", outcome, reason] += count


def _was_missed(outcome: str, reason: str) -> bool:
    """Returns whether we failed to send a request that the settings let through."""
    return outcome == "skipped" and reason in _UNSENT
