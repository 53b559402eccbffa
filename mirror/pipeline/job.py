"""One exchange on its way through the pipeline."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from mirror.capture.differences import RawComparison
from mirror.capture.record import Record
from mirror.capture.seal import Lineage
from mirror.exchange import Answer, Answers
from mirror.reasons import Reason
from mirror.sessions.fields import Fields
from mirror.sessions.rejection import classify_rejection
from mirror.sessions.steps import Step
from redact import Request

if TYPE_CHECKING:
    from mirror.protobuf.schemas import Method


class ToSeal(NamedTuple):
    """Holds the arguments of `Sealer.seal_live`."""

    seq: int
    request: Request
    primary: Answer
    result: RawComparison | Reason | None
    lineage: Lineage

    def __repr__(self) -> str:
        return f"<exchange {self.seq}>"  # the rest is raw traffic


@dataclass(slots=True, repr=False, eq=False)
class Job:
    """Holds an exchange and what the phases have found out about it. A source may subclass it to add its own fields.

    Every phase works on the same message objects, so that each body is parsed once.
    """

    request: Request
    primary: Answer  # in a replay, the recorded answer
    seq: int = 0
    size: int = 0  # bytes that it counts for while it waits
    is_marked: bool = False  # whether it arrived as another sidecar's copy
    record: Record | None = None  # set if the targets get the redacted request: in a replay, or by `redact_requests`

    # The phases set the rest.
    method: "Method | None" = None  # a protobuf call's schema, which it keeps if a reload brings another
    step: Step = field(init=False)  # its part in its session
    earlier: Answer | Record | None = None  # the primary's answer to the same request a moment before
    late: float = 0  # seconds by which our own delay has shifted its sending
    late_wait: float = 0  # seconds after the answers, for which the targets' outbound calls are waited for
    answers: Answers | None = None  # of the last try
    comparison: RawComparison | None = None
    recheck: Answers | None = None  # the answers to its recheck, if they can be trusted

    @property
    def lineage(self) -> Lineage:
        origin = self.step.origin
        return Lineage(origin.id, origin.session, self.step.needs)

    def to_seal(self, result: RawComparison | Reason) -> ToSeal:
        """`result` is the raw exchange's comparison, or the reason why it had none."""
        kept = None if result is Reason.NO_CANDIDATE else result
        return ToSeal(self.seq, self.request, self._answer_to_record(result), kept, self.lineage)

    def _answer_to_record(self, result: RawComparison | Reason) -> Answer:
        """Returns the primary's answer. If that is unknown, the baseline's takes its place, at the request's time.

        A rejection does not, or a replay would take it for what production did, and count it as a match.
        """
        baseline = self.answers.baseline if self.answers and isinstance(result, RawComparison) else None
        if not (self.primary.is_unknown and baseline and baseline.reply):
            return self.primary
        if classify_rejection(self.step, Fields(baseline.reply)):
            return self.primary
        return Answer(baseline.reply, "", self.primary.time + baseline.duration, baseline.duration)

    def close_calls(self) -> None:
        """Marks that no further outbound call can become a part of this exchange."""
        answers = [self.primary]
        for of_one_try in filter(None, (self.answers, self.recheck)):
            answers += filter(None, (of_one_try.candidate, of_one_try.baseline))
        for answer in answers:
            if answer.calls:
                answer.calls.is_closed = True

    def release_documents(self) -> None:
        """Frees the bodies that have been parsed so far."""
        answers = [self.primary, self.step.primary]
        for of_one_try in filter(None, (self.answers, self.recheck)):
            answers += filter(None, (of_one_try.candidate, of_one_try.baseline))
        for message in (self.request, self.step.request.message, *(answer.reply for answer in answers)):
            if message:
                message.release_document()
        for fields in (self.step.request, self.step.reply):
            if fields:
                fields.release_outline()
