"""Decides whether a difference counts. The first of these steps that excuses it is the last that it takes.

1. Session state: a write that a target missed, or that raced, may explain it (`excuses.py`).
2. The user's `compare.ignore` covers its place (`rules.py`).
3. One of the user's `compare.rules` is met (`rules.py`).
4. Its traits show that the values are noise, such as the times of the two replies.
5. Learned noise: the evidence of the whole run shows that the old version varies at its place, or that its values
   are random and always new (`evidence.py`, `noise.py`). With no evidence either way, the place is unsettled.
6. The user has accepted its finding on this route, with these items and values (`accepted.py`). It is then
   reported, but fails nothing.

Steps 1 to 4 need only one record, and are in `Classifier`. Step 5 is `decide`, and step 6 is `apply_accepted`.
`routes.py` then corrects a decision by what the whole route shows.
`findings.py` groups the differences that count, and `verdict.py` turns their number into the run's verdict.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from mirror.capture.changes import MANY, UNKNOWN, join_changes
from mirror.capture.record import BASELINE, PRIMARY, Change, Comparison, Difference, Record
from mirror.compare import traits
from mirror.compare.difference import Aspect
from mirror.config.settings import CompareSettings
from mirror.decide.accepted import AcceptedChanges, CountedChange, RouteNames
from mirror.decide.excuses import AnyDifference, excuses_exchange
from mirror.decide.facts import Cause, DifferenceKey, ExchangeFacts, NoiseReason, PairEvidence, Unsettled
from mirror.decide.findings import (
    REWORDINGS,
    ExampleIndex,
    FindingKey,
    finding_id,
    finding_key,
    join_related,
    parent_of,
)
from mirror.decide.lookups import found_nothing, worth_keeping
from mirror.decide.noise import LearnedNoise
from mirror.decide.places import applies_to_reply, parse_place, steps_of
from mirror.decide.rules import RuleMatcher, UserRules, ignore_label
from mirror.exchange import Excuse
from mirror.reasons import Failure, Reason
from redact import RedactedRequest, Request
from redact.model.places import Place

# The traits that excuse a difference. Of several, the first is reported.
_NOISE_TRAITS = (NoiseReason.FRESH, NoiseReason.FILE_TIME, NoiseReason.PAIRED, NoiseReason.SHARED)


class Decision(NamedTuple):
    """Says how an exchange counts, before accepted changes are applied."""

    outcome: str  # `matched`, `reworded`, `changed`, `failed` or `skipped`
    reason: str  # why it was skipped
    findings: dict[FindingKey, ExampleIndex]
    noise: set[tuple[str, str]]  # each place that was excused, with its `NoiseReason`
    unsettled: frozenset[Unsettled] = frozenset()
    evidence: Mapping[tuple[str, str], PairEvidence] = {}  # for the entries of `noise` that rest on pairs


class DecidedFinding(NamedTuple):
    """One finding of a group of exchanges, after accepted changes have been applied."""

    key: FindingKey
    example: ExampleIndex
    unaccepted: int  # the exchanges with a change that is not accepted; one with several may count more than once
    reasons: Mapping[CountedChange, str | None]  # for each change the user's, which may be empty; None if unaccepted
    parent: FindingKey | None  # the wider finding that it may be listed under


class Classifier:
    """Takes the steps that need only one record: 1 to 4."""

    def __init__(self, settings: CompareSettings) -> None:
        self.rules = UserRules(settings)

    def classify(
        self, record: Record, route: str, is_declared: bool
    ) -> tuple[ExchangeFacts, dict[DifferenceKey, Difference]]:
        """Returns the facts of the record's exchange, and the first stored difference behind each of their keys."""
        comparison = record.comparison
        if comparison is None:
            return ExchangeFacts(route, is_declared, "skipped", Reason.NO_CANDIDATE), {}
        if comparison.outcome == "skipped":
            reason = comparison.reason or Reason.UNREADABLE
            doubted = _doubted(comparison)
            keys = tuple(sorted(doubted))
            return ExchangeFacts(route, is_declared, "skipped", reason, comparison.departure, differences=keys), doubted
        differences = self._classify_all(record, comparison)
        status = _expected_status(record, comparison)
        has_found_nothing = bool(differences) and found_nothing(record, comparison)
        facts = ExchangeFacts(
            route,
            is_declared,
            comparison.outcome,
            comparison.reason or "",
            comparison.departure,
            bool(differences) and comparison.against == "recorded" and _has_pseudonyms_in_request(record),
            tuple(sorted(differences)),
            tuple(sorted(comparison.varied.items())),
            tuple(comparison.paired),
            status=status,
            is_logged_in=record.session is not None,
            is_error_repeated=status >= 500 and _is_error_repeated(record, comparison),
            ignores_body=status == 304 and self.rules.ignores_body(record),
            found_nothing=has_found_nothing,
            against=comparison.against if differences else "",
            fresh_places=tuple(comparison.fresh),
            worth_keeping=worth_keeping(record, comparison, has_found_nothing) if differences else (),
        )
        return facts, differences

    def _classify_all(self, record: Record, comparison: Comparison) -> dict[DifferenceKey, Difference]:
        if comparison.outcome == "failed":
            return _failure_as_difference(record, comparison)
        if self.rules.unseen_decisions:
            self.rules.look_for_decisions(record)
        if not comparison.differences:
            return {}
        matcher = RuleMatcher(self.rules, record, comparison)
        classified = _doubted(comparison)
        for difference in comparison.differences:
            if traits.DOUBTED in difference.traits:  # step 1, which `apply_excuse` took when the record was made
                continue
            if noise := matcher.user_excuse(difference):  # steps 2 and 3
                key = _key(difference, difference.kind, noise)
            else:  # step 4
                key = _classify_by_traits(difference, matcher.is_decision(difference))
                if traits.LARGE in key.signs and matcher.may_excuse_part_of_body():
                    key = key.obscured()
            first = classified.setdefault(key, difference)
            if first is not difference and not key.noise:
                classified[key] = join_changes(first, difference)
        return classified


def _doubted(comparison: Comparison) -> dict[DifferenceKey, Difference]:
    return {
        _key(difference, difference.kind, NoiseReason.DOUBTED): difference
        for difference in reversed(comparison.differences)
        if traits.DOUBTED in difference.traits
    }


def _classify_by_traits(difference: Difference, is_decision: bool) -> DifferenceKey:
    """Takes step 4. Traits may excuse a difference, or show that it is of another kind."""
    kind = difference.kind
    if kind == "status":
        return _key(difference, kind)
    reformatted = "markup" if kind == "markup" else "format"
    if traits.SAME_VALUE in difference.traits:
        return _key(difference, reformatted)
    if is_decision and traits.OBSCURED not in difference.traits and kind not in ("order", "markup"):
        return _key(difference, "decision")
    is_own_value = traits.FRESH in difference.traits or traits.PAIRED in difference.traits
    if is_own_value and difference.aspect == Aspect.FORMAT:  # the value may differ, but not how it is written
        return _key(difference, reformatted)
    if traits.MESSAGE in difference.traits and kind != "markup":
        kind = "wording"
    noise = next((trait for trait in _NOISE_TRAITS if trait in difference.traits), "")
    return _key(difference, kind, noise)


def decide(facts: ExchangeFacts, route: str, learned: LearnedNoise) -> Decision:
    """Takes step 5, and says how the exchange counts. `route` is the merged one, for which noise was learned."""
    if facts.outcome == "skipped":
        return Decision("skipped", facts.reason, {}, {(doubted.place, doubted.noise) for doubted in facts.differences})
    findings: dict[FindingKey, ExampleIndex] = {}
    noise: set[tuple[str, str]] = {(place, NoiseReason.PAIRED) for place in facts.paired_places}
    noise.update((place, NoiseReason.FRESH) for place in facts.fresh_places)
    unsettled: set[Unsettled] = set()
    evidence: dict[tuple[str, str], PairEvidence] = {}
    skip_reason = facts.reason
    for index, difference in enumerate(facts.differences):
        noise_reason = difference.noise
        if not noise_reason:
            behaviour = learned.behaviour_of(route, difference)
            if changed := behaviour.steady_positions.intersection(difference.positions):
                earlier = findings.get(finding_key(difference))
                example = ExampleIndex(index, min(changed))
                findings[finding_key(difference)] = example.joined_with([earlier]) if earlier else example
            if behaviour.is_unsettled:
                cause = Cause.TOO_LARGE if traits.LARGE in difference.signs else Cause.UNEXPLAINED
                unsettled.add(Unsettled(difference.place, cause, index))
                continue
            if not behaviour.noise_reason:
                key = finding_key(difference, behaviour.finding_kind)
                example = ExampleIndex(index)
                findings[key] = findings[key].joined_with([example]) if key in findings else example
                continue
            noise_reason = behaviour.noise_reason
            if behaviour.evidence:
                evidence.setdefault((difference.place, noise_reason), behaviour.evidence)
        noise.add((difference.place, noise_reason))
        if difference.kind == "status":  # where the statuses differ, nothing else was compared
            skip_reason = Reason.EXCLUDED
        elif difference.is_whole and noise_reason == NoiseReason.VARIES:
            skip_reason = Reason.NOISY_BODY  # this noise could hide any change
        elif difference.is_whole and noise_reason == NoiseReason.IGNORED and skip_reason == Reason.TOO_LARGE:
            skip_reason = ""

    changes = {key: example for key, example in findings.items() if key.kind not in REWORDINGS}
    if changes:
        outcome = "failed" if facts.outcome == "failed" else "changed"
        return Decision(outcome, "", join_related(findings, facts.differences), noise, frozenset(unsettled), evidence)
    if unsettled and skip_reason != Reason.NOT_COMPARABLE:
        skip_reason = Reason.NO_EVIDENCE
    if skip_reason:  # what was compared is alike, but not everything was compared
        return Decision("skipped", skip_reason, findings, noise, frozenset(unsettled), evidence)
    return Decision("reworded" if findings else "matched", "", findings, noise, evidence=evidence)


def apply_accepted(
    decision: Decision,
    accepted: AcceptedChanges,
    route: RouteNames,
    changes: Sequence[Sequence[CountedChange]],
    exchanges: int,
) -> list[DecidedFinding]:
    """Takes step 6 for a group of exchanges, which have these `changes` at each of their differences.

    A finding that has no entry of its own in the accepted file goes by its parent's.
    """
    decided = []
    for key, example in decision.findings.items():
        parent = None if finding_id(key) in accepted else parent_of(key)
        entries = accepted.entries_for(finding_id(parent or key), route)
        reasons = {
            change: accepted.reason(entries, change) for index in example.differences for change in changes[index]
        }
        open_counts = [
            change.exchanges for index in example.differences for change in changes[index] if reasons[change] is None
        ]
        decided.append(DecidedFinding(key, example, min(exchanges, sum(open_counts)), reasons, parent))
    return decided


def count_unaccepted(findings: Sequence[DecidedFinding], exchanges: int) -> int:
    """Returns how many of a group's exchanges have a finding that is not accepted. If in doubt, it says more."""
    return min(exchanges, sum(finding.unaccepted for finding in findings))


def counted_changes(difference: DifferenceKey, counts: Mapping[Change, int], exchanges: int) -> list[CountedChange]:
    """Returns the changes at one difference of a group. Without `counts`, nothing is known but the place."""
    place = difference.place
    return [
        CountedChange(place, place if item in ("", MANY) else item, old, new, count)
        for (item, old, new), count in (counts or {("", UNKNOWN, UNKNOWN): exchanges}).items()
    ]


def differences_to_recheck(
    differences: Sequence[AnyDifference],
    excuse: Excuse | None,
    request: Request | RedactedRequest,
    ignore: Sequence[Place],
) -> list[AnyDifference]:
    """Returns the differences that step 5 will need evidence for, so that a recheck is worth sending."""
    if excuse and excuses_exchange(excuse, differences):
        return []
    ignored = [place for place in ignore if applies_to_reply(place, request)]
    return [
        difference
        for difference in differences
        if difference.kind != "status"
        and difference.aspect != Aspect.UNLISTED
        and not any(place.covers(steps_of(difference)) for place in ignored)
        and not any(map(_settles_difference, difference.traits))
    ]


def apply_later_ignores(
    differences: Sequence[DifferenceKey], ignore: Sequence[Place], method: str, path: list[str]
) -> tuple[tuple[DifferenceKey, ...], set[str]]:
    """Takes step 2 again, for places that were configured after these differences had been classified.

    `path` holds the segments of the route's template. Returns the differences, and the labels of the places used.
    """
    places = [place for place in ignore if place.side != "request" and place.applies_to(method, path)]
    updated = []
    used: set[str] = set()
    for difference in differences:
        ignoring = [place for place in places if place.covers(parse_place(difference.place))]
        used.update(map(ignore_label, ignoring))
        updated.append(replace(difference, noise=NoiseReason.IGNORED) if ignoring else difference)
    return tuple(updated), used


def _settles_difference(trait: str) -> bool:
    """Returns whether step 3 or 4 decides a difference with this trait, whatever a recheck would show."""
    return trait.startswith("rule:") or trait in _NOISE_TRAITS or trait in (traits.SAME_VALUE, traits.OBSCURED)


def _key(difference: Difference, kind: str, noise: str = "") -> DifferenceKey:
    return DifferenceKey(
        kind,
        difference.place,
        difference.transition if kind == difference.kind else "",
        difference.aspect,
        difference.spot,
        noise,
        traits.WHOLE in difference.traits,
        tuple(sorted(difference.positions)),
        () if noise else tuple(sorted(traits.SIGNS.intersection(difference.traits))),
    )


def _failure_as_difference(record: Record, comparison: Comparison) -> dict[DifferenceKey, Difference]:
    """Describes a candidate that gave no reply as a difference at the status, which no step but the last excuses."""
    failure = comparison.reason
    kind = "timeout" if failure in (Failure.TIMEOUT, Failure.CONNECT_TIMEOUT) else "error"
    status = record.response.status if record.response else None
    return {DifferenceKey(kind, "status", failure or ""): Difference(kind, "status", status, failure)}


def _expected_status(record: Record, comparison: Comparison) -> int:
    """Returns the status of the reply that the candidate's was compared with, or 0 if there was none."""
    if comparison.baseline_status:
        return comparison.baseline_status
    expected = comparison.replies.get(BASELINE) if comparison.against == "baseline" else None
    expected = expected or record.response
    return expected.status if expected else 0


def _is_error_repeated(record: Record, comparison: Comparison) -> bool:
    """Whether a second reply of the old version has the same status as the one that was compared."""
    if comparison.against == "baseline":
        return record.response is not None and record.response.status == _expected_status(record, comparison)
    return PRIMARY in comparison.varied or BASELINE in comparison.varied  # only replies of one status make a pair


def _has_pseudonyms_in_request(record: Record) -> bool:
    """Leaves credentials out: their pseudonyms are replaced or refused, and so change no reply unnoticed."""
    sent = [replaced for replaced in record.redaction.places if replaced.place.startswith("request.")]
    for call in record.outbound or ():  # The target is given these replies too.
        sent += [replaced for replaced in call.places if replaced.place.startswith("response.")]
    return any(replaced.kind not in ("secret", "etag") for replaced in sent)
