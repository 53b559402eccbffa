"""Serves one client connection: reads its requests in turn, applies back-pressure, and closes it."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Callable
from typing import Protocol, cast

from mirror.proxy.context import ProxyContext
from mirror.proxy.error_replies import error_reply
from mirror.proxy.forwarding import Peer
from mirror.reasons import Failure
from mirror.wire.connection import Connection
from mirror.wire.head import ProtocolError, RequestHead
from mirror.wire.http2.frames import PREFACE
from mirror.wire.reader import MAX_HEAD, RequestReader

# Closing a socket that has unread data resets the connection, and the client loses the reply. So the proxy lingers: it
# reads and discards until the client has been quiet for the first limit, and at most for the second.
_LINGER_QUIET = 2.0  # seconds
_LINGER_TOTAL = 30.0


class ClientHandler(Protocol):
    """Has the use of a client's connection: a `Relay` for one exchange, a `Tunnel`, or an `Http2Relay`."""

    @property
    def connection(self) -> Connection | None:
        """The connection to the primary, once there is one."""

    @property
    def is_stream(self) -> bool:
        """Whether it may go on for ever, as a tunnel or an event stream does."""

    def begin(self, payload: bytes) -> None:
        """Starts relaying. `payload` holds the bytes that were read before the handler took over."""

    def on_client_data(self) -> None:
        """Called when the client's reader has more bytes, or the client has closed its side."""

    def check_timeouts(self, waited: float) -> None:
        """Called periodically, with the seconds since the last progress."""

    def stop(self, failure: Failure) -> None:
        """Ends early, for this reason."""


class ClientConnection(asyncio.Protocol):
    """Reads each request's head, and leaves the rest of the exchange to a relay."""

    transport: asyncio.Transport

    def __init__(
        self,
        context: ProxyContext,
        peer: Peer,
        new_relay: Callable[["ClientConnection", RequestHead], ClientHandler],
        on_closed: Callable[["ClientConnection"], None],
        on_http2: Callable[["ClientConnection"], None] | None = None,
    ) -> None:
        """`new_relay` is `relay.Relay`. It is passed in because that module imports this one.

        `on_http2` takes the connection over if it begins with HTTP/2's preface.
        """
        self.context = context
        self.peer = peer
        self.reader = RequestReader()
        self.handler: ClientHandler | None = None
        self.writable = True
        self.half_closed = False  # the client has closed its sending side
        self.last_progress = context.now()  # timeouts count from here
        self._new_relay = new_relay
        self._on_closed = on_closed
        self._on_http2 = on_http2
        self._is_paused = False
        self._is_idle = False  # it is between two requests
        self._closing_since: float | None = None
        self._unsent = 0  # bytes in the write buffer at the last check of the timeouts

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._closing_since is not None:
            self.last_progress = self.context.now()
            return
        self.reader.feed(data)
        if self.handler:
            self.handler.on_client_data()
        else:
            self._start_next_request()
        # A handler that cannot pass bytes on leaves them in the reader, so a full reader means back-pressure.
        if len(self.reader.buffer) > MAX_HEAD and not self._is_paused and not self.transport.is_closing():
            self._is_paused = True
            self.transport.pause_reading()

    def eof_received(self) -> bool:
        self.half_closed = True
        self.last_progress = self.context.now()
        if self._closing_since is not None:
            self.transport.close()
        elif self.handler:
            self.handler.on_client_data()
        else:
            self._start_next_request()
        return self.transport.can_write_eof()  # TLS transports cannot stay half open

    def connection_lost(self, exc: Exception | None) -> None:
        self._closing_since = self.context.now()
        if self.handler:
            self.handler.stop(Failure.CLIENT_LEFT)
        self._on_closed(self)

    def pause_writing(self) -> None:
        self.writable = False
        if self.handler and self.handler.connection:
            self.handler.connection.pause(True)

    def resume_writing(self) -> None:
        self.writable = True
        self.last_progress = self.context.now()
        if self.handler is None:
            self._start_next_request()
        elif self.handler.connection:
            self.handler.connection.pause(False)

    def write(self, data: bytes) -> None:
        if self._closing_since is None:
            self.transport.write(data)

    def resume_reading(self) -> None:
        """Resumes reading if the reader has room again. Call it after taking bytes from the reader."""
        if self._is_paused and len(self.reader.buffer) <= MAX_HEAD and not self.transport.is_closing():
            self._is_paused = False
            self.transport.resume_reading()

    def finish_exchange(self, keep_alive: bool) -> None:
        """Takes the connection back from its relay, and goes on to the next request or closes."""
        self.handler = None
        self.last_progress = self.context.now()
        self._is_idle = True
        self._on_http2 = None  # a preface can only come first
        if not keep_alive:
            self.close()
        elif self.reader.buffer or self.half_closed:
            self._start_next_request()

    def close(self, linger: bool = False) -> None:
        """Closes once everything written has gone out. `linger` says that the client may still be sending."""
        self.handler = None
        if self._closing_since is not None or self.transport.is_closing():
            return
        self._closing_since = self.last_progress = self.context.now()
        has_unread_data = linger or self.reader.buffer or not self.reader.done
        self.reader.buffer = b""
        if self.half_closed or not has_unread_data:
            self.transport.close()
            return
        self.resume_reading()
        if self.transport.can_write_eof():
            self.transport.write_eof()

    def reset(self) -> None:
        """Closes with a TCP reset, so that the client sees an error and not the end of a reply."""
        self.handler = None
        self._closing_since = self.context.now()
        if sock := self.transport.get_extra_info("socket"):
            with contextlib.suppress(OSError):
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()

    def close_if_idle(self, idle_time: float) -> None:
        is_quiet = self.context.now() - self.last_progress >= idle_time
        if is_quiet and not self.handler and not self.reader.buffer:
            self.close()

    def check_timeouts(self, now: float) -> None:
        """Enforces the time limit on whatever this connection is waiting for."""
        settings = self.context.proxy
        unsent = self.transport.get_write_buffer_size()
        if unsent != self._unsent:
            self._unsent = unsent
            self.last_progress = now
        waited = now - self.last_progress
        if unsent:
            if waited > settings.client_timeout:
                self.abort(Failure.CLIENT_TIMEOUT)
        elif self._closing_since is not None:
            if waited > _LINGER_QUIET or now - self._closing_since > _LINGER_TOTAL:
                self.transport.close()
        elif self.handler:
            self.handler.check_timeouts(waited)
        elif waited > (settings.idle_timeout if self._is_idle else settings.head_timeout):
            if self.reader.buffer:
                self.refuse(408, "the request's head took too long")
            else:
                self.close()

    def abort(self, failure: Failure) -> None:
        """Stops the exchange in flight, if there is one, and resets the connection."""
        self._closing_since = self.context.now()
        if self.handler:
            self.handler.stop(failure)
        self.reset()

    def refuse(self, status: int, problem: str) -> None:
        """Answers a request that is not relayed, and closes."""
        self.context.count_refusal()
        self.context.warn("request_refused", reason=problem, status=status)
        self.write(error_reply(status, problem))
        self.close(linger=True)

    def _start_next_request(self) -> None:
        if self._closing_since is not None or not self.writable:
            return
        try:
            head = self.reader.head()
            # The body may be malformed, so it is read before anything is sent on.
            payload = b"" if self.reader.done else self.reader.body()
        except ProtocolError as error:
            if self._on_http2 and self.reader.buffer.startswith(PREFACE):
                self._on_http2(self)
            elif self.half_closed or not (self._on_http2 and PREFACE.startswith(self.reader.buffer)):
                self.refuse(error.status, str(error))
            return
        if head is not None:
            self._is_idle = False
            self.handler = relay = self._new_relay(self, head)
            relay.begin(payload)
        elif self.half_closed and self.reader.buffer:
            self.refuse(400, "the request's head was cut short")
        elif self.half_closed:
            self.close()
        elif self._is_idle and self.reader.buffer:
            self._is_idle = False
            self.last_progress = self.context.now()
        if self._is_paused:
            self.resume_reading()
