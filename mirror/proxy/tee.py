"""Bounded copies of exchanges, handed to the worker in batches. Nothing here waits: a full queue drops."""

import asyncio
import time
from collections import Counter

from mirror import crash
from mirror.config.serving import ProxySettings
from mirror.process.child import Parent
from mirror.process.frames import Channel
from mirror.process.messages import Batch, Copy, Part, Tally
from mirror.process.meter import Meter
from mirror.reasons import Reason

_BATCH_DELAY = 0.015  # seconds; one write and one wake-up of the worker serve many copies
_BEAT = 0.02  # seconds; the worker orders the copies of several processes, and waits to hear from each
_BATCH_BYTES = 256 * 1024
_COPY_OVERHEAD = 600  # bytes of objects around a queued copy
_UNCHARGED = 16 * 1024  # of each body in flight, so that a few large ones cannot crowd out all the small ones
_CLASSES = [("requests", each) for each in ("none", "1xx", "2xx", "3xx", "4xx", *["5xx"] * 5)]
_DROPPED = ("dropped", Reason.OVERLOAD)


class Tee:
    def __init__(self, settings: ProxySettings, parent: Parent) -> None:
        self.copy_limit = settings.copy_limit
        self.room_in_flight = self._queue_limit = settings.queue_limit
        self._parent = parent
        self._loop = asyncio.get_running_loop()
        self._link: Channel | None = None
        self._link_number = 0
        self._batch: list[Copy] = []
        self._batch_bytes = self._backlog = 0  # the link's backlog, as of the last flush or report
        self._timer: asyncio.TimerHandle | None = None
        self._handed = Counter[int]()
        self._unrecorded = Counter[tuple[str, str]]()
        self._meter = Meter()
        if settings.processes > 1:
            self._beat()

    def configure(self, settings: ProxySettings) -> None:
        self.room_in_flight += settings.queue_limit - self._queue_limit
        self.copy_limit, self._queue_limit = settings.copy_limit, settings.queue_limit

    @property
    def _queued(self) -> int:
        return self._batch_bytes + (self._link.backlog if self._link else 0)

    def attach(self, number: int, link: Channel) -> None:
        self._link_number, self._link = number, link
        self._flush()

    def offer(self, copy: Copy) -> None:
        meter = self._meter
        meter.counts[_CLASSES[copy.status // 100]] += 1
        meter.observe("primary_duration", copy.duration)
        if copy.error:
            meter.counts["relay_errors", copy.error] += 1
        size = _COPY_OVERHEAD + copy.size
        if self._batch_bytes + self._backlog + size > self._queue_limit:
            self._unrecorded[_DROPPED] += 1
            self._timer = self._timer or self._loop.call_later(_BATCH_DELAY, self._flush)
            return
        self._batch.append(copy)
        self._batch_bytes += size
        if self._timer is None:
            self._timer = self._loop.call_later(_BATCH_DELAY, self._flush)
        elif self._batch_bytes > _BATCH_BYTES >= self._batch_bytes - size:
            self._timer.cancel()
            self._timer = self._loop.call_later(0, self._flush)

    def count_refusal(self) -> None:
        self._meter.counts["requests", "none"] += 1
        self._unrecorded["skipped", Reason.REFUSED] += 1

    def count_error(self, error: Exception) -> None:
        self._unrecorded["dropped", Reason.INTERNAL_ERROR] += 1
        self._parent.error("internal_error", **crash.describe(error))

    def report(self, connections: int) -> None:
        self._backlog = self._link.backlog if self._link else 0
        if self._parent.listening:
            if self._unrecorded[_DROPPED]:
                self._parent.warn("copies_dropped", advice="the worker is behind and proxy.queue_limit is reached")
            unrecorded = [(*why, count) for why, count in self._unrecorded.items()]
            self._parent.notices.send(Tally(handed=self._handed, unrecorded=unrecorded))
            self._parent.notices.send(self._meter.take(connections=connections, queue_bytes=self._queued))
            self._handed.clear()
            self._unrecorded.clear()

    async def close(self, timeout: float) -> None:
        self._flush()
        if self._batch:
            self._unrecorded["dropped", Reason.WORKER_LOST] += len(self._batch)
        self.report(0)
        if self._link:
            await self._link.close(timeout)

    def _beat(self) -> None:
        self._loop.call_later(_BEAT, self._beat)
        if self._link and not self._queued:
            self._link.send(Batch(time.time(), []))

    def _flush(self) -> None:
        self._timer = None
        if self._batch and self._link and self._link.open:
            self._link.send(Batch(time.time(), self._batch))
            self._handed[self._link_number] += len(self._batch)
            self._batch, self._batch_bytes = [], 0
        self._backlog = self._link.backlog if self._link else 0


class BodyCopy:
    """A body as it streams past, until it outgrows the copy limit or the room for all bodies in flight."""

    __slots__ = ("_charged", "_data", "_omitted", "_size", "_tee")

    def __init__(self, tee: Tee, length: int) -> None:
        self._tee = tee
        self._data = bytearray()
        self._size = self._charged = 0
        self._omitted = Reason.TOO_LARGE if length > tee.copy_limit else ""

    def add(self, payload: bytes) -> None:
        self._size += len(payload)
        if self._omitted:
            return
        if self._size > self._tee.copy_limit:
            self._omit(Reason.TOO_LARGE)
            return
        if self._size > _UNCHARGED:
            if len(payload) > self._tee.room_in_flight:
                self._omit(Reason.OVERLOAD)
                return
            self._tee.room_in_flight -= len(payload)
            self._charged += len(payload)
        self._data += payload

    def finish(self, fields: bytes, whole: bool, trailers: bytes) -> Part:
        part = Part(fields, bytes(self._data) if whole else b"", self._size, self._omitted, trailers)
        if not whole and not self._omitted:
            part.omitted = "incomplete"
        self._omit(part.omitted)
        return part

    def _omit(self, reason: str) -> None:
        self._tee.room_in_flight += self._charged
        self._data, self._charged, self._omitted = bytearray(), 0, reason
