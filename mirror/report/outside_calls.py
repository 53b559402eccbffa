"""Puts into a report the outbound calls that came outside any open request."""

from collections.abc import Iterator, Sequence

from mirror.decide.facts import Cause
from mirror.outside_calls import OTHER_CALLS, OutsideCalls
from mirror.report.formats.phrases import list_first
from mirror.report.model import UnsettledPlace
from mirror.report.unsettled import ACTIONS_BY_CAUSE, Step

_NO_REQUEST = "no route"  # in place of a route
_MAX_NAMED = 3


def unsettled_row(entry: OutsideCalls, cause: Cause) -> UnsettledPlace:
    rule = [] if entry.place == OTHER_CALLS else [entry.place]
    return UnsettledPlace(entry.place, cause, [_NO_REQUEST], entry.calls, Step.RULE, ACTIONS_BY_CAUSE[cause], rule)


def notes_on_outside_calls(entries: Sequence[OutsideCalls]) -> Iterator[str]:
    if late := _places_of_production(entries, is_late=True):
        yield f"Production made calls too long after its reply to be compared: {late}. Raise outbound.linger."
    if unowned := _places_of_production(entries, is_late=False):
        yield f"Production made calls outside any request, which are not compared: {unowned}."


def _places_of_production(entries: Sequence[OutsideCalls], is_late: bool) -> str:
    places = {entry.place for entry in entries if entry.server == "primary" and entry.is_late == is_late}
    return list_first(sorted(places), _MAX_NAMED) if places else ""
