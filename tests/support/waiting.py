import contextlib
import time
from pathlib import Path


def eventually(condition, timeout=20, clock=time.monotonic):
    """Returns the first true result of `condition`. It polls fast at first, and slower if the wait is long."""
    pause = 0.002
    deadline = clock() + timeout
    while not (result := condition()):
        assert clock() < deadline, "the condition never held"
        time.sleep(pause)
        pause = min(1.2 * pause, 0.02)
    return result


class ProcessClock:
    """Tells the time as a process would live it with a core to itself: it stands still while the process waits for one.

    The worker has a low priority, so on a busy machine no limit by the wall clock is long enough for it. This clock
    works by sampling, so call it often.
    """

    def __init__(self, process):
        self._threads = Path(f"/proc/{process.pid}/task")
        self._elapsed = 0.0
        self._wall = time.monotonic()
        self._cpu, self._was_runnable = self._read()

    def __call__(self):
        wall = time.monotonic()
        cpu, is_runnable = self._read()
        self._elapsed += max(0, cpu - self._cpu) if is_runnable or self._was_runnable else wall - self._wall
        self._wall, self._cpu, self._was_runnable = wall, cpu, is_runnable
        return self._elapsed

    def sleep(self, seconds):
        until = self() + seconds
        while self() < until:
            time.sleep(0.001)

    def _read(self):
        """Returns the process's CPU time, and whether one of its threads runs or waits for a core or the disk."""
        cpu, is_runnable = 0.0, False
        for thread in self._threads.iterdir():
            with contextlib.suppress(OSError):  # the thread has ended
                cpu += int((thread / "schedstat").read_text().split()[0]) / 1e9
                is_runnable |= (thread / "stat").read_text().rpartition(") ")[2][0] in "RD"
        return cpu, is_runnable
