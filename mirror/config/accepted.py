"""The file of accepted changes: TOML that people commit, read in review, and edit."""

import os
import re
import shutil
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from mirror.config import files
from mirror.errors import UsageError

DEFAULT_FILE = "mirror-accepted.toml"

_VERSION = 1
_MAX_MEBIBYTES = 16
_ID = re.compile("f_[0-9a-f]{12}")
_ROUTE = re.compile(r"\*|\S+ \S.*", re.DOTALL)
_HEAD = f"""\
# Intended changes. They stay in the report, and do not fail it on these routes.
# `mirror accept` adds to this file. Delete an entry once production has the change.
v = {_VERSION}
"""


class Accepted(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    routes: Annotated[tuple[str, ...], Meta(min_length=1)]
    reason: str = ""
    # For those who read the file; the id is made of them.
    kind: str = ""
    place: str = ""
    transition: str = ""


def read(path: Path, may_be_missing: bool = False) -> list[Accepted]:
    if (may_be_missing or path == Path(DEFAULT_FILE)) and not os.path.lexists(path):
        return []
    return _parse(_text(path), path)


def append(path: Path, entries: Iterable[Accepted]) -> None:
    """What the file holds stays as it is written. It is replaced at one stroke, and only by one that can be read."""
    real = Path(os.path.realpath(path))
    before = _text(path) if real.exists() else ""
    text = (before.rstrip("\n") + "\n" if before.strip() else _HEAD) + "".join(map(_table, entries))
    _parse(text, path)
    if len(text.encode()) > _MAX_MEBIBYTES << 20:
        raise UsageError(f"{path} would be over {_MAX_MEBIBYTES} MiB; delete the entries that production has")
    draft = real.with_name(f".{real.name}.{os.getpid()}")
    try:
        draft.write_text(text, "utf-8", newline="\r\n" if before and b"\r\n" in real.read_bytes() else "\n")
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def _text(path: Path) -> str:
    try:
        return files.read_text(path, _MAX_MEBIBYTES)
    except ValueError as error:
        raise UsageError(f"compare.accepted: {error}") from None


def _parse(text: str, path: Path) -> list[Accepted]:
    try:
        document = tomllib.loads(text + "\n")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    if (version := document.pop("v", _VERSION)) != _VERSION:
        raise UsageError(f"{path} is in format {version!r}, and this release reads {_VERSION}; upgrade traffic-mirror")
    tables = document.pop("accepted", [])
    if document or not isinstance(tables, list):
        raise UsageError(f"{path}: {next(iter(document), 'accepted')} is not understood; write [[accepted]] tables")
    return [_entry(table, f"{path}, entry {number}") for number, table in enumerate(tables, 1)]


def _entry(table: object, where: str) -> Accepted:
    try:
        entry = msgspec.convert(table, Accepted)
    except msgspec.ValidationError as error:
        raise UsageError(f"{where}: {error}") from None
    if not _ID.fullmatch(entry.id):
        raise UsageError(f"{where}: {entry.id!r} is not a finding's id; copy one from a report")
    for route in entry.routes:
        if not _ROUTE.fullmatch(route):
            raise UsageError(f"{where}: {route!r} is not a route; write it as a report does, or '*' for all")
    return entry


def _table(entry: Accepted) -> str:
    names = ("id", "kind", "place", *(["transition"] if entry.transition else []), "reason")
    lines = [f"{name} = {_string(getattr(entry, name))}" for name in names]
    routes = "".join(f"  {_string(route)},\n" for route in entry.routes)
    return "\n[[accepted]]\n" + "\n".join(lines) + f"\nroutes = [\n{routes}]\n"


def _string(text: str) -> str:
    valid = re.sub("[\ud800-\udfff]", "\ufffd", re.sub(r'["\\]', r"\\\g<0>", text))
    return '"' + "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in valid) + '"'
