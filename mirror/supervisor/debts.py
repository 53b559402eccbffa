"""The copies that workers were handed and have not accounted for. A link's number is its worker's generation."""

from collections import Counter
from collections.abc import Mapping


class Debts:
    def __init__(self) -> None:
        self._owed = Counter[int]()
        self._last_dead = 0

    @property
    def total(self) -> int:
        return max(0, self._owed.total())

    def note(self, handed: Mapping[int, int], settled: Mapping[int, int], dead: int = 0) -> int:
        """Returns how many are lost now. A serving process may report its handing after the worker's death."""
        self._owed.update(handed)
        self._owed.subtract(settled)
        self._last_dead = max(dead, self._last_dead)
        links = [link for link, count in self._owed.items() if link <= self._last_dead and count >= 0]
        return sum(self._owed.pop(link) for link in links)
