"""Tells a service's own words in routes and field names from those that may name a person."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import resources

from redact.model.names import words

_MAX_TEXT = 200  # characters; a longer text is no name of a service's own
_VERSION = re.compile(r"\bv\d+\b")
_ENDINGS = (("s", ""), ("es", ""), ("ies", "y"), ("ed", ""), ("ed", "e"), ("ing", ""), ("ing", "e"))


@cache
def word_lists() -> dict[str, frozenset[str]]:
    text = resources.files(__package__).joinpath("common_words.toml").read_text("utf-8")
    return {name: frozenset(listed.split()) for name, listed in tomllib.loads(text).items()}


def _stems(word: str) -> Iterator[str]:
    yield word
    for ending, stem_ending in _ENDINGS:
        if word.endswith(ending) and len(word) > len(ending) + 2:
            stem = word.removesuffix(ending)
            yield stem + stem_ending
            if stem[-1] == stem[-2]:  # `starred`
                yield stem[:-1]


def is_common_word(word: str) -> bool:
    lists = word_lists()
    if word.isdigit() or word in lists["sentences"]:
        return True
    return any(stem in lists["common"] or stem in lists["routes"] for stem in _stems(word))


def is_listed(word: str, word_list: str) -> bool:
    """Tells whether a word, or its singular, is in the list of this name."""
    singulars = (word, word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("ies") + "y")
    return not word_lists()[word_list].isdisjoint(singulars)


def ends_in_listed(name: str, word_list: str) -> bool:
    return _ends_in_listed(name[-_MAX_TEXT:], word_list)


@lru_cache(maxsize=1024)
def _ends_in_listed(name: str, word_list: str) -> bool:
    return any(is_listed(word, word_list) for word in words(name)[-1:])


@lru_cache(maxsize=1024)
def is_common(text: str) -> bool:
    """Tells whether the text has only numbers and words that many services use, as `reset-password` has."""
    return text.isascii() and len(text) <= _MAX_TEXT and all(map(is_common_word, words(_VERSION.sub("", text))))


def lists_people(name: str) -> bool:
    """Tells whether what comes under this name is named after a person, as under `members` or `by_user`."""
    return ends_in_listed(name, "accounts")
