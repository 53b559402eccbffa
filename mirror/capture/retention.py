"""Keeps what `serve` wrote under its disk cap."""

import contextlib
import fcntl
import os
import re
from pathlib import Path

from mirror.capture.writer import count_records

_WRITTEN_BY_SERVE = re.compile(r"serve-\d{8}T\d{6}Z-[0-9a-f]{12}-\d{6,}\.jsonl")


def trim(folder: Path, limit: int) -> dict[str, int]:
    """Delete closed segments, oldest first, until at most `limit` bytes are left. Returns their record counts."""
    segments = []
    for name in filter(_WRITTEN_BY_SERVE.fullmatch, os.listdir(folder)):
        with contextlib.suppress(FileNotFoundError):  # another process is trimming too
            status = (folder / name).stat()
            segments.append((status.st_mtime_ns, name, status.st_size))
    excess = sum(size for _, _, size in segments) - limit
    deleted = {}
    for _, name, size in sorted(segments):
        if excess > 0 and size:  # an empty one may be a moment away from its lock
            with contextlib.suppress(BlockingIOError, PermissionError):
                with contextlib.suppress(FileNotFoundError):
                    deleted[name] = _delete(folder / name)
                excess -= size
    return deleted


def _delete(path: Path) -> int:
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        path.unlink()
        return count_records(file)
