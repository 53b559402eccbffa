"""Sends requests to the targets in the order given: reads side by side, each write alone."""

import asyncio
from collections.abc import Callable

from mirror.capture.sealing import Answers
from mirror.config.settings import Settings
from mirror.shadow.target import Target
from redact import Request


class Sender:
    """For one caller, which awaits `turn` before each `send`."""

    def __init__(self, settings: Settings, concurrency: int) -> None:
        wanted = [target for target in (settings.candidate, settings.baseline) if target.url]
        self._targets = [Target(target, settings.proxy.marker_header, settings.proxy.copy_limit) for target in wanted]
        self._concurrency = concurrency
        self._in_flight: set[asyncio.Task[Answers]] = set()
        self._writing = False
        self._one_ended = asyncio.Event()

    async def turn(self, is_write: bool) -> None:
        while self._in_flight and (is_write or self._writing or len(self._in_flight) >= self._concurrency):
            self._one_ended.clear()
            await self._one_ended.wait()

    def send(
        self, request: Request, is_write: bool, took: float, on_end: Callable[[asyncio.Task[Answers]], None]
    ) -> None:
        """Calls `on_end` once, with a cancelled task if `close` came first. Raises ValueError as `render` does."""
        rendered = [target.render(request) for target in self._targets]

        async def ask() -> Answers:
            asks = [
                target.ask(request.method, data, is_write, took)
                for target, data in zip(self._targets, rendered, strict=True)
            ]
            return Answers(*await asyncio.gather(*asks)) if len(asks) > 1 else Answers(await asks[0])

        def ended(task: asyncio.Task[Answers]) -> None:
            self._in_flight.discard(task)
            self._one_ended.set()
            on_end(task)

        self._writing = is_write
        task = asyncio.create_task(ask())
        self._in_flight.add(task)
        task.add_done_callback(ended)

    async def idle(self) -> None:
        await self.turn(is_write=True)

    async def close(self) -> None:
        for task in self._in_flight:
            task.cancel()
        await self.idle()
        for target in self._targets:
            target.close()
