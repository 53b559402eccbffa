"""Turns code, and the names in a capture, into terms that can be matched with each other.

A term is a name in lower case without its separators, such as `ifmatch` for `If-Match`, or one or two words of a name.
A term that begins with a slash is a path pattern, with `*` for each variable segment.
"""

import itertools
import re
from collections.abc import Mapping
from functools import lru_cache

from mirror.replay.code.source_text import NAME

Terms = Mapping[str, float]  # with their weights, of up to 1

ANY_SEGMENT = "*"
_WORD_WEIGHT = 0.5  # of one word of a longer name
_WORD_PAIR_WEIGHT = 0.8
_IDENTIFIER_WEIGHT = 0.4  # as against a string literal
_MAX_NAME_WORDS = 5  # a literal with more words is a sentence
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|(?<!\d)[1-5]\d\d(?!\d)")  # the number may be a status
_LITERAL = re.compile(r"""(["'`])((?:\\.|(?!\1)[^\\])*)\1|(?<![\w:]):(\w+)|\b([1-5]\d\d)\b""")  # `:name` is Ruby's
_PATH_VARIABLE = re.compile(r"\((?:[^()]|\([^()]*\))*\)\??|\[[^\]]*\][+*]?|<[^>]*>|\$?\{+[^}]*\}+|:\w+\??|%[sd]")
_METHOD_BEFORE_PATH = re.compile(r"[A-Z]+ (?=/)")
_SEGMENT = re.compile(r"[\w.@~-]+")


@lru_cache(16384)
def name_terms(name: str) -> Terms:
    """Returns the terms of a name, such as a parameter's, a variable's or a file's."""
    words = [_singular(word.lower()) for word in _WORD.findall(name)]
    terms = {word: _WORD_WEIGHT for word in words if len(word) > 1}
    terms |= {first + second: _WORD_PAIR_WEIGHT for first, second in itertools.pairwise(words)}
    if 0 < len(words) <= _MAX_NAME_WORDS:
        terms["".join(words)] = 1.0
    return terms


@lru_cache(16384)
def code_terms(line: str) -> Terms:
    """Returns the terms of a line of code, in which string literals count most."""
    terms: dict[str, float] = {}
    for name in NAME.findall(line):
        add_terms(terms, name_terms(name), _IDENTIFIER_WEIGHT)
    for _, text, symbol, status in _LITERAL.findall(line):
        add_terms(terms, name_terms(text or symbol or status), 1)
        if pattern := path_pattern(text):
            terms[pattern] = 1.0
    return terms


def add_terms(terms: dict[str, float], more: Terms, factor: float) -> None:
    """Adds `more` to `terms`, with their weights multiplied. A term that is in both keeps the greater weight."""
    for term, weight in more.items():
        if weight * factor > terms.get(term, 0):
            terms[term] = weight * factor


def path_pattern(literal: str) -> str | None:
    """Returns the pattern of a literal that may declare a route, in the syntax of any framework."""
    if method := _METHOD_BEFORE_PATH.match(literal):
        literal = literal[method.end() :]
    if "/" not in literal or " " in literal or "//" in literal:
        return None
    path = _PATH_VARIABLE.sub(ANY_SEGMENT, literal).replace("\\", "").strip("^$?")
    segments = []
    for segment in filter(None, path.split("/")):
        start = _SEGMENT.match(segment)  # a variable after it is usually an optional extension
        segments.append(start[0].rstrip(".") if start else ANY_SEGMENT)
    return "/" + "/".join(segments) if segments else None


def _singular(word: str) -> str:
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word.removesuffix("s") if len(word) > 3 else word
