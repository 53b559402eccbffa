"""What differs between the pipeline's users: a `Schedule` says when requests go out, and a `Sink` takes the results."""

import math
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Generic, Protocol, TypeVar

from mirror.capture.seal import Redacted
from mirror.exchange import Answers
from mirror.pipeline.job import Job
from mirror.reasons import Reason

J = TypeVar("J", bound=Job)
J_contra = TypeVar("J_contra", bound=Job, contravariant=True)

# Sends one request to every target.
Ask = Callable[[], Awaitable[Answers]]

_NO_LIMIT = nullcontext()


class OutOfTime(BaseException):
    """Interrupts work whose time is up. It is no `Exception`, so that the work cannot take it for its own fault."""


class Schedule(Generic[J]):
    """Decides when a job is sent, sent again, or given up. The pipeline calls the methods in the order given here.

    This base class sends everything at once and limits nothing.
    """

    concurrency = 1  # the most requests in flight
    window: float = math.inf  # a lower limit than `concurrency`, which may change at any time
    max_heavy_bytes: int | None = None  # past this, jobs with large bodies are dropped; with None, the sending waits
    unfinished_reason = Reason.SHUTDOWN  # for such a job that is still being worked on when the run ends
    seal_delay = 0.0  # seconds for which a job may wait for others to be sealed with

    def admit(self, job: J, refusal: Reason | None, queued_bytes: int) -> Reason | None:
        """Sees every tracked job, and returns why it is not to be queued. `refusal` is the select phase's reason."""
        return refusal

    async def wait_until_due(self, job: J) -> None:
        """Waits before the job asks for its turn."""

    def overdue_until(self, first: J) -> float:
        """If the first queued job is far behind, returns production's time up to which all jobs are due, else 0.

        Those jobs may then overlap on the targets as they did in production.
        """
        return 0

    def take_turn(self, job: J, held_up: float) -> Reason | None:
        """Returns why the job is not to be sent after all. It waited `held_up` seconds of its turn for a write."""
        return None

    async def wait_for_rate(self) -> None:
        """Waits until the targets may get one more request."""

    def note_sending(self, job: J) -> None:
        """Notes that a try is about to go out, and may set `job.earlier` and `job.late`."""

    async def pace(self, job: J, ask: Ask) -> Answers:
        """Calls `ask` for a try or a recheck, at the right moment. Meanwhile the job counts as in flight."""
        return await ask()

    def review_answers(self, job: J) -> bool:
        """Learns from `job.answers`, and returns whether the request is to be tried again, alone."""
        return False

    def is_retry_useful(self, job: J) -> bool:
        """Returns whether a retry that `review_answers` asked for is still wanted, now that its turn has come."""
        return True

    def plan_recheck(self, job: J, pause: float) -> float:
        """Notes that a recheck is coming, and returns the seconds to wait before it. It may shorten `pause`."""
        return pause

    def trusts_recheck(self, job: J) -> bool:
        """Returns whether the answers to the recheck show how the targets vary by themselves."""
        return True

    def cut_off(self, job: J) -> Reason | None:
        """Returns why a job that the run's end left unanswered is skipped, or None to compare its last try."""
        return Reason.SHUTDOWN

    def time_limit(self, is_overtime: bool = False) -> AbstractContextManager[object]:
        """Returns a context that raises `OutOfTime` in work that takes too long.

        Overtime is for sealing what was answered in time, which may be done only as the run ends.
        """
        return _NO_LIMIT


class Sink(Protocol[J_contra]):
    """Takes the result of each job: exactly one call of `write` that returns, or else exactly one of `count`."""

    def wants_record(self, job: J_contra, reason: Reason) -> bool:
        """Returns whether a job that is skipped for this reason is to be sealed, and not only counted."""

    def write(self, job: J_contra, sealed: Redacted) -> None:
        """Takes a job's record. If it raises, it must not have counted the job, which is then counted as dropped."""

    def count(self, job: J_contra, outcome: str, reason: Reason) -> None:
        """Takes a job that has no record. It was `skipped` on purpose, or `dropped` through a fault or a shortage."""

    def report_error(self, job: J_contra, error: Exception | OutOfTime) -> Reason:
        """Logs what a phase raised, without its message, and returns the reason under which that is counted."""
