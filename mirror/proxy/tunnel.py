"""Bytes both ways, after the primary has answered an upgrade with 101."""

from typing import TYPE_CHECKING

from mirror.reasons import Failure
from mirror.wire.connection import Connection

if TYPE_CHECKING:
    from mirror.proxy.client import Client


class Tunnel:
    is_endless = True

    def __init__(self, client: "Client", connection: Connection) -> None:
        self.connection = connection
        self._client = client
        self._eof_sent = False

    def begin(self) -> None:
        self.connection.borrower = self
        self.connection.pause(not self._client.writable)
        self.client_data()

    def client_data(self) -> None:
        client, transport = self._client, self.connection.transport
        if not self.connection.writable or self._eof_sent or transport.is_closing():
            return
        client.progress = client.context.now()
        data, client.reader.buffer = client.reader.buffer, b""
        self.connection.write(data)
        client.read_on()
        if client.half_closed:
            self._eof_sent = True
            transport.write_eof()

    upstream_writable = client_data

    def upstream_data(self, data: bytes) -> None:
        self._client.progress = self._client.context.now()
        self._client.write(data)

    def upstream_closed(self, clean: bool) -> None:
        self._client.end(linger=not self._client.context.proxy.cert_file)

    def check_time(self, waited: float) -> None:
        settings = self._client.context.proxy
        if waited > (settings.half_close_timeout if self._client.half_closed else settings.stream_timeout):
            self.stop(Failure.TIMEOUT)

    def stop(self, failure: Failure) -> None:
        self.connection.close()
        self._client.end()
