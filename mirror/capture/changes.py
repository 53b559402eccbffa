"""Lists the distinct changes that one difference stands for: which items differed, and from what value to what.

Accepted changes are matched against these. They hold only what redaction left as it was.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from msgspec import json
from msgspec.structs import replace

from mirror.capture.record import Change, Difference
from mirror.compare import traits
from mirror.compare.difference import RawDifference
from mirror.compare.items import values_along
from mirror.compare.quoting import RawAndRedacted, look_up, quote
from redact import holds_pseudonym
from redact.model.filters import KeyTest, format_filter
from redact.model.places import FILTER, Path, format_steps

MAX_DISTINCT = 16  # items, old values or new values at one place
# These stand in a `Change` for an item or a value. Neither is a place or JSON.
MANY = "*"  # there are more than `MAX_DISTINCT` different ones
UNKNOWN = "?"  # it was redacted, is too long, or was not looked at

_MAX_VALUE = 200  # characters
_MAX_KEY = 60
# The members that may say which item an object is, best first. A name is the same on every server, unlike an id.
_KEY_NAMES = ("key", "name", "code", "slug", "sku", "field", "rel", "type", "kind", "label", "id")
_KEY_SPELLINGS = tuple(spelling for name in _KEY_NAMES for spelling in (name, name.title(), name.upper()))
_UNSTEADY = traits.EXPLAINED | {traits.RANDOM, traits.RECENT, traits.MEASURED}
_encode = json.Encoder(decimal_format="number", order="sorted").encode


def _is_unsteady(found_traits: Sequence[str]) -> bool:
    """Tells whether a difference's traits show that its values will not be seen again."""
    return not _UNSTEADY.isdisjoint(found_traits)


def _value_text(value: Any) -> str:
    """Returns a redacted value as JSON, or `UNKNOWN` if a record holds only a part of it."""
    try:
        text = _encode(value).decode()
    except UnicodeError:  # a lone surrogate
        return UNKNOWN
    return text if len(text) <= _MAX_VALUE and "…" not in text else UNKNOWN


def stored_changes(difference: Difference) -> list[Change]:
    """Returns the changes of a record's difference, whether or not it lists them."""
    if difference.changes:
        return difference.changes
    has_no_values = difference.expected is None and difference.actual is None
    if difference.count > 1 or has_no_values or _is_unsteady(difference.traits):
        return [("", UNKNOWN, UNKNOWN)]
    old = UNKNOWN if difference.redacted.get("expected") else _value_text(difference.expected)
    new = UNKNOWN if difference.redacted.get("actual") else _value_text(difference.actual)
    return [("", old, new)]


def join_changes(first: Difference, second: Difference) -> Difference:
    """Returns the first of two differences that count as one, with the changes of both."""
    return replace(first, changes=list(dict.fromkeys([*stored_changes(first), *stored_changes(second)])))


def changes_of(raw: RawDifference, expected: RawAndRedacted, actual: RawAndRedacted) -> list[Change]:
    """Returns nothing where the record's difference says as much itself, or where the changes are not all known."""
    members = [raw, *raw.alike]
    is_in_list = raw.path[0] == "$" and None in raw.steps
    if len(members) != raw.count or (raw.count == 1 and not is_in_list) or not traits.EXPLAINED.isdisjoint(raw.traits):
        return []
    side = actual if raw.kind == "added" else expected
    documents = side[0].body.values if is_in_list else None
    rows = [(_raw_keys(member.path, documents), repr(member.expected), repr(member.actual)) for member in members]
    has_many = [len(set(column)) > MAX_DISTINCT for column in zip(*rows, strict=True)]
    if _is_unsteady(raw.traits):
        has_many[1:] = True, True
    distinct: dict[Hashable, RawDifference] = {}
    for row, member in zip(rows, members, strict=True):
        distinct.setdefault(tuple(cell for cell, many in zip(row, has_many, strict=True) if not many), member)

    many_items, many_old, many_new = has_many
    changes = []
    for member in distinct.values():
        quoted = quote(member, expected, actual)
        plain = quote(member, (expected[0], expected[0]), (actual[0], actual[0]))
        item = _item_place(member.path, quoted, side) if is_in_list else ""
        old = _value_text(quoted.expected) if quoted.expected == plain.expected else UNKNOWN
        new = _value_text(quoted.actual) if quoted.actual == plain.actual else UNKNOWN
        changes.append((MANY if many_items else item, MANY if many_old else old, MANY if many_new else new))
    return list(dict.fromkeys(changes))


def _raw_keys(path: Path, documents: Any) -> Hashable:
    return () if documents is None else tuple(key for _, key in _possible_keys(path, documents))


def _possible_keys(path: Path, documents: Any) -> Iterator[tuple[int, KeyTest]]:
    """Yields the tests that may select each list item on a path, with the index of that item's step in the place."""
    for index, item in enumerate(values_along(path, documents)):
        if index and type(path[index + 1]) is int and isinstance(item, dict):
            for name in _KEY_SPELLINGS:
                is_what_differs = path[index + 2 :] == (name,)
                if type(item.get(name)) in (str, int) and not is_what_differs:
                    yield index, KeyTest((name,), item[name])


def _item_place(path: Path, quoted: RawDifference, side: RawAndRedacted) -> str:
    """Returns the place with a filter for each item that has a readable key, or an empty text if none has."""
    steps = list(quoted.steps)
    for index, key in _possible_keys(path, side[0].body.values):
        text = str(key.literal)
        if index >= len(steps) or steps[index] is not None or not (0 < len(text) <= _MAX_KEY and text.isprintable()):
            continue
        _, stored = look_up((*path[: index + 2], *key.names), *side)
        if stored == key.literal and not holds_pseudonym(text):
            steps[index] = FILTER + format_filter([key])
    return "" if tuple(steps) == quoted.steps else format_steps(steps)
