"""Finds the keys that a server sends to another service where no name marks them: in a path, a query or a header.

Such a key comes from the server's own settings, so it cannot be told from an id by its look. A generated value stays
readable only with a reason: the exchange or an earlier call has it too, or its prefix names its collection.
"""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from urllib.parse import parse_qsl, unquote

from mirror.compare.calls import is_compared_by_value
from mirror.compare.randomness import is_unpronounceable
from redact import Request
from redact.model.common_words import is_common
from redact.model.names import UUID
from redact.model.routes import split_target

_MIN_KEY = 5  # characters
_MIN_NUMERIC_KEY = 6  # digits
_MAX_CAPITALS = 0.28  # of the letters of a name; of random letters they are half
_MAX_SEARCHED = 64 * 1024  # bytes of a body
_KEY_NAME = re.compile(r"(?i).*(?:key|token|secret|auth|passw|credential|licen[cs]e|hook|app_?id).*")
_PIECE = re.compile(r"[\w.+/=~-]+", re.ASCII)
_RUN = re.compile(r"[A-Za-z0-9]+")
_EXTENSION = re.compile(r"\.[a-z]{2,4}\Z")
_TIME_OR_VERSION = re.compile(r"[\d.+-]+T[\d.+-]*Z?|[\d.]+Z|v\d{1,2}[a-z]{1,6}\d{0,2}")
_TYPED_ID = re.compile(r"([a-z]{2,8})_[A-Za-z0-9_]+")
_STANDARD_HEADER = re.compile(r"(?i)accept.*|content-.*|if-.*|range|date|referer|origin|cache-control|.*version")
_KEY_IN_JSON = re.compile(rb'(?i)"([\w-]{0,40}(?:key|auth))"\s*:\s*"([\w.+/=~-]{1,200})"')


def keys_in(call: Request, is_known: Callable[[str], bool]) -> Iterator[str]:
    """Yields the values that may be keys. `is_known` tells whether a value came from elsewhere in the exchange."""
    for name, value in _named_values(call):
        for piece in _PIECE.findall(value):
            if _KEY_NAME.fullmatch(name):
                is_key = _may_be_key(piece) and not (name.endswith("s") and is_known(piece))  # as in `/webhooks/ID`
            else:
                is_key = _is_generated(piece) and not (_is_id_of(name, piece) or is_known(piece))
            if is_key:
                yield piece


def _named_values(call: Request) -> Iterator[tuple[str, str]]:
    """A path's segment goes by the one before it."""
    _, path, query = split_target(call.target)
    for before, segment in pairwise(map(unquote, path.split("/"))):
        yield before, _EXTENSION.sub("", segment)
    for name, value in parse_qsl(query[1:], keep_blank_values=True):
        yield (name, value) if value else ("", name)
    for name, value in call.headers:
        if is_compared_by_value(name) and not _STANDARD_HEADER.fullmatch(name):
            yield name, value
    if isinstance(call.body, bytes):
        for field, text in _KEY_IN_JSON.findall(call.body[:_MAX_SEARCHED]):
            if _is_generated(text.decode()):
                yield field.decode(), text.decode()


def _may_be_key(text: str) -> bool:
    if text.isdigit():
        return len(text) >= _MIN_NUMERIC_KEY
    return len(text) >= _MIN_KEY and not is_common(text)


def _is_generated(text: str) -> bool:
    if _TIME_OR_VERSION.fullmatch(text):
        return False
    return bool(UUID.search(text)) or any(map(_is_scrambled, _RUN.findall(text)))


def _is_scrambled(run: str) -> bool:
    if len(run) < _MIN_KEY or run.isdigit():
        return False
    if not run.isalpha():
        word = run.rstrip("0123456789")
        return not (word.isalpha() and len(run) - len(word) <= 2 and is_common(word))  # `oauth2` is a word
    has_many_capitals = not run.isupper() and sum(map(str.isupper, run)) > len(run) * _MAX_CAPITALS
    return (has_many_capitals or is_unpronounceable(run)) and not is_common(run)


def _is_id_of(name: str, text: str) -> bool:
    """Whether the text begins with an abbreviation of the name, as `cus_…` does after `customers`."""
    typed = _TYPED_ID.fullmatch(text)
    return bool(typed and re.match(".*?".join(typed[1]), name[:100].lower()))
