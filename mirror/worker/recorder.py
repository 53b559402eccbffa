"""Writes the worker's records on a thread, and counts every copy for the manifest: written, or lost and why."""

import asyncio
import contextlib
import math
import time
from collections import Counter

from mirror import outside_calls
from mirror.capture.record import parse_time
from mirror.capture.retention import Deleted, trim
from mirror.capture.seal import Redacted
from mirror.capture.segments import SegmentWriter
from mirror.config.settings import CaptureSettings
from mirror.outside_calls import OutsideCalls
from mirror.process.child import REPORT_INTERVAL, SupervisorConnection
from mirror.process.messages import ManifestUpdate
from mirror.process.meter import Meter
from mirror.reasons import Reason
from mirror.route_counts import RouteCount, add_up, bound

_MIN_SEGMENTS = 4  # within the disk cap and the maximum age, so that deleting one does not empty the capture
_TRIM_INTERVAL = 5.0  # seconds
_ROUTE_TICK = 0.1  # seconds, within which the counts of a route are joined


class Recorder:
    """Gathers records and counts, and flushes them several times a second. It never makes its caller wait."""

    def __init__(self, settings: CaptureSettings, parent: SupervisorConnection, meter: Meter, max_pending: int) -> None:
        self.pending_bytes = 0
        self.complete_until = -math.inf  # it has been given every exchange that ended before this monotonic time
        self._parent = parent
        self._meter = meter
        self._max_pending = max_pending
        self._deleted: list[Deleted] = []
        self._writer = SegmentWriter(
            settings.dir, "serve", settings.segment_size, settings.segment_age, self._make_room
        )
        self.configure(settings)
        self._trimmed_at = -math.inf
        self._pending: list[Redacted] = []
        self.accounted_by_link = Counter[int]()
        self._unrecorded = Counter[tuple[str, str]]()  # by outcome and reason
        self._routes: list[RouteCount] = []
        self._outside_calls: list[OutsideCalls] = []
        self._closing = asyncio.Event()
        self._flushing = asyncio.create_task(self._flush_until_closed())

    def configure(self, settings: CaptureSettings) -> None:
        self._settings = settings
        self._writer.max_size = min(settings.segment_size, settings.disk_cap // _MIN_SEGMENTS)
        self._writer.max_age = min(settings.segment_age, (settings.max_age or math.inf) / _MIN_SEGMENTS)
        self._writer.recipients = settings.encrypt_to

    def write(self, link: int, record: Redacted) -> None:
        if self.pending_bytes + len(record.line) > self._max_pending:
            self._meter.counts["records", "dropped"] += 1
            self.count(link, "dropped", Reason.DISK)
            self._count_unwritten(record)
            return
        self._pending.append(record)
        self.pending_bytes += len(record.line)
        self.accounted_by_link[link] += 1

    def count(self, link: int, outcome: str, reason: str, count: int = 1) -> None:
        self.accounted_by_link[link] += count
        self._unrecorded[outcome, reason] += count

    def count_on_route(self, began: float, route: str, outcome: str, reason: str, count: int = 1) -> None:
        self._routes.append(RouteCount(began, began, route, outcome, reason, count))
        self._routes = bound(self._routes)

    def count_outside(self, calls: OutsideCalls) -> None:
        self._outside_calls = outside_calls.add_up([*self._outside_calls, calls])

    async def close(self) -> None:
        self._closing.set()
        await self._flushing
        await self._flush()
        self._writer.close()

    def _count_unwritten(self, sealed: Redacted) -> None:
        self.count_on_route(parse_time(sealed.record.time), sealed.record.route, "dropped", Reason.DISK)

    def _make_room(self) -> None:
        self._trim(self._settings.disk_cap - self._writer.max_size)

    def _trim(self, limit: float) -> None:
        self._trimmed_at = time.monotonic()
        self._deleted.extend(trim(self._settings.dir, limit, time.time() - (self._settings.max_age or math.inf)))

    def _write(self, records: list[Redacted]) -> tuple[int, OSError | None]:
        """Runs on a thread. Segments also grow old, and lose their writers, while there is no traffic."""
        result = self._writer.write(records)
        interval = min(_TRIM_INTERVAL, self._writer.max_age)
        if self._settings.enabled and time.monotonic() - self._trimmed_at >= interval:
            with contextlib.suppress(OSError):  # The folder need not exist yet.
                self._trim(math.inf)
        return result

    async def _flush_until_closed(self) -> None:
        while not self._closing.is_set():
            await self._flush()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(REPORT_INTERVAL):
                    await self._closing.wait()

    async def _flush(self) -> None:
        """Writes the pending records, and only then tells the supervisor that their copies are accounted for."""
        records, self._pending = self._pending, []
        accounted, self.accounted_by_link = self.accounted_by_link, Counter()
        unrecorded, self._unrecorded = self._unrecorded, Counter()
        complete_until = self.complete_until
        self.pending_bytes = 0
        written, error = await asyncio.to_thread(self._write, records)
        self._meter.counts["records", "written"] += written
        self._meter.counts["records", "dropped"] += len(records) - written
        self._meter.counts["capture_bytes",] += sum(len(record.line) for record in records[:written])
        if error:
            unrecorded["dropped", Reason.DISK] += len(records) - written
            self._parent.warn("records_dropped", reason=error.strerror or "unknown")
        for record in records[written:]:
            self._count_unwritten(record)
        routes, self._routes = self._routes, []
        outside, self._outside_calls = self._outside_calls, []
        deleted, self._deleted = self._deleted, []
        lost_records = sum(segment.records for segment in deleted if not segment.was_shipped)
        if lost_records:
            unrecorded["dropped", Reason.DELETED] += lost_records
            self._meter.counts["records", "deleted"] += lost_records
        update = ManifestUpdate(
            accounted_for=accounted,
            unrecorded=[(outcome, reason, count) for (outcome, reason), count in unrecorded.items()],
            routes=add_up(sorted(routes), _ROUTE_TICK),
            outside_calls=outside,
            deleted=[segment.name for segment in deleted],
            only_in_store=sum(segment.records for segment in deleted if segment.was_shipped),
            position=self._writer.position,
            complete_until=complete_until,
        )
        self._parent.channel.send(update)
