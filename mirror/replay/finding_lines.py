"""Names the changed lines that a finding's requests reach, the likeliest cause first."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from statistics import fmean

from mirror.capture.manifest import ChangedLine
from mirror.replay.code.change import Change
from mirror.replay.ranking.population import RequestGroup

_MAX_LINES = 5  # for one finding
_MAX_CANDIDATES = 100  # changes that are weighed for one finding
_MAX_SAMPLE = 300  # compared groups of requests that each is weighed against
_MIN_GUESS = 0.3  # the rating from which a change is named without an index
_FIELD_NAME_RATING = 0.5  # added for a change whose code names the field that differs
_FIELD_NAME = re.compile(r"([A-Za-z_][\w-]{2,})\W*\Z")  # at the end of a place


class FindingLines:
    """A change is likelier if its code names the field that differs, and if few other requests reach it."""

    def __init__(
        self,
        changes: Sequence[Change],
        compared: Sequence[RequestGroup],
        reaches: Callable[[Change, RequestGroup], bool],
        probably_reaches: Callable[[Change, RequestGroup], float],
    ) -> None:
        """`reaches` goes by the index and the user's map. `probably_reaches` rates the other changes, from 0 to 1."""
        self._changes = [change for change in changes if change.lines and not change.is_test_or_doc]
        self._sample = compared[:: len(compared) // _MAX_SAMPLE + 1]
        self._reaches = reaches
        self._probably_reaches = cache(probably_reaches)
        self._breadth = cache(self._count_reaching)

    def of(self, place: str, groups: Sequence[RequestGroup]) -> list[ChangedLine]:
        """`groups` hold the finding's example requests. Returns the changes that most of them reach, or one guess."""
        field = _FIELD_NAME.search(place) if place not in ("body", "status") else None

        def names_field(change: Change) -> bool:
            return field is not None and field[1].lower() in change.text.lower()

        counts = {change: sum(self._reaches(change, group) for group in groups) for change in self._changes}
        most = max(counts.values(), default=0)
        if not most:
            return self._guess(groups, names_field) if groups else []
        candidates = [change for change, count in counts.items() if count == most][:_MAX_CANDIDATES]
        candidates.sort(key=lambda change: (not names_field(change), self._breadth(change)))
        lines = dict.fromkeys(ChangedLine(change.path, change.lines[0]) for change in candidates)
        return list(lines)[:_MAX_LINES]

    def _guess(self, groups: Sequence[RequestGroup], names_field: Callable[[Change], bool]) -> list[ChangedLine]:
        def rating(change: Change) -> float:
            reach = fmean(self._probably_reaches(change, group) for group in groups)
            return reach + (_FIELD_NAME_RATING if names_field(change) else 0)

        candidates = [change for change in self._changes if not change.is_traced][:_MAX_CANDIDATES]
        best = max(candidates, key=rating, default=None)
        if best is None or (len(candidates) > 1 and rating(best) < _MIN_GUESS):
            return []
        return [ChangedLine(best.path, best.lines[0], is_guess=True)]

    def _count_reaching(self, change: Change) -> int:
        return sum(self._reaches(change, group) for group in self._sample)
