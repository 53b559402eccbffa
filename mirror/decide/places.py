"""Matches the places that a user has configured against the place of a difference."""

from collections.abc import Iterable
from functools import lru_cache

from mirror.capture.record import Difference, Record
from mirror.compare import selectors
from mirror.compare.difference import RawDifference
from redact import RedactedRequest, Request
from redact.model.places import Place, Steps, parse_steps
from redact.model.routes import segments


def matching_places(places: Iterable[Place], record: Record, difference: Difference) -> list[Place]:
    """Returns the places that cover one of the record's differences."""
    request = record.request
    return [place for place in places if applies_to_reply(place, request) and place.covers(steps_of(difference))]


def applies_to_reply(place: Place, request: Request | RedactedRequest) -> bool:
    """Returns whether the place is one in a reply, and on the route of this request."""
    if place.side == "request":
        return False
    return place.route is None or place.applies_to(request.method, segments(request.target))


def steps_of(difference: Difference | RawDifference) -> Steps:
    """Returns the steps to a difference. In a page they come from `at`, since the place is a shortened selector."""
    if difference.place.startswith("html:"):
        return selectors.steps(difference.at.removeprefix("html:"))
    return parse_place(difference.place)


@lru_cache(maxsize=1024)
def parse_place(place: str) -> Steps:
    """Returns the steps of a stored place. One in the syntax of a newer release gets steps that no rule covers."""
    try:
        return parse_steps(place)
    except ValueError:
        return ("",)
