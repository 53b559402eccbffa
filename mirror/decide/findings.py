"""Says which finding a difference belongs to, and gives each finding its id."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from mirror.capture.record import encode
from mirror.compare.difference import Aspect
from mirror.decide.facts import DifferenceKey
from mirror.decide.places import parse_place
from redact.model.places import ANY, format_steps

# An exchange whose findings are all of these kinds counts as reworded, and not as changed.
REWORDINGS = frozenset({"wording", "markup"})

# For each kind, how many fields of one object must change alike to become one finding.
_MIN_SIBLINGS = {"removed": 4, "added": 4, "type": 8, "format": 8, "value": 12}
_LINE_EDITS = ("value", "removed", "added", "order")


class FindingKey(NamedTuple):
    """Identifies a finding. Its id is a hash of these fields, and users keep ids in files, so they must not change."""

    kind: str
    place: str
    transition: str = ""


class ExampleIndex(NamedTuple):
    """Points to the values in an exchange that show a finding."""

    difference: int  # an index into the exchange's differences
    position: int = -1  # the array element; -1 for the first that differs
    others: tuple[int, ...] = ()  # the indexes of the further differences that belong to the finding

    @property
    def differences(self) -> tuple[int, ...]:
        return self.difference, *self.others

    def joined_with(self, examples: Iterable["ExampleIndex"]) -> "ExampleIndex":
        indexes = {index for example in (self, *examples) for index in example.differences}
        return self._replace(others=tuple(sorted(indexes - {self.difference})))


@lru_cache(maxsize=1024)
def finding_id(key: FindingKey) -> str:
    return "f_" + hashlib.sha256(encode(key)).hexdigest()[:12]


def finding_key(difference: DifferenceKey, learned_kind: str = "") -> FindingKey:
    """Returns the finding for a difference that counts. `learned_kind` is the kind that the run's evidence gives it."""
    if difference.kind == "markup":
        return FindingKey("markup", "html:*")
    if learned_kind and difference.kind != "wording":
        return FindingKey(learned_kind, difference.place)
    return FindingKey(difference.kind, difference.place, difference.transition)


def parent_of(key: FindingKey) -> FindingKey | None:
    """Returns the wider finding that one in a page may be listed under.

    New templates change many places, which would otherwise crowd out every other finding.
    """
    if key.place.startswith("html:") and key.kind not in ("markup", "decision"):
        return FindingKey(key.kind, "html:*", "many places")
    return None


def join_related(
    findings: dict[FindingKey, ExampleIndex], differences: Sequence[DifferenceKey]
) -> dict[FindingKey, ExampleIndex]:
    """Returns the findings of one exchange, with those that are one change joined."""
    joined = dict(findings)
    _join_line_edits(joined)
    if len(joined) >= min(_MIN_SIBLINGS.values()):
        _join_sibling_fields(joined, differences)
    return joined


def _join_line_edits(findings: dict[FindingKey, ExampleIndex]) -> None:
    """Makes one changed text of lines that were added, removed and changed."""
    edits = [key for key in findings if key.place == "body" and key.kind in _LINE_EDITS]
    if len(edits) > 1:
        example = findings[max(edits)]  # a changed line if there is one, as `value` sorts last
        findings[FindingKey("value", "body")] = example.joined_with([findings.pop(key) for key in edits])


def _join_sibling_fields(findings: dict[FindingKey, ExampleIndex], differences: Sequence[DifferenceKey]) -> None:
    """Makes one finding of many fields of one object that changed alike."""
    siblings: dict[FindingKey, list[FindingKey]] = defaultdict(list)
    for key, example in findings.items():
        steps = parse_place(key.place)
        is_field = steps[0] in ("$", "xml", "csv") and len(steps) > 1 and steps[-1] not in (None, ANY)
        is_list_change = differences[example.difference].aspect in (Aspect.MEMBERS, Aspect.LENGTH)
        if is_field and key.kind in _MIN_SIBLINGS and not is_list_change:
            siblings[key._replace(place=format_steps((*steps[:-1], ANY)))].append(key)
    for joined, keys in siblings.items():
        if len(keys) < _MIN_SIBLINGS[joined.kind]:
            continue
        if joined.kind == "removed":  # with the names in the id, accepting these removals accepts no further one
            names = sorted(str(parse_place(key.place)[-1]) for key in keys)
            joined = joined._replace(transition=", ".join(names))
        examples = [findings.pop(key) for key in {*keys, joined} if key in findings]
        findings[joined] = min(examples).joined_with(examples)
