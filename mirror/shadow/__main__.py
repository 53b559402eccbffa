"""The worker, as the supervisor starts it."""

import contextlib

from mirror.process.child import Parent, run_child
from mirror.process.thrift import Thrift
from mirror.shadow.orders import WorkerSettings
from mirror.shadow.worker import Worker


async def work(parent: Parent, settings: WorkerSettings) -> None:
    with contextlib.closing(Thrift(niceness=10, ceiling=0.7, most=0.7)) as thrift:
        worker = Worker(settings, parent, thrift)
        await parent.follow(worker.obey, worker.intake.attach)
        await worker.close()


if __name__ == "__main__":
    run_child(work)
