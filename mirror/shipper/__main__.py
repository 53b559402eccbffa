"""Runs the shipper, which the supervisor starts. It is a process of its own because it blocks on the store."""

import asyncio
import contextlib
import math
import time
from pathlib import Path

from mirror.capture.shipping import ship
from mirror.capture.store import Store, StoreError
from mirror.config.settings import CaptureSettings
from mirror.process.child import SupervisorConnection, run_child
from mirror.process.limiter import ResourceLimiter
from mirror.process.meter import Meter
from mirror.shipper.outbox import Outbox

_INTERVAL = 1.0  # seconds between two rounds
_MAX_INTERVAL = 15.0  # to which it doubles while the store fails
_MANIFEST_INTERVAL = 60.0  # seconds, while no segment is shipped


class Shipper:
    """Uploads what waits in the capture's folder, and reports its counts to the supervisor."""

    def __init__(self, settings: CaptureSettings, parent: SupervisorConnection) -> None:
        assert settings.store
        self._prefix = settings.store
        self._parent = parent
        self._outbox = Outbox(settings.dir)
        self._store: Store | None = None
        self._meter = Meter()
        self._manifests_shipped_at = -math.inf

    async def ship_waiting(self, is_last: bool) -> bool:
        """Ships all that waits, and returns False if the store failed.

        Manifests go last, so that none says that a run is complete before its segments are there.
        """
        waiting = self._outbox.segments()
        has_segments = bool(waiting)
        try:
            for path in list(waiting):
                await self._report(sum(waiting.values()))
                if self._ship(path):
                    self._meter.counts["shipped_segments",] += 1
                    del waiting[path]
                elif not path.exists():  # the disk cap has deleted it
                    del waiting[path]
            if is_last or has_segments or time.monotonic() - self._manifests_shipped_at > _MANIFEST_INTERVAL:
                self._manifests_shipped_at = time.monotonic()
                for path in self._outbox.manifests():
                    self._ship(path)
        except StoreError as error:
            self._store = None  # A new client looks for credentials again.
            self._manifests_shipped_at = -math.inf
            self._parent.warn("left_unshipped" if is_last else "not_shipped", reason=error.cause, segments=len(waiting))
            return False
        finally:
            await self._report(sum(waiting.values()))
        return True

    def _ship(self, path: Path) -> bool:
        self._store = self._store or Store(self._prefix, tries=1)
        try:
            with self._outbox.take(path) as file:
                ship(self._store, self._prefix, path, file)
        except BlockingIOError:  # another process has it for the moment
            return False
        except (OSError, ValueError) as error:
            if path.exists():
                self._parent.warn("not_shipped", reason=getattr(error, "strerror", None) or "damaged", file=path.name)
            return False
        return True

    async def _report(self, waiting_bytes: int) -> None:
        if self._parent.is_keeping_up:
            self._parent.channel.send(self._meter.take(unshipped_bytes=waiting_bytes))
        await asyncio.sleep(0)


async def work(parent: SupervisorConnection, settings: CaptureSettings) -> None:
    with contextlib.closing(ResourceLimiter(niceness=10, max_group_share=0.7, max_process_share=0.2)) as limiter:
        shipper = Shipper(settings, parent)
        wait = _INTERVAL
        until_stopped = asyncio.create_task(parent.run_until_stopped(lambda _order: None))
        while not (await asyncio.wait([until_stopped], timeout=wait))[0]:
            limiter.tick()
            has_succeeded = await shipper.ship_waiting(is_last=False)
            wait = _INTERVAL if has_succeeded else min(2 * wait, _MAX_INTERVAL)
        await shipper.ship_waiting(is_last=True)


if __name__ == "__main__":
    run_child("mirror-shipper", work)
