"""Groups differences into findings, and noise by its place."""

from bisect import insort
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from mirror.report import curl
from mirror.report.cohorts import MAX_EXAMPLES, Cohort
from mirror.report.judgement import Cause, Shown, identity
from mirror.report.model import REWORDINGS, Acceptance, Example, Finding, Noise
from mirror.report.smallest import Smallest

MAX_FINDINGS = 1000
_MAX_GROUPS = 4000  # among which the listed ones are chosen
_MAX_ROUTES = 1000  # of a finding
_MAX_APART = 6  # findings in pages; with more, those of one kind are listed as one
_MAX_NOISE = 1000  # places
_MAX_NOISE_ROUTES = 20

# The worst comes first.
ACTIONS = {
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
_MANY = "many places"
_RANKS = {kind: rank for rank, kind in enumerate(ACTIONS)}
_decode_values = msgspec.json.Decoder(tuple[Any, Any, str, dict[int, tuple[Any, Any]]], float_hook=Decimal).decode


class _Sample(NamedTuple):
    is_accepted: bool
    size: int
    target: str
    method: str
    id: str
    values: bytes
    position: int
    sent: curl.Sent


@dataclass(slots=True)
class _Group:
    count: int = 0
    accepted: int = 0
    routes: Smallest[str, Counter[bool]] = field(default_factory=lambda: Smallest(_MAX_ROUTES, Counter))
    reasons: set[str] = field(default_factory=set)
    shown: list[_Sample] = field(default_factory=list)
    whole: Cause | None = None


def whole_of(cause: Cause) -> Cause | None:
    """What it may be a part of. New templates change many places, which would crowd out every other finding."""
    is_part = cause.place.startswith("html:") and cause.kind not in ("markup", "decision")
    return Cause(cause.kind, "html:*", _MANY) if is_part else None


class Findings:
    def __init__(self, marker: str) -> None:
        self._marker = marker
        self._groups = Smallest[Cause, _Group](_MAX_GROUPS, _Group, lambda cause: (_rank(cause), identity(cause)))

    @property
    def is_capped(self) -> bool:
        return len(self._groups.kept()) > MAX_FINDINGS

    def add(
        self, cause: Cause, route: str, cohort: Cohort, at: Shown, reason: str | None, whole: Cause | None = None
    ) -> None:
        """`reason` is the user's, if it is accepted on this route."""
        group, is_accepted = self._groups.at(cause), reason is not None
        group.count += cohort.count
        group.whole = whole
        group.routes.at(route)[is_accepted] += cohort.count
        if reason is not None:
            group.accepted += cohort.count
            group.reasons.add(reason)
        for each in cohort.samples:
            insort(
                group.shown,
                _Sample(
                    is_accepted,
                    each.size,
                    each.target,
                    each.method,
                    each.id,
                    each.values[at.mark],
                    at.position,
                    each.sent,
                ),
            )
        del group.shown[MAX_EXAMPLES:]

    def ranked(self) -> list[Finding]:
        groups = self._groups.kept()

        def rank(cause: Cause) -> tuple[bool, bool, int, int, Cause]:
            group = groups[cause]
            return group.accepted == group.count, cause.kind in REWORDINGS, _rank(cause), -group.count, cause

        ranked = sorted(groups, key=rank)[:MAX_FINDINGS]
        findings = {cause: self._finding(cause, groups[cause]) for cause in ranked}
        parts = defaultdict(list)
        for cause in ranked:
            if (whole := groups[cause].whole) and whole in findings:
                parts[whole].append(cause)
        is_crowded = sum(map(len, parts.values())) > _MAX_APART
        for whole, own in parts.items():
            if groups[whole].accepted or (is_crowded and len(own) > 1):
                findings[whole].parts = [findings.pop(cause) for cause in own]
                findings[whole].examples = [part.examples[0] for part in findings[whole].parts[:MAX_EXAMPLES]]
            else:
                del findings[whole]
        return list(findings.values())

    def _finding(self, cause: Cause, group: _Group) -> Finding:
        counts = group.routes.kept()
        routes = sorted(counts, key=lambda route: (not counts[route][False], -counts[route].total(), route))
        reason = "; ".join(sorted(group.reasons - {""}))
        accepted = Acceptance(group.accepted, [route for route in routes if not counts[route][False]], reason)
        action = ACTIONS.get(cause.kind, ACTIONS["value"])
        examples = [self._example(cause, each) for each in group.shown]
        return Finding(
            identity(cause), *cause, routes, group.count, action, examples, accepted if group.accepted else None
        )

    def _example(self, cause: Cause, shown: _Sample) -> Example:
        expected, actual, at, positions = _decode_values(shown.values)
        if shown.position in positions:
            (expected, actual), at = positions[shown.position], f"element {shown.position + 1}"
        command = curl.command(shown.method, shown.target, shown.sent, self._marker)
        return Example(shown.id, shown.method, shown.target, expected, actual, command, at * (at != cause.place))


def _rank(cause: Cause) -> int:
    return _RANKS.get(cause.kind, _RANKS["value"])


@dataclass(slots=True)
class _Noisy:
    count: int = 0
    routes: Smallest[str, None] = field(default_factory=lambda: Smallest(_MAX_NOISE_ROUTES, lambda: None))


class NoisyPlaces:
    def __init__(self) -> None:
        self._places = Smallest[tuple[str, str], _Noisy](_MAX_NOISE, _Noisy)

    def add(self, place: str, why: str, route: str, count: int) -> None:
        noisy = self._places.at((place, why))
        noisy.count += count
        noisy.routes.at(route)

    def listed(self) -> list[Noise]:
        places = self._places.kept()
        return [Noise(*key, sorted(places[key].routes.kept()), places[key].count) for key in sorted(places)]
