"""Reads and edits the file of accepted changes, which is TOML that people commit, review and edit."""

import os
import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from mirror.config import files, reviewed
from mirror.errors import UsageError
from redact.model.places import format_steps, parse_steps

DEFAULT_FILE = "mirror-accepted.toml"

_VERSION = 1
_MAX_MEBIBYTES = 16
_ID = re.compile("f_[0-9a-f]{12}")
_ROUTE = re.compile(r"\*|\S+ \S.*", re.DOTALL)
_MAX_IN_LABEL = 3  # routes
# A string or a comment. Only between these does a line's start or a `#` mean anything in TOML.
_STRING_OR_COMMENT = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\\n])*"|' r"'''.*?'{3,5}|'[^'\n]*'|(?P<comment>#[^\n]*)", re.DOTALL
)
_TABLE_START = re.compile(r"^[ \t]*\[\[", re.MULTILINE)
_decode_value = msgspec.json.Decoder(float_hook=Decimal).decode
_encode_value = msgspec.json.Encoder(decimal_format="number", order="sorted").encode
_HEADER = f"""\
# Intended changes. They stay in the report, and do not fail it on these routes.
# `mirror accept` adds to this file. `mirror accept --prune` removes what production has by now.
v = {_VERSION}
"""


class Accepted(Struct, frozen=True, forbid_unknown_fields=True):
    """A finding that is intended on some routes, and so does not fail the verdict there."""

    id: str
    routes: Annotated[tuple[str, ...], Meta(min_length=1)]
    reason: str = ""
    # These are only for people who read the file. The id is a hash of them.
    kind: str = ""
    place: str = ""
    transition: str = ""
    # Each of these that is not empty narrows the entry.
    at: tuple[str, ...] = ()  # places, such as those of some items in a list
    old: tuple[str, ...] = ()  # the old version's values, as JSON
    new: tuple[str, ...] = ()  # the candidate's

    @property
    def is_narrow(self) -> bool:
        return bool(self.at or self.old or self.new)

    @property
    def label(self) -> str:
        """Names the entry in a report."""
        routes = ", ".join(self.routes[:_MAX_IN_LABEL])
        if len(self.routes) > _MAX_IN_LABEL:
            routes += f" and {len(self.routes) - _MAX_IN_LABEL} more"
        limits = (("at", self.at), ("from", self.old), ("to", self.new))
        return " ".join(
            [f"accepted {self.id} on {routes}", *(f"{word} {', '.join(texts)}" for word, texts in limits if texts)]
        )

    def is_as_wide_as(self, other: "Accepted") -> bool:
        """Tells whether it accepts all that the other does, on a route that both have."""
        limits = ((self.at, other.at), (self.old, other.old), (self.new, other.new))
        return self.id == other.id and all(not own or (its and set(its) <= set(own)) for own, its in limits)


def read(path: Path, may_be_missing: bool = False) -> list[Accepted]:
    """Returns the file's entries. The default file may always be missing."""
    if (may_be_missing or path == Path(DEFAULT_FILE)) and not os.path.lexists(path):
        return []
    return _parse(_read_text(path), path)


def append(path: Path, entries: Iterable[Accepted]) -> None:
    """Adds entries and keeps the existing text. The file is replaced atomically, and only by one that parses."""
    old_text = _read_text(path) if path.exists() else ""
    start = old_text.rstrip("\n") + "\n" if old_text.strip() else _HEADER
    text = start + "".join(map(_format_entry, entries))
    _parse(text, path)
    if len(text.encode()) > _MAX_MEBIBYTES << 20:
        raise UsageError(f"{path} would be over {_MAX_MEBIBYTES} MiB; delete the entries that production has")
    reviewed.replace_text(path, text)


def remove(path: Path, entries: Collection[Accepted]) -> None:
    """Removes entries. All other text stays, and so do the comments within them."""
    text = _read_text(path)
    listed = _parse(text, path)
    bare = _STRING_OR_COMMENT.sub(lambda match: "x" * len(match[0]), text)
    starts = [match.start() for match in _TABLE_START.finditer(bare)]
    if len(starts) != len(listed):
        raise UsageError(f"{path}: entries can be removed only if each is written as an [[accepted]] table")
    removed = set(entries)
    pieces = [text[: starts[0]]]
    for entry, start, end in zip(listed, starts, [*starts[1:], len(text)], strict=True):
        pieces.append(_comments_in(text[start:end]) if entry in removed else text[start:end])
    reviewed.replace_text(path, "".join(pieces).rstrip("\n") + "\n")


def _comments_in(table: str) -> str:
    """Returns the comments, each on a line of its own. One that stands right above the next table still does."""
    comments = [match["comment"] for match in _STRING_OR_COMMENT.finditer(table) if match["comment"]]
    lines = "".join(f"{comment}\n" for comment in comments)
    return lines + "\n" if lines and table.endswith("\n\n") else lines


def _read_text(path: Path) -> str:
    try:
        return files.read_text(path, _MAX_MEBIBYTES)
    except ValueError as error:
        raise UsageError(f"compare.accepted: {error}") from None


def _parse(text: str, path: Path) -> list[Accepted]:
    tables = reviewed.parse_tables(text, path, "accepted", _VERSION)
    return [_parse_entry(table, f"{path}, entry {number}") for number, table in enumerate(tables, 1)]


def _parse_entry(table: object, where: str) -> Accepted:
    try:
        entry = msgspec.convert(table, Accepted)
    except msgspec.ValidationError as error:
        raise UsageError(f"{where}: {error}") from None
    if not _ID.fullmatch(entry.id):
        raise UsageError(f"{where}: {entry.id!r} is not a finding's id; copy one from a report")
    for route in entry.routes:
        if not _ROUTE.fullmatch(route):
            raise UsageError(f"{where}: {route!r} is not a route; write it as a report does, or '*' for all")
    try:
        at = tuple(map(_respell_place, entry.at))
        old, new = (tuple(map(_respell_value, values)) for values in (entry.old, entry.new))
    except ValueError as error:
        raise UsageError(f"{where}: {error}") from None
    return msgspec.structs.replace(entry, at=at, old=old, new=new)


def _respell_place(place: str) -> str:
    """Returns a JSONPath as a report writes it."""
    return format_steps(parse_steps(place)) if place.startswith("$") else place


def _respell_value(text: str) -> str:
    """Returns JSON as a record has it."""
    try:
        return _encode_value(_decode_value(text)).decode()
    except (ValueError, RecursionError):
        raise ValueError(f"{text!r} is not JSON; write a string as '\"text\"', and a number as '7'") from None


def _format_entry(entry: Accepted) -> str:
    names = ["id", "kind", "place", "transition", "reason"]
    if not entry.transition:
        names.remove("transition")
    lines = [f"{name} = {reviewed.format_string(getattr(entry, name))}" for name in names]
    for name in ("at", "old", "new", "routes"):
        if texts := getattr(entry, name):
            lines += [f"{name} = [", *(f"  {_format_listed(text)}," for text in texts), "]"]
    return "\n[[accepted]]\n" + "\n".join(lines) + "\n"


def _format_listed(text: str) -> str:
    """JSON is easier to read in single quotes, where its own need no escapes."""
    is_literal = '"' in text and "'" not in text and text.isprintable()
    return f"'{text}'" if is_literal else reviewed.format_string(text)
