"""The supervisor's line to the judge, which may be slow, stuck or gone."""

import asyncio
import itertools
import time
from typing import Protocol

from mirror.admin.orders import GATE, Question
from mirror.process.messages import Ruling

_MAX_BACKLOG = 8 * 1024 * 1024  # bytes
_MAX_OPEN = 32  # questions for the gate, and as many again for pages and reports


class NoRuling(Exception):
    """Its message says why."""


class _Process(Protocol):
    @property
    def backlog(self) -> int: ...
    def tell(self, order: object) -> None: ...


class Line:
    def __init__(self) -> None:
        self._process: _Process | None = None
        self._numbers = itertools.count()
        self._open: dict[int, tuple[bool, asyncio.Future[bytes | None]]] = {}

    def attach(self, process: _Process | None) -> None:
        self._process = process
        for number in list(self._open):
            self.answer(Ruling(number, None))

    def tell(self, order: object) -> bool:
        if self._process is None or self._process.backlog > _MAX_BACKLOG:
            return False
        self._process.tell(order)
        return True

    async def ask(self, wanted: str, since: float, timeout: float, unjudged: int, overdue: int) -> bytes:
        """Raises NoRuling."""
        number, is_gate = next(self._numbers), wanted == GATE
        if sum(kind == is_gate for kind, _ in self._open.values()) >= _MAX_OPEN:
            raise NoRuling("too many questions are waiting for the judge")
        if not self.tell(Question(number, wanted, since, time.time() + timeout, unjudged, overdue)):
            raise NoRuling("the judge is starting, or is behind")
        self._open[number] = is_gate, (ruling := asyncio.get_running_loop().create_future())
        try:
            content: bytes | None = await asyncio.wait_for(ruling, timeout)
        except TimeoutError:
            raise NoRuling(f"the judge did not answer within {timeout:g}s") from None
        finally:
            del self._open[number]
        if content is None:
            raise NoRuling("the judge could not answer; see the log")
        return content

    def answer(self, ruling: Ruling) -> None:
        if (waiting := self._open.get(ruling.number)) and not waiting[1].done():
            waiting[1].set_result(ruling.content)
