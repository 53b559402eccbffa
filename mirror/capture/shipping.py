"""Copies a capture's files to a store."""

import contextlib
import gzip
import io
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec

from mirror.capture import layout, store
from mirror.capture.manifest import Manifest, encode_manifest
from mirror.capture.streams import blocks
from mirror.config.locations import Location, is_stored

_IN_MEMORY = 16 * 1024 * 1024  # bytes; a full segment packs to less, so a full disk is no obstacle


def ship(target: store.Store, where: Location, path: Path, file: IO[bytes]) -> None:
    """Raises StoreError, OSError, and ValueError for a damaged manifest."""
    key = where / layout.key_of(path.name)
    if not layout.SEGMENT.fullmatch(path.name):
        manifest = msgspec.json.decode(file.read(), type=Manifest)
        manifest.only_in_store = 0
        target.put(key, io.BytesIO(encode_manifest(manifest) + b"\n"))
        return
    with tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=str(path.parent)) as packed:
        with gzip.GzipFile("", "wb", 4, packed, mtime=0) as packer:
            held = b""  # a killed writer may have left half a line, which would stop a query
            for block in blocks(file):
                whole, end, held = (held + block).rpartition(b"\n")
                packer.write(whole + end)
        target.put(key, packed)


@contextlib.contextmanager
def local_folder(folder: Path) -> Iterator[Path]:
    """Where a command writes. For `s3://` that is a temporary folder, which is shipped at the end, manifests last."""
    if not is_stored(folder):
        yield folder
        return
    where = store.parse(folder)
    target, local = store.Store(where), Path(tempfile.mkdtemp(prefix="mirror-"))
    try:
        yield local
    except BaseException:
        shutil.rmtree(local)
        raise
    try:
        for path in sorted(local.iterdir(), key=lambda path: not layout.SEGMENT.fullmatch(path.name)):
            with path.open("rb") as file:
                ship(target, where, path, file)
    except store.StoreError as error:
        raise store.StoreError(where, f"{error.cause}; the records stay in {local}") from None
    shutil.rmtree(local)
