"""Tests of a header's name. Names recur, so each is looked at once."""

import re
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_MAX_NAMES, _MAX_LENGTH = 2000, 100


class ByName(dict[str, T], Generic[T]):
    """Gives, for a name in any case, what `compute` gives for it in lower case."""

    def __init__(self, compute: Callable[[str], T]) -> None:
        self._compute = compute

    def __missing__(self, name: str) -> T:
        result = self._compute(name.lower())
        if len(self) >= _MAX_NAMES:
            self.clear()
        if len(name) <= _MAX_LENGTH:
            self[name] = result
        return result


def matching(pattern: str) -> ByName[bool]:
    compiled = re.compile(pattern)
    return ByName(lambda name: bool(compiled.fullmatch(name)))
