"""Sends each distinct request to the baseline, one at a time, and asks its middleware which lines ran."""

import asyncio
import contextlib
from collections.abc import Callable, Collection
from dataclasses import fields, replace
from functools import cache
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from mirror.capture.seal import Redacted
from mirror.config.checks import check_origin
from mirror.config.settings import Settings, TargetSettings
from mirror.errors import UsageError
from mirror.exchange import Answers
from mirror.middleware.tracer import HEADER, OUTLINES, PATH, PROTOCOL, START
from mirror.pipeline.clock import Clock, SystemClock
from mirror.pipeline.http import HttpTransport
from mirror.pipeline.pipeline import Pipeline
from mirror.pipeline.rate import RateCap
from mirror.pipeline.schedule import Schedule
from mirror.pipeline.transport import Send
from mirror.progress import Progress, bar
from mirror.reasons import Reason
from mirror.replay.budget import Interruption
from mirror.replay.catalog.rows import Row
from mirror.replay.code.index import IndexBuilder, Source
from mirror.replay.plan import Plan
from mirror.replay.schedule import ReplayJob
from mirror.sessions.tracker import Tracker
from redact import Redactor, Request

if TYPE_CHECKING:
    from mirror.pipeline.calls.outbound import Outbound

_MAX_ANSWER = 256 * 1024 * 1024  # bytes from the middleware
_OUTLINING_TIME = 120.0  # seconds that the middleware may take to outline the source files
_TRACING_SLOWDOWN = 20  # times the recorded duration, which a traced request gets on top of the timeout
_MAX_FAILURES = 20  # in a row
_WATCH_INTERVAL = 0.05  # seconds between looks at what may stop the run
_CALLS_LEAVE = (
    "production made outbound calls for these requests, and the baseline's are not answered; "
    "pass --baseline-outbound HOST:PORT"
)


class _MiddlewareReply(Struct):
    v: int
    process: int
    lines: dict[str, list[int]] | None = None
    outlines: dict[str, Source] = {}


class Indexer:
    """Runs the pipeline up to the correlate phase, with the baseline as its only target."""

    def __init__(
        self, settings: Settings, plan: Plan, redactor: Redactor, is_traced: bool, warn: Callable[[str], None]
    ) -> None:
        """Unless `is_traced`, the baseline keeps its own coverage, and is only sent the requests."""
        self._redactor = redactor  # nothing is stored, but a test credential may be chosen by a pseudonym
        self.builder = IndexBuilder()
        self.sources: dict[str, Source] = {}
        self.sent = 0
        self.unserved = 0  # requests that were turned away or got no reply
        self._settings = _with_baseline_as_candidate(settings)
        self._plan = plan
        self._is_traced = is_traced
        self._clock = SystemClock()
        self._progress = Progress()
        self._warn = self._progress.wrap_warnings(warn)
        self._warn_once = cache(self._warn)
        self._check_origin = cache(lambda origin: check_origin(settings, origin, self._warn))
        self._sink = _IndexSink()
        self._transport: _TracingTransport  # needs a running loop
        self._process = 0  # the baseline's process id
        self._failures = 0  # in a row

    async def run(self, deadline: float, interruption: Interruption) -> None:
        if not self._settings.candidate.outbound:
            await self._run(deadline, interruption, None)
            return
        from mirror.replay.calls import ReplayCalls  # it imports `cryptography`, which is slow

        calls = ReplayCalls(self._settings, self._clock, self._redactor, self._warn, first_target="baseline")
        async with calls.answering(self._plan.catalog):
            await self._run(deadline, interruption, calls.outbound)
        for note in calls.notes():
            self._warn(note)

    async def _run(self, deadline: float, interruption: Interruption, outbound: "Outbound | None") -> None:
        settings = self._settings
        self._transport = _TracingTransport(settings.candidate, settings, _MAX_ANSWER)
        tracker = Tracker(settings, is_redacted=True, is_in_order=self._plan.order == "recorded")
        schedule = _IndexSchedule(settings, self._clock, self._check_origin)
        pipeline = Pipeline(
            settings, self._clock, lambda *_: self._transport, tracker, None, schedule, self._sink, outbound=outbound
        )
        tracker.configure(settings, self._redactor)
        pipeline.sender.methods.add_captured(self._plan.catalog.descriptors(), self._warn)
        try:
            await self._transport.start(self._on_credential_failure)
            if self._is_traced:
                self._process = (await self._ask_middleware(START)).process
            await self._send_until(pipeline, deadline, interruption)
            await pipeline.close()
            if self._is_traced:
                self.sources = (await self._ask_middleware(OUTLINES, _OUTLINING_TIME)).outlines
        finally:
            self._progress.clear()
            self._transport.close()

    async def _send_until(self, pipeline: Pipeline[ReplayJob], deadline: float, interruption: Interruption) -> None:
        sending = asyncio.create_task(self._send_all(pipeline))
        total = max(len(self._plan.population.rows), 1)
        total = min(total, self._settings.replay.max_requests or total)
        while not (sending.done() or interruption.is_requested) and self._clock.monotonic() < deadline:
            await asyncio.wait([sending], timeout=_WATCH_INTERVAL)
            self._progress.show(lambda: f"{bar(self.sent / total)} {self.sent} of {total} requests")
        sending.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await sending

    async def _send_all(self, pipeline: Pipeline[ReplayJob]) -> None:
        max_requests = self._settings.replay.max_requests
        for pick in self._plan.picks():
            await self._clock.sleep(0)  # a long stretch of skipped records must not outlast the deadline
            if max_requests and self.sent == max_requests:
                return
            try:
                job = ReplayJob.load(self._plan, pick.row)
            except (OSError, ValueError):
                continue
            pipeline.submit(job)
            if pipeline.queue:
                if job.record and job.record.outbound and not self._settings.candidate.outbound:
                    self._warn_once(_CALLS_LEAVE)
                await pipeline.dispatch_next()
                await pipeline.drain()
            if self._sink.error:
                raise self._sink.error
            if job.answers and self._count_answer(job.row, job.answers) and self._is_traced:
                lines = (await self._ask_middleware(job.step.origin.id)).lines
                if lines is not None:
                    self.builder.add(job.row, lines)

    def _count_answer(self, row: Row, answers: Answers) -> bool:
        """Returns whether the request was served, and so ran the code that it runs in production."""
        answer = answers.candidate
        is_turned_away = answer.reply and 0 < row.status < 400 <= answer.reply.status
        is_unexercised = answers.excuse and answers.excuse.reason == Reason.NOT_EXERCISED
        is_served = not (answer.reply is None or is_turned_away or is_unexercised)
        self.sent += 1
        if not is_served:
            self.unserved += 1
        self._failures = 0 if answer.reply else self._failures + 1
        if self._failures == _MAX_FAILURES:
            raise UsageError(f"the baseline stopped answering ({answer.failure}); no index was written")
        return is_served

    async def _ask_middleware(self, question: str, extra_time: float = 0) -> _MiddlewareReply:
        """`question` is `START`, `OUTLINES`, or the id of a request that was traced."""
        url = self._settings.candidate.url
        data = self._transport.encode(Request("GET", PATH, [(HEADER, question)]))
        answer = await self._transport.send("GET", data, True, extra_time)
        if answer.reply is None:
            raise UsageError(f"the baseline at {url} does not answer ({answer.failure}); no index was written")
        body = answer.reply.body if isinstance(answer.reply.body, bytes) else b""
        try:
            reply = msgspec.json.decode(body, type=_MiddlewareReply)
        except (msgspec.DecodeError, RecursionError):
            raise UsageError(
                f"the baseline at {url} has no middleware (status {answer.reply.status}); wrap its application in "
                "mirror.middleware, and start it with MIRROR_TRACE=1"
            ) from None
        if reply.v > PROTOCOL:
            raise UsageError("the baseline's middleware is newer than this release; upgrade traffic-mirror")
        if self._process not in (0, reply.process):
            raise UsageError("the baseline has several processes, or was restarted; run it with one worker")
        return reply

    def _on_credential_failure(self, message: str) -> None:
        if not self.sent:
            raise UsageError(f"the baseline's {message}")
        self._warn(f"the baseline's {message}; the last value stays")


class _TracingTransport(HttpTransport):
    """Names each request to the middleware, and allows it the time that tracing costs."""

    def prepare(
        self,
        request: Request,
        exchange_id: str,
        may_repeat: bool,
        extra_time: float,
        withheld: Collection[str] = (),
        expected_size: int = 0,
    ) -> Send:
        named = replace(request, headers=[*request.headers, (HEADER, exchange_id)])
        return super().prepare(named, exchange_id, may_repeat, _TRACING_SLOWDOWN * extra_time, withheld, expected_size)


class _IndexSchedule(Schedule[ReplayJob]):
    """Keeps the rate, and refuses to send a write to where it was recorded."""

    def __init__(self, settings: Settings, clock: Clock, check_origin: Callable[[str], None]) -> None:
        self._clock = clock
        self._rate = RateCap(settings.candidate.rate, clock)
        self._check_origin = check_origin

    def admit(self, job: ReplayJob, refusal: Reason | None, queued_bytes: int) -> Reason | None:
        return refusal or job.row.reason

    async def wait_for_rate(self) -> None:
        while seconds := self._rate.take():
            await self._clock.sleep(seconds)

    def note_sending(self, job: ReplayJob) -> None:
        if job.step.is_write and job.record and job.record.origin:
            self._check_origin(job.record.origin)


class _IndexSink:
    """Discards the results, since the indexer reads each job's answers itself. It keeps an error that ends the run."""

    error: BaseException | None = None

    def wants_record(self, job: ReplayJob, reason: Reason) -> bool:
        return False

    def write(self, job: ReplayJob, sealed: Redacted) -> None: ...

    def count(self, job: ReplayJob, outcome: str, reason: Reason) -> None: ...

    def report_error(self, job: ReplayJob, error: BaseException) -> Reason:
        if isinstance(error, OSError | ValueError):
            return Reason.UNREADABLE
        self.error = error
        return Reason.INTERNAL_ERROR


def _with_baseline_as_candidate(settings: Settings) -> Settings:
    """Returns settings whose only target is the baseline, with the candidate's choice of routes."""
    baseline = {field.name: getattr(settings.baseline, field.name) for field in fields(TargetSettings)}
    return replace(settings, candidate=replace(settings.candidate, **baseline), baseline=TargetSettings())
