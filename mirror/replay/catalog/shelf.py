"""Reads a picked row's record again, from its segment or from a copy of its line."""

import os
import tempfile
from collections import OrderedDict
from pathlib import Path

from mirror.capture.record import Record, decode
from mirror.errors import UsageError
from mirror.replay.catalog.rows import Row

COPIED = -1  # in place of a segment's number
_IN_MEMORY = 32 * 1024 * 1024  # bytes of copied lines; more go to a nameless temporary file
_MAX_OPEN = 64


class Shelf:
    def __init__(self) -> None:
        self._paths: list[Path] = []
        self._open: OrderedDict[int, int] = OrderedDict()
        self._copies = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115  closed by `close`

    def add_segment(self, path: Path) -> int:
        self._paths.append(path)
        return len(self._paths) - 1

    def copy(self, line: bytes) -> int:
        """Its offset. For a segment that cannot be read from the middle."""
        try:
            offset = self._copies.seek(0, os.SEEK_END)
            self._copies.write(line)
        except OSError as error:
            raise UsageError(f"cannot hold the capture in TMPDIR: {error.strerror}; set it to a larger disk") from None
        return offset

    def record(self, row: Row) -> Record:
        """Raises FileNotFoundError if the disk cap took it meanwhile, and ValueError if it has changed."""
        if row.segment == COPIED:
            self._copies.seek(row.offset)
            return decode(self._copies.read(row.size))
        if row.segment not in self._open:
            self._open[row.segment] = os.open(self._paths[row.segment], os.O_RDONLY)
            if len(self._open) > _MAX_OPEN:
                os.close(self._open.popitem(last=False)[1])
        self._open.move_to_end(row.segment)
        record = decode(os.pread(self._open[row.segment], row.size, row.offset))
        if record.id != row.id:
            raise ValueError("the segment has changed")
        return record

    def close(self) -> None:
        self._copies.close()
        while self._open:
            os.close(self._open.popitem()[1])
