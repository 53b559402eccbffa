"""Keeps both children running until SIGTERM, then stops them in order: serving first, the worker last."""

import asyncio
import contextlib
import resource
import signal
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mirror import crash
from mirror.capture.manifest import Manifest
from mirror.capture.record import format_time, unique_name
from mirror.config.serving import ServingSettings
from mirror.config.settings import Settings
from mirror.process.child import FLUSH_TIMEOUT
from mirror.process.messages import Event, Notice, Ready, Tally
from mirror.shadow.worker import WorkerSettings
from mirror.supervisor.child import Child
from mirror.supervisor.ledger import Ledger
from mirror.supervisor.listener import Listener

_TICK = 0.5  # seconds between savings of the manifest
_SILENT_TICKS = 60  # after which a worker is taken for stuck, and replaced
_FIRST_BACKOFF, _LAST_BACKOFF = 0.05, 5.0  # seconds before a restart
_STOP_WAIT = FLUSH_TIMEOUT + 5  # seconds that a child gets to stop, on top of the drain
_MAX_DESCRIPTORS = 1 << 20


@dataclass(slots=True)
class _Role:
    name: str
    spawn: Callable[[], Child]
    child: Child | None = None
    stopping: bool = False
    silent_ticks: int = 0


class Supervisor:
    def __init__(self, settings: Settings, secret: bytes, log: Any) -> None:
        self._settings = settings
        self._log = log
        run, candidate = unique_name(), settings.candidate
        label = candidate.label or (str(candidate.url) if candidate.url else None)
        manifest = Manifest(run=run, command="serve", candidate=label, started=format_time(time.time()))
        self._ledger = Ledger(settings.capture.dir, manifest)
        serving = ServingSettings(settings.proxy, settings.primary)
        self._serving = _Role("proxy", lambda: Child("mirror.proxy", serving, [self._listener.socket]))
        self._worker = _Role("worker", lambda: Child("mirror.shadow", WorkerSettings(settings, secret, run)))
        self._link = 0
        self._saving_failed = False
        self._stop = asyncio.Event()

    async def run(self, warnings: list[str]) -> None:
        loop = asyncio.get_running_loop()
        crash.guard_loop(self._log.error)
        loop.add_signal_handler(signal.SIGTERM, self._stop.set)
        loop.add_signal_handler(signal.SIGINT, self._interrupted)
        loop.add_signal_handler(signal.SIGHUP, partial(self._log.warning, "not_reloaded", advice="restart instead"))
        _raise_descriptor_limit()
        self._listener = Listener(self._settings.proxy.listen)
        for warning in warnings:
            self._log.warning("check_settings", advice=warning)
        async with asyncio.TaskGroup() as tasks:
            serving, worker = (tasks.create_task(self._keep(role)) for role in (self._serving, self._worker))
            tasks.create_task(self._tick(until=worker))
            await self._stop.wait()
            self._log.info("stopping")
            self._listener.close()
            if self._worker.child:
                self._worker.child.wake()
            await self._end(self._serving, serving, self._settings.proxy.drain_timeout + _STOP_WAIT)
            await self._end(self._worker, worker, _STOP_WAIT)
        self._ledger.end()
        await self._save()
        self._log.info("stopped", unrecorded=dict(self._ledger.totals))

    def _interrupted(self) -> None:
        if self._stop.is_set() and self._serving.child:  # a second Ctrl-C does not wait for the drain
            self._serving.child.kill()
        self._stop.set()

    async def _keep(self, role: _Role) -> None:
        backoff = _FIRST_BACKOFF
        while not role.stopping:
            started = time.monotonic()
            try:
                role.child, role.silent_ticks = role.spawn(), 0
            except OSError as error:
                self._log.error("child_not_started", process=role.name, reason=error.strerror)
            else:
                self._connect()
                code = await role.child.watch(partial(self._notice, role))
                role.child = None
                if role is self._worker:
                    await self._ledger.worker_gone(self._link)
                if role.stopping:
                    return
                self._log.error("child_died", process=role.name, exit_code=code)
            backoff = _FIRST_BACKOFF if time.monotonic() - started > _LAST_BACKOFF else min(2 * backoff, _LAST_BACKOFF)
            await asyncio.sleep(backoff)

    async def _end(self, role: _Role, keeper: asyncio.Task[None], timeout: float) -> None:
        role.stopping = True
        if role.child is None:
            keeper.cancel()
            return
        role.child.ask_to_stop()
        await asyncio.wait([keeper], timeout=timeout)
        if role.child:
            self._log.error("child_killed", process=role.name, reason="it did not stop in time")
            role.child.kill()
            await keeper

    def _connect(self) -> None:
        if self._serving.child and self._worker.child:
            self._link += 1
            for child, end in zip((self._serving.child, self._worker.child), socket.socketpair(), strict=True):
                child.hand_link(self._link, end)

    def _notice(self, role: _Role, notice: Notice) -> None:
        role.silent_ticks = 0
        if isinstance(notice, Tally):
            self._ledger.add(notice)
        elif isinstance(notice, Event):
            getattr(self._log, notice.level)(notice.name, process=role.name, **notice.details)
        elif isinstance(notice, Ready):
            self._announce(role)
        else:
            asyncio.get_running_loop().call_later(_TICK, self._connect)

    def _announce(self, role: _Role) -> None:
        settings, pid = self._settings, role.child and role.child.pid
        if role is self._serving:
            address = replace(self._listener.address, tls=bool(settings.proxy.cert_file))
            self._log.info("listening", pid=pid, address=str(address), primary=str(settings.primary.url))
        else:
            manifest = self._ledger.manifest
            self._log.info(
                "recording", pid=pid, dir=str(settings.capture.dir), candidate=manifest.candidate, run=manifest.run
            )

    async def _tick(self, until: asyncio.Task[None]) -> None:
        while not until.done():
            await self._save()
            await asyncio.wait([until], timeout=_TICK)
            self._worker.silent_ticks += 1
            if self._worker.silent_ticks == _SILENT_TICKS and self._worker.child:
                self._log.error("child_killed", process="worker", reason="it has stopped responding")
                self._worker.child.kill()

    async def _save(self) -> None:
        try:
            await self._ledger.save()
        except OSError as error:
            if not self._saving_failed:
                self._log.warning("manifest_not_written", reason=error.strerror)
            self._saving_failed = True
        else:
            self._saving_failed = False


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        wanted = _MAX_DESCRIPTORS if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
