"""Measures this process's memory, says how much more it may take, and gives back what is free."""

import contextlib
import ctypes
import os
import resource
import sys
from pathlib import Path
from typing import NamedTuple

from mirror.process.cgroup import MemoryLimit

FATAL_SHARE = 0.92  # of a control group's limit; above it, a background process exits if it is to blame
_LIBC = ctypes.CDLL(None)


class MemoryUsage(NamedTuple):
    resident: int  # bytes
    data: int
    threads: int


def memory_usage() -> MemoryUsage:
    try:
        pages = Path("/proc/self/statm").read_text().split()
        threads = len(os.listdir("/proc/self/task"))
    except OSError:
        return MemoryUsage(0, 0, 1)
    return MemoryUsage(int(pages[1]) * resource.getpagesize(), int(pages[5]) * resource.getpagesize(), threads)


def spare_memory(group: MemoryLimit | None, promised: int) -> int:
    """Returns by how many bytes this process may grow. Others in its control group have been `promised` so many."""
    own_limit, _ = resource.getrlimit(resource.RLIMIT_DATA)
    spare = sys.maxsize if own_limit == resource.RLIM_INFINITY else own_limit - memory_usage().data
    return min(spare, int(FATAL_SHARE * group.size) - group.used() - promised) if group else spare


def release_free_memory() -> None:
    """Gives the heap's free pages back. By itself, glibc keeps all that a past backlog took."""
    with contextlib.suppress(AttributeError):  # only glibc has it
        _LIBC.malloc_trim(0)


def limit_growth(size: int) -> None:
    """Makes allocations fail once this process has grown by `size` bytes. It does nothing outside Linux."""
    data = memory_usage().data
    _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
    if data:
        limit = data + size if hard_limit == resource.RLIM_INFINITY else min(data + size, hard_limit)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard_limit))
