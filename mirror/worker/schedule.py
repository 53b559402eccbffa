"""Decides when live requests go to the targets. What they cannot take in time is skipped, and never waited for."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from mirror.capture.record import Record
from mirror.config.settings import Settings
from mirror.exchange import OVERLOAD_STATUSES, OWN_FAILURES, Answer, Answers, has_answered
from mirror.pipeline.clock import Clock
from mirror.pipeline.job import Job
from mirror.pipeline.rate import RateCap
from mirror.pipeline.repeats import RecentWrites, Repeats
from mirror.pipeline.schedule import Ask, Schedule
from mirror.pipeline.selection import is_stream
from mirror.process.child import SupervisorConnection
from mirror.reasons import Failure, Reason
from mirror.sessions.identity import is_sampled
from mirror.worker.outage import Outage
from mirror.worker.pacer import Pacer
from redact import Body, Response
from redact.model.headers import header

_MAX_AGE = 20.0  # seconds; later than that, a difference says more about changing data than about the candidate
_FAR_BEHIND = 0.25  # seconds; until then, writes go one at a time
_HUNG = 2.0  # seconds beyond twice production's duration, after which a request that is cut off counts as unanswered
_BACKLOG_POLL = 0.005  # seconds
_AFTER_WRITE = 10.0  # seconds after a write to a collection, in which a recheck of it does not pause
_UNKNOWN_DURATION = 1.0  # seconds for which a request counts as in flight, if production's reply was not seen


@dataclass(slots=True, repr=False, eq=False)
class LiveJob(Job):
    link: int = 0  # the number of the link on which its copy came
    source: int = 0  # the serving process that made the copy
    started: float = 0  # when the request arrived, by the monotonic clock
    ended: float = field(init=False)  # when production's reply did
    sent: float = 0  # when the targets were asked, by the same clock; a recheck does not change it
    late_at_admission: float = 0  # seconds by which it came late, less the schedule's `_held_up` at that moment

    def __post_init__(self) -> None:
        self.ended = self.started + self.primary.duration


class LiveSchedule(Schedule[LiveJob]):
    """Samples, bounds the queue and the rate, keeps to production's pace, and backs off during an outage."""

    seal_delay = 0.05

    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        lookahead: float,
        parent: SupervisorConnection,
        has_backlog: Callable[[], bool],
    ) -> None:
        """`lookahead` is the time by which the tracker must be ahead of the sending, in order to see races.

        `has_backlog` tells whether copies have reached the worker and are still to be submitted.
        """
        self.max_heavy_bytes = 2 * settings.proxy.queue_limit  # the same jobs, with the candidate's replies
        self.concurrency = settings.candidate.concurrency
        self.outage = Outage()
        self.last_reply = 0.0  # when the candidate last replied, by the monotonic clock
        self._clock = clock
        self._lookahead = lookahead
        self._linger = settings.outbound.linger if settings.primary.outbound else 0  # every copy comes this late
        self._has_backlog = has_backlog
        self._tracked_until = -math.inf  # the latest end of any exchange that was submitted
        self._parent = parent
        self._pacer = Pacer(clock)
        self._bytes_per_second = 0.0  # of the jobs admitted, as a moving average over about a second
        self._last_ended = -math.inf
        self._writes = RecentWrites()
        self._repeats = Repeats[Answer | Record](self._writes)
        self._held_up = 0.0  # total seconds in which jobs waited for a write, and not for room
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        self._rate = RateCap(settings.candidate.rate, self._clock)

    def admit(self, job: LiveJob, refusal: Reason | None, queued_bytes: int) -> Reason | None:
        self._tracked_until = max(self._tracked_until, job.ended)
        if job.step.is_write:
            self._writes.note(job.request, job.primary.time)
        if refusal:
            return refusal
        if not is_sampled(job.step.origin.session, self._settings.candidate.sample):
            return Reason.SAMPLED_OUT
        if obstacle := _why_incomparable(job):
            return obstacle
        if queued_bytes + job.size > self._settings.proxy.queue_limit:
            return Reason.OVERLOAD
        if self._rate.take():
            return Reason.RATE_CAP
        job.late_at_admission = self._age(job) - self._held_up
        self._tell_pacer(job)
        return None

    async def wait_until_due(self, job: LiveJob) -> None:
        if self._lookahead:
            early = self._lookahead - self._age(job)
            if early > 0:
                await self._clock.sleep(min(early, self._lookahead))
            # After a stall the job is due at once, but a write that raced with it may not have been tracked yet.
            while self._tracked_until < job.ended + self._lookahead and self._has_backlog():
                await self._clock.sleep(_BACKLOG_POLL)

    def overdue_until(self, first: LiveJob) -> float:
        behind = self._age(first) - self._lookahead
        knows_races = self._lookahead > 0
        return first.primary.time + behind if knows_races and behind > _FAR_BEHIND else 0

    def take_turn(self, job: LiveJob, held_up: float) -> Reason | None:
        self._held_up += held_up
        if self._age(job) > _MAX_AGE:
            return Reason.OVERLOAD
        return None if self.outage.admits(self._clock.monotonic()) else Reason.BACKED_OFF

    def note_sending(self, job: LiveJob) -> None:
        if not job.step.is_write:
            answer = job.record or _without_document(job.primary)
            job.earlier = self._repeats.swap(job.request, job.primary.time, job.size, answer)
        # A wait for room is the candidate's own doing, and must not excuse its durations.
        delay = self._age(job) - self._lookahead
        job.late = max(0, min(delay, job.late_at_admission + self._held_up))

    async def pace(self, job: LiveJob, ask: Ask) -> Answers:
        """Asks again if a target refused while we exceeded production's peak. A write is given up instead."""
        answers, refusals = await self._ask_in_turn(job, ask, is_extra=job.answers is not None)
        if refusals and not job.step.is_write:
            self._rate.borrow()
            answers, refusals = await self._ask_in_turn(job, ask, is_extra=True)
        for answer in refusals:
            answer.reply = None
            answer.failure = Failure.STALLED
        return answers

    def review_answers(self, job: LiveJob) -> bool:
        answers = job.answers
        assert answers
        if answers.candidate.reply:
            self.last_reply = self._clock.monotonic()
        calls = answers.candidate.calls
        is_our_doing = calls and (calls.lost or calls.lacks_reply)  # it got our 502 for want of a recording
        if not is_our_doing and self.outage.note(job.primary, answers.candidate):
            self._parent.warn("candidate_backed_off" if self.outage.is_on else "candidate_returned")
        for event, answer in (("candidate_failed", answers.candidate), ("baseline_failed", answers.baseline)):
            if answer and answer.failure == Failure.NO_DESCRIPTORS:
                self._parent.warn("out_of_descriptors", advice="raise the limit on open files")
            elif answer and answer.failure:
                self._parent.warn("not_compared" if answer.failure in OWN_FAILURES else event, reason=answer.failure)
        return False

    def plan_recheck(self, job: LiveJob, pause: float) -> float:
        self._rate.borrow()
        return 0 if self._writes.touched_collection(job.request, job.primary.time - _AFTER_WRITE) else pause

    def trusts_recheck(self, job: LiveJob) -> bool:
        """On a database shared with production, a write between the two answers would pass for noise."""
        assert job.answers
        if job.answers.baseline:
            return True
        return not self._writes.touched_collection(job.request, job.answers.candidate.started)

    def cut_off(self, job: LiveJob) -> Reason:
        """A request that hangs has no time left to time out, and must not pass for one that the stop overtook."""
        is_hung = job.sent and self._clock.monotonic() > job.sent + _HUNG + 2 * job.primary.duration
        return Reason.UNANSWERED if is_hung else Reason.SHUTDOWN

    def _age(self, job: LiveJob) -> float:
        return self._clock.monotonic() - job.ended - self._linger

    def _tell_pacer(self, job: LiveJob) -> None:
        if not _is_refusal(job.primary):  # or it would count a load that production did not take either
            self._pacer.peak.add(job.started, job.started + (job.primary.duration or _UNKNOWN_DURATION))
        due = max(self._clock.monotonic(), job.ended + self._linger + self._lookahead)
        self._bytes_per_second = job.size + self._bytes_per_second * math.exp(min(0, self._last_ended - job.ended))
        self._last_ended = max(self._last_ended, job.ended)
        seconds_to_fill_queue = self._settings.proxy.queue_limit / self._bytes_per_second
        self._pacer.expect(job.ended, job.primary.duration, due, max_patience=seconds_to_fill_queue / 2)

    async def _ask_in_turn(self, job: LiveJob, ask: Ask, is_extra: bool) -> tuple[Answers, list[Answer]]:
        """Returns the answers, and those among them that are refusals which we may have caused."""
        pacer = self._pacer
        sent = await (pacer.wait_for_extra_turn() if is_extra else pacer.wait_for_turn(job.ended))
        if job.answers is None:
            job.sent = sent
        try:
            answers = await ask()
            refusals = []
            if pacer.has_exceeded_peak(sent) and not _is_refusal(job.primary):
                refusals = [
                    answer for answer in (answers.candidate, answers.baseline) if answer and _is_refusal(answer)
                ]
            if refusals:
                pacer.ease_off()
                self._parent.warn("easing_off", advice="a target refused a copy at a higher load than production's")
            return answers, refusals
        finally:
            pacer.end_turn()


def _is_refusal(answer: Answer) -> bool:
    return answer.reply is not None and answer.reply.status in OVERLOAD_STATUSES


def _why_incomparable(job: LiveJob) -> Reason | None:
    """Returns why the request cannot be sent, or its answers could not be compared with the primary's."""
    request = job.step.request.message
    reply = job.primary.reply
    failure = job.primary.failure
    if is_stream(request, reply.headers if reply else ()):
        return Reason.STREAM
    if job.primary.is_unknown:
        if header(request.headers, "accept").startswith("text/event-stream"):
            return Reason.STREAM
    elif reply is None or not has_answered(reply, failure) or (failure and job.step.is_write):
        return Reason.NO_REPLY
    if isinstance(request.body, Body):
        return _why_omitted(request.body)
    return None


def _why_omitted(body: Body) -> Reason:
    return Reason(body.omitted) if body.omitted in (Reason.TOO_LARGE, Reason.OVERLOAD) else Reason.BODY_OMITTED


def _without_document(answer: Answer) -> Answer:
    """Returns a copy that will not hold the parsed body, for keeping under a limit that counts only bytes."""
    reply = answer.reply
    bare = Response(reply.status, reply.headers, reply.body, reply.trailers, reply.decoded) if reply else None
    return Answer(bare, answer.failure, answer.time, answer.duration, calls=answer.calls)
