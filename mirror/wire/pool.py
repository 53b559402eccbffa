"""Keep-alive connections to one upstream."""

import asyncio
import contextlib
import errno
import os
import ssl
from collections import deque
from typing import Protocol, cast

from mirror.reasons import Failure
from mirror.wire.address import Address

MAX_IDLE = 512  # connections; more are closed when their reply ends


class Borrower(Protocol):
    """Whoever is using a connection."""

    def upstream_data(self, data: bytes) -> None: ...
    def upstream_writable(self) -> None: ...
    def upstream_closed(self, clean: bool) -> None: ...


class Caller(Borrower, Protocol):
    """Whoever has asked for a new connection."""

    def upstream_ready(self, connection: "Connection") -> None: ...
    def upstream_unreachable(self, failure: Failure) -> None: ...


class Connection(asyncio.Protocol):
    __slots__ = ("_fd", "borrower", "idle_since", "open", "paused", "reused", "transport", "writable")
    transport: asyncio.Transport

    def __init__(self, caller: Caller) -> None:
        self.borrower: Borrower | None = caller
        self.open = self.writable = True
        self.reused = self.paused = False
        self.idle_since = 0.0
        self._fd = -1

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if transport.get_extra_info("ssl_object") is None:
            self._fd = transport.get_extra_info("socket").fileno()
        if self.borrower:
            cast(Caller, self.borrower).upstream_ready(self)

    def data_received(self, data: bytes) -> None:
        if self.borrower:
            self.borrower.upstream_data(data)
        else:  # nobody asked, so nothing after it can be trusted
            self.close()

    def eof_received(self) -> None:
        self._ended(clean=True)

    def connection_lost(self, exc: Exception | None) -> None:
        if isinstance(exc, OSError) and self._fd >= 0:
            # An upstream that refuses an upload and closes fails our write while its reply is still unread.
            with contextlib.suppress(OSError):
                while self.borrower and (data := os.read(self._fd, 1 << 18)):
                    self.borrower.upstream_data(data)
        self._ended(clean=False)

    def pause_writing(self) -> None:
        self.writable = False

    def resume_writing(self) -> None:
        self.writable = True
        if self.borrower:
            self.borrower.upstream_writable()

    def pause(self, paused: bool) -> None:
        """Stop or resume reading."""
        if paused != self.paused and not self.transport.is_closing():
            self.paused = paused
            (self.transport.pause_reading if paused else self.transport.resume_reading)()

    def close(self) -> None:
        self.borrower = None
        if self.open:
            self.open = False
            self.transport.abort()

    def _ended(self, clean: bool) -> None:
        borrower = self.borrower
        self.close()
        if borrower:
            borrower.upstream_closed(clean)


class Pool:
    def __init__(
        self,
        address: Address,
        tls: ssl.SSLContext | None,
        server_name: str,
        connect_timeout: float,
        idle_timeout: float,
    ) -> None:
        self.loop = asyncio.get_running_loop()
        self._address = address
        self._tls = tls
        self._server_name = (server_name or address.host) if tls else None
        self._connect_timeout = connect_timeout
        self._idle_timeout = idle_timeout
        self._idle: deque[Connection] = deque()  # oldest first
        self._expiry: asyncio.TimerHandle | None = None

    def take(self, borrower: Borrower) -> Connection | None:
        """The idle connection that was used last, which is the least likely to be closing."""
        while self._idle:
            connection = self._idle.pop()
            fresh = self.loop.time() - connection.idle_since < self._idle_timeout
            if fresh and connection.open and not connection.transport.is_closing():
                connection.borrower = borrower
                return connection
            connection.close()
        return None

    def give_back(self, connection: Connection) -> None:
        if len(self._idle) >= MAX_IDLE:
            connection.close()
            return
        connection.borrower = None
        connection.reused = True
        connection.idle_since = self.loop.time()
        if connection.paused:
            connection.pause(False)
        self._idle.append(connection)
        if self._expiry is None:
            self._expiry = self.loop.call_later(self._idle_timeout, self._expire)

    async def connect(self, caller: Caller) -> None:
        """Open a new connection, and tell the caller how that went."""
        connection, address = Connection(caller), self._address
        try:
            async with asyncio.timeout(self._connect_timeout):
                if address.path:
                    await self.loop.create_unix_connection(lambda: connection, address.path)
                else:
                    await self.loop.create_connection(
                        lambda: connection, address.host, address.port, ssl=self._tls, server_hostname=self._server_name
                    )
        except OSError as error:
            if not hasattr(connection, "transport"):
                connection.borrower = None
                caller.upstream_unreachable(_why_unreachable(error))

    def close(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        while self._idle:
            self._idle.pop().close()

    def _expire(self) -> None:
        while self._idle and self.loop.time() - self._idle[0].idle_since >= self._idle_timeout:
            self._idle.popleft().close()
        self._expiry = self.loop.call_later(self._idle_timeout / 4, self._expire) if self._idle else None


def _why_unreachable(error: OSError) -> Failure:
    if isinstance(error, TimeoutError):
        return Failure.CONNECT_TIMEOUT
    if isinstance(error, ssl.SSLError):
        return Failure.TLS
    return Failure.NO_DESCRIPTORS if error.errno in (errno.EMFILE, errno.ENFILE) else Failure.UNREACHABLE
