"""A child process's side of the supervisor.

A child gets its settings pickled on standard input, and two sockets. On `notices` it reports. On `links` it
receives one end of each new link between the serving process and the worker; when that socket closes, because
the supervisor says so or has died, the child finishes its work and exits.
"""

import asyncio
import pickle
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import uvloop

from mirror import crash
from mirror.process.frames import Channel
from mirror.process.messages import Event, LinkLost, Ready

TALLY_INTERVAL = 0.2  # seconds
FLUSH_TIMEOUT = 40.0  # seconds for the worker to work off a full queue at the end, which takes about ten
_MAX_BACKLOG = 256 * 1024  # of notices, should the supervisor stall
_LOG_INTERVAL = 10.0  # seconds between two lines about one thing


class Parent:
    def __init__(self, notices: Channel, links: socket.socket) -> None:
        self.notices = notices
        self._links = links
        self._logged: dict[tuple[str, object], tuple[float, int]] = {}

    async def accept_links(
        self, on_link: Callable[[int, Channel], None], on_frame: Callable[[int, bytes], None]
    ) -> None:
        """Report ready, and call `on_link` with each new link and its number. Returns when the child is to stop."""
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
            if fds:
                number = int.from_bytes(message)
                on_link(number, await Channel.over(socket.socket(fileno=fds[0]), partial(on_frame, number)))
            else:  # out of descriptors
                self.notices.send(LinkLost())

    @property
    def listening(self) -> bool:
        return self.notices.backlog < _MAX_BACKLOG

    def warn(self, name: str, **details: str | int) -> None:
        self._log("warning", name, details)

    def error(self, name: str, **details: str | int) -> None:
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
    settings = pickle.load(sys.stdin.buffer)

    async def main() -> None:
        parent = Parent(await Channel.over(notices), links)
        crash.guard_loop(parent.error)
        try:
            await work(parent, settings)
        finally:
            await parent.notices.close(timeout=2)

    uvloop.run(main())
