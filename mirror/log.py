"""Logs to standard error: JSON, or readable on a terminal. A reader that stalls never stalls the caller."""

import atexit
import contextlib
import os
import queue
import threading
import time
from collections.abc import MutableMapping
from functools import cache
from typing import Any

import structlog

_BACKLOG = 1000  # lines; more are dropped
_EXIT_WAIT = 1.0  # seconds
_BURST, _INTERVAL = 20, 10.0  # lines of one name, in so many seconds


class _Sink:
    def __init__(self) -> None:
        self._lines: queue.Queue[str | None] = queue.Queue(_BACKLOG)
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()
        atexit.register(self._finish)

    def _put(self, line: str | None) -> None:
        with contextlib.suppress(queue.Full):
            self._lines.put_nowait(line)

    debug = info = warning = error = _put

    def _write(self) -> None:
        while (line := self._lines.get()) is not None:
            with contextlib.suppress(OSError):
                os.write(2, f"{line}\n".encode(errors="replace"))

    def _finish(self) -> None:
        self._put(None)
        self._thread.join(_EXIT_WAIT)


class _StormLimit:
    """Lets a few lines of each name through in each interval. The next one says how many were left out."""

    def __init__(self) -> None:
        self._names: dict[str, tuple[float, int]] = {}

    def __call__(self, _logger: object, _level: str, line: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
        now = time.monotonic()
        began, count = self._names.get(line["event"], (now, 0))
        if now - began >= _INTERVAL:
            if count > _BURST:
                line["suppressed"] = line.get("suppressed", 0) + count - _BURST
            began, count = now, 0
        self._names[line["event"]] = began, count + 1
        if count >= _BURST:
            raise structlog.DropEvent
        return line


@cache
def _shared() -> tuple[_Sink, _StormLimit]:
    return _Sink(), _StormLimit()


def open_log(level: str, style: str) -> Any:
    """A structlog logger. It renders no exception: pass `crash.describe(error)` instead."""
    sink, limit = _shared()
    on_terminal = os.isatty(2)
    readable = style == "text" or (style == "auto" and on_terminal)
    renderer = structlog.dev.ConsoleRenderer(colors=on_terminal) if readable else structlog.processors.JSONRenderer()
    return structlog.wrap_logger(
        sink,
        processors=[limit, structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso"), renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
    ).bind()
