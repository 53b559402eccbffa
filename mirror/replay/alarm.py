"""Stops work that does not await, such as comparing a large reply, when its time is up."""

import contextlib
import signal
import time
from collections.abc import Iterator


class OutOfTime(BaseException):
    """Not an Exception, so that no boundary takes it for a fault of the work that it interrupts."""


def _ring(*_: object) -> None:
    raise OutOfTime


@contextlib.contextmanager
def alarm(deadline: float) -> Iterator[None]:
    """For the main thread, and for work that leaves nothing half done that is used afterwards."""
    left = deadline - time.monotonic()
    if left <= 0:
        raise OutOfTime
    signal.signal(signal.SIGALRM, _ring)
    signal.setitimer(signal.ITIMER_REAL, left)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
