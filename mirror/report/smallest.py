"""A bounded dictionary whose content does not depend on the order in which it was filled."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Smallest(Generic[K, V]):
    """Keeps the smallest keys. One that stays has never been evicted, so its value is whole."""

    def __init__(self, limit: int, make: Callable[[], V], rank: Callable[[K], Any] = lambda key: key) -> None:
        self._limit, self._make, self._rank = limit, make, rank
        self._items: dict[K, V] = {}
        self._largest: Any = None
        self.is_capped = False

    def at(self, key: K) -> V:
        """For a key that is not kept, a value that is thrown away."""
        if key in self._items:
            return self._items[key]
        if len(self._items) >= self._limit * 3 // 2:
            self._prune()
        value = self._make()
        if not self.is_capped or self._rank(key) < self._largest:
            self._items[key] = value
        return value

    def kept(self) -> dict[K, V]:
        self._prune()
        return self._items

    def _prune(self) -> None:
        if len(self._items) > self._limit:
            keys = sorted(self._items, key=self._rank)[: self._limit]
            self._items = {key: self._items[key] for key in keys}
            self._largest, self.is_capped = self._rank(keys[-1]), True
