"""Matches the changes that a user has accepted against findings, their routes, and their items and values."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from mirror.config.accepted import Accepted
from mirror.decide.places import parse_place
from redact.model.places import Place

POSSIBLY_MADE_UP = "~"  # stands before a value that may be a pseudonym

_MAX_SEGMENTS = 32  # as when routes are merged: the rest of a longer path counts as one segment


class CountedChange(NamedTuple):
    """Says what differed in some exchanges. The values are JSON, or else marks that no entry can list."""

    place: str  # the difference's
    item: str  # that place, with the keys of its items where they are known
    old: str
    new: str
    exchanges: int


class RouteNames(NamedTuple):
    """Names an exchange's route. Both names are tried, because what is merged depends on the rest of the traffic."""

    own: str  # the record's
    merged: str = ""  # the one that the report prints
    fixed_segments: frozenset[int] = frozenset()  # the indexes of the segments that no placeholder matches

    def match(self, template: str) -> bool:
        return template == (self.merged or self.own) or covers_route(template, self.own, self.fixed_segments)


class AcceptedChanges:
    """The entries of the accepted file. It remembers which of them have matched."""

    def __init__(self, accepted: Sequence[Accepted]) -> None:
        self._entries: dict[str, list[Accepted]] = defaultdict(list)
        for entry in accepted:
            self._entries[entry.id].append(entry)
        self._used: set[Accepted] = set()
        self._uncompared = {template for entry in accepted for template in entry.routes}

    def __contains__(self, finding_id: str) -> bool:
        """Returns whether the finding is accepted on any route at all."""
        return finding_id in self._entries

    def entries_for(self, finding_id: str, route: RouteNames) -> list[Accepted]:
        return [entry for entry in self._entries.get(finding_id, ()) if any(map(route.match, entry.routes))]

    def reason(self, entries: Sequence[Accepted], change: CountedChange) -> str | None:
        """Returns the user's reason, which may be empty, or None if none of these entries accepts the change."""
        accepting = [entry for entry in entries if _accepts(entry, change)]
        self._used.update(accepting)
        return accepting[0].reason if accepting else None

    def note_compared(self, route: RouteNames) -> None:
        """Notes that whole replies were compared on a route, so that an entry for it had its chance to match."""
        self._uncompared -= {template for template in self._uncompared if route.match(template)}

    def unused(self) -> list[str]:
        """Returns a label for each entry that has never matched, although each of its routes was compared."""
        unmatched = [entry for entries in self._entries.values() for entry in entries if entry not in self._used]
        return [entry.label for entry in unmatched if self._uncompared.isdisjoint(entry.routes)]


def _accepts(entry: Accepted, change: CountedChange) -> bool:
    if entry.at and not any(_covers_item(place, change.item) for place in entry.at):
        return False
    values = ((entry.old, change.old), (entry.new, change.new))
    return all(not listed or value.removeprefix(POSSIBLY_MADE_UP) in listed for listed, value in values)


def _covers_item(place: str, item: str) -> bool:
    if place == item:
        return True
    return not place.startswith("html:") and Place(place, None, None, parse_place(place)).covers(parse_place(item))


class _Route(NamedTuple):
    method: str
    segments: list[str]
    operation: str  # with its `#`, or empty


@lru_cache(maxsize=4096)
def _parse_route(text: str) -> _Route:
    rest, separator, operation = text.partition("#")
    method, _, path = rest.partition(" ")
    return _Route(method, path.split("/", _MAX_SEGMENTS), separator + operation)


def covers_route(template: str, route: str, fixed_segments: frozenset[int]) -> bool:
    """Returns whether a route as a report prints it, or `*`, stands for a record's route."""
    if template == "*":
        return True
    wanted = _parse_route(template)
    actual = _parse_route(route)
    if wanted.method != actual.method or wanted.operation != actual.operation:
        return False
    return len(wanted.segments) == len(actual.segments) and all(
        _covers_segment(wanted.segments[index], segment, index in fixed_segments)
        for index, segment in enumerate(actual.segments)
    )


def _covers_segment(wanted: str, segment: str, is_fixed: bool) -> bool:
    if not wanted.startswith("{"):
        return wanted == segment
    name, _, extension = wanted[1:].partition("}")
    if segment.startswith("{"):
        return extension == segment.partition("}")[2]
    # An id would be a placeholder in the record's route already, so `{id}` covers no literal.
    return name != "id" and not is_fixed and segment.endswith(extension)
