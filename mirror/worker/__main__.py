"""The entry point of the worker process, which the supervisor starts."""

import contextlib
import gc
import os
import sys

from mirror.process.child import SupervisorConnection, run_child
from mirror.process.limiter import ResourceLimiter
from mirror.worker.settings import WorkerSettings
from mirror.worker.worker import Worker


def _niceness() -> int:
    """On a single core, all of the worker's time is taken from clients: a tenth of a busy core at 10, 1.5% at 19."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return 19 if cores == 1 else 10


async def work(parent: SupervisorConnection, settings: WorkerSettings) -> None:
    with contextlib.closing(ResourceLimiter(_niceness(), max_group_share=0.7, max_process_share=0.7)) as limiter:
        worker = Worker(settings, parent, limiter)
        gc.freeze()
        gc.set_threshold(20_000)  # exchanges in flight are many objects, and few are garbage
        await parent.run_until_stopped(worker.on_command, worker.intake.attach)
        await worker.close()


if __name__ == "__main__":
    run_child("mirror-worker", work)
