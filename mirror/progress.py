"""Shows on standard error how a long command is doing."""

import os
import sys
import time
from collections.abc import Callable

_ON_A_TERMINAL, _IN_A_LOG = 0.2, 10.0  # seconds between two lines
_CLEAR = "\r\x1b[K"


class Progress:
    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._due = time.monotonic() + (0 if self._is_terminal else _IN_A_LOG)
        self._is_shown = False

    def show(self, line: Callable[[], str]) -> None:
        if time.monotonic() < self._due:
            return
        if self._is_terminal:
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            print(_CLEAR + line()[: width - 1], end="", file=sys.stderr, flush=True)
            self._is_shown = True
        else:
            print("mirror:", line(), file=sys.stderr, flush=True)
        self._due = time.monotonic() + (_ON_A_TERMINAL if self._is_terminal else _IN_A_LOG)

    def clear(self) -> None:
        if self._is_shown:
            print(_CLEAR, end="", file=sys.stderr, flush=True)
            self._is_shown = False

    def around(self, warn: Callable[[str], None]) -> Callable[[str], None]:
        def on_its_own_line(message: str) -> None:
            self.clear()
            warn(message)

        return on_its_own_line


def bar(share: float) -> str:
    done = round(20 * min(1, max(0, share)))
    return f"[{'#' * done}{'.' * (20 - done)}]"
