"""Keeps what `serve` wrote under its disk cap."""

import contextlib
import fcntl
import os
from pathlib import Path
from typing import NamedTuple

from mirror.capture import layout
from mirror.capture.writer import count_records


class Deleted(NamedTuple):
    name: str
    records: int
    was_shipped: bool


def trim(folder: Path, limit: int) -> list[Deleted]:
    """Delete closed segments, oldest first, until at most `limit` bytes are left."""
    segments = []
    for name in filter(layout.is_by_serve, os.listdir(folder)):
        with contextlib.suppress(FileNotFoundError):  # another process is trimming too
            status = (folder / name).stat()
            segments.append((status.st_mtime_ns, name, status.st_size))
    excess = sum(size for _, _, size in segments) - limit
    deleted = []
    for _, name, size in sorted(segments):
        if excess > 0 and size:  # an empty one may be a moment away from its lock
            with contextlib.suppress(BlockingIOError, PermissionError):
                with contextlib.suppress(FileNotFoundError):
                    deleted.append(_delete(folder / name))
                excess -= size
    return deleted


def _delete(path: Path) -> Deleted:
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        path.unlink()
        was_shipped = layout.mark_of(path).exists()
        layout.mark_of(path).unlink(missing_ok=True)
        return Deleted(path.name, count_records(file), was_shipped)
