"""Measures the longest time for which one exchange keeps the worker's event loop from all others."""

import asyncio
import contextlib
import gc
import selectors
import time
from collections.abc import Callable
from typing import NamedTuple

from bench.cliffs.bodies import Shape
from bench.cliffs.phases import NoPause, Records, settings_for
from mirror.capture.seal import Sealer
from mirror.exchange import Answer
from mirror.pipeline.clock import SystemClock
from mirror.pipeline.job import Job
from mirror.pipeline.pipeline import Pipeline
from mirror.process.fork_pool import ForkPool, Limits
from mirror.sessions.tracker import Tracker
from redact import Key, Redactor, Request, Response
from redact.model.content import compress

PLACES = ("reply", "write-reply", "request")

_JSON = [("Content-Type", "application/json")]


class _Exchange(NamedTuple):
    request: Request
    expected: Response
    actual: Response


class _TimingSelector(selectors.DefaultSelector):
    """Notes the most CPU time that has passed between two of the loop's looks at its sockets."""

    longest = 0.0
    _turn_began = 0.0

    def start(self) -> None:
        self.longest = 0.0
        self._turn_began = time.process_time()

    def select(self, timeout: float | None = None) -> list:
        self.longest = max(self.longest, time.process_time() - self._turn_began)
        events = super().select(timeout)
        self._turn_began = time.process_time()
        return events


class _Candidate:
    """Implements `Transport`, and answers with a copy of `reply`."""

    reply: Response

    def fields(self, _withheld: object) -> dict:
        return {}

    def prepare(self, *_) -> Callable:
        async def send() -> Answer:
            return _answer(self.reply)

        return send


def _answer(reply: Response) -> Answer:
    return Answer(Response(reply.status, reply.headers, reply.body), "", time.time(), 0)  # so nothing races


def _create() -> _Exchange:
    """Gives the sessions a pair of ids, which they look for in each later body."""
    replies = (Response(201, _JSON, b'{"id": %d}' % number) for number in (7, 8))
    return _Exchange(Request("POST", "/orders", _JSON, b"{}"), *replies)


def _large_exchange(shape: Shape, bodies: tuple[bytes, bytes], place: str, encoding: str) -> _Exchange:
    headers = [("Content-Type", shape.content_type)] + ([("Content-Encoding", encoding)] if encoding else [])
    expected, actual = (compress(body, encoding) for body in bodies)
    if place == "request":
        return _Exchange(Request("POST", "/items", headers, expected), Response(204), Response(204))
    request = Request("POST", "/items", _JSON, b"{}") if place == "write-reply" else Request("GET", "/items")
    return _Exchange(request, Response(200, headers, expected), Response(200, headers, actual))


def longest_stall(shape: Shape, bodies: tuple[bytes, bytes], place: str, encoding: str) -> float:
    """Returns seconds of CPU time. `bodies` are the primary's and the candidate's, and a request has the first."""
    settings = settings_for({"candidate.allow_writes": ["/**"], **shape.settings})
    sealer = Sealer(Redactor(Key(b"k" * 32), settings.redact.policy), "run", settings)
    exchanges = _create(), _large_exchange(shape, bodies, place, encoding)
    selector = _TimingSelector()

    async def run(forks: ForkPool) -> None:
        tracker = Tracker(settings, is_redacted=False)
        candidate = _Candidate()
        pipeline = Pipeline(settings, SystemClock(), lambda *_: candidate, tracker, sealer, NoPause(), Records(), forks)
        for request, expected, actual in exchanges:
            candidate.reply = actual
            selector.start()
            pipeline.submit(Job(request, _answer(expected)))
            await asyncio.sleep(0)  # The worker sends from another task.
            await pipeline.dispatch_next()
            await pipeline.drain()

    gc.collect()
    runner = asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector))
    with contextlib.closing(ForkPool(Limits())) as forks, runner:
        runner.run(run(forks))
    return selector.longest
