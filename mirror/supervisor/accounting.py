"""Counts the exchanges that have no record. The supervisor outlives its children, so it can count what they lose."""

import asyncio
import contextlib
import os
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from mirror import outside_calls, route_counts
from mirror.capture import heartbeat
from mirror.capture.manifest import Manifest, encode_manifest, mark_outdated, write_manifest
from mirror.capture.record import format_time
from mirror.capture.segments import Position, records_after
from mirror.process.messages import ManifestUpdate
from mirror.reasons import Reason

_MAX_UNSAVED = 100  # manifests that wait for room on a full disk
_MAX_WORKER_SILENCE = 1.0  # seconds without a report, after which the worker or its disk counts as stalled


class PendingCopies:
    """Counts, by link, the copies that a worker was sent and has not accounted for.

    Every method that changes it returns how many copies have turned out to be lost with a dead worker. Any of them can
    find some, because a serving process may report what it sent only after the worker's death.
    """

    def __init__(self) -> None:
        # A count is negative while the worker's report is ahead of the serving process's.
        self._by_link = Counter[int]()
        self._last_closed_link = 0

    @property
    def total(self) -> int:
        return max(0, self._by_link.total())

    def add(self, sent: Mapping[int, int]) -> int:
        self._by_link.update(sent)
        return self._pop_lost()

    def remove(self, accounted_for: Mapping[int, int]) -> int:
        self._by_link.subtract(accounted_for)
        return self._pop_lost()

    def close_link(self, link: int, written: int = 0) -> int:
        """Closes all links up to this one, as their worker has exited. It had `written` copies without saying so."""
        self._by_link[link] -= written
        self._last_closed_link = max(link, self._last_closed_link)
        return self._pop_lost()

    def _pop_lost(self) -> int:
        balance = sum(self._by_link.pop(link) for link in list(self._by_link) if link <= self._last_closed_link)
        if balance < 0:
            self._by_link[self._last_closed_link] = balance
        return max(0, balance)


class _OpenManifest(NamedTuple):
    manifest: Manifest
    saved: bytes  # what the disk has of it


class RunManifests:
    """Keeps the manifest of the current run, and those of earlier runs until they are saved."""

    current: Manifest

    def __init__(self, folder: Path | None) -> None:
        """With no folder, nothing is counted or written."""
        self.totals = Counter[str]()  # over all runs, by `outcome.reason`
        self._folder = folder
        self._pending = PendingCopies()
        self._writer_position: Position | None = None
        self._process = heartbeat.process_identity(os.getpid())
        self._worker_is_working_until = 0.0  # by the monotonic clock
        self._complete_until = 0.0  # likewise
        self._open: dict[str, _OpenManifest] = {}  # by run

    def begin_run(self, run: str, candidate: str | None) -> None:
        if self._open:
            self.end_run("reload")
        self.current = Manifest(run=run, command="serve", candidate=candidate, started=format_time(time.time()))
        self._open[run] = _OpenManifest(self.current, b"")
        if len(self._open) > _MAX_UNSAVED:
            del self._open[next(iter(self._open))]

    def end_run(self, cause: str) -> None:
        self.current.ended = format_time(time.time())
        self.current.stopped = cause
        self.current.heartbeat = None

    def note_worker_report(self, has_overdue_answers: bool) -> None:
        self._worker_is_working_until = 0 if has_overdue_answers else time.monotonic() + _MAX_WORKER_SILENCE

    def add(self, update: ManifestUpdate) -> None:
        for outcome, reason, count in update.unrecorded:
            self._count(outcome, reason, count)
        self.current.routes = route_counts.bound(self.current.routes + update.routes)
        self.current.outside_calls = outside_calls.add_up(self.current.outside_calls + update.outside_calls)
        self.current.note_deleted(update.deleted)
        self.current.only_in_store += update.only_in_store
        self._writer_position = update.position or self._writer_position
        self._complete_until = max(self._complete_until, update.complete_until)
        self._count("dropped", Reason.WORKER_LOST, self._pending.add(update.sent))
        self._count("dropped", Reason.WORKER_LOST, self._pending.remove(update.accounted_for))

    async def on_worker_exited(self, link: int) -> None:
        """Counts as lost what was sent on the links up to this one, and is neither accounted for nor on the disk."""
        position = self._writer_position
        self._writer_position = None
        written = 0
        if position and self._folder:
            written = await asyncio.to_thread(records_after, self._folder, position)
        self._count("dropped", Reason.WORKER_LOST, self._pending.close_link(link, written))

    async def save(self) -> None:
        """Writes each manifest that has changed. If that raises OSError, the counts stay in memory for the next try."""
        self._update_heartbeat()
        for run, (manifest, saved) in list(self._open.items()):
            content = encode_manifest(manifest)
            has_ended = manifest is not self.current  # as of `content`: a reload may end it during the write
            if self._folder and content != saved:
                await asyncio.to_thread(_write_or_mark, self._folder, run, content)
            self._open[run] = _OpenManifest(manifest, content)
            if has_ended:
                del self._open[run]

    def _update_heartbeat(self) -> None:
        if self.current.ended:
            return
        now = time.time()
        last = self.current.heartbeat
        pending = self._pending.total
        is_stalled = bool(pending) and time.monotonic() > self._worker_is_working_until
        if last is None or abs(now - last.time) >= heartbeat.INTERVAL or pending or last.pending:
            complete_until = max(0, now - (time.monotonic() - self._complete_until))
            self.current.heartbeat = heartbeat.Heartbeat(
                now, heartbeat.VALID_IN_FOLDER, self._process, pending, is_stalled, complete_until
            )

    def _count(self, outcome: str, reason: str, count: int) -> None:
        if count and self._folder:
            self.current.count(time.time(), outcome, reason, count)
            self.totals[f"{outcome}.{reason}"] += count


def _write_or_mark(folder: Path, run: str, content: bytes) -> None:
    try:
        write_manifest(folder, run, content)
    except OSError:
        with contextlib.suppress(OSError):  # then its heartbeat runs out
            mark_outdated(folder, run)
        raise
