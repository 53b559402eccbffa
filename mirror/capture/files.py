"""Finds a capture's files, on the disk and in a store."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO

from mirror.capture import layout, manifest, store
from mirror.config.locations import is_stored, shown
from mirror.errors import UsageError

_ENDINGS = (*(f".jsonl{packed}" for packed in ("", ".gz", ".zst", ".xz", ".bz2")), manifest.SUFFIX)
_AHEAD = 6  # downloads


class Stored:
    """An object, as far as a reader needs it to be like a path."""

    def __init__(self, source: store.Store, listed: store.Listed) -> None:
        self.name = listed.location.key.rpartition("/")[2]
        self.listed = listed
        self._store = source
        self._download: Future[IO[bytes]] | None = None

    def __str__(self) -> str:
        return str(self.listed.location)

    def open(self, _mode: str) -> IO[bytes]:
        download, self._download = self._download, None
        return download.result() if download else self._store.get(self.listed.location)

    def fetch(self) -> None:
        """In a daemon thread, which keeps no budget waiting at the exit."""

        def run(download: Future[IO[bytes]]) -> None:
            try:
                download.set_result(self._store.get(self.listed.location))
            except Exception as error:  # noqa: BLE001  it is raised by `open`
                download.set_exception(error)

        if self._download is None:
            self._download = Future()
            threading.Thread(target=run, args=(self._download,), daemon=True).start()


File = Path | Stored


def find(paths: Iterable[Path], since: float | None, until: float | None) -> dict[File, bool]:
    """Each file once, and whether it was named itself. Objects that cannot have records of that time are left out."""
    found: dict[str, tuple[File, bool]] = {}
    source = None
    for path in paths:
        if is_stored(path):
            where = store.parse(path)
            source = source or store.Store(where)
            own = [each for each in source.list(where) if each.location == where or _is_ours(each.location.key)]
            if not own:
                raise UsageError(f"{shown(path)} holds no capture; check the prefix")
            for each in (Stored(source, each) for each in own):
                if layout.may_hold(each.name, each.listed.modified, since, until):
                    found.setdefault(str(each), (each, each.listed.location == where))
        elif not os.path.exists(path):
            raise UsageError(f"{path} does not exist or cannot be reached; name a capture's folder or a segment")
        else:
            for file in _walk(path) if path.is_dir() else [path]:
                found.setdefault(os.path.realpath(file), (file, file is path))
    return dict(sorted(found.values(), key=lambda each: (each[0].name, str(each[0]))))


def fetching_ahead(files: Sequence[File]) -> Iterator[File]:
    for at, file in enumerate(files):
        for later in files[at + 1 : at + 1 + _AHEAD]:
            if isinstance(later, Stored):
                later.fetch()
        yield file


def _is_ours(name: str) -> bool:
    return name.endswith(_ENDINGS) and not name.rpartition("/")[2].startswith(".")


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "lost+found"]
        yield from (Path(parent, name) for name in filter(_is_ours, names))
