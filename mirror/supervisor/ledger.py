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


class Ledger:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.manifest = manifest
        self.totals = Counter[str]()
        self._folder = folder
        self._unsettled = Counter[int]()  # by link
        self._last_dead_link = 0
        self._position: Position | None = None
        self._saved = b""

    def add(self, tally: Tally) -> None:
        for outcome, reason, count in tally.unrecorded:
            self._count(outcome, reason, count)
        self.manifest.note_deleted(tally.deleted)
        self._unsettled.update(tally.handed)
        self._unsettled.subtract(tally.settled)
        self._position = tally.position or self._position
        self._write_off()

    async def worker_gone(self, last_link: int) -> None:
        """What was handed over on links up to this one, and is neither settled nor on the disk, is lost."""
        position, self._position = self._position, None
        if position:
            written = await asyncio.to_thread(records_after, self._folder, position)
            self._unsettled[last_link] -= written
        self._last_dead_link = last_link
        self._write_off()

    def end(self) -> None:
        self.manifest.ended, self.manifest.stopped = format_time(time.time()), "shutdown"

    async def save(self) -> None:
        """Raises OSError. The counts stay in memory, for the next try."""
        content = encode_manifest(self.manifest)
        if content != self._saved:
            await asyncio.to_thread(write_manifest, self._folder, self.manifest.run, content)
            self._saved = content

    def _write_off(self) -> None:
        for link, count in list(self._unsettled.items()):
            if link <= self._last_dead_link and count >= 0:
                self._count("dropped", Reason.WORKER_LOST, self._unsettled.pop(link))

    def _count(self, outcome: str, reason: str, count: int) -> None:
        if count:
            self.manifest.count(time.time(), outcome, reason, count)
            self.totals[f"{outcome}.{reason}"] += count
