"""Length-prefixed messages over a socket pair."""

import asyncio
import socket
from collections.abc import Callable
from typing import cast

from msgspec import msgpack

_FULL_READ = 64 * 1024  # bytes; a read this large is likely to have more behind it
_encode = msgpack.Encoder().encode


class Channel(asyncio.Protocol):
    """Both ends are our own processes, whose limits bound a frame's size."""

    _transport: asyncio.Transport

    def __init__(self, on_frame: Callable[[bytes], None]) -> None:
        self.closed = asyncio.Event()
        self._on_frame = on_frame
        self._buffer = bytearray()
        self.is_held = False

    @classmethod
    async def over(cls, sock: socket.socket, on_frame: Callable[[bytes], None] = lambda _frame: None) -> "Channel":
        channel = cls(on_frame)
        await asyncio.get_running_loop().create_unix_connection(lambda: channel, sock=sock)
        return channel

    @property
    def open(self) -> bool:
        return not self._transport.is_closing()

    @property
    def backlog(self) -> int:
        """Bytes that the other end has not taken yet."""
        return self._transport.get_write_buffer_size() if self.open else 0

    def send(self, message: object) -> None:
        if self.open:
            frame = _encode(message)
            self._transport.writelines((len(frame).to_bytes(4), frame))

    def hold(self, is_held: bool) -> None:
        """Stop or resume reading."""
        if is_held != self.is_held and self.open:
            self.is_held = is_held
            (self._transport.pause_reading if is_held else self._transport.resume_reading)()

    async def close(self, timeout: float) -> None:
        """Close once the backlog is taken, or after `timeout`."""
        self._transport.close()
        try:
            await asyncio.wait_for(self.closed.wait(), timeout)
        except TimeoutError:
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= 4 and len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
            frame = bytes(buffer[4:end])
            del buffer[:end]
            self._on_frame(frame)
        if len(data) >= _FULL_READ and self.open:
            # The loop would read on for megabytes, while timers, replies and the disk wait for their turn.
            self._transport.pause_reading()
            asyncio.get_running_loop().call_soon(self._read_on)

    def _read_on(self) -> None:
        if self.open and not self.is_held:
            self._transport.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()
