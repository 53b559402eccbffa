"""Picks the examples that a report shows, and makes them from the samples of a group."""

from bisect import insort
from collections.abc import Callable
from typing import NamedTuple

from mirror.capture.changes import MANY, UNKNOWN
from mirror.capture.record import Change
from mirror.decide.findings import ExampleIndex
from mirror.report import curl
from mirror.report.changes import decode_value
from mirror.report.groups import MAX_EXAMPLES, RecordGroup, Sample, decode_values
from mirror.report.marks import FIRST, RequestMarks
from mirror.report.model import ALL_REAL, Example, Redacted

_NO_CHANGE = ("", "", "")


class Shown(NamedTuple):
    """Says what an example is to show of a sample."""

    example: ExampleIndex
    is_accepted: bool = False
    change: Change = _NO_CHANGE


class PackedExample(NamedTuple):
    """Holds a possible example. The best sort first: those that are not accepted, then those with short targets."""

    is_accepted: bool
    target_length: int
    target: str
    method: str
    id: str
    values: bytes
    position: int
    request: curl.PackedRequest
    request_marks: RequestMarks
    kind: str  # of the difference
    change: Change = _NO_CHANGE  # the one to show, if the difference stands for others that are accepted

    def unpack(self, place: str, marker_header: str) -> Example:
        """Returns the example for an entry at `place`. `marker_header` is empty if the candidate gets none."""
        values = decode_values(self.values)
        expected = values.expected
        actual = values.actual
        at = values.at
        if stored := _stored_form(self.change, values.changes):
            at = stored[0] if stored[0].startswith("$") else place
            expected, actual = map(decode_value, stored[1:])
        elif self.position in values.by_position:
            expected, actual = values.by_position[self.position]
            at = f"element {self.position + 1}"
        marks = values.marks.get(self.position, values.marks[FIRST])
        redacted = Redacted(
            expected=marks.expected.value,
            actual=marks.actual.value,
            place=marks.place.value,
            target=self.request_marks.target.value,
            request=self.request_marks.places,
        )
        return Example(
            id=self.id,
            method=self.method,
            target=self.target,
            expected=expected,
            actual=actual,
            curl=curl.command_for_candidate(self.method, self.target, self.request, marker_header),
            at="" if at == place else at,
            redacted=ALL_REAL if redacted == ALL_REAL else redacted,
        )


def _stored_form(change: Change, stored: list[Change]) -> Change | None:
    """Returns the record's change with both its values, if it has them. A group's may have left some out."""
    if change == _NO_CHANGE:
        return None
    for candidate in stored:
        has_values = {MANY, UNKNOWN}.isdisjoint(candidate[1:])
        if has_values and all(wanted in ("", part) for wanted, part in zip(change, candidate, strict=True)):
            return candidate
    return None


def keep_best(
    best: list[PackedExample], group: RecordGroup, index: ExampleIndex, choose: Callable[[Sample], Shown] | None = None
) -> None:
    """Adds the group's examples of one finding to a sorted list, and cuts it to `MAX_EXAMPLES`."""
    for sample in group.samples:
        shown = choose(sample) if choose else Shown(index)
        example = PackedExample(
            shown.is_accepted,
            sample.target_length,
            sample.target,
            sample.method,
            sample.id,
            sample.values[shown.example.difference],
            shown.example.position,
            sample.request,
            sample.request_marks,
            group.facts.differences[shown.example.difference].kind,
            shown.change,
        )
        if example.values:  # a sample holds no values for a difference that its record excuses
            insort(best, example)
    del best[MAX_EXAMPLES:]
