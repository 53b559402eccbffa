"""Loads a capture's rows, as far as the time allows."""

import contextlib
from collections.abc import Callable, Iterable
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from mirror.capture.files import File
from mirror.capture.reader import Capture, is_plain
from mirror.capture.record import Record, encode
from mirror.config.settings import Settings
from mirror.replay.alarm import OutOfTime, alarm
from mirror.replay.catalog.cache import Cache
from mirror.replay.catalog.rows import Row, row_of
from mirror.replay.catalog.shelf import COPIED, Shelf


class Catalog:
    def __init__(self, settings: Settings) -> None:
        self.whole = False  # until every record has been read
        self.by_id: dict[str, Row] = {}  # an earlier replay's records may stand beside the capture's
        self.shelf = Shelf()
        self._settings = settings
        self._texts: dict[str, str] = {}

    def load(self, capture: Capture, deadline: float, newest_first: bool, warn: Callable[[str], None]) -> None:
        cache = Cache(self._settings)
        with contextlib.suppress(OutOfTime), alarm(deadline):
            for path in capture.in_order(newest_first):
                self._load(capture, path, cache)
            self.whole = True
        cache.prune()
        if cache.failure:
            warn(cache.failure)

    def add(self, record: Record) -> Row:
        """A record from outside the capture."""
        row, line = row_of(record, self._settings), encode(record)
        row.segment, row.offset, row.size = COPIED, self.shelf.copy(line), len(line)
        self._keep([row])
        return self.by_id[row.id]

    def rows(self) -> list[Row]:
        """In the order that their replies ended, in which they were mirrored live too."""
        rows = list(self.by_id.values())
        for name in ("id", "seq", "ended"):  # each pass is short enough to interrupt, and needs no tuples
            rows.sort(key=attrgetter(name))
        return rows

    def _load(self, capture: Capture, path: File, cache: Cache) -> None:
        number = self.shelf.add_segment(path) if isinstance(path, Path) and is_plain(path) else COPIED
        name = cache.name_of(path)
        if name and (cached := cache.get(name)):
            chunks, bad_lines = cached
            offsets = [self.shelf.copy(line) for line in capture.lines(path)] if number == COPIED else []
            for chunk in chunks:
                for row in chunk:
                    row.segment, row.offset = number, offsets[row.offset] if offsets else row.offset
                self._keep(chunk)
            for line_number in bad_lines:
                capture.note_bad_line(path, line_number)
            return
        rows, places, before = [], [], capture.unreadable
        for record, line, place, end in capture.entries(path):
            row = row_of(record, self._settings)
            row.segment, row.size = number, len(line)
            row.offset = self.shelf.copy(line) if number == COPIED else end - len(line)
            rows.append(row)
            places.append(place)
            self._keep([row])
        bad_lines = capture.bad_lines.get(path, [])
        if name and rows and capture.unreadable - before == len(bad_lines):
            if number == COPIED:  # copies lie elsewhere in each run, so the cache has the line's number
                rows = [replace(row, offset=at) for row, at in zip(rows, places, strict=True)]
            cache.put(name, rows, bad_lines)

    def _keep(self, rows: Iterable[Row]) -> None:
        shared, by_id = self._texts.setdefault, self.by_id
        for row in rows:
            row.route = shared(row.route, row.route)
            row.shape = shared(row.shape, row.shape)
            row.words = shared(row.words, row.words)
            row.reply = shared(row.reply, row.reply)
            by_id.setdefault(row.id, row)
