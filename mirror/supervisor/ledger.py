"""Counts what has no record, in the run's manifest. It outlives the children, so it can count what they lose."""

import asyncio
import time
from collections import Counter
from pathlib import Path

from mirror.capture.manifest import Manifest, encode_manifest, write_manifest
from mirror.capture.record import format_time
from mirror.process.messages import Tally
from mirror.reasons import Reason


class Ledger:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.manifest = manifest
        self.totals = Counter[str]()
        self._folder = folder
        self._unsettled = Counter[int]()  # by link
        self._last_dead_link = 0
        self._saved = b""

    def add(self, tally: Tally) -> None:
        for outcome, reason, count in tally.unrecorded:
            self._count(outcome, reason, count)
        self.manifest.note_deleted(tally.deleted)
        self._unsettled.update(tally.handed)
        self._unsettled.subtract(tally.settled)
        self.worker_gone(self._last_dead_link)

    def worker_gone(self, last_link: int) -> None:
        """What was handed over on links up to this one, and is not settled, never will be."""
        self._last_dead_link = last_link
        for link, count in list(self._unsettled.items()):
            if link <= last_link and count >= 0:
                self._count("dropped", Reason.WORKER_LOST, self._unsettled.pop(link))

    def end(self) -> None:
        self.manifest.ended, self.manifest.stopped = format_time(time.time()), "shutdown"

    async def save(self) -> None:
        """Raises OSError. The counts stay in memory, for the next try."""
        content = encode_manifest(self.manifest)
        if content != self._saved:
            await asyncio.to_thread(write_manifest, self._folder, self.manifest.run, content)
            self._saved = content

    def _count(self, outcome: str, reason: str, count: int) -> None:
        if count:
            self.manifest.count(time.time(), outcome, reason, count)
            self.totals[f"{outcome}.{reason}"] += count
