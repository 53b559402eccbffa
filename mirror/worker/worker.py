"""Connects the worker's parts, and follows the supervisor's commands to reload and to stop."""

import asyncio
from dataclasses import replace

from mirror.exchange import Calls
from mirror.pipeline.clock import SystemClock
from mirror.pipeline.http import HttpTransport
from mirror.process.child import REPORT_INTERVAL, SupervisorConnection
from mirror.process.fork_pool import ForkPool, Limits
from mirror.process.limiter import ResourceLimiter
from mirror.process.messages import Copy, RenewConnections, SenderDied, SplitEvidence, StopQuickly
from mirror.reasons import Reason
from mirror.worker.intake import Intake
from mirror.worker.run import Run
from mirror.worker.settings import WorkerSettings
from mirror.worker.sink import LiveSink

_STALE = 0.5  # seconds; during a quick stop, an older copy is only counted
_MAX_WAIT_FOR_FORK = 20.0  # seconds, after which an exchange with large bodies is dropped
_MAX_PENDING = 64 * 1024 * 1024  # bytes of records that wait for a slow disk
_MEMORY_SHARE = 1 / 16  # of the memory limit: the most for those records, and again for the sessions


class Worker:
    """Passes copies from the intake to the current run. Earlier runs may still be finishing beside it."""

    def __init__(self, config: WorkerSettings, parent: SupervisorConnection, limiter: ResourceLimiter) -> None:
        self.intake = Intake(config.settings.proxy.processes > 1, self._submit)
        self._parent = parent
        self._limiter = limiter
        self._clock = SystemClock()
        self._forks = ForkPool(Limits(wait=_MAX_WAIT_FOR_FORK), limiter)
        self._sink = LiveSink(config, parent, self._clock, limiter.buffer_size(_MAX_PENDING, _MEMORY_SHARE))
        self._outbound = None
        if config.settings.primary.outbound:
            from mirror.worker.outbound import LiveOutbound  # most workers need none of it

            self._outbound = LiveOutbound(
                config, parent, self._clock, self.intake, self._submit, self._sink.count_outside
            )
        self._run = self._start_run(config)
        self._ending: dict[Run, asyncio.Task[None]] = {}
        self._settling: set[asyncio.Task[None]] = set()
        self._is_stopping_quickly = False
        self._tick()

    def on_command(self, command: WorkerSettings | StopQuickly | RenewConnections | SplitEvidence | SenderDied) -> None:
        if isinstance(command, SenderDied):
            task = asyncio.create_task(self._settle_link(command))
            self._settling.add(task)
            task.add_done_callback(self._settling.remove)
            return
        if isinstance(command, SplitEvidence):
            self._sink.split_evidence(command.at)
            return
        if isinstance(command, RenewConnections):
            self._run.renew_connections()
            return
        if isinstance(command, StopQuickly):
            self._is_stopping_quickly = True
            for run in (self._run, *self._ending):
                run.stop_quickly()
            return
        self._send_stats()  # what was added up under the old settings
        if command.run == self._run.name:
            self._run.configure(self._fit_to_memory(command))
        else:
            old = self._run
            self._run = self._start_run(command)
            self._ending[old] = asyncio.create_task(old.close())
            self._ending[old].add_done_callback(lambda _task: self._ending.pop(old))
        self._sink.configure(command)
        if self._outbound:
            self._outbound.configure(command)

    async def close(self) -> None:
        await self.intake.wait_until_ended()
        if self._outbound:
            self._outbound.flush()
        await asyncio.gather(self._run.close(), *self._ending.values())
        if self._outbound:
            await self._outbound.close()
        await self._sink.close()

    async def _settle_link(self, death: SenderDied) -> None:
        if self._outbound:  # It may have relayed calls for another process's requests.
            self._outbound.joiner.note_loss(self._clock.monotonic())
        missing = death.sent - await self.intake.count_received(death.link)
        self._sink.settle_link(death.link, missing, self._clock)

    def _start_run(self, config: WorkerSettings) -> Run:
        return Run(
            self._fit_to_memory(config),
            self._parent,
            self._sink,
            self._clock,
            HttpTransport,
            self._forks,
            self._outbound.has_backlog if self._outbound else self.intake.has_backlog,
            self._outbound.targets if self._outbound else None,
        )

    def _fit_to_memory(self, config: WorkerSettings) -> WorkerSettings:
        settings = config.settings
        sessions = replace(settings.sessions, memory=self._limiter.buffer_size(settings.sessions.memory, _MEMORY_SHARE))
        return replace(config, settings=replace(settings, sessions=sessions))

    def _submit(self, link: int, copy: Copy, calls: Calls | None = None) -> None:
        if copy.lost:
            self._run.submit(link, copy)
        elif self._is_stopping_quickly and self._clock.time() - copy.time - copy.duration > _STALE:
            self._sink.count_copy(link, copy, "dropped", Reason.SHUTDOWN)
        elif self._limiter.is_short_of_memory:
            self._parent.warn("short_of_memory", advice="copies are dropped; raise the container's memory limit")
            self._run.drop(link, copy, Reason.OVERLOAD)
        else:
            self._run.submit(link, copy, calls)

    def _send_stats(self) -> None:
        gauges = self._run.gauges()
        gauges["overdue"] += sum(run.gauges()["overdue"] for run in self._ending)  # they may have the same candidate
        self._sink.send_stats(gauges, (self._outbound or self.intake).passed_on_until)

    def _tick(self) -> None:
        asyncio.get_running_loop().call_later(REPORT_INTERVAL, self._tick)
        self._limiter.tick()
        self._send_stats()
