"""Names the changed lines that a finding's requests reach, the likeliest cause first."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from mirror.capture.manifest import ChangedLine
from mirror.replay.code.change import Change
from mirror.replay.ranking.population import RequestGroup

MAX_LINES = 5  # for one finding
_MAX_CANDIDATES = 200  # changes that are weighed for one finding
_MAX_SAMPLE = 300  # compared groups of requests that each is weighed against
_FIELD_NAME = re.compile(r"([A-Za-z_][\w-]{2,})\W*\Z")  # at the end of a place


class FindingLines:
    """A change is likelier if its code names the field that differs, and if few other requests reach it."""

    def __init__(
        self,
        changes: Sequence[Change],
        compared: Sequence[RequestGroup],
        reaches: Callable[[RequestGroup, Change], bool],
    ) -> None:
        self._changes = [change for change in changes if change.lines and not change.is_test_or_doc]
        self._sample = compared[:: len(compared) // _MAX_SAMPLE + 1]
        self._reaches = reaches
        self._breadth = cache(self._count_reaching)

    def of(self, place: str, groups: Sequence[RequestGroup]) -> list[ChangedLine]:
        """`groups` hold the finding's example requests. Returns the changes that most of them reach."""
        counts = {change: sum(self._reaches(group, change) for group in groups) for change in self._changes}
        most = max(counts.values(), default=0)
        candidates = [change for change, count in counts.items() if count == most > 0][:_MAX_CANDIDATES]
        field = _FIELD_NAME.search(place) if place != "body" else None
        name = field[1].lower() if field else None
        candidates.sort(key=lambda change: (not (name and name in change.text.lower()), self._breadth(change)))
        lines = dict.fromkeys(ChangedLine(change.path, change.lines[0]) for change in candidates)
        return list(lines)[:MAX_LINES]

    def _count_reaching(self, change: Change) -> int:
        return sum(self._reaches(group, change) for group in self._sample)
