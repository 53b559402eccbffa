"""A child process's side of the supervisor.

A child gets two sockets. On `notices` it reports, and gets pickled orders, of which the first is its settings. On
`links` it receives one end of each new link between a serving process and the worker; when that socket closes, because
the supervisor says so or has died, the child finishes its work and exits.
"""

import asyncio
import contextlib
import ctypes
import os
import pickle
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any

import uvloop
from msgspec import msgpack

from mirror import crash
from mirror.process.frames import Channel
from mirror.process.messages import Event, Hurry, LinkLost, Obeyed, Ready

TALLY_INTERVAL = 0.2  # seconds
FLUSH_TIMEOUT = 40.0  # seconds for the worker to work off a full queue at the end, which takes about ten
OUT_OF_MEMORY = 75  # the exit code
_MAX_BACKLOG = 4 * 1024 * 1024  # of notices, should the supervisor stall
_LOG_INTERVAL = 10.0  # seconds between two lines about one thing
_ORPHAN_LIFE = 4  # seconds
_PR_SET_PDEATHSIG = 1


class Parent:
    notices: Channel

    def __init__(self, links: socket.socket) -> None:
        self.orders = asyncio.Queue[Any]()  # the supervisor bounds what it sends
        self._links = links
        self._logged: dict[tuple[str, object], tuple[float, int]] = {}

    async def follow(
        self, on_order: Callable[[Any], None], on_link: Callable[[int, socket.socket], Awaitable[None]] | None = None
    ) -> None:
        """Report ready, and pass on each order and each new link with its number. Returns when the child is to stop."""
        self._obeying = asyncio.create_task(self._obey(on_order))
        self.notices.send(Ready())
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        while True:
            loop.add_reader(self._links, readable.set)
            await readable.wait()
            loop.remove_reader(self._links)
            readable.clear()
            message, fds, _, _ = socket.recv_fds(self._links, 4, 1)
            if not message:
                return
            if fds and on_link:
                await on_link(int.from_bytes(message), socket.socket(fileno=fds[0]))
            else:  # out of descriptors
                self.notices.send(LinkLost())

    async def _obey(self, on_order: Callable[[Any], None]) -> None:
        while True:
            order = await self.orders.get()
            try:
                (self.notices.send if isinstance(order, Obeyed) else on_order)(order)
            except Exception as error:  # noqa: BLE001  it goes on as it was
                self.error("internal_error", **crash.describe(error))

    @property
    def listening(self) -> bool:
        return self.notices.backlog < _MAX_BACKLOG

    def warn(self, name: str, **details: str | int) -> None:
        self._log("warning", name, details)

    def error(self, name: str, **details: str | int) -> None:
        if details.get("error") == MemoryError.__name__:  # whatever it interrupted cannot be trusted
            os._exit(OUT_OF_MEMORY)
        self._log("error", name, details)

    def _log(self, level: str, name: str, details: dict[str, str | int]) -> None:
        about, now = (name, details.get("reason")), time.monotonic()
        last, suppressed = self._logged.get(about, (-_LOG_INTERVAL, 0))
        if now - last < _LOG_INTERVAL or not self.listening:
            self._logged[about] = (last, suppressed + 1)
            return
        self._logged[about] = (now, 0)
        self.notices.send(Event(level, name, details | {"suppressed": suppressed} if suppressed else details))


def run_child(work: Callable[[Parent, Any], Awaitable[None]]) -> None:
    """The entry point of a child: `work` gets the supervisor's handle and the settings."""
    # A terminal or an init system signals the whole group. The supervisor stops its children in order.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    crash.guard_process(lambda name, **details: print(name, details, file=sys.stderr))
    notices, links = (socket.socket(fileno=int(fd)) for fd in sys.argv[1:3])
    _end_with(int(sys.argv[3]))

    async def main() -> None:
        parent = Parent(links)
        parent.notices = await Channel.over(
            notices, lambda frame: parent.orders.put_nowait(pickle.loads(msgpack.decode(frame)))
        )
        crash.guard_loop(parent.error)
        orphaned = asyncio.create_task(parent.notices.closed.wait())
        orphaned.add_done_callback(lambda _task: parent.orders.put_nowait(Hurry()))
        try:
            if not isinstance(settings := await parent.orders.get(), Hurry):
                await work(parent, settings)
        finally:
            await parent.notices.close(timeout=2)

    uvloop.run(main())


def inherited_socket() -> socket.socket:
    return socket.socket(fileno=int(sys.argv[4]))


def _end_with(supervisor: int) -> None:
    """On Linux its death wakes even a child that is stopped or stuck, which then has a few seconds left."""

    def check(*_: object) -> None:
        if os.getppid() != supervisor:
            signal.alarm(_ORPHAN_LIFE)

    signal.signal(signal.SIGCONT, check)
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGCONT), 0, 0, 0)
    check()
