"""Groups differences into findings. Every cap keeps the smallest keys, so the order of records does not matter."""

import hashlib
from typing import TypeVar

from mirror.capture.record import Difference, Record, encode
from mirror.report.model import Example, Finding

T = TypeVar("T")

MAX_FINDINGS = 1000
_MAX_ROUTES = 20
_MAX_EXAMPLES = 3

# The worst comes first.
ACTIONS = {
    "status": "investigate now",
    "error": "check that the candidate is up, and look at its log",
    "timeout": "profile the changed path",
    "decision": "check that this many outcomes should flip",
    "removed": "review this request: clients may rely on what is gone",
    "type": "review this request: clients may rely on the type",
    "value": "review this request",
    "format": "fix the serializer",
    "added": "review this request",
    "wording": "check that no client matches on the text",
}


def keep_smallest(items: dict[str, T], limit: int) -> bool:
    """Drop the largest key if there is one too many, and say so."""
    if len(items) > limit:
        del items[max(items)]
        return True
    return False


class _Group:
    def __init__(self, difference: Difference) -> None:
        self.first = difference
        self.count = 0
        self.routes: dict[str, None] = {}
        self.examples: dict[str, Example] = {}


class Findings:
    def __init__(self) -> None:
        self._groups: dict[str, _Group] = {}
        self.capped = False

    def add(self, record: Record, differences: list[Difference]) -> None:
        for identity, difference in {_identity(each): each for each in reversed(differences)}.items():
            group = self._groups.setdefault(identity, _Group(difference))
            group.count += 1
            group.routes[record.route] = None
            example = Example(
                record.id, record.request.method, record.request.target, difference.expected, difference.actual
            )
            group.examples[f"{example.target}\0{encode(example)!r}"] = example
            keep_smallest(group.routes, _MAX_ROUTES)
            keep_smallest(group.examples, _MAX_EXAMPLES)
            self.capped |= keep_smallest(self._groups, MAX_FINDINGS)

    def ranked(self) -> list[Finding]:
        findings = [
            Finding(
                identity,
                group.first.kind,
                group.first.place,
                group.first.transition,
                sorted(group.routes),
                group.count,
                ACTIONS.get(group.first.kind, ACTIONS["value"]),
                [group.examples[key] for key in sorted(group.examples)],
            )
            for identity, group in self._groups.items()
        ]
        rank = {kind: at for at, kind in enumerate(ACTIONS)}
        return sorted(findings, key=lambda each: (rank.get(each.kind, rank["value"]), -each.count, each.place, each.id))


def _identity(difference: Difference) -> str:
    return "f_" + hashlib.sha256(encode([difference.kind, difference.place, difference.transition])).hexdigest()[:12]
