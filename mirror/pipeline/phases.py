"""The phases of an exchange that work on the job alone: none of them waits, sends or ends it."""

from typing import TYPE_CHECKING

from mirror.capture.differences import RawComparison
from mirror.capture.record import Record, new_id
from mirror.capture.requests import recorded_answer, restore_entity_tags, restore_request
from mirror.capture.seal import Redacted, Sealer
from mirror.config.settings import Settings
from mirror.exchange import Answer, Answers
from mirror.pipeline import translation
from mirror.pipeline.comparer import Comparer
from mirror.pipeline.job import Job
from mirror.pipeline.known_facts import restore_facts
from mirror.pipeline.selection import select
from mirror.pipeline.sender import Sender
from mirror.pipeline.transport import Send
from mirror.protobuf.media import is_protobuf
from mirror.reasons import Reason
from mirror.sessions.tracker import Tracker
from redact import Request

if TYPE_CHECKING:
    from mirror.pipeline.calls.outbound import Outbound


class Phases:
    """Has one method for each phase, in their order."""

    def __init__(
        self, settings: Settings, tracker: Tracker, sealer: Sealer | None, sender: Sender, outbound: "Outbound | None"
    ) -> None:
        self.tracker = tracker
        self.outbound = outbound
        self._sender = sender
        self.configure(settings, sealer)

    def configure(self, settings: Settings, sealer: Sealer | None) -> None:
        """Without a `sealer`, nothing can be compared or sealed."""
        self.settings = settings
        self.can_compare = sealer is not None
        self._call_comparer = None
        self.tracker.configure(settings, sealer.redactor if sealer else None)
        if sealer:
            self.sealer = sealer
            self.comparer = Comparer(sealer.redactor, settings)
            if self.outbound:
                self._call_comparer = self.outbound.new_comparer(sealer.redactor, settings)

    def select(self, job: Job) -> tuple[Reason | None, bool]:
        """Returns why the request must not be sent, if so, and whether it is a write."""
        candidate = self.settings.candidate
        refusal, is_write = select(job.request, candidate)
        if job.is_marked:
            return Reason.MARKED, is_write
        return refusal if candidate.url else Reason.NO_CANDIDATE, is_write

    def track(self, job: Job, is_write: bool, is_allowed: bool) -> None:
        """Places the job in its session, and notes the ids and tokens that it uses and issues."""
        request, source = job.request, job.primary
        if job.record is None and self.settings.candidate.redact_requests:
            job.record = self.sealer.redact(job.seq, request, source)
            request, source = restore_request(job.record.request), recorded_answer(job.record)
        exchange_id = job.record.id if job.record else new_id()
        job.step = self.tracker.track(exchange_id, request, source, is_write, is_allowed)
        if job.record:
            self.tracker.await_recorded_needs(job.step, job.record.needs)

    def rewrite(self, job: Job, may_repeat: bool) -> list[Send]:
        """Gives each target its own request, with its own ids, tokens and test credentials, ready to be sent."""
        requests = self.tracker.rewrite(job.step, self._sender.fields(job.step))
        if job.record and self.can_compare:  # The list is changed in place, because a recheck sends it again.
            for restore in (restore_entity_tags, restore_facts):
                requests[:] = [restore(request, job.record, self.sealer.redactor) for request in requests]
        return self.prepare(job, requests, may_repeat)

    def prepare(self, job: Job, requests: list[Request], may_repeat: bool) -> list[Send]:
        """Encodes each target's request."""
        if not (requests[0].decoded or is_protobuf(requests[0])):
            return self._prepare_encoded(job, requests, may_repeat)
        sends = self._prepare_encoded(job, [translation.encode(sent, job.method) for sent in requests], may_repeat)
        return [translation.decoding(send, sent, job.method) for send, sent in zip(sends, requests, strict=True)]

    def correlate(self, job: Job, answers: Answers) -> None:
        """Learns the targets' ids and tokens, puts the expected ones in their place, and attaches any `Excuse`."""
        if isinstance(job.earlier, Answer):
            answers.earlier = job.earlier
        self.tracker.correlate(job.step, answers)

    def compare(self, job: Job, answers: Answers) -> RawComparison:
        """Finds where the replies differ."""
        if job.record is None:
            return self.comparer.compare_live(job.request, job.primary, answers)
        earlier = job.earlier if isinstance(job.earlier, Record) else None
        recorded = answers.recorded or job.step.primary
        return self.comparer.compare_replayed(job.record, job.step.request.message, recorded, answers, earlier)

    def compare_recheck(self, job: Job, comparison: RawComparison, answers: Answers) -> None:
        """Adds to the comparison where each target's second answer differs from its first."""
        self.comparer.add_recheck(comparison, answers, job.step.request.message, job.record)

    def seal(self, job: Job, result: RawComparison | Reason) -> Redacted:
        """Redacts the exchange and its comparison, or the reason why it had none, into a record."""
        if self._call_comparer and isinstance(result, RawComparison):
            self._call_comparer.add(job, result, self.comparer)
        if job.record is None or result is Reason.NO_CANDIDATE:
            return self.sealer.seal_live(*job.to_seal(result))
        # With `redact_requests`, the track phase made the record before it knew the session. A replayed one has it.
        was_redacted_here = job.step.primary is not job.primary
        record = self.sealer.with_lineage(job.record, job.lineage) if was_redacted_here else job.record
        return self.sealer.seal_replayed(record, job.step.request.message, result)

    def _prepare_encoded(self, job: Job, requests: list[Request], may_repeat: bool) -> list[Send]:
        if self.outbound:
            return self.outbound.prepare(job, requests, may_repeat, self._sender)
        return self._sender.prepare(requests, job.step, may_repeat, job.primary.duration)
