"""Runs a serving process. The supervisor starts this module."""

import asyncio
import gc
import socket
from collections.abc import Callable

from mirror.config.serving import ServingSettings
from mirror.process.channel import Channel
from mirror.process.child import FLUSH_TIMEOUT, REPORT_INTERVAL, SupervisorConnection, inherited_listeners, run_child
from mirror.process.messages import Receipt, StopQuickly
from mirror.proxy.context import ProxyContext
from mirror.proxy.server import Server
from mirror.proxy.tee import Tee


async def serve(supervisor: SupervisorConnection, settings: ServingSettings) -> None:
    loop = asyncio.get_running_loop()
    tee, server = _start_server(supervisor, settings, loop.time)
    gc.freeze()  # so that a full collection does not walk the modules while clients wait

    def tick() -> None:
        loop.call_later(REPORT_INTERVAL, tick)
        tee.report(server.connections)
        server.check_timeouts()

    def on_command(command: ServingSettings | StopQuickly | dict[int, Receipt]) -> None:
        if isinstance(command, StopQuickly):
            server.must_stop_quickly = True
        elif isinstance(command, dict):
            tee.on_receipts(command)
        else:
            server.configure(command)

    async def on_link(number: int, sock: socket.socket) -> None:
        tee.attach(number, await Channel.from_socket(sock))

    tick()
    await supervisor.run_until_stopped(on_command, on_link)
    await server.drain()
    await tee.close(FLUSH_TIMEOUT)


def _start_server(
    supervisor: SupervisorConnection, settings: ServingSettings, clock: Callable[[], float]
) -> tuple[Tee, Server]:
    listeners = inherited_listeners()
    if not settings.outbound:
        tee = Tee(settings.proxy, supervisor)
        return tee, Server(ProxyContext(settings, tee, supervisor.warn, clock), listeners["proxy"])
    from mirror.proxy.outbound.requests import TrackingServer  # most serving processes never need these
    from mirror.proxy.outbound.tee import CallTee

    tee = CallTee(settings.proxy, supervisor)
    return tee, TrackingServer(settings, tee, supervisor.warn, clock, listeners)


if __name__ == "__main__":
    run_child("mirror-proxy", serve)
