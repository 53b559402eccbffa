"""Starts one child process, and keeps it running. `mirror.process.child` is the other end."""

import asyncio
import contextlib
import math
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from msgspec import msgpack

from mirror.process.channel import Channel
from mirror.process.child import LINK_NUMBER_SIZE, OUT_OF_MEMORY
from mirror.process.messages import ChildMessage, LogEvent, Ready, Stats
from mirror.supervisor.spares import Spare, child_arguments

_MIN_BACKOFF = 0.05  # seconds before a restart
_MAX_BACKOFF = 5.0
_START_TIMEOUT = 120.0  # seconds; under a tight CPU limit, the imports alone take long
_EXIT_POLL_INTERVAL = 0.005  # seconds
_decode = msgpack.Decoder(ChildMessage).decode


class ChildProcess:
    """One operating-system process that runs `module`, with the two sockets that lead to it."""

    def __init__(
        self, module: str, settings: object, listeners: Mapping[str, socket.socket], spare: Spare | None
    ) -> None:
        """The process is the `spare`, or without one a new interpreter."""
        self._message_socket, child_messages = socket.socketpair()
        self._link_socket, child_links = socket.socketpair()
        self._link_socket.setblocking(False)
        with child_messages, child_links:
            sockets = {"messages": child_messages, "links": child_links, **listeners}
            descriptors = {name: sock.fileno() for name, sock in sockets.items()}
            if spare:
                spare.start(descriptors)
            self._process = spare or _start_interpreter(module, descriptors)
        self.pid = self._process.pid
        self._channel: Channel | None = None
        self._unsent_commands = [settings]  # they wait for the channel

    @property
    def backlog(self) -> int:
        """How many bytes of commands the process has not taken yet."""
        return self._channel.backlog if self._channel else 0

    async def run(self, on_message: Callable[[ChildMessage], None]) -> int:
        """Passes on every message until the process has exited, and returns its exit code."""
        self._channel = await Channel.from_socket(self._message_socket, lambda frame: on_message(_decode(frame)))
        while self._unsent_commands:
            self.send(self._unsent_commands.pop(0))
        await self._channel.closed.wait()
        self._link_socket.close()
        while (exit_code := self._process.poll()) is None:  # noqa: ASYNC110  a waiting thread could not be cancelled
            await asyncio.sleep(_EXIT_POLL_INTERVAL)
        return exit_code

    def send(self, command: object) -> None:
        if self._channel:
            self._channel.send(pickle.dumps(command))
        else:
            self._unsent_commands.append(command)

    def send_link(self, number: int, end: socket.socket) -> None:
        """Passes the process one end of a link, and closes that end here."""
        with end, contextlib.suppress(OSError):  # if the process is gone, its successor gets a new link
            socket.send_fds(self._link_socket, [number.to_bytes(LINK_NUMBER_SIZE)], [end.fileno()])

    def request_stop(self) -> None:
        self._link_socket.close()
        self.resume()

    def resume(self) -> None:
        """Continues the process if it is suspended, since a suspended process can flush nothing."""
        self._process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self._process.kill()


def _start_interpreter(module: str, descriptors: Mapping[str, int]) -> subprocess.Popen[bytes]:
    # -P keeps the working directory off the module path.
    command = [sys.executable, "-P", "-m", module, *child_arguments(os.getpid(), descriptors)]
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, pass_fds=[*descriptors.values()]
    )


class ChildObserver(Protocol):
    """Is told what happens to a `SupervisedChild`."""

    def on_started(self, child: "SupervisedChild") -> None: ...
    def on_message(self, child: "SupervisedChild", message: ChildMessage) -> None: ...
    async def on_exited(self, child: "SupervisedChild") -> None: ...


class SupervisedChild:
    """Keeps one process running: it starts another when the process dies, and kills a process that falls silent."""

    def __init__(
        self, name: str, spawn: Callable[[], ChildProcess], max_silence: float, log: Callable[[], Any]
    ) -> None:
        """`name` is what logs and metrics call it. `log` returns the current logger, which a reload replaces."""
        self.name = name
        self.process: ChildProcess | None = None
        self.is_ready = False
        self.is_stopping = False
        # Seconds since the last message. They are counted in ticks, so that pausing the machine kills nothing.
        self.silence = math.inf
        self.gauges: dict[str, float] = {}
        self._spawn = spawn
        self._max_silence = max_silence
        self._log = log
        self._uptime = 0.0  # also counted in ticks

    def start(self, tasks: asyncio.TaskGroup, observer: ChildObserver) -> None:
        self._observer = observer
        self._task = tasks.create_task(self._keep_running())

    def send(self, command: object) -> None:
        """Sends the command if there is a process. A later process starts with the current settings anyway."""
        if self.process:
            self.process.send(command)

    def tick(self, seconds: float) -> None:
        """Notes that time has passed, and kills a process that has been silent, or starting, for too long."""
        self.silence += seconds
        self._uptime += seconds
        is_stuck = self.silence > self._max_silence if self.is_ready else self._uptime > _START_TIMEOUT
        if is_stuck and self.process and not self.is_stopping:
            self._kill("it has stopped responding")

    async def stop(self, timeout: float) -> None:
        """Asks the process to stop, and kills it after `timeout` seconds. With a timeout of 0, that is not logged."""
        self.is_stopping = True
        if self.process is None:
            self._task.cancel()
            return
        self.process.request_stop()
        await asyncio.wait([self._task], timeout=timeout)
        if self.process and timeout:
            self._kill("it did not stop in time")
        elif self.process:
            self.process.kill()
        await self._task

    async def _keep_running(self) -> None:
        backoff = _MIN_BACKOFF
        while not self.is_stopping:
            started = time.monotonic()
            self._uptime = 0
            try:
                self.process = self._spawn()
            except OSError as error:
                self._log().error("child_not_started", process=self.name, reason=error.strerror)
            else:
                exit_code = await self._run(self.process)
                if self.is_stopping:
                    return
                self._log_death(exit_code)
            was_stable = time.monotonic() - started > _MAX_BACKOFF
            backoff = _MIN_BACKOFF if was_stable else min(2 * backoff, _MAX_BACKOFF)
            await asyncio.sleep(backoff)

    async def _run(self, process: ChildProcess) -> int:
        self._observer.on_started(self)
        exit_code = await process.run(self._on_message)
        self.process = None
        self.is_ready = False
        self.gauges = {}
        await self._observer.on_exited(self)
        return exit_code

    def _on_message(self, message: ChildMessage) -> None:
        if isinstance(message, LogEvent):
            getattr(self._log(), message.level)(message.name, process=self.name, **message.details)
            return
        self.silence = 0
        if isinstance(message, Ready):
            self.is_ready = True
        elif isinstance(message, Stats):
            self.gauges = message.gauges
        self._observer.on_message(self, message)

    def _log_death(self, exit_code: int) -> None:
        details = {"reason": "it gave its memory back at the container's limit"} if exit_code == OUT_OF_MEMORY else {}
        self._log().error("child_died", process=self.name, exit_code=exit_code, **details)

    def _kill(self, reason: str) -> None:
        assert self.process
        self._log().error("child_killed", process=self.name, reason=reason)
        self.process.kill()
