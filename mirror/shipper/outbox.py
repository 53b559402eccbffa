"""The files of a capture's folder that the store does not have yet."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from mirror.capture import layout, manifest


class Outbox:
    """A file has gone if its mark has its time. Marks outlast a restart; memory stands in on a full disk."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._gone: dict[str, int] = {}

    def segments(self) -> dict[Path, int]:
        """The closed ones and their sizes, oldest first."""
        waiting = {}
        for path in self._waiting(layout.is_by_serve):
            with contextlib.suppress(OSError), path.open("rb") as file:
                if size := os.fstat(file.fileno()).st_size:  # an empty one may be a moment away from its lock
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    waiting[path] = size
        return waiting

    def manifests(self) -> list[Path]:
        return self._waiting(lambda name: name.endswith(manifest.SUFFIX) and name[:1].isdigit())

    @contextlib.contextmanager
    def taking(self, path: Path) -> Iterator[IO[bytes]]:
        """It is locked meanwhile, so that the disk cap cannot count as lost what the store is getting."""
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield file
            self._gone[path.name] = stamp = os.fstat(file.fileno()).st_mtime_ns
            with contextlib.suppress(OSError):
                layout.mark_of(path).touch(0o600)
                os.utime(layout.mark_of(path), ns=(stamp, stamp))

    def _waiting(self, is_wanted: Callable[[str], bool]) -> list[Path]:
        try:
            names = set(os.listdir(self._folder))
        except OSError:
            return []
        self._gone = {name: stamp for name, stamp in self._gone.items() if name in names}
        paths = (self._folder / name for name in sorted(filter(is_wanted, names)))
        return [path for path in paths if not self._has_gone(path)]

    def _has_gone(self, path: Path) -> bool:
        with contextlib.suppress(OSError):
            if path.name not in self._gone:
                self._gone[path.name] = layout.mark_of(path).stat().st_mtime_ns
            return self._gone[path.name] == path.stat().st_mtime_ns
        return False
