"""One place where two replies disagree. Its values are raw until a record is sealed."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mirror.compare import selectors
from mirror.wire.grpc_status import HTTP_STATUSES
from redact.model.formats.json import Repeated
from redact.model.places import Path, Place, Steps, format_steps, steps_of

MAX_DIFFERENCES = 200  # groups in one comparison; past that, one more difference stands for the rest of the body
_MAX_MARKUP = 100  # of those groups
_MAX_IGNORED = 20  # groups at ignored places, which do not count against the limit
MAX_POSITIONS = 16  # a group keeps a member for each of the first positions that differ, up to this many
POSITION_LIMIT = 256  # it keeps none from this position on
_MAX_ALIKE = 10_000  # further members that a group keeps, to tell which items and values it stands for
MAX_SCOPE = 50  # lines or columns past this one share a scope

_TYPE_NAMES = {type(None): "null", bool: "boolean", int: "number", Decimal: "number", str: "string", list: "array"}


class Aspect(StrEnum):
    """In what way a place differs. That it is noisy in one way does not excuse another."""

    VALUE = "value"
    FORMAT = "format"
    TYPE = "type"
    PRESENCE = "presence"  # of a field, or of all of an array's elements
    MEMBERS = "members"  # an array has as many elements, but other ones
    LENGTH = "length"
    ORDER = "order"
    UNLISTED = "unlisted"  # it stands for more differences than can be listed, and so is never noise


class RawDifference(Struct, gc=False):
    kind: str  # `status`, `removed`, `added`, `type`, `value`, `order` or `markup`
    path: Path  # in the expected reply; for `added`, in the actual one
    actual_path: Path  # in the actual reply
    expected: Any = None
    actual: Any = None
    aspect: Aspect = Aspect.VALUE
    traits: tuple[str, ...] = ()  # facts about the two values: see traits.py
    scope: str = ""  # tells apart values that share a place: a row's columns, a text's lines
    slot: str = ""  # tells apart the numbers and tokens within one text
    chain: str = ""  # an HTML element's selectors, from the root down
    broad_scope: str = ""  # an HTML element's scope, without ids and classes
    position: int | None = None  # among the elements that share its place
    count: int = 1  # how many differences this one stands for
    by_position: tuple["RawDifference", ...] = ()  # of those, one for each of the first positions that differ
    alike: list["RawDifference"] | tuple[()] = ()  # the others that it stands for

    def __repr__(self) -> str:
        return f"<{self.kind} difference>"  # its values and paths are raw traffic

    @property
    def steps(self) -> Steps:
        return selectors.steps(self.chain) if self.path[0] == "html" else steps_of(self.path)

    @property
    def place(self) -> str:
        """The place as reports print it. Finding ids depend on this text."""
        if self.path[0] == "html":
            return selectors.place(self.chain, is_exact=self.aspect in (Aspect.VALUE, Aspect.FORMAT))
        return format_steps(self.steps)

    @property
    def at(self) -> str:
        """Where exactly the value stands, such as `$.items[3].price` or `row 7`. Empty if the place says it all."""
        root, *rest = self.path
        if root == "html":
            return f"html:{self.chain}" if self.chain else ""
        indexes = [step for step in rest if isinstance(step, int)]
        if root == "$":
            exact = "$" + "".join(map(_format_exact_step, rest[1:]))
            if indexes and indexes[0]:
                exact += f" in line {indexes[0] + 1}"
            return "" if exact == self.place else exact
        if indexes and root == "csv":
            return f"row {indexes[0] + 1}"
        if indexes and root == "body":
            return f"line {indexes[0] + 1}"
        return ""

    @property
    def transition(self) -> str:
        """From which status or type to which. It tells one finding from another at the same place."""
        if self.kind == "status":
            return f"{_with_http_status(self.expected)} to {_with_http_status(self.actual)}"
        if self.kind == "type":
            return f"{type_name(self.expected)} to {type_name(self.actual)}"
        return ""


def _with_http_status(status: int | str) -> str:
    """Returns `INTERNAL 500` for gRPC's `INTERNAL`. Whoever reads a transition goes by the number at its end."""
    return f"{status} {HTTP_STATUSES[status]}" if isinstance(status, str) else str(status)


def _format_exact_step(step: str | int) -> str:
    return f"[{step}]" if isinstance(step, int) else format_steps(("$", step)).removeprefix("$")


def type_name(value: object) -> str:
    """Returns JSON's name for the value's type."""
    return "repeated key" if type(value) is Repeated else _TYPE_NAMES.get(type(value), "object")


def group_alike(differences: Iterable[RawDifference], ignored: Sequence[Place]) -> list[RawDifference]:
    """Keeps the first of the differences that are alike, and counts the rest: an array's elements often all differ."""
    first_by_key: dict[object, RawDifference] = {}
    markup_groups = ignored_groups = 0
    for difference in differences:
        steps = difference.steps
        nature = (difference.kind, difference.aspect, difference.traits, difference.transition)
        key = (steps, nature, difference.scope, difference.slot)
        if key in first_by_key:
            _add_member(first_by_key[key], difference)
        elif any(place.covers(steps) for place in ignored):
            if ignored_groups == _MAX_IGNORED:
                continue
            ignored_groups += 1
        else:
            if difference.kind == "markup":
                markup_groups += 1
            if len(first_by_key) - ignored_groups == MAX_DIFFERENCES or markup_groups > _MAX_MARKUP:
                # Markup is compared last, so after a difference in markup only more markup can follow.
                kind = "markup" if difference.kind == "markup" else "value"
                return [*first_by_key.values(), RawDifference(kind, ("body",), ("body",), aspect=Aspect.UNLISTED)]
        _keep_position(first_by_key.setdefault(key, difference), difference)
    return list(first_by_key.values())


def _add_member(first: RawDifference, difference: RawDifference) -> None:
    first.count += difference.count
    if not first.alike:
        first.alike = [difference]
    elif len(first.alike) < _MAX_ALIKE:
        first.alike.append(difference)


def _keep_position(first: RawDifference, difference: RawDifference) -> None:
    position = difference.position
    if difference.aspect != Aspect.VALUE or position is None or position >= POSITION_LIMIT:
        return
    kept = first.by_position
    positions = [element.position or 0 for element in kept]
    if position in positions:
        return
    if len(kept) == MAX_POSITIONS:
        last = max(positions)
        if position > last:
            return
        kept = tuple(element for element in kept if element.position != last)  # each inner array starts again at 0
    first.by_position = (*kept, replace(difference, by_position=()))
