"""A serving process, as the supervisor starts it."""

import asyncio
import gc
import socket

from mirror.config.serving import ServingSettings
from mirror.process.child import FLUSH_TIMEOUT, TALLY_INTERVAL, Parent, inherited_socket, run_child
from mirror.process.frames import Channel
from mirror.process.messages import Hurry
from mirror.proxy.context import Context
from mirror.proxy.server import Server


async def serve(parent: Parent, settings: ServingSettings) -> None:
    context = Context(settings, parent)
    server = Server(context, inherited_socket())
    gc.freeze()  # a full collection need not walk the modules while clients wait

    def tick() -> None:
        asyncio.get_running_loop().call_later(TALLY_INTERVAL, tick)
        context.tee.report(server.connections)
        server.check_time()

    def obey(order: ServingSettings | Hurry) -> None:
        if isinstance(order, Hurry):
            server.is_hurried = True
        else:
            context.configure(order)

    async def attach(number: int, end: socket.socket) -> None:
        context.tee.attach(number, await Channel.over(end))

    tick()
    await parent.follow(obey, attach)
    await server.drain()
    await context.tee.close(FLUSH_TIMEOUT)


if __name__ == "__main__":
    run_child(serve)
