"""Sends chosen records through the pipeline one at a time, and keeps what came of each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from mirror import crash
from mirror.capture.seal import Redacted, Sealer
from mirror.config.checks import check_origin
from mirror.config.settings import Settings
from mirror.errors import UsageError
from mirror.pipeline.clock import Clock
from mirror.pipeline.pipeline import Pipeline
from mirror.pipeline.schedule import OutOfTime, Schedule
from mirror.pipeline.transport import OpenTransport
from mirror.reasons import Reason
from mirror.replay.catalog.catalog import Catalog
from mirror.replay.catalog.rows import Row
from mirror.replay.schedule import ReplayJob
from mirror.sessions.tracker import Tracker
from redact import Response

if TYPE_CHECKING:
    from mirror.pipeline.calls.outbound import Outbound


@dataclass(slots=True, repr=False)
class Attempt:
    """Says what came of one record."""

    row: Row
    sealed: Redacted | None = None  # with its new comparison
    reason: Reason | None = None  # why it was not sent
    candidate_status: int = 0  # 0 if there was no reply
    baseline_reply: Response | None = None  # raw, so it must not be printed or written


class RecordSender:
    """Keeps one pipeline, so that later requests get the tokens and ids of earlier ones."""

    def __init__(
        self,
        settings: Settings,
        catalog: Catalog,
        sealer: Sealer,
        clock: Clock,
        open_transport: OpenTransport,
        outbound: "Outbound | None",
        warn: Callable[[str], None],
    ) -> None:
        self.attempts: list[Attempt] = []
        self._catalog = catalog
        self._check_origin = cache(lambda origin: check_origin(settings, origin, warn))
        tracker = Tracker(settings, is_redacted=True, is_in_order=False)
        sink = _AttemptSink(self.attempts, warn)
        self._pipeline = Pipeline(settings, clock, open_transport, tracker, sealer, _Schedule(), sink, None, outbound)
        self._pipeline.sender.methods.add_captured(catalog.descriptors(), warn)

    async def start(self) -> None:
        """Reads the test credentials, and raises UsageError if one cannot be read."""
        failures: list[str] = []
        await self._pipeline.sender.start(failures.append)
        if failures:
            raise UsageError(failures[0])

    async def send(self, row: Row) -> Attempt:
        attempt = Attempt(row)
        self.attempts.append(attempt)
        try:
            job = ReplayJob.of_record(self._catalog.reader.record(row), row)
        except (OSError, ValueError):
            attempt.reason = Reason.UNREADABLE
            return attempt
        self._pipeline.submit(job)
        if self._pipeline.queue:
            if job.step.is_write and job.record and job.record.origin:
                self._check_origin(job.record.origin)
            await self._pipeline.dispatch_next()
        await self._pipeline.drain()
        return attempt

    async def close(self) -> None:
        await self._pipeline.close()


class _Schedule(Schedule[ReplayJob]):
    def admit(self, job: ReplayJob, refusal: Reason | None, queued_bytes: int) -> Reason | None:
        return refusal or job.row.reason


class _AttemptSink:
    """Implements the pipeline's `Sink`. Only one job runs at a time, so each result is that of the last attempt."""

    def __init__(self, attempts: list[Attempt], warn: Callable[[str], None]) -> None:
        self._attempts = attempts
        self._warn = warn

    def wants_record(self, job: ReplayJob, reason: Reason) -> bool:
        return True

    def write(self, job: ReplayJob, sealed: Redacted) -> None:
        attempt = self._attempts[-1]
        attempt.sealed = sealed
        if job.answers is None:
            assert sealed.record.comparison
            attempt.reason = Reason(sealed.record.comparison.reason or Reason.UNREADABLE)
            return
        if reply := job.answers.candidate.reply:
            attempt.candidate_status = reply.status
        attempt.baseline_reply = job.answers.baseline.reply if job.answers.baseline else None

    def count(self, job: ReplayJob, outcome: str, reason: Reason) -> None:
        self._attempts[-1].reason = reason

    def report_error(self, job: ReplayJob, error: Exception | OutOfTime) -> Reason:
        if isinstance(error, ValueError) and job.answers is None:  # its record holds no request that can be sent
            return Reason.UNREADABLE
        self._warn(f"internal_error: {crash.describe(error)}")
        return Reason.INTERNAL_ERROR
