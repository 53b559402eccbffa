"""Defines a field: one value in a message, with its place and its position."""

from msgspec import Struct

from redact.model.edits import Codec
from redact.model.places import Steps

# A field's `steps` and the names next to it. The fields at one place in the elements of a list share it.
PlaceKey = tuple[object, ...]
FieldKey = tuple[PlaceKey, int]  # with the field's number at that place; its counterpart in another reply shares it

# A part of a message is the index of a header, or one of these.
REQUEST_TARGET = -1
BODY = -2
FIRST_JSON_VALUE = -3  # the other strings and numbers of the body's `Outline` count down from here


class Field(Struct, eq=False, gc=False):
    """One value in a message: a path segment, a parameter, a cookie, a header, or a value in the body."""

    steps: Steps  # its place; None stands for any element of a list
    names: tuple[str, ...]  # the names that lead to it. For a path segment, the segments before it and then ""
    name: str  # the last of those, if any
    raw: str  # as it is written, with its escapes
    start: int  # of `raw` in the text that it is within
    codec: Codec  # how `raw` is escaped
    within: "int | Field"  # a part of the message, or the field that it is a piece of, such as a URL
    text: str = ""  # `raw` without its escapes
    place_key: PlaceKey = ()
    key: FieldKey = ((), 0)
    cookie: "Field | None" = None  # for a cookie's value, the whole `name=value` with its quotes and escapes

    def __repr__(self) -> str:
        return "<field>"  # it holds raw traffic

    @property
    def is_nested(self) -> bool:
        return isinstance(self.within, Field)

    @property
    def is_referer(self) -> bool:
        return self.steps == ("header", "referer")


Change = tuple[Field, int, int, str]  # a field, the start and the end of a span of its text, and the new text


def place_key_of(steps: Steps, names: tuple[str, ...]) -> PlaceKey:
    """The segments before a path segment may be ids that differ between servers, so only their number counts."""
    return steps, names[-2:] if names and names[-1] else len(names)


def with_keys(fields: list[Field]) -> list[Field]:
    """Sets the keys of these fields, which must be all that a message has at their places."""
    counts: dict[PlaceKey, int] = {}
    for field in fields:
        place_key = field.place_key = field.place_key or place_key_of(field.steps, field.names)
        number = counts.get(place_key, 0)
        counts[place_key] = number + 1
        field.key = (place_key, number)
    return fields
