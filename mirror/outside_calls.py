"""Defines how a run counts the outbound calls that are in no record, because they came outside any open request."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from mirror.route_counts import Seconds

_MAX_KINDS = 200  # for each server
OTHER_CALLS = "call *"  # in place of the calls for which there was no room

Server = Literal["primary", "candidate", "baseline"]


class OutsideCalls(NamedTuple):
    """Counts one server's calls of one kind."""

    server: Server
    place: str  # such as `call POST api.example.com:443/v1/charges`
    is_late: bool  # they name a request that was closed already; the others may be a background job's
    is_write: bool  # no cache can explain them, and `compare.ignore` did not name them
    calls: int
    first: Seconds
    last: Seconds


def add_up(entries: Iterable[OutsideCalls]) -> list[OutsideCalls]:
    """Joins the entries that are alike. Past the limit, those whose places sort last lose their places."""
    sums: dict[tuple[str, str, bool, bool], OutsideCalls] = {}
    places: dict[str, set[str]] = {}
    for entry in sorted(entries):
        named = places.setdefault(entry.server, set())
        if len(named) < _MAX_KINDS and entry.place != OTHER_CALLS:
            named.add(entry.place)
        place = entry.place if entry.place in named else OTHER_CALLS
        key = (entry.server, place, entry.is_late, entry.is_write)
        known = sums.get(key) or entry._replace(place=place, calls=0)
        sums[key] = known._replace(
            calls=known.calls + entry.calls, first=min(known.first, entry.first), last=max(known.last, entry.last)
        )
    return list(sums.values())
