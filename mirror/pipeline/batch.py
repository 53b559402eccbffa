"""Gathers work for a moment, so that it is done back to back.

The code of all phases together does not fit into the CPU's caches. So a phase takes much less time for a job if it has
just run for another one.
"""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

# These keep the event loop from standing still for long.
MAX_ITEMS = 32
MAX_BYTES = 192 * 1024


class Batch(Generic[T]):
    """Hands its items to `process` in their order, once it is full or `delay` seconds after the first."""

    def __init__(self, delay: float, process: Callable[[list[T]], None]) -> None:
        self._delay = delay
        self._process = process
        self._items: list[T] = []
        self._bytes = 0
        self._timer: asyncio.TimerHandle | None = None

    def add(self, item: T, size: int) -> None:
        self._items.append(item)
        self._bytes += size
        if len(self._items) >= MAX_ITEMS or self._bytes >= MAX_BYTES or not self._delay:
            self.flush()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(self._delay, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        items, self._items = self._items, []
        self._bytes = 0
        self._process(items)
