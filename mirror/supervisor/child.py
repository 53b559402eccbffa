"""The supervisor's side of one child process."""

import asyncio
import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence

from msgspec import msgpack

from mirror.process.frames import Channel
from mirror.process.messages import Notice

_decode = msgpack.Decoder(Notice).decode


class Child:
    def __init__(self, module: str, settings: object, inherited: Sequence[socket.socket] = ()) -> None:
        self._notices_socket, their_notices = socket.socketpair()
        self._links, their_links = socket.socketpair()
        self._links.setblocking(False)
        with their_notices, their_links:
            fds = [sock.fileno() for sock in (their_notices, their_links, *inherited)]
            # -P keeps the working directory off the module path.
            command = [sys.executable, "-P", "-m", module, *map(str, (*fds[:2], os.getpid(), *fds[2:]))]
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, pass_fds=fds)
        self.pid = self._process.pid
        self._notices: Channel | None = None
        self._early_orders = [settings]

    @property
    def backlog(self) -> int:
        """Bytes of orders that it has not taken yet."""
        return self._notices.backlog if self._notices else 0

    async def watch(self, on_notice: Callable[[Notice], None]) -> int:
        """Pass on every notice until the child is gone. Returns its exit code."""
        self._notices = await Channel.over(self._notices_socket, lambda frame: on_notice(_decode(frame)))
        while self._early_orders:
            self.tell(self._early_orders.pop(0))
        await self._notices.closed.wait()
        self._links.close()
        while (code := self._process.poll()) is None:  # noqa: ASYNC110  a thread could not be cancelled
            await asyncio.sleep(0.005)
        return code

    def tell(self, order: object) -> None:
        if self._notices:
            self._notices.send(pickle.dumps(order))
        else:
            self._early_orders.append(order)

    def hand_link(self, number: int, end: socket.socket) -> None:
        with end, contextlib.suppress(OSError):  # if the child is gone, its successor gets a new link
            socket.send_fds(self._links, [number.to_bytes(4)], [end.fileno()])

    def ask_to_stop(self) -> None:
        self._links.close()
        self.wake()

    def wake(self) -> None:
        """A stopped child can flush nothing."""
        self._process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self._process.kill()
