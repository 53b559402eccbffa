"""Sends requests to the targets in the order given, and no more at once than their limit."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec import Struct

from mirror.config.settings import Settings
from mirror.exchange import Answers
from mirror.pipeline.clock import Clock
from mirror.pipeline.methods import Methods
from mirror.pipeline.overdue import Lateness
from mirror.pipeline.schedule import Ask
from mirror.pipeline.transport import OpenTransport, Send, Transport
from mirror.sessions.steps import Step
from redact import Request
from redact.model.places import Place

if TYPE_CHECKING:
    from mirror.protobuf.schemas import Method

_MAX_PAUSED = 32 * 1024 * 1024  # bytes of exchanges that wait for a recheck; past that, a recheck does not pause
_PAUSED_OVERHEAD = 30_000  # bytes of objects around such an exchange

# Gets the task of one sending, once. The task is cancelled if `Sender.close` came before the answers.
OnEnd = Callable[[asyncio.Task[Answers]], None]
# A schedule's `pace` for one job.
Pace = Callable[[Ask], Coroutine[None, None, Answers]]


class _Pending(Struct, eq=False, gc=False):
    """Describes a request that waits for its answers."""

    primary_duration: float
    late: float  # seconds by which our own delay has shifted its sending
    started: float


_primary_duration = attrgetter("primary_duration")
_late = attrgetter("late")


class Sender:
    """Holds the transports and what is in flight. Its one caller awaits `wait_for_turn` before each `send`."""

    def __init__(self, settings: Settings, concurrency: int, clock: Clock, open_transport: OpenTransport) -> None:
        self.is_closed = False
        self.methods = Methods(settings, clock)
        self._settings = settings
        self._clock = clock
        self._open_transport = open_transport
        self._transports = self._open_transports(settings)
        self._starting = asyncio.Lock()
        self._concurrency = concurrency
        self._slots = asyncio.Semaphore(concurrency)
        self._in_flight: set[asyncio.Task[Answers]] = set()
        self._rechecks: set[asyncio.Task[Answers]] = set()  # pausing or in flight
        self._paused_bytes = 0
        self._pending: set[_Pending] = set()
        self._lateness = Lateness()
        self._one_ended = asyncio.Event()
        self._end_pauses = asyncio.Event()

    async def start(self, on_failure: Callable[[str], None]) -> None:
        """Reads the targets' credentials. `on_failure` is told of each that cannot be read, now or later."""
        async with self._starting:
            await _start_transports(self._transports, on_failure)

    async def reconnect(self, settings: Settings, on_failure: Callable[[str], None]) -> None:
        """Opens the same targets anew after a reload, with their limits, certificates and credentials read again."""
        async with self._starting:
            unused = self._open_transports(settings)
            try:
                await _start_transports(unused, on_failure)
                unused, self._transports = self._transports, unused
                self._settings = settings
                if self._concurrency != settings.candidate.concurrency:
                    self._concurrency = settings.candidate.concurrency
                    self._slots = asyncio.Semaphore(self._concurrency)
            finally:
                for transport in unused:
                    transport.close()

    def renew_connections(self) -> None:
        """Sends every further request on new connections, since the targets' addresses may lead elsewhere now."""
        for transport in self._transports:
            transport.renew_connections()
        self._lateness.reset(self._clock.monotonic())

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    @property
    def overdue(self) -> int:
        """The number of requests that have taken so much longer than usual that they may yet time out."""
        waiting = ((sent.started, sent.primary_duration) for sent in self._pending)
        return self._lateness.count_overdue(waiting, self._clock.monotonic())

    def fields(self, step: Step) -> list[Mapping[Place, str]]:
        """Returns each target's test credentials that go into fields of the step's request."""
        return [transport.fields(step.withheld_headers) for transport in self._transports]

    async def wait_for_turn(self, is_write: bool, is_ready: Callable[[], bool]) -> float:
        """Waits until a request may go. While others are in flight, it also waits for `is_ready`.

        A write first waits for the rechecks, which must find the state that their first requests found. Returns the
        seconds that this took.
        """
        held_up = 0.0
        while True:
            if is_write and self._rechecks:
                began = self._clock.monotonic()
                await self._wait_for_rechecks()
                held_up += self._clock.monotonic() - began
            if not self._in_flight or (len(self._in_flight) < self._concurrency and is_ready()):
                return held_up
            await self.next_end()

    async def next_end(self) -> None:
        """Waits until one more request has been answered."""
        self._one_ended.clear()
        await self._one_ended.wait()

    async def wait_until_idle(self, is_urgent: bool = False) -> None:
        """Waits for everything that was sent, rechecks included. If it `is_urgent`, their pauses end now."""
        if is_urgent:
            self._end_pauses.set()
        try:
            while self._in_flight or self._rechecks:
                await self.next_end()
        finally:
            if is_urgent:
                self._end_pauses.clear()

    def prepare(self, requests: list[Request], step: Step, may_repeat: bool, extra_time: float) -> list[Send]:
        """Makes each target's request ready to be sent. If one raises ValueError, no target has been sent anything."""
        body = step.primary.reply.body if step.primary.reply else b""
        size = len(body) if isinstance(body, bytes) else body.bytes or 0
        options = (step.origin.id, may_repeat, extra_time, step.withheld_headers, size)
        pairs = zip(self._transports, requests, strict=True)
        return [transport.prepare(request, *options) for transport, request in pairs]

    async def find_method(self, request: Request, origin: str | None) -> "Method | None":
        """Returns the schema by which a recorded call is encoded again. It asks the targets if need be."""
        if self.methods.needs_lookup(request.target):
            await self.look_up_schema(request.target, origin)
        return self.methods.find(request.target)

    async def look_up_schema(self, target: str, origin: str | None = None) -> str:
        """Asks by reflection, and returns why the method still has no schema, or nothing.

        The baseline is asked first, because a schema decides what is a read and what is secret. A target that is
        production is not asked. `origin` is production's host and port according to a record.
        """
        settings = self._settings
        async with self._starting:
            urls = {"candidate": settings.candidate.url, "baseline": settings.baseline.url}
            servers = [(name, url) for name, url in urls.items() if url]
            transports = {
                name: transport
                for (name, url), transport in reversed(list(zip(servers, self._transports, strict=True)))
                if url.authority != origin and not (settings.primary.url and url.is_same_socket(settings.primary.url))
            }
        return await self.methods.look_up(target, transports)

    def send(self, sends: list[Send], primary_duration: float, late: float, pace: Pace, on_end: OnEnd) -> None:
        """Sends as soon as `pace` does."""
        self._spawn(self._in_flight, pace(partial(self._send_to_all, sends, primary_duration, late)), on_end)

    def send_later(
        self, sends: list[Send], primary_duration: float, pause: float, size: int, pace: Pace, on_end: OnEnd
    ) -> None:
        """Sends a recheck after `pause` seconds, without waiting for a turn. Its exchange holds `size` bytes."""
        size += _PAUSED_OVERHEAD
        self._paused_bytes += size
        if self._paused_bytes > _MAX_PAUSED:
            pause = 0

        async def pause_and_send() -> Answers:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._end_pauses.wait()
            self._in_flight.add(task)
            return await pace(partial(self._send_to_all, sends, primary_duration, 0))

        def release(ended: asyncio.Task[Answers]) -> None:
            self._paused_bytes -= size
            on_end(ended)

        task = self._spawn(self._rechecks, pause_and_send(), release)

    async def close(self) -> None:
        self.is_closed = True
        for task in self._in_flight | self._rechecks:
            task.cancel()
        await self.wait_until_idle()
        for transport in self._transports:
            transport.close()

    def _open_transports(self, settings: Settings) -> list[Transport]:
        targets = (settings.candidate, settings.baseline)
        return [self._open_transport(target, settings) for target in targets if target.url]

    async def _send_to_all(self, sends: list[Send], primary_duration: float, late: float) -> Answers:
        slots = self._slots
        await slots.acquire()
        bunching_delay = self._bunching_delay() if self._pending else 0.0
        pending = _Pending(primary_duration, late, self._clock.monotonic())
        self._pending.add(pending)
        try:
            if len(sends) == 1:
                answers = Answers(await sends[0]())
            else:
                answers = await _ask_both(*sends)
        finally:
            self._pending.remove(pending)
            slots.release()
        has_reply = answers.candidate.reply is not None
        self._lateness.note_end(pending.started, primary_duration, has_reply, self._clock.monotonic())
        answers.own_delay = bunching_delay + answers.candidate.own_delay
        return answers

    def _bunching_delay(self) -> float:
        """Returns how long a target as fast as the primary could queue a request, only because we send in bunches."""
        return float(min(math.fsum(map(_primary_duration, self._pending)), max(map(_late, self._pending))))

    def _spawn(
        self, tasks: set[asyncio.Task[Answers]], sending: Coroutine[None, None, Answers], on_end: OnEnd
    ) -> asyncio.Task[Answers]:
        task = asyncio.get_running_loop().create_task(sending)
        tasks.add(task)
        task.add_done_callback(partial(self._finish, on_end))
        return task

    def _finish(self, on_end: OnEnd, task: asyncio.Task[Answers]) -> None:
        self._in_flight.discard(task)
        self._rechecks.discard(task)
        self._one_ended.set()
        on_end(task)

    async def _wait_for_rechecks(self) -> None:
        self._end_pauses.set()
        try:
            while self._rechecks:
                await self.next_end()
        finally:
            self._end_pauses.clear()


async def _ask_both(ask_candidate: Send, ask_baseline: Send) -> Answers:
    baseline = asyncio.ensure_future(ask_baseline())
    try:
        return Answers(await ask_candidate(), await baseline)
    finally:
        baseline.cancel()


async def _start_transports(transports: list[Transport], on_failure: Callable[[str], None]) -> None:
    for name, transport in zip(("candidate", "baseline"), transports, strict=False):
        await transport.start(partial(_report_for_target, on_failure, name))


def _report_for_target(on_failure: Callable[[str], None], target: str, message: str) -> None:
    on_failure(f"the {target}'s {message}")
