"""Stops work that does not await, such as loading or comparing a large reply, when its time is up."""

import contextlib
import signal
import time
from collections.abc import Iterator

_NEVER = 1e8  # seconds


class OutOfTime(BaseException):
    """Not an Exception, so that no boundary takes it for a fault of the work that it interrupts."""


class Interruption:
    """Ctrl-C or SIGTERM, which also ends the work under an alarm."""

    def __init__(self) -> None:
        self.has_come = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._note)

    def _note(self, *_: object) -> None:
        self.has_come = True
        if signal.getitimer(signal.ITIMER_REAL)[0]:
            signal.setitimer(signal.ITIMER_REAL, 1e-6)


def _ring(*_: object) -> None:
    raise OutOfTime


@contextlib.contextmanager
def alarm(deadline: float) -> Iterator[None]:
    """For the main thread, and for work that leaves nothing half done that is used afterwards."""
    left = deadline - time.monotonic()
    if left <= 0:
        raise OutOfTime
    if signal.getsignal(signal.SIGALRM) is not _ring:
        signal.signal(signal.SIGALRM, _ring)
    signal.setitimer(signal.ITIMER_REAL, min(left, _NEVER))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
