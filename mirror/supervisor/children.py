"""Runs all child processes together: links them, routes their messages, and stops them in order."""

import asyncio
import contextlib
import socket
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from mirror.admin.state import AdminState
from mirror.config.serving import ServingSettings
from mirror.process.cgroup import ControlGroup
from mirror.process.child import FLUSH_TIMEOUT
from mirror.process.memory_budget import MemoryBudget, limit_memory
from mirror.process.messages import (
    MAX_PREFIXES,
    Ack,
    ChildMessage,
    LinkLost,
    ManifestUpdate,
    Prefix,
    QueryResult,
    Ready,
    SenderDied,
    Stats,
    StopQuickly,
)
from mirror.reasons import Reason
from mirror.supervisor.accounting import PendingCopies, RunManifests
from mirror.supervisor.child import ChildProcess, SupervisedChild
from mirror.supervisor.spares import Spare
from mirror.wire.listener import Listener
from mirror.worker.settings import WorkerSettings

TICK = 0.5  # seconds
USUAL_MODULES = ("mirror.proxy", "mirror.worker", "mirror.admin")  # of the children that most sidecars have

# A child is replaced after so many seconds without a message.
_MAX_SERVING_SILENCE = 10.0
_MAX_SILENCE = 30.0
_MAX_SHIPPER_SILENCE = 900.0  # it blocks on the store

# The probes fail after so many seconds without a message from any serving process.
_UNREADY_SILENCE = 2.0
_UNHEALTHY_SILENCE = 5.0

_STOP_TIMEOUT = FLUSH_TIMEOUT + 5  # seconds that a child gets to stop, on top of the drain
_ACK_TIMEOUT = 2.0  # seconds for the children to acknowledge new settings
_ACK_POLL_INTERVAL = 0.005  # seconds
_MAX_WORKER_BACKLOG = 1024 * 1024  # bytes of commands


class Children:
    """The serving processes, the worker and, where the settings call for them, the evaluator and the shipper."""

    def __init__(
        self,
        listener: Listener,
        outbound: Mapping[str, Listener],
        manifests: RunManifests,
        admin: AdminState,
        on_heartbeat: Callable[[], None],
        log: Callable[[], Any],
        spares: dict[str, Spare],
    ) -> None:
        """`outbound` has the listeners for the calls of the primary and the targets, by their table in the config.

        `on_heartbeat` is called whenever a serving process reports. `log` returns the current logger. The first
        child to run a module is that module's spare, if it has one.
        """
        self.is_serving = asyncio.Event()
        self._listener = listener
        self._outbound = outbound
        self._manifests = manifests
        self._admin = admin
        self._on_heartbeat = on_heartbeat
        self._log = log
        self._spares = spares
        self._serving: list[SupervisedChild] = []
        self._worker = SupervisedChild("worker", self._spawn_worker, _MAX_SILENCE, log)
        self._evaluator = SupervisedChild("judge", self._spawn_evaluator, _MAX_SILENCE, log)
        self._shipper = SupervisedChild("shipper", self._spawn_shipper, _MAX_SHIPPER_SILENCE, log)
        self._started: list[SupervisedChild] = []
        # For the metrics and the gate, a copy is pending until it has an outcome. The manifests keep a count of their
        # own, in which it is pending until it is on the disk.
        self._pending = PendingCopies()
        self._last_link = 0
        self._links: dict[SupervisedChild, int] = {}  # of each serving process to the running worker
        self._sent_by_link = Counter[int]()
        self._prefixes = deque[Prefix](maxlen=MAX_PREFIXES)
        self._awaiting_ack: set[SupervisedChild] = set()
        admin.send_to_worker = self._send_to_worker

    def configure(self, serving: ServingSettings, worker: WorkerSettings) -> None:
        """Sends new settings to the running children, and keeps them for those that start later."""
        self._serving_settings = serving
        self._worker_settings = worker
        commands: dict[SupervisedChild, object] = dict.fromkeys(self._serving, serving)
        commands[self._worker] = worker
        commands[self._evaluator] = self._admin.evaluator_settings
        for child, command in commands.items():
            child.send(command)
            child.send(Ack())
        self._awaiting_ack = {child for child in commands if child.process}
        self._limit_memory()

    async def wait_until_configured(self) -> None:
        """Waits until every child has applied the new settings, but not for long."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_ACK_TIMEOUT):
                while self._awaiting_ack:  # noqa: ASYNC110  rare and short
                    await asyncio.sleep(_ACK_POLL_INTERVAL)

    def start(self, tasks: asyncio.TaskGroup) -> None:
        settings = self._worker_settings.settings
        self._serving = [
            SupervisedChild("proxy", self._spawn_serving, _MAX_SERVING_SILENCE, self._log)
            for _ in range(settings.proxy.processes)
        ]
        self._started = [*self._serving, self._worker]
        if settings.admin.listen:
            self._started.append(self._evaluator)
        elif unused := self._spares.pop("mirror.admin", None):
            unused.discard()
        if settings.capture.store:
            self._started.append(self._shipper)
        for child in self._started:
            child.start(tasks, observer=self)
        self._ticker = tasks.create_task(self._tick())

    async def stop(self, drain_timeout: float) -> None:
        """Stops all but the shipper. The serving processes go first, so that the worker gets their last copies."""
        self._listener.close()
        if self._worker.process:
            self._worker.process.resume()
        if self._listener.is_inherited:
            for child in (*self._serving, self._worker):
                child.send(StopQuickly())
        await asyncio.gather(*(child.stop(drain_timeout + _STOP_TIMEOUT) for child in self._serving))
        self._close_outbound("primary")
        await self._worker.stop(_STOP_TIMEOUT)
        self._close_outbound("candidate", "baseline")
        if self._evaluator in self._started:
            await self._evaluator.stop(0)  # it has nothing to flush
        self._ticker.cancel()

    async def stop_shipper(self) -> None:
        """Lets the shipper finish, unless clients wait in an inherited socket. Then the next process ships the rest."""
        if self._shipper in self._started:
            timeout = 0 if self._listener.is_inherited else self._worker_settings.settings.capture.store_timeout
            await self._shipper.stop(timeout)

    def kill_serving_and_shipper(self) -> None:
        for child in (*self._serving, self._shipper):
            if child.process:
                child.process.kill()

    def on_started(self, child: SupervisedChild) -> None:
        self._limit_memory(may_warn=child is self._worker)
        if child is self._evaluator:
            self._admin.evaluator.attach(child.process)
        for serving in self._serving_linked_to(child):
            self._link_to_worker(serving)

    def on_message(self, child: SupervisedChild, message: ChildMessage) -> None:
        if isinstance(message, ManifestUpdate):
            self._manifests.add(message)
            if child is self._worker:
                self._manifests.note_worker_report(has_overdue_answers=bool(child.gauges.get("overdue")))
            if child in self._serving:
                self._on_heartbeat()
                if any(message.sent.values()):
                    self._admin.worker.note_arrival(time.monotonic())
                self._sent_by_link.update(message.sent)
                self._count_lost(self._pending.add(message.sent))
                for outcome, reason, count in message.unrecorded:
                    self._admin.count_exchanges(outcome, reason, count)
        elif isinstance(message, Stats):
            self._admin.add_stats(message)
            self._prefixes.extend(message.prefixes)
            self._count_lost(self._pending.remove(message.ended))
            for serving in self._serving if message.receipts else ():
                serving.send(message.receipts)
        elif isinstance(message, QueryResult):
            self._admin.evaluator.on_result(message)
        elif isinstance(message, Ack):
            self._awaiting_ack.discard(child)
        elif isinstance(message, Ready):
            self._on_ready(child)
        elif isinstance(message, LinkLost):
            for serving in self._serving_linked_to(child):
                asyncio.get_running_loop().call_later(TICK, self._link_to_worker, serving)
        self._update_admin_state()

    async def on_exited(self, child: SupervisedChild) -> None:
        if not child.is_stopping:
            self._admin.counts["restarts", child.name] += 1
        self._update_admin_state()
        if child is self._evaluator:
            self._admin.evaluator.attach(None)
        elif child is self._worker:
            self._links.clear()
            self._sent_by_link.clear()
            self._count_lost(self._pending.close_link(self._last_link))
            await self._manifests.on_worker_exited(self._last_link)
        elif child in self._links and not child.is_stopping:
            link = self._links.pop(child)
            self._worker.send(SenderDied(link, self._sent_by_link.pop(link, 0)))

    def _spawn_serving(self) -> ChildProcess:
        listeners = {"proxy": self._listener.socket, **self._outbound_sockets("primary")}
        return self._spawn("mirror.proxy", self._serving_settings, listeners)

    def _spawn_worker(self) -> ChildProcess:
        settings = replace(self._worker_settings, prefixes=tuple(self._prefixes))
        return self._spawn("mirror.worker", settings, self._outbound_sockets("candidate", "baseline"))

    def _spawn_evaluator(self) -> ChildProcess:
        return self._spawn("mirror.admin", self._admin.evaluator_settings, {})

    def _spawn_shipper(self) -> ChildProcess:
        return self._spawn("mirror.shipper", self._worker_settings.settings.capture, {})

    def _spawn(self, module: str, settings: object, listeners: Mapping[str, socket.socket]) -> ChildProcess:
        return ChildProcess(module, settings, listeners, self._spares.pop(module, None))

    def _outbound_sockets(self, *tables: str) -> dict[str, socket.socket]:
        return {table: self._outbound[table].socket for table in tables if table in self._outbound}

    def _close_outbound(self, *tables: str) -> None:
        for table in self._outbound.keys() & tables:
            self._outbound[table].close()

    def _limit_memory(self, may_warn: bool = True) -> None:
        """Gives each background process its part of the control group's limit, as that limit is now."""
        background = [child for child in self._started if child not in self._serving]
        group = ControlGroup().memory()
        if not (background and group):
            return
        queue_limit = self._serving_settings.proxy.queue_limit
        budget = MemoryBudget([child.name for child in background], len(self._serving), queue_limit)
        for child in background:
            if child.process:
                limit_memory(child.process.pid, budget.limit_of(child.name, group.size))
        if may_warn and not budget.fits(group.size):
            advice = f"raise it to {budget.least_group_mib} MiB, or the analysis may take memory that clients need"
            self._log().warning("memory_limit_too_low", advice=advice)

    def _serving_linked_to(self, child: SupervisedChild) -> list[SupervisedChild]:
        """Returns the serving process of each link of which this child holds an end."""
        return [serving for serving in self._serving if child in (serving, self._worker)]

    def _link_to_worker(self, serving: SupervisedChild) -> None:
        if serving.process and self._worker.process:
            serving_end, worker_end = socket.socketpair()
            self._last_link += 1
            self._links[serving] = self._last_link
            serving.process.send_link(self._last_link, serving_end)
            self._worker.process.send_link(self._last_link, worker_end)

    def _send_to_worker(self, command: object) -> None:
        """Anyone can cause these commands, so they must not pile up. Those that wait already have the same effect."""
        if self._worker.process and self._worker.process.backlog < _MAX_WORKER_BACKLOG:
            self._worker.send(command)

    def _count_lost(self, copies: int) -> None:
        self._admin.count_exchanges("dropped", Reason.WORKER_LOST, copies)

    def _update_admin_state(self) -> None:
        admin = self._admin
        admin.serving_processes = sum(child.is_ready and child.silence < _UNREADY_SILENCE for child in self._serving)
        admin.is_healthy = any(child.silence < _UNHEALTHY_SILENCE or child.is_stopping for child in self._serving)
        admin.gauges = [child.gauges for child in self._started]
        admin.worker.update(self._worker.is_ready, self._worker.silence, self._pending.total, time.monotonic())

    def _on_ready(self, child: SupervisedChild) -> None:
        settings = self._worker_settings.settings
        pid = child.process.pid if child.process else None
        if child is self._worker:
            manifest = self._manifests.current
            folder = str(settings.capture.dir) if settings.capture.enabled else None
            self._log().info("recording", pid=pid, dir=folder, candidate=manifest.candidate, run=manifest.run)
        elif child is self._evaluator:
            self._log().info("judging", pid=pid)
        elif child is self._shipper:
            self._log().info("shipping", pid=pid, store=str(settings.capture.store))
        else:
            address = replace(self._listener.address, tls=bool(settings.proxy.cert_file))
            primary = str(settings.primary.url) if settings.primary.url else None
            self._log().info("listening", pid=pid, address=str(address), primary=primary)
            self.is_serving.set()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            for child in self._started:
                child.tick(TICK)
            self._update_admin_state()
