"""One replay: load, send in the recorded order until the budget or the capture ends, report."""

import asyncio
import contextlib
import math
import signal
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import msgspec
import uvloop

from mirror import crash
from mirror.capture.answers import Answers, has_answered
from mirror.capture.manifest import Manifest, encode_manifest, write_manifest
from mirror.capture.reader import Capture
from mirror.capture.record import Record, format_time, parse_time, unique_name
from mirror.capture.requests import recorded_answer, restore
from mirror.capture.sealing import Redacted, Sealer
from mirror.capture.writer import SegmentWriter
from mirror.config import accepted
from mirror.config.checks import check_origin
from mirror.config.settings import Settings
from mirror.errors import UsageError
from mirror.reasons import Reason
from mirror.replay.alarm import OutOfTime, alarm
from mirror.replay.backlog import Backlog
from mirror.report.fold import Fold
from mirror.report.model import Report
from mirror.shadow.repeats import RecentWrites, Repeats
from mirror.shadow.second_asks import SecondAsks
from mirror.shadow.selection import RateCap, is_stream, select
from mirror.shadow.sender import Sender
from mirror.state.steps import Step
from mirror.state.tracker import Tracker
from redact import Body, Redactor, Request

_LOADING_SHARE = 1 / 3  # of the budget
_PATIENCE = 1.0  # seconds, beyond ten times the recorded duration, after which a request in flight looks hung
_MAX_AHEAD = 200  # records
_REPORT_RESERVE = 0.1  # seconds of the budget


@dataclass(slots=True, repr=False)
class _Sent:
    record: Record
    step: Step
    overdue: float
    earlier: Record | None


class Replay:
    def __init__(self, settings: Settings, redactor: Redactor, warn: Callable[[str], None]) -> None:
        self._settings = settings
        self._warn = warn
        label = settings.candidate.label or str(settings.candidate.url)
        self._manifest = Manifest(
            run=unique_name(), command="replay", candidate=label, started=format_time(time.time())
        )
        self._sealer = Sealer(redactor, self._manifest.run, settings)
        self._fold = Fold(settings, accepted.read(settings.compare.accepted))
        self._sender: Sender
        self._tracker = Tracker(settings, is_redacted=True)
        self._rate = RateCap(settings.candidate.rate, time.monotonic())
        self._writes = RecentWrites()
        self._repeats = Repeats[Record](self._writes)
        self._second_asks = SecondAsks(settings, self._rate)
        folder, capture = settings.replay.dir, settings.capture
        self._writer = SegmentWriter(folder, "replay", capture.segment_size, capture.segment_age) if folder else None
        self._check_origin = cache(lambda origin: check_origin(settings, origin, warn))
        self._left = 0  # records that are neither compared nor counted yet
        self._sent = 0
        self._end = 0.0
        self._is_started = self._interrupted = self._out_of_time = False

    def run(self, capture: Capture, started: float) -> Report:
        """`started` is when the budget began, by `time.monotonic`."""
        budget = self._settings.replay.budget
        self._end = started + budget
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(self, "_interrupted", True))
        loading_ends = min(time.monotonic() + budget * _LOADING_SHARE, self._deadline)
        with contextlib.closing(Backlog(capture, loading_ends, lambda: self._interrupted)) as backlog:
            self._left = len(backlog)
            stopped = uvloop.run(self._send_in_time(backlog))
        manifest = self._manifest
        manifest.unread = not backlog.whole
        manifest.stopped = "budget" if manifest.unread and stopped == "exhausted" else stopped
        manifest.ended = format_time(time.time())
        self._skip(Reason.BUDGET if stopped == "budget" else Reason.NOT_SELECTED, self._left)
        self._skip(Reason.UNREADABLE, capture.unreadable)
        self._fold.add_manifest(manifest)
        self._save()
        with contextlib.closing(self._fold):
            return self._fold.report()

    @property
    def _deadline(self) -> float:
        return self._end - _REPORT_RESERVE - self._fold.seconds_to_report

    async def _send_in_time(self, backlog: Backlog) -> str:
        crash.guard_loop(self._internal_error)
        self._sender = sender = Sender(self._settings, self._settings.replay.concurrency)
        sending = asyncio.create_task(self._send(backlog, sender))
        while not (sending.done() or self._interrupted) and (left := self._deadline - time.monotonic()) > 0:
            await asyncio.wait([sending], timeout=min(left, 0.05))
        in_time = sending.done() and not self._out_of_time
        try:
            return "interrupted" if self._interrupted else sending.result() if in_time else "budget"
        finally:
            sending.cancel()
            await sender.close()

    async def _send(self, backlog: Backlog, sender: Sender) -> str:
        await sender.start(self._credential_failed)
        self._is_started = True
        stopped = "exhausted"
        async with contextlib.aclosing(self._admitted(backlog)) as admitted:
            async for record, step in admitted:
                if self._sent == self._settings.replay.max_requests > 0:
                    stopped = "limit"
                    break
                try:
                    await self._send_one(record, step, sender)
                except ValueError:
                    self._tracker.unsent(step, Reason.UNREADABLE)
                    self._skip(Reason.UNREADABLE)
        await sender.idle()
        return stopped

    async def _admitted(self, backlog: Backlog) -> AsyncGenerator[tuple[Record, Step], None]:
        """Each one comes once the tracker has seen as far past it as it wants to."""
        waiting: deque[tuple[Record, Step]] = deque()
        for record in backlog:
            await asyncio.sleep(0)  # a long stretch of skipped records must not outlast the budget
            try:
                step = self._admit(record)
            except ValueError:
                self._skip(Reason.UNREADABLE)
                continue
            if step:
                waiting.append((record, step))
                due = step.source.time - self._tracker.horizon
                while waiting and (len(waiting) > _MAX_AHEAD or waiting[0][1].source.time <= due):
                    yield waiting.popleft()
        for each in waiting:
            yield each

    def _admit(self, record: Record) -> Step | None:
        request, source = restore(record.request), recorded_answer(record)
        reason, is_write = select(request, self._settings.candidate)
        step = self._tracker.note(record.id, request, source, is_write, reason is None)
        if is_write:
            self._writes.note(request, source.started)
        if reason := reason or self._reason_to_skip(record, request):
            self._tracker.unsent(step, reason)
            self._skip(reason)
            return None
        return step

    async def _send_one(self, record: Record, step: Step, sender: Sender) -> None:
        if step.is_write and record.origin:
            self._check_origin(record.origin)
        await sender.turn(step.is_write, partial(self._tracker.is_ready, step))
        if reason := self._tracker.obstacle(step):
            self._tracker.unsent(step, reason)
            self._record(self._sealer.replayed(record, reason))
            return
        while wait := self._rate.take(time.monotonic()):  # noqa: ASYNC110
            await asyncio.sleep(wait)
        took = step.source.duration
        earlier = None if step.is_write else self._earlier(record, step.request.message)
        job = _Sent(record, step, time.monotonic() + _PATIENCE + 10 * took, earlier)
        requests = self._tracker.requests(step, sender.fields)
        sender.send(requests, step.is_write, took, math.inf, partial(self._answered, job))
        self._sent += 1
        targets = (self._settings.candidate, self._settings.baseline)
        self._manifest.not_reset |= step.is_write and any(each.url and not each.reset for each in targets)

    def _credential_failed(self, message: str) -> None:
        if not self._is_started:
            raise UsageError(message)
        self._warn(f"{message}; the last value stays")

    def _reason_to_skip(self, record: Record, request: Request) -> Reason | None:
        if record.comparison and record.comparison.reason == Reason.MARKED:
            return Reason.MARKED
        if is_stream(request, record.response.headers if record.response else ()):
            return Reason.STREAM
        if isinstance(request.body, Body):
            return Reason.BODY_OMITTED
        if self._settings.baseline.url is None and not has_answered(record.response, record.error):
            return Reason.NO_REPLY
        return None

    def _earlier(self, record: Record, request: Request) -> Record | None:
        if self._settings.baseline.url or record.response is None:
            return None
        size = sum(
            len(part.body.text or part.body.base64 or "") for part in (record.request, record.response) if part.body
        )
        # What a live comparison stored beside the reply is not needed, and may be large.
        return self._repeats.swap(
            request, parse_time(record.time), size, msgspec.structs.replace(record, comparison=None)
        )

    def _answered(self, job: _Sent, asking: asyncio.Task[Answers]) -> None:
        if asking.cancelled():
            if time.monotonic() > job.overdue and not self._out_of_time:
                self._skip(Reason.UNANSWERED)
            return
        with self._boundary(lambda: self._skip(Reason.INTERNAL_ERROR)):
            answers = asking.result()
            answers.earlier = job.earlier
            with alarm(self._deadline):
                self._tracker.take_in(job.step, answers)
                sealed = self._sealer.replayed(job.record, answers)
            pause = None if job.step.is_write else self._second_asks.pause(sealed.record)
            if pause is None:
                self._record(sealed)
                return
            has_time = time.monotonic() + pause + _PATIENCE < self._deadline
            on_end = partial(self._answered_again, job, answers, sealed)
            self._sender.send_again(
                job.step.sent, job.step.source.duration, pause if has_time else 0, len(sealed.line), on_end
            )

    def _answered_again(self, job: _Sent, answers: Answers, sealed: Redacted, again: Answers | None) -> None:
        if again:
            answers.again = again
            with self._boundary(lambda: None), alarm(self._deadline):
                self._tracker.take_in_again(job.step, again)
                sealed = self._sealer.replayed(job.record, answers)
        self._record(sealed)

    @contextlib.contextmanager
    def _boundary(self, on_error: Callable[[], None]) -> Iterator[None]:
        try:
            yield
        except OutOfTime:
            self._out_of_time = True
        except Exception as error:  # noqa: BLE001  one exchange must not take the others with it
            self._internal_error("internal_error", **crash.describe(error))
            on_error()

    def _record(self, sealed: Redacted) -> None:
        self._left -= 1
        self._fold.add(sealed.record)
        if self._writer and (failure := self._writer.write([sealed])[1]):
            self._warn(f"replay.dir: {failure.strerror}; no more records are written, and the report is not affected")
            self._writer = None

    def _skip(self, reason: Reason, count: int = 1) -> None:
        if count:
            self._left -= count
            self._manifest.count(time.time(), "skipped", reason, count)

    def _internal_error(self, name: str, **details: str) -> None:
        self._warn(f"{name}: {details}")

    def _save(self) -> None:
        if self._writer and self._settings.replay.dir:
            self._writer.close()
            try:
                write_manifest(self._settings.replay.dir, self._manifest.run, encode_manifest(self._manifest))
            except OSError as error:
                self._warn(f"replay.dir: {error.strerror}; the manifest was not written")
