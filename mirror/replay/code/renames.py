"""Recognises the changes that only rename something, which are less likely to alter a reply than others."""

import re
from collections import Counter
from collections.abc import Sequence

from mirror.replay.code.change import Change

_MAX_TEXT = 4000  # characters of a change
# A string is one token, and so is a name after a dot: either may be seen by a client.
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\.?\w+|\S""")
_MIN_PLACES = 2  # a name that is replaced in one statement alone may be the wrong variable

_Rename = tuple[str, str, str]  # the file, the old name and the new name


def mark_renames(changes: Sequence[Change]) -> None:
    """Marks each change that does nothing but replace names, if other changes of its file replace them likewise."""
    replaced = [_replaced_names(change) for change in changes]
    places = Counter(rename for renames in replaced for rename in renames)
    for change, renames in zip(changes, replaced, strict=True):
        change.is_rename = bool(renames) and all(places[rename] >= _MIN_PLACES for rename in renames)


def _replaced_names(change: Change) -> set[_Rename]:
    """Returns nothing if anything other than names differs."""
    if len(change.old_text) + len(change.new_text) > _MAX_TEXT:
        return set()
    old_tokens, new_tokens = _TOKEN.findall(change.old_text), _TOKEN.findall(change.new_text)
    if len(old_tokens) != len(new_tokens):
        return set()
    pairs = [(old, new) for old, new in zip(old_tokens, new_tokens, strict=True) if old != new]
    if not all(old.isidentifier() and new.isidentifier() for old, new in pairs):
        return set()
    return {(change.path, old, new) for old, new in pairs}
