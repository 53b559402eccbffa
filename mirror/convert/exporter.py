"""Writes records in another tool's format, as a stream."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator

from mirror.capture.record import Record
from mirror.capture.requests import restore, timing
from mirror.convert import gor, har, request_log
from mirror.report import curl
from mirror.report.formats.phrases import printable
from redact import Body, Request

_WINDOW = 16 * 1024 * 1024  # bytes, within which records are put in order
_OVERHEAD = 200


class Exporter:
    def __init__(self, form: str, base: str) -> None:
        """`base` is the URL for curl."""
        self.counts = Counter[str]()  # `written`, `bodiless` of those or beside them, and `damaged`
        self._form, self._base = form, base

    def export(self, records: Iterable[Record]) -> Iterator[bytes]:
        entries = _in_order(self._entries(records))
        return har.document(entries) if self._form == "har" else entries

    def _entries(self, records: Iterable[Record]) -> Iterator[tuple[float, int, bytes]]:
        write = {"har": har.write, "gor": gor.write, "requests": request_log.write, "curl": self._command}[self._form]
        for record in records:
            try:
                request = restore(record.request)
                written = write(record, request)
            except (ValueError, OverflowError):
                self.counts["damaged"] += 1
                continue
            self.counts.update(written=bool(written), bodiless=isinstance(request.body, Body))
            if written:
                yield timing(record)[0], record.seq, written

    def _command(self, _record: Record, request: Request) -> bytes:
        body = request.body if isinstance(request.body, bytes) else None
        line = curl.line(request.method, request.target, request.headers, body, self._base)
        return (f"# {printable(line)}\n" if body is None else f"{line}\n").encode()


def _in_order(entries: Iterable[tuple[float, int, bytes]]) -> Iterator[bytes]:
    """That in which their replies ended, as a replay sends them. A segment has them in the order of comparison."""
    held: list[tuple[float, int, int, bytes]] = []
    size = 0
    for arrival, (ended, seq, data) in enumerate(entries):
        heapq.heappush(held, (ended, seq, arrival, data))
        size += _OVERHEAD + len(data)
        while size > _WINDOW:
            size -= _OVERHEAD + len(first := heapq.heappop(held)[3])
            yield first
    yield from (each[3] for each in sorted(held))
