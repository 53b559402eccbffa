"""Keeps one child running: it is started again when it dies, and replaced when it falls silent."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from mirror.process.child import OUT_OF_MEMORY
from mirror.process.messages import Event, Notice, Readings, Ready
from mirror.supervisor.child import Child

_FIRST_BACKOFF, _LAST_BACKOFF = 0.05, 5.0  # seconds before a restart
_START_PATIENCE = 120.0  # seconds; under a tight CPU limit, imports alone take long


class Role:
    def __init__(self, name: str, spawn: Callable[[], Child], patience: float, log: Callable[[], Any]) -> None:
        self.name = name
        self.child: Child | None = None
        self.generation = 0  # how many children it has had
        self.is_ready = self.is_stopping = False
        self.silence = float("inf")  # seconds of the supervisor's own running, so that a paused machine kills nothing
        self.gauges: dict[str, float] = {}
        self._spawn, self._patience, self._log = spawn, patience, log
        self._age = 0.0

    def start(
        self,
        tasks: asyncio.TaskGroup,
        on_start: Callable[["Role"], None],
        on_notice: Callable[["Role", Notice], None],
        on_exit: Callable[["Role"], Awaitable[None]],
    ) -> None:
        self._on_notice = on_notice
        self._keeper = tasks.create_task(self._keep(on_start, on_exit))

    def tell(self, order: object) -> None:
        if self.child:
            self.child.tell(order)

    def tick(self, seconds: float) -> None:
        self.silence += seconds
        self._age += seconds
        if (
            self.child
            and not self.is_stopping
            and (self.silence > self._patience if self.is_ready else self._age > _START_PATIENCE)
        ):
            self._kill("it has stopped responding")

    async def end(self, timeout: float) -> None:
        self.is_stopping = True
        if self.child is None:
            self._keeper.cancel()
            return
        self.child.ask_to_stop()
        await asyncio.wait([self._keeper], timeout=timeout)
        if self.child and timeout:
            self._kill("it did not stop in time")
        elif self.child:
            self.child.kill()
        await self._keeper

    async def _keep(self, on_start: Callable[["Role"], None], on_exit: Callable[["Role"], Awaitable[None]]) -> None:
        backoff = _FIRST_BACKOFF
        while not self.is_stopping:
            started, self._age = time.monotonic(), 0
            try:
                self.child = self._spawn()
            except OSError as error:
                self._log().error("child_not_started", process=self.name, reason=error.strerror)
            else:
                self.generation += 1
                on_start(self)
                code = await self.child.watch(self._notice)
                self.child, self.is_ready, self.gauges = None, False, {}
                await on_exit(self)
                if self.is_stopping:
                    return
                why = {"reason": "it gave its memory back at the container's limit"} if code == OUT_OF_MEMORY else {}
                self._log().error("child_died", process=self.name, exit_code=code, **why)
            backoff = _FIRST_BACKOFF if time.monotonic() - started > _LAST_BACKOFF else min(2 * backoff, _LAST_BACKOFF)
            await asyncio.sleep(backoff)

    def _notice(self, notice: Notice) -> None:
        if isinstance(notice, Event):
            getattr(self._log(), notice.level)(notice.name, process=self.name, **notice.details)
            return
        self.silence = 0
        self.is_ready |= isinstance(notice, Ready)
        if isinstance(notice, Readings):
            self.gauges = notice.gauges
        self._on_notice(self, notice)

    def _kill(self, reason: str) -> None:
        assert self.child
        self._log().error("child_killed", process=self.name, reason=reason)
        self.child.kill()
