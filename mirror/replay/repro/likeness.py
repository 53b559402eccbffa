"""Tells whether a new reply has the same data as a stored one, apart from ids, times and what redaction replaced."""

from mirror.compare import traits
from mirror.decide.places import parse_place
from redact import Response, holds_pseudonym
from redact.model.names import words
from redact.model.places import ANY

_MAX_VALUES = 20_000  # of one reply


def is_alike_at(place: str, stored: Response, new: Response) -> bool:
    """A body that is not JSON is alike only if it is equal."""
    if place.startswith("header."):
        name = place.removeprefix("header.")
        return _is_alike(_header_values(stored, name), _header_values(new, name), name)
    if stored.document.json is None or new.document.json is None:
        return (stored.body or b"") == (new.body or b"")
    place = place if place.startswith("$") else "$"
    return _is_alike(values_at(place, stored), values_at(place, new), parse_place(place)[-1] or "")


def values_at(place: str, reply: Response) -> list[object]:
    """Returns the values at a place in a JSON body."""
    values: list[object] = [reply.document.json]
    for step in parse_place(place)[1:]:
        values = [child for value in values for child in _children(value, step)]
    return values


def _children(value: object, step: str | None) -> list[object]:
    if isinstance(value, list):
        return value
    if not isinstance(value, dict):
        return []
    return [value[step]] if step in value else list(value.values()) if step == ANY else []


def _header_values(reply: Response, name: str) -> list[object]:
    return [value for other, value in reply.headers if other.lower() == name]


def _is_alike(stored: object, new: object, name: str) -> bool:
    pending = [(stored, new, name)]
    for stored_value, new_value, value_name in pending:  # the list grows, breadth first
        if type(stored_value) is not type(new_value) or len(pending) > _MAX_VALUES:
            return False
        if isinstance(stored_value, dict) and isinstance(new_value, dict):
            if stored_value.keys() != new_value.keys():
                return False
            pending += [(child, new_value[key], key) for key, child in stored_value.items()]
        elif isinstance(stored_value, list) and isinstance(new_value, list):
            if len(stored_value) != len(new_value):
                return False
            pending += [(*pair, value_name) for pair in zip(stored_value, new_value, strict=True)]
        elif stored_value != new_value and not _differs_by_server(stored_value, value_name):
            return False
    return True


def _differs_by_server(stored: object, name: str) -> bool:
    if not {"id", "ids"}.isdisjoint(words(name)) or traits.instant(stored) is not None:
        return True
    if not isinstance(stored, str) or stored.replace(".", "").isdecimal():
        return False
    return holds_pseudonym(stored) or not stored.replace("_", "").isalpha()  # A single word may be a state.
