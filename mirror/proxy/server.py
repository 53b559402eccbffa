"""Accepts clients up to a limit, keeps their time, and drains them at the end."""

import asyncio
import contextlib
import errno
import resource
import socket

from mirror.proxy.client import Client
from mirror.proxy.context import Context
from mirror.proxy.refusals import refusal
from mirror.reasons import Failure

_RESERVED_DESCRIPTORS = 24  # for the loop, the listener, links and name look-ups
_ACCEPT_BATCH = 32  # per turn of the loop, so that a flood of new clients cannot starve the open ones
_LAST_BATCH = 4096
_ACCEPT_PAUSE = 0.1  # seconds, when the system has no descriptor left
_DRAIN_QUIET = 0.25  # seconds; a busy connection gets `Connection: close` on its next reply instead of a race
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_FULL = refusal(503, "too many connections")


class Server:
    def __init__(self, context: Context, listener: socket.socket) -> None:
        self.is_hurried = False  # nobody accepts new clients until this process is gone
        self._context = context
        self._listener = listener
        self._loop = asyncio.get_running_loop()
        self._clients: set[Client] = set()
        self._opening: set[asyncio.Task[None]] = set()
        listener.setblocking(False)
        self._listen()

    @property
    def connections(self) -> int:
        return len(self._clients)

    def check_time(self) -> None:
        now = self._context.now()
        for client in self._connected():
            client.check_time(now)

    async def drain(self) -> None:
        """Take no new client, and give the exchanges in flight until the deadline."""
        self._context.draining = True
        self._loop.remove_reader(self._listener)
        if not self.is_hurried:  # closing the socket would reset those who are waiting
            self._accept(_LAST_BATCH)
        self._listener.close()
        deadline = self._loop.time() + self._context.proxy.drain_timeout
        while self._clients and self._loop.time() < deadline:
            for client in self._connected():
                client.close_if_idle(_DRAIN_QUIET)
                if self.is_hurried and client.current and client.current.is_endless:
                    client.current.stop(Failure.SHUTDOWN)
            await asyncio.sleep(0.02)
        for client in self._connected():
            client.abort(Failure.SHUTDOWN)

    def _connected(self) -> list[Client]:
        return [client for client in self._clients if hasattr(client, "transport")]

    def _listen(self) -> None:
        if not self._context.draining:
            # Processes that share the socket take one client at a time, so that they get like shares.
            batch = _ACCEPT_BATCH if self._context.proxy.processes == 1 else 1
            self._loop.add_reader(self._listener, self._accept, batch)

    def _accept(self, batch: int) -> None:
        # Each client may need a second descriptor, to the primary. Those who are in must always get it.
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        limit = min(self._context.proxy.max_connections, (descriptors - _RESERVED_DESCRIPTORS) // 2)
        for _ in range(batch):
            try:
                sock, address = self._listener.accept()
            except OSError as error:
                if error.errno in _OUT_OF_RESOURCES:
                    self._context.warn("out_of_descriptors", advice="raise the limit on open files")
                    self._loop.remove_reader(self._listener)
                    self._loop.call_later(_ACCEPT_PAUSE, self._listen)
                return
            if len(self._clients) >= limit:
                self._turn_away(sock, limit)
                continue
            peer = self._context.forwarding.peer(address[0] if isinstance(address, tuple) else "")
            client = Client(self._context, peer, self._clients.discard)
            self._clients.add(client)
            task = self._loop.create_task(self._open(client, sock))
            self._opening.add(task)
            task.add_done_callback(self._opening.discard)

    async def _open(self, client: Client, sock: socket.socket) -> None:
        tls = self._context.tls
        handshake = self._context.proxy.head_timeout if tls else None
        try:
            await self._loop.connect_accepted_socket(lambda: client, sock, ssl=tls, ssl_handshake_timeout=handshake)
        except OSError:  # a failed handshake, or a client that has left already
            self._clients.discard(client)

    def _turn_away(self, sock: socket.socket, limit: int) -> None:
        self._context.tee.count_refusal()
        advice = "raise proxy.max_connections, or the limit on open files"
        self._context.warn("too_many_connections", limit=limit, advice=advice)
        with sock, contextlib.suppress(OSError):
            sock.setblocking(False)
            if not self._context.tls:
                sock.send(_FULL)
                sock.recv(65536)  # unread data would turn the close into a reset
