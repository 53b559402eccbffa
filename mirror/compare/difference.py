"""One place where two replies disagree. Its values are raw until a record is sealed."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from redact.places import Steps

_TYPES = {type(None): "null", bool: "boolean", int: "number", Decimal: "number", str: "string", list: "array"}


@dataclass(frozen=True, slots=True, repr=False)
class RawDifference:
    kind: str  # `status`, `removed`, `added`, `type` or `value`
    path: tuple[str | int, ...]  # a root, then names and arrays' indexes
    expected: Any = None
    actual: Any = None
    traits: tuple[str, ...] = ()

    @property
    def steps(self) -> Steps:
        return tuple(None if isinstance(step, int) else step for step in self.path)


def type_name(value: object) -> str:
    return _TYPES.get(type(value), "object")


def transition(kind: str, expected: Any, actual: Any) -> str:
    """What tells one finding from another at the same place."""
    if kind == "status":
        return f"{expected} to {actual}"
    return f"{type_name(expected)} to {type_name(actual)}" if kind == "type" else ""
