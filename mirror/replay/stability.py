"""Says when random draws have stopped showing anything new."""

from collections.abc import Hashable, Iterable

_MAX_KNOWN = 100_000  # findings; past these, no run is stable


class Stability:
    """It goes by the order of sending, and is asked only with nothing in flight, so timing cannot change its answer."""

    def __init__(self, needed: int) -> None:
        self._needed = needed
        self._first: dict[Hashable, int] = {}
        self._compared: list[int] = []  # draws
        self._to_go = needed

    def note_draw(self) -> bool:
        """Whether it is time to ask."""
        self._to_go -= 1
        return self._needed > 0 and self._to_go <= 0

    def note_result(self, position: int, findings: Iterable[Hashable], is_compared_draw: bool) -> None:
        for each in findings:
            if each in self._first or len(self._first) < _MAX_KNOWN:
                self._first[each] = min(position, self._first.get(each, position))
        self._compared += [position] * is_compared_draw

    @property
    def quiet(self) -> int:
        last = max(self._first.values(), default=-1)
        return sum(position > last for position in self._compared) * (len(self._first) < _MAX_KNOWN)

    def is_stable(self) -> bool:
        self._to_go = self._needed - self.quiet
        return self._to_go <= 0
