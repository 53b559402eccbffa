"""The serving process, as the supervisor starts it."""

import asyncio
import gc
import socket
import sys

from mirror.config.serving import ServingSettings
from mirror.process.child import FLUSH_TIMEOUT, TALLY_INTERVAL, Parent, run_child
from mirror.proxy.context import Context
from mirror.proxy.server import Server


async def serve(parent: Parent, settings: ServingSettings) -> None:
    context = Context(settings, parent)
    server = Server(context, socket.socket(fileno=int(sys.argv[3])))
    gc.freeze()  # a full collection need not walk the modules while clients wait

    def tick() -> None:
        asyncio.get_running_loop().call_later(TALLY_INTERVAL, tick)
        context.tee.report()
        server.check_time()

    tick()
    await parent.accept_links(context.tee.attach, lambda _number, _frame: None)
    await server.drain()
    await context.tee.close(FLUSH_TIMEOUT)


if __name__ == "__main__":
    run_child(serve)
