"""When each canary began. Successive ones share a URL, so only their controller can tell them apart."""

import time
from collections.abc import Callable

_MAX_ASKERS = 64  # the one that asked longest ago is forgotten
_QUIET = 5.0  # seconds without a failure, after which an outage may be over


class Canaries:
    """Nothing here deletes evidence: a start only narrows what is judged."""

    def __init__(self, on_start: Callable[[], object]) -> None:
        self._failed = 0.0  # when the candidate was last out of reach
        self._is_back = False
        self._on_start = on_start
        self._current: dict[str, tuple[str, float]] = {}  # by asker: its canary, and when that began

    @property
    def starts(self) -> tuple[float, ...]:
        return tuple(sorted(start for _, start in self._current.values()))

    @property
    def latest(self) -> float:
        return max(self.starts, default=0)

    @property
    def last_return(self) -> float:
        """When the candidate's last outage ended. 0 while one goes on."""
        return self._failed * (self._is_back or time.time() - self._failed > _QUIET)

    def note_reach(self, has_failed: bool, has_answered: bool) -> None:
        """Both at once are taken for a return. If an outage began instead, the next failure says so."""
        if has_failed:
            self._failed = time.time()
        if has_failed or has_answered:
            self._is_back = has_answered

    def start(self, asker: str, canary: str) -> float:
        return self._note(asker, canary, time.time())

    def start_of(self, asker: str, canary: str, first_began: float | None = None) -> float:
        """A canary begins when it is first named. `first_began` is for an asker's very first."""
        known, start = self._current.get(asker, (None, 0))
        if known == canary:
            self._current[asker] = self._current.pop(asker)
            return start
        return self._note(asker, canary, first_began if known is None and first_began is not None else time.time())

    def _note(self, asker: str, canary: str, start: float) -> float:
        self._current.pop(asker, None)
        self._current[asker] = canary, start
        if len(self._current) > _MAX_ASKERS:
            del self._current[next(iter(self._current))]
        self._on_start()
        return start
