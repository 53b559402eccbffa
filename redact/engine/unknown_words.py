"""Lets the keys of a large map share one look-up in the rules, as that takes long for each new name.

The rules go by how a name ends. If no listed word ends as the name does, any other such last word gives the same
answers. A test holds that true.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

from redact import rules
from redact.engine.member_names import LABEL_NAMES, LABELLED_NAMES, MAX_NAME
from redact.engine.vocabulary import vocabulary
from redact.model.names import words

_STAND_IN = "zqzq"
_ENDING = 4  # letters that are compared; a shorter word may be a cryptic name
_LAST_WORD = re.compile(rf"(?<![a-z])[a-z]{{{_ENDING},}}+(?<!s)\Z")  # A plural is looked up in other forms too.
_LISTED_WORD = re.compile(r"[a-z0-9]{2,}")
_WORDS_IN_CODE = "checksum code displayname id label login name number owner sort stage status type version"


def for_look_up(name: str) -> str:
    """Returns the name, with a stand-in for its last word if the rules cannot know that word."""
    last_word = _LAST_WORD.search(name) if len(name) <= MAX_NAME and name.isascii() else None
    if last_word is None or not _listed_endings().isdisjoint((name[-2:], name[-3:], name[-_ENDING:])):
        return name
    known = vocabulary()
    name_words = words(name)
    if known.has_telling_part(name_words) or known.is_foreign(name_words[-1:]):
        return name
    shared = name[: last_word.start()] + _STAND_IN
    return name if _is_foreign(shared) else shared


@lru_cache(maxsize=256)
def _is_foreign(name: str) -> bool:
    """A translation may turn the words around, so that another is the last."""
    return vocabulary().is_foreign(words(name))


@cache
def _listed_endings() -> frozenset[str]:
    tables = [rules.read("names"), rules.read("topics"), rules.read("readable")["roles"]]
    listed = {*_LISTED_WORD.findall(" ".join([*_texts_in(tables), _WORDS_IN_CODE])), *LABEL_NAMES, *LABELLED_NAMES}
    listed |= {word.removesuffix("y") for word in listed}  # The search for a singular adds that letter.
    return frozenset(word[-_ENDING:] for word in (*listed, *vocabulary().foreign_words) if len(word) > 1)


def _texts_in(table: object) -> Iterator[str]:
    if isinstance(table, str):
        yield table
    elif isinstance(table, dict | list):
        for value in table.values() if isinstance(table, dict) else table:
            yield from _texts_in(value)
