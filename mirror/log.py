"""Logs to standard error: JSON, or readable on a terminal. A reader that stalls never stalls the caller."""

import atexit
import contextlib
import os
import queue
import threading
from typing import Any

import structlog

_BACKLOG = 1000  # lines; more are dropped
_EXIT_WAIT = 1.0  # seconds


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


def open_log(level: str, style: str) -> Any:
    """A structlog logger. It renders no exception: pass `crash.describe(error)` instead."""
    on_terminal = os.isatty(2)
    readable = style == "text" or (style == "auto" and on_terminal)
    renderer = structlog.dev.ConsoleRenderer(colors=on_terminal) if readable else structlog.processors.JSONRenderer()
    return structlog.wrap_logger(
        _Sink(),
        processors=[structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso"), renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
    ).bind()
