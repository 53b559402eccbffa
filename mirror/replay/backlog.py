"""A capture's records in the order that their replies ended, in which they were mirrored live too."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator

from mirror.capture.reader import Capture
from mirror.capture.record import Record, decode
from mirror.capture.requests import timing
from mirror.errors import UsageError
from mirror.replay.alarm import OutOfTime, alarm

_IN_MEMORY = 32 * 1024 * 1024  # bytes of records; more go to a nameless temporary file


class Backlog:
    def __init__(self, capture: Capture, deadline: float, is_interrupted: Callable[[], bool]) -> None:
        self.whole = False  # until every record has been read
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115  closed by `close`
        entries: dict[str, tuple[float, int, int, int]] = {}
        with contextlib.suppress(OutOfTime), alarm(deadline):
            for record, line in capture.records():
                if is_interrupted():
                    break
                if record.id not in entries:  # an earlier replay's records may stand beside the capture's
                    entries[record.id] = (timing(record)[0], record.seq, self._keep(line), len(line))
            else:
                self.whole = True
        self._entries = sorted(entries.values())

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Record]:
        for _, _, offset, size in self._entries:
            self._spool.seek(offset)
            yield decode(self._spool.read(size))

    def close(self) -> None:
        self._spool.close()

    def _keep(self, line: bytes) -> int:
        offset = self._spool.tell()
        try:
            self._spool.write(line)
        except OSError as error:
            raise UsageError(f"cannot hold the capture in TMPDIR: {error.strerror}; set it to a larger disk") from None
        return offset
