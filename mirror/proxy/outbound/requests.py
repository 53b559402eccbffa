"""Serves the clients while production's calls are recorded, and notes which request each call may belong to."""

import asyncio
import socket
import time
from collections.abc import Callable, Mapping

from mirror.config.serving import ServingSettings
from mirror.outbound.attribution import request_id
from mirror.outbound.baggage import is_signed, with_member, without_member
from mirror.proxy.client import ClientConnection
from mirror.proxy.context import ProxyContext
from mirror.proxy.forwarding import Peer
from mirror.proxy.http2.acceptor import Acceptor
from mirror.proxy.outbound.context import CallContext
from mirror.proxy.outbound.server import CallServer
from mirror.proxy.outbound.tee import CallTee
from mirror.proxy.relay import Relay
from mirror.proxy.server import Server
from mirror.wire.head import RequestHead

_DELAY_POLL_INTERVAL = 0.1  # seconds


class TrackedRelay(Relay):
    """Relays an exchange with its id in `baggage`, and keeps it among the open requests until it ends."""

    __slots__ = ("_id", "_open_requests")

    def __init__(self, client: ClientConnection, request: RequestHead, calls: CallContext) -> None:
        super().__init__(client, request)
        self._id = request_id(calls.source, self._seq)
        self._open_requests = calls.open_requests
        self._open_requests.begin(self._id, self._fields)
        if not is_signed(request.target, self._fields):
            self._fields = with_member(self._fields, self._id)

    def _offer_copy(self, failure: str = "") -> None:
        self._open_requests.end(self._id, time.monotonic())
        self._fields = without_member(self._fields)
        super()._offer_copy(failure)


class TrackingServer(Server):
    """The listener for clients, together with the one for production's calls."""

    _descriptors_per_client = 4  # it shares the descriptors with the outbound side

    def __init__(
        self,
        settings: ServingSettings,
        tee: CallTee,
        warn: Callable[..., None],
        clock: Callable[[], float],
        listeners: Mapping[str, socket.socket],
    ) -> None:
        self._calls = CallContext(settings, tee, warn, clock)
        self._call_server = CallServer(self._calls, listeners["primary"])
        super().__init__(ProxyContext(settings, tee, warn, clock), listeners["proxy"])
        self._http2 = Acceptor(self._calls.open_requests)

    def configure(self, settings: ServingSettings) -> None:
        super().configure(settings)
        self._call_server.configure(settings)

    def check_timeouts(self) -> None:
        super().check_timeouts()
        self._call_server.check_timeouts()

    async def drain(self) -> None:
        """Drains the clients first, because their requests still make calls, even a moment after the reply."""
        began = time.monotonic()
        await super().drain()
        await asyncio.sleep(self._calls.outbound.linger)
        late_calls_end = self._calls.open_requests.last_ended + self._calls.outbound.late_wait
        delay_end = max(late_calls_end, began + (self._calls.outbound.drain_delay or 0))
        while time.monotonic() < delay_end and not self.must_stop_quickly:  # noqa: ASYNC110  once, at the end
            await asyncio.sleep(_DELAY_POLL_INTERVAL)
        self._call_server.must_stop_quickly = self.must_stop_quickly
        await self._call_server.drain()

    def _new_client(self, peer: Peer) -> ClientConnection:
        return ClientConnection(self._context, peer, self._new_relay, self._clients.discard, self._http2.accept)

    def _new_relay(self, client: ClientConnection, request: RequestHead) -> TrackedRelay:
        return TrackedRelay(client, request, self._calls)
