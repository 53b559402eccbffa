"""Adds to an exchange's comparison how the candidate's calls differ, with the evidence that other calls give."""

from collections.abc import Collection, Iterable

from mirror.capture.calls import RedactedCalls
from mirror.capture.differences import RawComparison
from mirror.compare import traits, values
from mirror.compare.calls import CallDifference, RawCalls
from mirror.compare.options import CompareOptions, Context
from mirror.compare.replayed_text import ReplayedText
from mirror.exchange import Answer, CallKind, Calls, OutboundCall
from mirror.outbound.attribution import Attribution
from mirror.pipeline.calls.cache import CallCache
from mirror.pipeline.calls.credentials import CallsToCheck, CredentialChecker
from mirror.pipeline.calls.differences import DOUBLED, Recorded, added
from mirror.pipeline.calls.exchange import ExchangeCalls
from mirror.pipeline.calls.pairing import body_of, can_pair, content_of
from mirror.pipeline.calls.used_keys import UsedKeys
from mirror.pipeline.comparer import Comparer
from mirror.pipeline.job import Job
from mirror.pipeline.seen_values import SeenValues, add_traits, remove_trait
from mirror.reasons import Reason
from mirror.sessions import steps
from redact import SCHEME, Redactor
from redact.model.places import CALL

_USED_KEY = "with the idempotency key of an earlier call"
_NO_REQUEST = "by an unknown request"


class CallComparer:
    """Compares the calls of a job whose replies have been compared."""

    def __init__(self, redactor: Redactor, cache: CallCache, late_kinds: Collection[CallKind]) -> None:
        self._used_keys = UsedKeys()
        self._credentials = CredentialChecker(cache)
        self._redactor = redactor
        self._passes_id_on = False  # the old version has done so in some call
        self._late_kinds = late_kinds
        self._cache = cache
        self._seen_values = SeenValues()
        self._replayed = ReplayedText(redactor.text_pseudonym)

    def add(self, job: Job, result: RawComparison, replies: Comparer) -> None:
        """`replies` is what has compared the replies."""
        answers = job.answers
        assert answers
        expected = answers.baseline if result.against == "baseline" else job.step.primary
        assert expected
        actual = answers.candidate.calls or Calls()
        if lost := _why_lost(result, actual, expected.calls):
            _give_up(result, lost, actual.doubtful)
            return
        if result.outcome == "failed" or result.mended or (result.outcome == "skipped" and not result.sides):
            return
        origin = job.record.origin if job.record else None
        options = replies.options_for_calls(job.step.request.message, origin, expected, answers)
        exchange = ExchangeCalls(job, options, self._cache)
        recorded = self._recorded(job, exchange) if result.against == "recorded" else None
        compared = exchange.compare(expected, answers.candidate, recorded)
        if actual.lacks_reply and not all(change.replies for change in compared.differences):
            _give_up(result, Reason.CALLS_NOT_RECORDED, [])
            return
        contested = _contested_kinds(job.step.primary.calls, self._late_kinds)
        found = [change for change in compared.differences if change.call.kind not in contested]
        self._mark(found, job, expected, options)
        if any(difference.kind == "status" for difference in result.differences):  # no noise is learned from these
            found = [change for change in found if traits.LOOKS.isdisjoint(change.raw.traits)]
        result.calls = RawCalls(found, context=exchange.all_calls)
        exchange.add_pairs(result, expected)
        result.secrets = [*result.secrets, *answers.secrets]
        reused = self._used_keys.find_reused(exchange.calls_of(expected), exchange.calls_of(answers.candidate))
        result.calls.differences = [
            *found,
            *(added(call, _USED_KEY) for call in reused if call.kind not in contested),
            *self._credentials.differences(_to_check(job, exchange, expected, recorded)),
        ]
        self._mark_weak_ties(result.calls.differences, expected, answers.candidate)
        if result.calls.differences:
            result.outcome = "differed"
        if contested:
            assert job.step.primary.calls
            job.step.primary.calls.lost = Reason.AMBIGUOUS_CALLS  # so that no replay relies on them
            _leave_incomplete(result, Reason.AMBIGUOUS_CALLS)
        elif _is_refused_on_both_targets(actual, found, options):
            _leave_incomplete(result, Reason.CALLS_NOT_RECORDED)
        elif self._is_left_out_by_both_targets(job.step.primary.calls, actual, found, options):
            _leave_incomplete(result, Reason.NOT_EXERCISED)
        elif expected.calls and expected.calls.awaited:
            _leave_incomplete(result, Reason.CALLS_NOT_RECORDED)
        elif actual.is_cut_short or not compared.is_complete:
            _leave_incomplete(result, Reason.NOT_COMPARABLE if recorded else Reason.CALLS_NOT_RECORDED)
        if result.duration_ms is not None and result.against != "baseline":
            result.duration_ms += _milliseconds_waited(expected)

    def _mark_weak_ties(self, found: list[CallDifference], expected: Answer, candidate: Answer) -> None:
        """Marks the differences that a call outside the request may explain. `mirror.decide.calls` weighs them."""
        made = expected.calls.made if expected.calls else ()
        traced = {call.kind for call in made if call.attribution == Attribution.BAGGAGE}
        self._passes_id_on = self._passes_id_on or bool(traced)
        for difference in found:
            sides = [call.attribution == Attribution.TIME for call in (difference.expected, difference.actual) if call]
            repeats_traced = difference.transition == DOUBLED and difference.call.kind in traced
            if any(sides) and not repeats_traced:
                add_traits(difference.raw, traits.UNTRACED if self._passes_id_on and all(sides) else traits.TIMED)
            elif not difference.expected and difference.call.time > candidate.time + self._cache.settings.linger:
                add_traits(difference.raw, traits.LATE)

    def _is_left_out_by_both_targets(
        self, production: Calls | None, actual: Calls, found: list[CallDifference], options: CompareOptions
    ) -> bool:
        """Whether neither target made a call that production made. They may not even be using their listeners."""
        blamed = {
            difference.call.kind
            for difference in found
            if difference.actual is None and traits.SHARED not in difference.raw.traits
        }
        return any(
            not (call.kind in blamed or self._cache.is_cacheable(call) or _is_ignored(call.kind, options))
            for call in (production.made if production else ())
            if not any(can_pair(call, made) for made in actual.made)
        )

    def _recorded(self, job: Job, exchange: ExchangeCalls) -> Recorded:
        assert job.record
        assert job.answers
        redactor, redaction = self._redactor, job.record.redaction
        self._replayed.note_request(job.step.request.message)
        made = [*exchange.calls_of(job.step.primary), *exchange.calls_of(job.answers.candidate)]
        calls = RedactedCalls(redactor, made, job.answers.secrets, [job.step.request.message, job.step.primary.reply])
        return Recorded(calls, (redaction.key, redaction.scheme) == (redactor.key.id, SCHEME), self._replayed)

    def _mark(self, found: list[CallDifference], job: Job, expected: Answer, options: CompareOptions) -> None:
        """Adds what the request, the replies to earlier calls and earlier exchanges show about the differences."""
        for difference in found:
            if (
                difference.actual is None
                and self._cache.is_cacheable(difference.call)
                and self._cache.note_miss(difference.call)
            ):
                add_traits(difference.raw, traits.GUESSED)
        in_fields = [difference for difference in found if difference.replies]
        if not (in_fields and in_fields[0].replies and expected.calls):
            return
        context = Context(options, traits.ReplyTimes(expected.time, expected.time))
        request = job.step.request.message if expected is job.step.primary else job.step.sent[steps.BASELINE]
        self._seen_values.mark([difference.raw for difference in in_fields], request, in_fields[0].replies[0], context)
        for difference in in_fields:
            value = str(values.differing_parts(difference.raw, context)[0])
            if traits.RANDOM in difference.raw.traits and _was_issued(value, job.step.primary.calls, difference.call):
                remove_trait(difference.raw, traits.NEW)
                add_traits(difference.raw, traits.ECHOED)


def _to_check(job: Job, exchange: ExchangeCalls, expected: Answer, recorded: Recorded | None) -> CallsToCheck:
    answers, step = job.answers, job.step
    assert answers
    baseline = answers.baseline if expected is step.primary else None
    return CallsToCheck(
        exchange.calls_of(expected),
        exchange.calls_of(answers.candidate),
        exchange.calls_of(baseline) if baseline else [],
        step.request.message if expected is step.primary else step.sent[steps.BASELINE],
        step.sent[0],
        answers.secrets,
        recorded,
    )


def _was_issued(value: str, production: Calls | None, call: OutboundCall) -> bool:
    """Whether a service gave this value in reply to another call, so that the target got it too."""
    wanted = value.encode(errors="replace")
    for other in production.made if production else ():
        target, body = content_of(other.request)
        is_echo = value in target or wanted in body
        if other is not call and other.reply and not is_echo and wanted in body_of(other.reply):
            return True
    return False


def _contested_kinds(production: Calls | None, late_kinds: Collection[CallKind]) -> set[CallKind]:
    """Returns the kinds of call that may have been credited to the wrong one of two requests in a row."""
    calls: Iterable[OutboundCall] = (*production.made, *production.doubtful) if production else ()
    return {call.kind for call in calls if call.is_contested and call.kind in late_kinds}


def _why_lost(result: RawComparison, actual: Calls, expected: Calls | None) -> str:
    """Returns why the targets' replies show nothing about their code, if our own 502 may have changed them."""
    sides = [actual, expected] if expected else [actual]
    if lost := next((calls.lost for calls in sides if calls.lost), ""):
        return lost
    has_changed = any(traits.EXPLAINED.isdisjoint(difference.traits) for difference in result.differences)
    is_suspect = has_changed or result.outcome == "failed" or result.against == "baseline"
    return Reason.CALLS_NOT_RECORDED if is_suspect and any(calls.lacks_reply for calls in sides) else ""


def _is_refused_on_both_targets(actual: Calls, found: list[CallDifference], options: CompareOptions) -> bool:
    """Whether a call had no recording but is no finding, as the baseline made it too. What follows it went unseen."""
    blamed = {
        difference.call.kind
        for difference in found
        if difference.expected is None and traits.SHARED not in difference.raw.traits
    }
    refused = {call.kind for call in actual.made if call.failure} - blamed
    return not all(_is_ignored(kind, options) for kind in refused)


def _is_ignored(kind: CallKind, options: CompareOptions) -> bool:
    return any(place.covers((CALL, *kind)) for place in options.ignored)


def _give_up(result: RawComparison, reason: str, unattributed: list[OutboundCall]) -> None:
    """Production made none of the `unattributed` calls for any request that they may belong to, so they bar a pass."""
    result.reason = reason
    result.sides, result.differences, result.varied = {}, [], {}
    result.mended = result.apply_excuse = result.replaced = result.duration_ms = None
    result.outcome = "differed" if unattributed else "skipped"
    if unattributed:
        result.calls = RawCalls(list(map(_added_by_unknown_request, unattributed)), context=unattributed)


def _added_by_unknown_request(call: OutboundCall) -> CallDifference:
    """Returns a difference that bars a pass, but is no proof of a change."""
    found = added(call, _NO_REQUEST)
    add_traits(found.raw, traits.OBSCURED, traits.TIMED)
    return found


def _leave_incomplete(result: RawComparison, reason: Reason) -> None:
    result.reason = result.reason or reason
    if result.outcome == "equal":
        result.outcome = "skipped"


def _milliseconds_waited(production: Answer) -> float:
    """Returns how long production waited for other services before its reply. A target is answered at once."""
    waited = 0.0
    until = production.started
    for call in sorted(production.calls.made if production.calls else (), key=lambda call: call.time):
        ended = min(call.time + call.duration, production.time)
        waited += max(0, ended - max(until, call.time))
        until = max(until, ended)
    return round(waited * 1000, 3)
