"""Finds the differences between the calls that two servers made for one request."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from mirror.capture.calls import RedactedCalls
from mirror.compare import traits
from mirror.compare.calls import MESSAGE, CallDifference, is_compared_by_value, steps_in_view, views_of
from mirror.compare.difference import Aspect, RawDifference
from mirror.compare.options import CompareOptions
from mirror.compare.recorded import as_recorded, compare_omitted, compare_recorded
from mirror.compare.replayed_text import ReplayedText
from mirror.compare.replies import Reply, compare, have_same_body
from mirror.exchange import OutboundCall
from mirror.pipeline.calls.pairing import Attempts, can_pair, content_of, group_attempts, is_read, pair
from redact import Body, RedactedResponse, Replacement
from redact.model.places import Place, format_steps, parse_steps

DOUBLED = "doubled"  # the transition of an added call that repeats another of the same request
_NOT_RETRIED = "not retried"  # that of a call which was given up before the attempt that succeeded
_REQUEST = "request."
_RESPONSE = "response."


class Recorded(NamedTuple):
    """Holds what it takes to compare a target's raw calls with a record's, which are redacted."""

    actual: RedactedCalls
    is_same_redaction: bool  # equal values have equal pseudonyms in both
    replayed: ReplayedText


class Compared(NamedTuple):
    differences: list[CallDifference]
    is_complete: bool  # false if a body was omitted, or redaction hides whether a value is equal


def compare_calls(
    expected: Sequence[OutboundCall],
    actual: Sequence[OutboundCall],
    options: CompareOptions,
    recorded: Recorded | None = None,
) -> Compared:
    """The order of the calls does not count, and neither does how often one was tried, unless it was given up."""
    old, new = group_attempts(expected), group_attempts(actual)
    if recorded:
        for attempts in new:
            attempts.redacted = recorded.actual.request(attempts.first)
    pairs = pair(old, new)
    differences: list[CallDifference] = []
    is_complete = True
    for attempts in new:
        if attempts in pairs:
            compared = _compare_attempts(pairs[attempts], attempts, options, recorded)
            differences += compared.differences
            is_complete = is_complete and compared.is_complete
        else:
            differences.append(added(attempts.first, DOUBLED if _repeats_another(attempts, list(pairs)) else ""))
    differences += _doubled_reads(pairs)
    differences += _given_up(pairs, [attempts for attempts in new if attempts not in pairs])
    for attempts in old:
        if attempts not in pairs.values():
            differences.append(CallDifference(_presence("removed"), attempts.first, None))
    return Compared(differences, is_complete)


def _compare_attempts(
    expected: Attempts, actual: Attempts, options: CompareOptions, recorded: Recorded | None
) -> Compared:
    """Compares the first attempts, and the last ones if a retry says something else. The service acts on the last."""
    compare_two = partial(_against_record, recorded=recorded) if recorded else _raw
    differences, is_complete = compare_two(expected.first, actual.first, options)
    if any(content_of(side.calls[-1].request) != side.content for side in (expected, actual)):
        places = {(found.view, found.raw.steps) for found in differences}
        last = compare_two(expected.calls[-1], actual.calls[-1], options)
        differences += [found for found in last.differences if (found.view, found.raw.steps) not in places]
        is_complete = is_complete and last.is_complete
    return Compared(differences, is_complete)


def _given_up(pairs: Mapping[Attempts, Attempts], unpaired: Sequence[Attempts]) -> Iterator[CallDifference]:
    """Yields the calls that succeeded on a retry which the target did not make, not even under a new key."""
    for actual, expected in pairs.items():
        stopped_early = len(actual.calls) < len(expected.calls) and actual.has_failed and not expected.has_failed
        if stopped_early and not any(can_pair(expected.first, other.first) for other in unpaired):
            yield CallDifference(_presence("removed"), expected.calls[-1], None, transition=_NOT_RETRIED)


def _doubled_reads(pairs: Mapping[Attempts, Attempts]) -> Iterator[CallDifference]:
    """Yields the reads that the target repeated more often than the old version, although it had its answer."""
    for actual, expected in pairs.items():
        if is_read(actual.first) and len(actual.needless) > len(expected.needless):
            yield added(actual.needless[-1], DOUBLED)


def added(call: OutboundCall, transition: str = "") -> CallDifference:
    return CallDifference(_presence("added"), None, call, transition=transition)


def _presence(kind: str) -> RawDifference:
    """Its path and values are never stored. They are unlike any that a missed write could explain."""
    return RawDifference(kind, ("outbound",), ("outbound",), "(a call)", "(a call)", Aspect.PRESENCE)


def _repeats_another(attempts: Attempts, paired: list[Attempts]) -> bool:
    return any(can_pair(other.first, attempts.first) and other.content == attempts.content for other in paired)


def _raw(expected: OutboundCall, actual: OutboundCall, options: CompareOptions) -> Compared:
    old, new = views_of(expected, expected.request, options), views_of(actual, actual.request, options)
    differences = [
        CallDifference(raw, expected, actual, view, replies)
        for view, replies in enumerate(zip(old, new, strict=True))
        for raw in compare(*replies)
    ]
    return Compared(differences, have_same_body(old[MESSAGE], new[MESSAGE]) is not None)


def _against_record(
    expected: OutboundCall, actual: OutboundCall, options: CompareOptions, recorded: Recorded
) -> Compared:
    """A value counts as equal if it is the recorded one, as it is or once redacted.

    The target was sent pseudonyms and passes them on, but what comes from its own data or code is real.
    """
    redacted = recorded.actual.get(actual)
    old_views = views_of(expected, expected.request, options)
    raw_views = views_of(actual, actual.request, options)
    stored_views = views_of(actual, recorded.actual.request(actual), options)
    differences = []
    is_complete = True
    for view, (old, raw, stored) in enumerate(zip(old_views, raw_views, stored_views, strict=True)):
        replaced = list(_in_view(expected.replaced or (), view))
        repeated = list(_in_view(redacted.replacements, view))
        unrepeatable = [found for found in replaced if not (recorded.is_same_redaction and found in repeated)]
        new = as_recorded(old, raw, stored)
        result = compare_recorded(old, new, raw, replaced, unrepeatable, recorded.replayed, "")
        for obscured in result.obscured:
            obscured.traits = (traits.OBSCURED,)
        found = [*result.differences, *result.obscured]
        is_complete = is_complete and not (result.obscured or _hides_a_value(old, raw, replaced, found))
        if view == MESSAGE and isinstance(omitted := expected.request.body, Body):
            before, after = (RedactedResponse(200, [], body) for body in (omitted, redacted.request.body))
            by_digest, is_known, _ = compare_omitted(before, after, recorded.is_same_redaction)
            found += by_digest
            is_complete = is_complete and is_known
        elif view == MESSAGE and new.data is None and raw.data != old.data:
            is_complete = False
        for difference in found:
            is_redacted = any(_overlaps(edit, difference) for edit in (*replaced, *repeated))
            if is_redacted and traits.RANDOM in difference.traits and not recorded.is_same_redaction:
                difference.traits += (traits.GUESSED,)  # one steady value has two pseudonyms under two keys
            marks = dict.fromkeys(("expected", "actual"), is_redacted)
            differences.append(CallDifference(difference, expected, actual, view, (old, new), False, redacted=marks))
    return Compared(differences, is_complete)


def _in_view(replacements: Sequence[Replacement], view: int) -> Iterator[Replacement]:
    """Yields the replacements in one view of a call's request, as if that view were a reply."""
    for found in replacements:
        if found.place.startswith(_REQUEST):
            its_view, steps = steps_in_view(parse_steps(found.place.removeprefix(_REQUEST)))
            is_unseen = steps[0] == "header" and not is_compared_by_value(str(steps[1]))  # no view has its value
            if its_view == view and not is_unseen:
                yield Replacement(_RESPONSE + format_steps(steps), found.kind, found.how, found.rule)


def _overlaps(found: Replacement, difference: RawDifference) -> bool:
    replaced, steps = parse_steps(found.place.removeprefix(_RESPONSE)), difference.steps
    return Place("", None, None, replaced).covers(steps) or Place("", None, None, steps).covers(replaced)


def _hides_a_value(old: Reply, raw: Reply, replaced: list[Replacement], reported: list[RawDifference]) -> bool:
    """Whether the target has a value of its own where the record has a stand-in that is the same for all."""
    stand_ins = [found for found in replaced if found.how != "pseudonym" or found.kind == "password"]
    if not stand_ins:
        return False
    places = {difference.steps for difference in reported}
    unreported = [difference for difference in compare(old, raw) if difference.steps not in places]
    return any(_overlaps(found, difference) for found in stand_ins for difference in unreported)
