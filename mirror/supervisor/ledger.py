"""Counts what has no record, in the run's manifest. It outlives the children, so it can count what they lose."""

import asyncio
import time
from collections import Counter
from pathlib import Path

from mirror.capture.manifest import Manifest, encode_manifest, write_manifest
from mirror.capture.record import format_time
from mirror.capture.writer import Position, records_after
from mirror.process.messages import Tally
from mirror.reasons import Reason
from mirror.supervisor.debts import Debts

_MAX_UNSAVED = 100  # manifests that wait for a full disk


class Ledger:
    manifest: Manifest

    def __init__(self, folder: Path | None) -> None:
        """With no folder, nothing is written."""
        self.totals = Counter[str]()
        self._folder = folder
        self._debts = Debts()
        self._position: Position | None = None
        self._open: dict[str, tuple[Manifest, bytes]] = {}  # by run, with what the disk has of each

    def begin(self, run: str, candidate: str | None) -> None:
        if self._open:
            self.end("reload")
        self.manifest = Manifest(run=run, command="serve", candidate=candidate, started=format_time(time.time()))
        self._open[run] = self.manifest, b""
        if len(self._open) > _MAX_UNSAVED:
            del self._open[next(iter(self._open))]

    def add(self, tally: Tally) -> None:
        for outcome, reason, count in tally.unrecorded:
            self._count(outcome, reason, count)
        self.manifest.note_deleted(tally.deleted)
        self.manifest.only_in_store += tally.only_in_store
        self._position = tally.position or self._position
        self._count("dropped", Reason.WORKER_LOST, self._debts.note(tally.handed, tally.settled))

    async def worker_gone(self, link: int) -> None:
        """What was handed over on this link, and is neither settled nor on the disk, is lost."""
        position, self._position = self._position, None
        written = await asyncio.to_thread(records_after, self._folder, position) if position and self._folder else 0
        self._count("dropped", Reason.WORKER_LOST, self._debts.note({}, {link: written}, dead=link))

    def end(self, why: str) -> None:
        self.manifest.ended, self.manifest.stopped = format_time(time.time()), why

    async def save(self) -> None:
        """Raises OSError. The counts stay in memory, for the next try."""
        for run, (manifest, saved) in list(self._open.items()):
            content, has_ended = encode_manifest(manifest), manifest is not self.manifest
            if self._folder and content != saved:
                await asyncio.to_thread(write_manifest, self._folder, run, content)
            self._open[run] = manifest, content
            if has_ended:
                del self._open[run]

    def _count(self, outcome: str, reason: str, count: int) -> None:
        if count and self._folder:
            self.manifest.count(time.time(), outcome, reason, count)
            self.totals[f"{outcome}.{reason}"] += count
