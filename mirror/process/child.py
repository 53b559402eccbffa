"""Runs a child process of the supervisor, and gives it its connection to the supervisor.

A child inherits two sockets. On the *message socket* it sends its messages and receives pickled commands, of which the
first is its settings. On the *link socket* it receives its end of each new link between a serving process and the
worker. When the link socket closes, because the supervisor closed it or has died, the child finishes and exits.

Its arguments are the supervisor's process id, and `NAME=DESCRIPTOR` for each socket: `messages`, `links`, and each
listening socket that it serves.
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
from pathlib import Path
from typing import Any

import uvloop
from msgspec import msgpack

from mirror import crash
from mirror.process.channel import Channel
from mirror.process.messages import Ack, LinkLost, LogEvent, Ready, StopQuickly

REPORT_INTERVAL = 0.2  # seconds between a child's reports to the supervisor
FLUSH_TIMEOUT = 40.0  # seconds for the worker to work off a full queue at the end, which takes about ten
OUT_OF_MEMORY = 75  # the exit code of a child that exits to give its memory back
LINK_NUMBER_SIZE = 4  # bytes
_MAX_BACKLOG = 4 * 1024 * 1024  # bytes of messages, should the supervisor stall
_LOG_INTERVAL = 10.0  # seconds between two lines with the same event and reason
_CLOSE_TIMEOUT = 2.0  # seconds for the supervisor to take the last messages
_ORPHAN_LIFETIME = 4  # seconds
_PR_SET_PDEATHSIG = 1


class SupervisorConnection:
    """A child's connection to the supervisor, over which it receives commands and links, reports and logs."""

    channel: Channel  # over the message socket

    def __init__(self, link_socket: socket.socket) -> None:
        self.commands = asyncio.Queue[Any]()  # unbounded, because the supervisor bounds what it sends
        self._link_socket = link_socket
        # By event and reason: when it was last logged, and how many lines were suppressed since.
        self._logged: dict[tuple[str, object], tuple[float, int]] = {}

    async def run_until_stopped(
        self, on_command: Callable[[Any], None], on_link: Callable[[int, socket.socket], Awaitable[None]] | None = None
    ) -> None:
        """Reports ready, then passes on each command, and each new link with its number, until the child must stop."""
        self._dispatching = asyncio.create_task(self._dispatch_commands(on_command))
        self.channel.send(Ready())
        while True:
            await _wait_readable(self._link_socket)
            number, descriptors, _, _ = socket.recv_fds(self._link_socket, LINK_NUMBER_SIZE, 1)
            if not number:
                return
            if descriptors and on_link:
                await on_link(int.from_bytes(number), socket.socket(fileno=descriptors[0]))
            else:  # this process is out of descriptors
                self.channel.send(LinkLost())

    async def _dispatch_commands(self, on_command: Callable[[Any], None]) -> None:
        while True:
            command = await self.commands.get()
            try:
                if isinstance(command, Ack):
                    self.channel.send(command)
                else:
                    on_command(command)
            except Exception as error:  # noqa: BLE001  the child goes on as it was
                self.error("internal_error", **crash.describe(error))

    @property
    def is_keeping_up(self) -> bool:
        """Whether the supervisor keeps up with this child's messages. While it does not, the child holds them back."""
        return self.channel.backlog < _MAX_BACKLOG

    def warn(self, name: str, **details: str | int) -> None:
        self._log("warning", name, details)

    def error(self, name: str, **details: str | int) -> None:
        """Logs an error. After a MemoryError it exits instead, since whatever that interrupted cannot be trusted."""
        if details.get("error") == MemoryError.__name__:
            os._exit(OUT_OF_MEMORY)
        self._log("error", name, details)

    def _log(self, level: str, name: str, details: dict[str, str | int]) -> None:
        key = (name, details.get("reason"))
        now = time.monotonic()
        logged_at, suppressed = self._logged.get(key, (-_LOG_INTERVAL, 0))
        if now - logged_at < _LOG_INTERVAL or not self.is_keeping_up:
            self._logged[key] = (logged_at, suppressed + 1)
            return
        self._logged[key] = (now, 0)
        if suppressed:
            details["suppressed"] = suppressed
        self.channel.send(LogEvent(level, name, details))


def run_child(name: str, work: Callable[[SupervisorConnection, Any], Awaitable[None]]) -> None:
    """Runs a child process, which `top` shows by this name. `work` gets its connection and its settings."""
    ignore_group_signals()
    crash.guard_process(lambda event, **details: print(event, details, file=sys.stderr))
    with contextlib.suppress(OSError):  # only Linux has this file
        Path("/proc/self/comm").write_text(name)
    message_socket = socket.socket(fileno=_inherited_descriptors()["messages"])
    link_socket = socket.socket(fileno=_inherited_descriptors()["links"])
    _exit_when_orphaned(supervisor_pid=int(sys.argv[1]))

    async def main() -> None:
        supervisor = SupervisorConnection(link_socket)
        commands = supervisor.commands
        supervisor.channel = await Channel.from_socket(
            message_socket, lambda frame: commands.put_nowait(pickle.loads(msgpack.decode(frame)))
        )
        crash.guard_loop(supervisor.error)
        orphaned = asyncio.create_task(supervisor.channel.closed.wait())
        orphaned.add_done_callback(lambda _task: commands.put_nowait(StopQuickly()))
        try:
            settings = await commands.get()
            if not isinstance(settings, StopQuickly):
                await work(supervisor, settings)
        finally:
            await supervisor.channel.close(_CLOSE_TIMEOUT)

    uvloop.run(main())


def ignore_group_signals() -> None:
    """A terminal or an init system signals the whole group, but the supervisor must stop its children in order."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)


def inherited_listeners() -> dict[str, socket.socket]:
    """Returns the listening sockets that the supervisor passed, by the name of their table in the config."""
    return {
        name: socket.socket(fileno=descriptor)
        for name, descriptor in _inherited_descriptors().items()
        if name not in ("messages", "links")
    }


def _inherited_descriptors() -> dict[str, int]:
    pairs = (argument.split("=") for argument in sys.argv[2:])
    return {name: int(descriptor) for name, descriptor in pairs}


async def _wait_readable(sock: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    loop.add_reader(sock, readable.set)
    await readable.wait()
    loop.remove_reader(sock)


def _exit_when_orphaned(supervisor_pid: int) -> None:
    """Has Linux wake this process when the supervisor dies, even if it is stopped or stuck, and end it soon after."""

    def check_parent(*_: object) -> None:
        if os.getppid() != supervisor_pid:
            signal.alarm(_ORPHAN_LIFETIME)

    signal.signal(signal.SIGCONT, check_parent)
    with contextlib.suppress(AttributeError):  # only Linux has prctl
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGCONT), 0, 0, 0)
    check_parent()
