"""Adds up the findings over all exchanges, and ranks them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from mirror.capture.record import BASELINE
from mirror.compare import traits
from mirror.decide.bounded import BoundedDict
from mirror.decide.decision import DecidedFinding, count_unaccepted, counted_changes
from mirror.decide.findings import REWORDINGS, ExampleIndex, FindingKey, finding_id
from mirror.report.changes import FindingChanges
from mirror.report.examples import PackedExample, Shown, keep_best
from mirror.report.groups import MAX_EXAMPLES, RecordGroup, Sample
from mirror.report.model import ANY_CHANGE, Acceptance, Finding
from redact.model.places import CALL

MAX_FINDINGS = 1000  # in a report
_MAX_TRACKED = 4000  # findings, among which those in the report are chosen
_MAX_ROUTES = 1000  # of a finding
_MAX_SEPARATE = 6  # findings in pages; with more, those of one kind are listed under their parent

# What the reader should do about each kind of finding. The worst kind comes first.
_ACTIONS = {
    "status": "investigate now",
    "error": "check that the candidate is up, then profile the changed path",
    "timeout": "profile the changed path",
    "decision": "check that this many outcomes should flip",
    "removed": "review this request: clients may rely on what is gone",
    "type": "review this request: clients may rely on the type",
    "value": "review this request",
    "unstable": "make it deterministic: only the candidate varies between identical requests",
    "format": "fix the serializer",
    "order": "review this request: clients may rely on the order",
    "added": "review this request",
    "wording": "check that no client matches on the text",
    "markup": "look at one page: its text, links and form fields are the same",
}
_OWN_VALUE_ACTION = "review this request; if each server makes up this value, add --baseline or run `mirror learn`"
_SIGNS_OF_OWN_VALUE = frozenset({traits.RANDOM, traits.REPEATED, traits.ISSUED, traits.GUESSED, traits.ECHOED})
_RANKS = {kind: rank for rank, kind in enumerate(_ACTIONS)}


@dataclass(slots=True)
class _FindingTotals:
    count: int = 0
    accepted: int = 0
    # For each route, the exchanges that are `accepted` and those that are `unaccepted`.
    routes: BoundedDict[str, Counter[str]] = field(default_factory=lambda: BoundedDict(_MAX_ROUTES, Counter))
    accepted_reasons: set[str] = field(default_factory=set)
    examples: list[PackedExample] = field(default_factory=list)
    # By whether they are accepted.
    changes: dict[bool, FindingChanges] = field(default_factory=lambda: defaultdict(FindingChanges))
    parent: FindingKey | None = None
    may_be_own_value: bool = True  # in every exchange


class FindingTable:
    """Adds up a bounded number of findings, and keeps those of the worst kinds."""

    def __init__(self, marker_header: str) -> None:
        self._marker_header = marker_header  # for the curl commands; empty if the candidate gets none
        self._totals = BoundedDict[FindingKey, _FindingTotals](
            _MAX_TRACKED, _FindingTotals, lambda key: (_kind_rank(key), finding_id(key))
        )

    @property
    def is_capped(self) -> bool:
        return len(self._totals.kept()) > MAX_FINDINGS

    def add(self, route: str, group: RecordGroup, findings: Sequence[DecidedFinding]) -> None:
        """Adds the findings of a group's exchanges. A parent counts them once, however many parts it has there."""
        parts_by_parent = defaultdict(list)
        for finding in findings:
            self._add_finding(route, group, finding)
            if finding.parent:
                parts_by_parent[finding.parent].append(finding)
        for parent, parts in parts_by_parent.items():
            reasons = {change: reason for part in parts for change, reason in part.reasons.items()}
            unaccepted = count_unaccepted(parts, group.count)
            self._add_finding(route, group, DecidedFinding(parent, parts[-1].example, unaccepted, reasons, None))

    def ranked(self) -> list[Finding]:
        """Returns the findings, the most urgent first. Accepted ones come last, and rewordings just before them."""
        totals_by_key = self._totals.kept()

        def urgency(key: FindingKey) -> tuple[bool, bool, int, int, FindingKey]:
            totals = totals_by_key[key]
            return totals.accepted == totals.count, key.kind in REWORDINGS, _kind_rank(key), -totals.count, key

        keys = sorted(totals_by_key, key=urgency)[:MAX_FINDINGS]
        findings = {key: self._finding(key, totals_by_key[key]) for key in keys}
        _nest_under_parents(findings, totals_by_key)
        return list(findings.values())

    def _add_finding(self, route: str, group: RecordGroup, finding: DecidedFinding) -> None:
        totals = self._totals.entry(finding.key)
        totals.count += group.count
        totals.parent = finding.parent
        totals.may_be_own_value &= _may_be_own_value(group, finding)
        accepted = group.count - finding.unaccepted
        totals.routes.entry(route).update(accepted=accepted, unaccepted=finding.unaccepted)
        totals.accepted += accepted
        for change, reason in finding.reasons.items():
            totals.changes[reason is not None].add(change)
            if reason:
                totals.accepted_reasons.add(reason)
        keep_best(totals.examples, group, finding.example, partial(_what_to_show, group, finding))

    def _finding(self, key: FindingKey, totals: _FindingTotals) -> Finding:
        by_route = totals.routes.kept()
        accepted_routes = {route for route, counts in by_route.items() if not counts["unaccepted"]}
        routes = sorted(by_route, key=lambda route: (route in accepted_routes, -by_route[route].total(), route))
        acceptance = Acceptance(
            count=totals.accepted,
            routes=[route for route in routes if route in accepted_routes],
            reason="; ".join(sorted(totals.accepted_reasons)),
        )
        unaccepted = totals.count - totals.accepted
        scope = totals.changes[not unaccepted].scope(key, unaccepted or totals.count)
        return Finding(
            id=finding_id(key),
            kind=key.kind,
            place=key.place,
            transition=key.transition,
            routes=routes,
            count=totals.count,
            action=_action(key, totals.may_be_own_value),
            examples=[example.unpack(key.place, self._marker_header) for example in totals.examples],
            scope=ANY_CHANGE if scope == ANY_CHANGE else scope,
            accepted=acceptance if True in totals.changes else None,
        )


def _nest_under_parents(findings: dict[FindingKey, Finding], totals_by_key: dict[FindingKey, _FindingTotals]) -> None:
    """Moves findings under their parent where there are many, or where it is accepted. Removes the other parents."""
    parts_by_parent = defaultdict(list)
    for key in findings:
        parent = totals_by_key[key].parent
        if parent and parent in findings:
            parts_by_parent[parent].append(key)
    is_crowded = sum(map(len, parts_by_parent.values())) > _MAX_SEPARATE
    for parent, parts in parts_by_parent.items():
        if totals_by_key[parent].accepted or (is_crowded and len(parts) > 1):
            finding = findings[parent]
            finding.parts = [findings.pop(key) for key in parts]
            finding.examples = [part.examples[0] for part in finding.parts[:MAX_EXAMPLES]]
        else:
            del findings[parent]


def _what_to_show(group: RecordGroup, finding: DecidedFinding, sample: Sample) -> Shown:
    """Where a finding is accepted in part, its example is the sample's first change that is not."""
    accepted = {change._replace(exchanges=1) for change, reason in finding.reasons.items() if reason is not None}
    if not (finding.unaccepted and accepted):
        return Shown(finding.example, is_accepted=not finding.unaccepted)
    for index in finding.example.differences:
        for change in sample.changes[index]:
            if accepted.isdisjoint(counted_changes(group.facts.differences[index], {change: 1}, 1)):
                return Shown(ExampleIndex(index), change=change)
    return Shown(finding.example, is_accepted=True)


def _may_be_own_value(group: RecordGroup, finding: DecidedFinding) -> bool:
    """Tells whether the values are random, and no second server of the old version has had a say."""
    facts = group.facts
    signs = facts.differences[finding.example.difference].signs
    has_baseline = facts.against == BASELINE or any(name == BASELINE for name, _ in facts.pairs)
    return traits.RANDOM in signs and _SIGNS_OF_OWN_VALUE.issuperset(signs) and not has_baseline


def _action(key: FindingKey, may_be_own_value: bool) -> str:
    action = _ACTIONS.get(key.kind, _ACTIONS["value"])
    if key.kind == "value" and may_be_own_value:
        action = _OWN_VALUE_ACTION
    if key.place.startswith(f"{CALL} ") and key.kind not in ("decision", "unstable"):
        action = "review this outbound call: the other service would act on it"
    return f"{action}; then run `mirror accept {finding_id(key)}`" if key.kind in REWORDINGS else action


def _kind_rank(key: FindingKey) -> int:
    """Returns 0 for the worst kind. A kind from a newer release ranks as `value`."""
    return _RANKS.get(key.kind, _RANKS["value"])
