"""The worker, as the supervisor starts it."""

import contextlib
import os

from mirror.process.child import Parent, run_child
from mirror.process.frames import Channel
from mirror.shadow.worker import Worker, WorkerSettings

_NICENESS = 10


async def work(parent: Parent, settings: WorkerSettings) -> None:
    worker, links = Worker(settings, parent), list[Channel]()
    os.nice(_NICENESS)
    with contextlib.suppress(AttributeError, OSError):  # Linux: waking up never pre-empts the serving process
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))

    def attach(_number: int, link: Channel) -> None:
        links[:] = [*(other for other in links if other.open), link]

    await parent.accept_links(attach, worker.receive)
    for link in links:  # the serving process closes it, at the latest by exiting
        await link.closed.wait()
    await worker.close()


if __name__ == "__main__":
    run_child(work)
