"""Picks the examples that a report shows, and makes them from the samples of a group."""

from bisect import insort
from collections.abc import Callable
from typing import NamedTuple

from mirror.decide.findings import ExampleIndex
from mirror.report import curl
from mirror.report.groups import MAX_EXAMPLES, RecordGroup, Sample, decode_values
from mirror.report.marks import FIRST, RequestMarks
from mirror.report.model import ALL_REAL, Example, Redacted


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

    def unpack(self, place: str, marker_header: str) -> Example:
        """Returns the example for an entry at `place`. `marker_header` is empty if the candidate gets none."""
        values = decode_values(self.values)
        expected = values.expected
        actual = values.actual
        at = values.at
        if self.position in values.by_position:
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


def keep_best(
    best: list[PackedExample],
    group: RecordGroup,
    index: ExampleIndex,
    is_accepted: Callable[[Sample], bool] = lambda _: False,
) -> None:
    """Adds the group's examples of one difference to a sorted list, and cuts it to `MAX_EXAMPLES`."""
    for sample in group.samples:
        example = PackedExample(
            is_accepted(sample),
            sample.target_length,
            sample.target,
            sample.method,
            sample.id,
            sample.values[index.difference],
            index.position,
            sample.request,
            sample.request_marks,
            group.facts.differences[index.difference].kind,
        )
        if example.values:  # a sample holds no values for a difference that its record excuses
            insort(best, example)
    del best[MAX_EXAMPLES:]
