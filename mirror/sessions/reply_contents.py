"""Tells where a reply holds data, so that a target which lacks production's data can be told from one that has it."""

from collections import Counter
from typing import Any

from mirror.sessions import names
from mirror.sessions.fields import Fields
from redact import Response, holds_pseudonym
from redact.model.places import ANY, Steps

_MAX_VALUES = 20_000  # of one reply


def filled_places(reply: Response) -> Counter[Steps]:
    """Counts the values at each place in the body, other than those that are empty, null, false or a whole zero."""
    document = reply.document.json
    if document is None:
        return Counter(field.steps for field in Fields(reply).body if field.text)
    counts = Counter[Steps]()
    pending: list[tuple[Steps, Any]] = [(("$",), document)]
    for steps, value in pending:  # the list grows, breadth first
        if isinstance(value, dict | list):
            if len(pending) < _MAX_VALUES:
                pending += [((*steps, step), child) for step, child in _children(value)]
        elif value or not (value is None or isinstance(value, str | int)):
            counts[steps] += 1
    return counts


def lacks_data(reply: Response, recorded: Response) -> bool:
    """Tells whether the reply has another status than the recorded one, or nothing at a place where that has data."""
    if reply.status != recorded.status:
        return True
    return reply.body != recorded.body and not filled_places(recorded).keys() <= filled_places(reply).keys()


def _children(container: dict[str, Any] | list[Any]) -> list[tuple[Any, Any]]:
    """A key that is an id or a pseudonym may differ on each server, so all of those count as one."""
    if isinstance(container, list):
        return [(None, element) for element in container]
    return [
        (ANY if names.looks_like_an_id(key) or holds_pseudonym(key) else key, child) for key, child in container.items()
    ]
