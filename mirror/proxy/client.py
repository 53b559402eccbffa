"""One client connection: its requests in turn, its back-pressure and its end."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Callable
from typing import cast

from mirror.proxy.context import Context
from mirror.proxy.forwarding import Peer
from mirror.proxy.refusals import refusal
from mirror.proxy.relay import Relay
from mirror.proxy.tunnel import Tunnel
from mirror.reasons import Failure
from mirror.wire.head import ProtocolError
from mirror.wire.reader import MAX_HEAD, RequestReader

# Closing with unread data resets the connection and loses the reply. So read on and discard: until the client
# has been quiet for the first limit, and at most for the second. Seconds.
_LINGER_QUIET, _LINGER_TOTAL = 2.0, 30.0


class Client(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, context: Context, peer: Peer, on_gone: Callable[["Client"], None]) -> None:
        self.context = context
        self.peer = peer
        self.reader = RequestReader()
        self.current: Relay | Tunnel | None = None
        self.writable = True
        self.half_closed = False
        self.progress = context.now()  # when the present wait began
        self._on_gone = on_gone
        self._paused = False
        self._idle = False  # between two requests
        self._ended_at: float | None = None
        self._unsent = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._ended_at is not None:
            self.progress = self.context.now()
            return
        self.reader.feed(data)
        if self.current:
            self.current.client_data()
        else:
            self._next_request()
        # Whoever cannot pass bytes on leaves them in the reader, which is what holds the client back.
        if len(self.reader.buffer) > MAX_HEAD and not self._paused and not self.transport.is_closing():
            self._paused = True
            self.transport.pause_reading()

    def eof_received(self) -> bool:
        self.half_closed = True
        self.progress = self.context.now()
        if self._ended_at is not None:
            self.transport.close()
        elif self.current:
            self.current.client_data()
        else:
            self._next_request()
        return not self.context.proxy.cert_file  # TLS transports cannot stay half open

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended_at = self.context.now()
        if self.current:
            self.current.stop(Failure.CLIENT_LEFT)
        self._on_gone(self)

    def pause_writing(self) -> None:
        self.writable = False
        if self.current and self.current.connection:
            self.current.connection.pause(True)

    def resume_writing(self) -> None:
        self.writable = True
        self.progress = self.context.now()
        if self.current is None:
            self._next_request()
        elif self.current.connection:
            self.current.connection.pause(False)

    def write(self, data: bytes) -> None:
        if self._ended_at is None:
            self.transport.write(data)

    def read_on(self) -> None:
        """Call after taking bytes from the reader."""
        if self._paused and len(self.reader.buffer) <= MAX_HEAD and not self.transport.is_closing():
            self._paused = False
            self.transport.resume_reading()

    def exchange_ended(self, keep_alive: bool) -> None:
        self.current = None
        self.progress = self.context.now()
        self._idle = True
        if not keep_alive:
            self.end()
        elif self.reader.buffer or self.half_closed:
            self._next_request()

    def end(self, linger: bool = False) -> None:
        """Close once everything written has gone out."""
        self.current = None
        if self._ended_at is not None or self.transport.is_closing():
            return
        self._ended_at = self.progress = self.context.now()
        unread = linger or self.reader.buffer or not self.reader.done
        self.reader.buffer = b""
        if self.half_closed or not unread:
            self.transport.close()
            return
        self.read_on()
        if self.transport.can_write_eof():
            self.transport.write_eof()

    def reset(self) -> None:
        """Close so that the client sees an error, not an end."""
        self.current = None
        self._ended_at = self.context.now()
        if sock := self.transport.get_extra_info("socket"):
            with contextlib.suppress(OSError):
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()

    def close_if_idle(self, quiet_for: float) -> None:
        quiet = self.context.now() - self.progress >= quiet_for
        if quiet and not self.current and not self.reader.buffer:
            self.end()

    def check_time(self, now: float) -> None:
        """Enforce the limit on whatever this connection is waiting for."""
        settings = self.context.proxy
        unsent = self.transport.get_write_buffer_size()
        if unsent != self._unsent:
            self._unsent, self.progress = unsent, now
        waited = now - self.progress
        if unsent:
            if waited > settings.client_timeout:
                self.abort(Failure.CLIENT_TIMEOUT)
        elif self._ended_at is not None:
            if waited > _LINGER_QUIET or now - self._ended_at > _LINGER_TOTAL:
                self.transport.close()
        elif self.current:
            self.current.check_time(waited)
        elif waited > (settings.idle_timeout if self._idle else settings.head_timeout):
            if self.reader.buffer:
                self._refuse(408, "the request's head took too long")
            else:
                self.end()

    def abort(self, failure: Failure) -> None:
        self._ended_at = self.context.now()
        if self.current:
            self.current.stop(failure)
        self.reset()

    def _next_request(self) -> None:
        if self._ended_at is not None or not self.writable:
            return
        try:
            head = self.reader.head()
            payload = self.reader.body()  # before anything is sent on: what has arrived may be malformed
        except ProtocolError as error:
            self._refuse(error.status, str(error))
            return
        if head is not None:
            self._idle = False
            self.current = relay = Relay(self, head)
            relay.begin(payload)
        elif self.half_closed and self.reader.buffer:
            self._refuse(400, "the request's head was cut short")
        elif self.half_closed:
            self.end()
        elif self._idle and self.reader.buffer:
            self._idle = False
            self.progress = self.context.now()
        self.read_on()

    def _refuse(self, status: int, problem: str) -> None:
        self.context.tee.count_refusal()
        self.context.warn("request_refused", reason=problem, status=status)
        self.write(refusal(status, problem))
        self.end(linger=True)
