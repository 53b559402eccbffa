"""Runs the evaluator's process. The supervisor starts this module."""

import asyncio
import contextlib
import gc
import time

from mirror import crash
from mirror.admin.evaluator import Evaluator
from mirror.admin.messages import Checkpoint, EvaluatorSettings, Query, Retention
from mirror.process.child import SupervisorConnection, run_child
from mirror.process.limiter import ResourceLimiter
from mirror.process.messages import QueryResult, Stats, StopQuickly

_TICK = 1.0  # seconds
_MAX_WINDOW_BYTES = 24 * 1024 * 1024


async def evaluate(supervisor: SupervisorConnection, settings: EvaluatorSettings) -> None:
    def tick() -> None:
        asyncio.get_running_loop().call_later(_TICK, tick)
        limiter.tick()
        if supervisor.is_keeping_up:
            supervisor.channel.send(Stats())  # as a heartbeat

    def on_command(command: Query | bytes | EvaluatorSettings | Retention | Checkpoint | StopQuickly) -> None:
        if isinstance(command, Query):
            supervisor.channel.send(QueryResult(command.number, answer(command)))
        elif not isinstance(command, StopQuickly):
            evaluator.apply(command)

    def answer(query: Query) -> bytes | None:
        try:
            return evaluator.answer(query) if time.monotonic() < query.deadline else None
        except Exception as error:  # noqa: BLE001  the window must outlive an error in one answer
            supervisor.error("internal_error", **crash.describe(error))
            return None

    with contextlib.closing(ResourceLimiter(niceness=5, max_group_share=0.9, max_process_share=0.3)) as limiter:
        evaluator = Evaluator(settings, limiter.buffer_size(_MAX_WINDOW_BYTES, 1 / 16))
        gc.freeze()
        tick()
        await supervisor.run_until_stopped(on_command)


if __name__ == "__main__":
    run_child("mirror-judge", evaluate)
