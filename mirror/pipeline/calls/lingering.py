"""Holds the jobs that have their replies, until the calls that follow a reply have had time to come."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from typing import Generic

from mirror.pipeline.schedule import J

# Past either limit, the oldest job that has had its linger waits no longer.
_MAX_WAITING = 500
_MAX_WAITING_BYTES = 4 * 1024 * 1024  # of production's exchanges; parsed and with the answers, they are ten times that


class Lingering(Generic[J]):
    """A job gets the whole linger, and then waits for late calls for as long as there is room."""

    def __init__(self, on_end: Callable[[J], None]) -> None:
        self._on_end = on_end
        self._lingering: dict[J, asyncio.TimerHandle] = {}
        self._waiting = OrderedDict[J, asyncio.TimerHandle]()
        self._waiting_bytes = 0
        self._one_ended = asyncio.Event()

    def add(self, job: J, linger: float) -> None:
        self._lingering[job] = asyncio.get_running_loop().call_later(linger, self._wait, job, job.late_wait - linger)

    async def wait_until_empty(self) -> None:
        while self._lingering or self._waiting:
            self._one_ended.clear()
            await self._one_ended.wait()

    def take_all(self) -> list[J]:
        """Ends the jobs that have had their linger. Returns the others, and forgets them."""
        timers, self._lingering = self._lingering, {}
        for timer in timers.values():
            timer.cancel()
        for job in list(self._waiting):
            self._end(job)
        return list(timers)

    def _wait(self, job: J, seconds: float) -> None:
        del self._lingering[job]
        self._waiting[job] = asyncio.get_running_loop().call_later(seconds, self._end, job)
        self._waiting_bytes += job.size
        while len(self._waiting) > _MAX_WAITING or self._waiting_bytes > _MAX_WAITING_BYTES:
            self._end(next(iter(self._waiting)))

    def _end(self, job: J) -> None:
        self._waiting.pop(job).cancel()
        self._waiting_bytes -= job.size
        self._one_ended.set()
        job.close_calls()
        self._on_end(job)
