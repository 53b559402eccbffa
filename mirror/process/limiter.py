"""Keeps a background process (the worker, the evaluator or the shipper) below the limits of its control group.

A low priority is not enough: at the CPU limit the kernel stops the whole group, serving included, and at the memory
limit it may kill all of it. So a timer on this process's CPU time interrupts whatever runs and makes it sleep. And its
soft RLIMIT_DATA follows the memory that the group has left, in case others take more than `memory_budget` allows for.
"""

import contextlib
import math
import os
import resource
import signal
import time
from pathlib import Path
from typing import NamedTuple

from mirror.process.cgroup import ControlGroup, CpuLimit
from mirror.process.child import OUT_OF_MEMORY
from mirror.process.memory import FATAL_SHARE, memory_usage, release_free_memory
from mirror.process.memory_budget import without_unused_stacks

_CPU_CHECK_INTERVAL = 0.004  # seconds of CPU time; the kernel's period is usually 0.1
_USAGE_INTERVAL = 0.1  # seconds between readings of the group's CPU time
_LIMITS_INTERVAL = 5.0  # seconds between readings of the limits, which can change
_MIN_CPU_SHARE = 0.05  # of the CPU limit; this process may always use that much
_LONGEST_SLEEP = 0.2  # seconds
_SHORT_SHARE = 0.8  # of the memory limit; above it, the group is short of memory
_BLAME_SHARE = 0.1  # of the memory limit; this process is to blame if it has grown by more
_MAX_SHORTAGE = 30.0  # seconds; after that it exits if it is to blame, which is Python's only way to give memory back
_MIN_HEADROOM = 10 * 1024 * 1024  # bytes; a new thread's stack counts as data


class _CpuReading(NamedTuple):
    time: float
    process_seconds: float
    group_seconds: float | None


class ResourceLimiter:
    """Lowers this process's priority, and limits its CPU time and memory. A process has at most one."""

    def __init__(self, niceness: int, max_group_share: float, max_process_share: float) -> None:
        """The two shares are of the CPU limit: one for the whole control group, and one for this process."""
        self._max_group_share = max_group_share
        self._max_process_share = max_process_share
        self._group = ControlGroup()
        self._read_limits()
        self._checked_at = time.monotonic()
        self._process_seconds = time.process_time()
        self._last_reading = _CpuReading(-math.inf, 0, None)
        self._allowed_cores = math.inf
        self._sleep_due = 0.0  # seconds
        self._initial_resident = memory_usage().resident
        self._short_since: float | None = None
        self._is_throttling = False
        self._lent_memory = 0
        os.nice(niceness)
        with contextlib.suppress(AttributeError, OSError):  # Linux: waking up never pre-empts the serving process
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        with contextlib.suppress(OSError):  # if the kernel must kill one process, it should be this one
            Path("/proc/self/oom_score_adj").write_text("1000")
        signal.signal(signal.SIGPROF, self._on_cpu_timer)

    @property
    def is_short_of_memory(self) -> bool:
        return self._short_since is not None

    def buffer_size(self, wanted: int, share: float) -> int:
        """Returns the size for a buffer: `wanted` bytes, but no more than this share of the memory limit."""
        return min(wanted, int(share * self._memory.size)) if self._memory else wanted

    def lend_memory(self, size: int) -> None:
        """Leaves this many bytes of this process's hard limit to its forks, in place of what it had lent before."""
        self._lent_memory = size
        self._check_memory()

    def tick(self) -> None:
        """Follows changes of the limits, and checks the memory. Call it several times a second."""
        if time.monotonic() - self._limits_read_at > _LIMITS_INTERVAL:
            self._read_limits()
            release_free_memory()
        interval = _CPU_CHECK_INTERVAL if self._cpu else 0
        if not math.isclose(signal.getitimer(signal.ITIMER_PROF)[1], interval):
            signal.setitimer(signal.ITIMER_PROF, interval, interval)
        self._check_memory()

    def close(self) -> None:
        """Ignores the timer's signal, which would kill the process once the exiting interpreter drops the handler."""
        signal.signal(signal.SIGPROF, signal.SIG_IGN)

    def _read_limits(self) -> None:
        self._limits_read_at = time.monotonic()
        self._cpu = self._group.cpu()
        self._memory = self._group.memory()

    def _check_memory(self) -> None:
        if self._memory is None:
            return
        limit = self._memory.size
        group_used = self._memory.used()
        now = time.monotonic()
        if group_used <= _SHORT_SHARE * limit:
            self._short_since = None
        elif self._short_since is None:
            self._short_since = now
        is_lasting = self._short_since is not None and now - self._short_since > _MAX_SHORTAGE
        is_urgent = is_lasting or group_used > FATAL_SHARE * limit
        usage = memory_usage()
        if is_urgent and usage.resident - self._initial_resident > _BLAME_SHARE * limit:
            os._exit(OUT_OF_MEMORY)
        headroom = max(_MIN_HEADROOM, int(FATAL_SHARE * limit) - group_used)
        _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
        soft_limit = usage.data + headroom
        if hard_limit != resource.RLIM_INFINITY:
            budget = without_unused_stacks(hard_limit, usage.threads)
            soft_limit = min(soft_limit, budget, max(budget - self._lent_memory, usage.data + _MIN_HEADROOM))
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_DATA, (soft_limit, hard_limit))

    def _on_cpu_timer(self, *_: object) -> None:
        if self._cpu and not self._is_throttling:  # the signal can interrupt its own handler
            self._is_throttling = True
            try:
                self._throttle(self._cpu)
            finally:
                self._is_throttling = False

    def _throttle(self, limit: CpuLimit) -> None:
        """Sleeps for as long as it takes to bring this process's CPU use down to the cores that it is allowed."""
        now = time.monotonic()
        process_seconds = time.process_time()
        if now - self._last_reading.time >= _USAGE_INTERVAL:
            self._update_allowance(limit.cores, _CpuReading(now, process_seconds, limit.used()))
        time_needed = (process_seconds - self._process_seconds) / self._allowed_cores
        self._sleep_due = max(0, self._sleep_due + time_needed - (now - self._checked_at))
        self._process_seconds = process_seconds
        self._checked_at = now
        if self._sleep_due > _CPU_CHECK_INTERVAL:
            time.sleep(min(self._sleep_due, _LONGEST_SLEEP))

    def _update_allowance(self, cores: float, reading: _CpuReading) -> None:
        """Allows this process what the others in the group have left over since the last reading."""
        last = self._last_reading
        if reading.group_seconds is None or last.group_seconds is None:
            used_by_others = cores / 3  # a guess
        else:
            group_seconds = reading.group_seconds - last.group_seconds
            process_seconds = reading.process_seconds - last.process_seconds
            used_by_others = (group_seconds - process_seconds) / (reading.time - last.time)
        left_over = self._max_group_share * cores - used_by_others
        self._allowed_cores = max(_MIN_CPU_SHARE * cores, min(self._max_process_share * cores, left_over))
        self._last_reading = reading
