"""Notices a key that was not read, although it may hold the request's method, target, query, host or body."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mirror.convert.entry import AMBIGUOUS, SAFE_METHODS, Skip
from mirror.convert.logs.formats import TABLE, TARGET_PARTS, spelling, without_wrapping
from mirror.convert.logs.layout import BLANK, Layout

HOST_NAME = r"(?i:(?:[a-z0-9][a-z0-9-]{0,62}+\.){1,10}[a-z]{2,24}+)"

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PRINTABLE_KEY = re.compile(r"[@:]?[A-Za-z_][\w.:()-]{0,60}", re.ASCII)
_LIKE_AN_ID = re.compile(r"\d{5}|\d\D++\d++\D++\d")
_NAMES = {
    "query": {"query", "querystring", "qs", "args", "arguments", "params", "parameters", "search"},
    "body": {"body", "payload", "data", "postdata", "form", "content", "input", "params", "parameters"},
    "host": {"host", "hostname", "authority", "domain", "vhost", "site", "fqdn"},
}
# A key with one of these words is about something other than the request, or is only a measure of it.
_OTHER_SUBJECT = re.compile(
    r"res|resp|response|reply|sent|sc|upstream|backend|origin|remote|client|peer|source|referr?er|geo(?:ip)?|db|sql"
    r"|kubernetes|k8s|docker|container|tls|ssl|type|length|len|size|bytes|count|time|duration|ms|hash|encoding"
)
_METHOD = re.compile(r"(?i)(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)\Z")
_REQUEST_LINE = re.compile(r"[A-Z]{3,7} /\S*+(?: HTTP/[\d.]++)?\Z")
_QUERY = re.compile(r"\?[^\s=]++=|[\w.%\[\]-]++=[^\s&]*+&[\w.%\[\]-]++=")
_HOST = re.compile(rf"{HOST_NAME}(?::\d++)?\Z")
_PATH = re.compile(r"/|https?://")


class _Key(NamedTuple):
    position: int
    name: str


class Doubts:
    """Holds the unread keys of one shape of entry, by the part that their names suggest."""

    def __init__(self, layout: Layout, ignored: Sequence[str]) -> None:
        """`ignored` are keys that are known to hold no part of a request, and neither do the keys inside them."""
        spellings = set(map(spelling, ignored))
        keys = (_Key(position, without_wrapping(name)) for position, name in layout.unread.items())
        unread = [key for key in keys if spellings.isdisjoint(map(spelling, _outer(key.name)))]
        self._keys = [key for key in unread if not is_about_something_else(key.name)]
        self._named = {part: _named_like(self._keys, words) for part, words in _NAMES.items()}
        self._has_query = layout.has_whole_target or "query" in layout.keys
        self._is_request_log = layout.format is TABLE.request_log
        self._unread = unread
        self.has_unread_keys = bool(unread)

    def is_body_encoded(self, values: Sequence[Any]) -> bool:
        """Returns whether an unread key speaks of base64, as `"isBase64Encoded": true` does."""
        return any(
            values[position] == "base64" or (values[position] is True and "base64" in name.lower())
            for position, name in self._unread
        )

    def check(self, values: Sequence[Any], fields: Mapping[str, Any]) -> None:
        """Raises Skip if the entry lacks a part, and an unread key may hold it."""
        if not self._keys:
            return
        if TARGET_PARTS.isdisjoint(fields):
            _refuse("request", _holding(_REQUEST_LINE, self._keys, values))
            if "method" in fields or _holding(_METHOD, self._keys, values):
                _refuse("target", _holding(_PATH, self._keys, values))
            return
        if "method" not in fields and "request" not in fields:
            _refuse("method", _holding(_METHOD, self._keys, values))
        target = str(fields.get("target") or fields.get("url") or fields.get("path"))
        if not self._has_query and "?" not in target:
            _refuse("query", _filled(self._named["query"], values) or _holding(_QUERY, self._keys, values))
        if self._named["host"] and not _has_host(fields, target):
            _refuse("host", _holding(_HOST, self._named["host"], values))
        if self._named["body"] and "body" not in fields and (self._is_request_log or not _is_read(fields)):
            _refuse("body", _filled(self._named["body"], values))


def printable_key(name: str) -> str:
    """Returns a key's name for a message, unless it may be data, as in an object that is keyed by ids."""
    return name if _PRINTABLE_KEY.fullmatch(name) and not _LIKE_AN_ID.search(name) else "KEY"


def is_about_something_else(name: str) -> bool:
    return any(map(_OTHER_SUBJECT.fullmatch, _words(name)))


def _refuse(part: str, name: str) -> None:
    if name:
        key = printable_key(name)
        raise Skip(AMBIGUOUS, f"`{key}` may hold its {part}; pass --log-key {part}={key}, or --log-key ignore={key}")


def _has_host(fields: Mapping[str, Any], target: str) -> bool:
    in_headers = isinstance(fields.get("headers"), dict) and "host" in map(str.lower, fields["headers"])
    return "host" in fields or in_headers or "://" in target.partition("?")[0]


def _is_read(fields: Mapping[str, Any]) -> bool:
    method = str(fields.get("method") or fields.get("request") or "GET").partition(" ")[0]
    return method.upper() in SAFE_METHODS


def _holding(pattern: re.Pattern[str], keys: list[_Key], values: Sequence[Any]) -> str:
    """Returns the first key whose value is text that begins with the pattern."""
    for position, name in keys:
        if isinstance(values[position], str) and pattern.match(values[position]):
            return name
    return ""


def _filled(keys: list[_Key], values: Sequence[Any]) -> str:
    """Returns the first key that has a value. A number counts only inside an object."""
    for position, name in keys:
        value = values[position]
        if value and value not in BLANK and (name.endswith(".") or not isinstance(value, int | float)):
            return name.removesuffix(".")
    return ""


def _named_like(keys: list[_Key], words: set[str]) -> list[_Key]:
    """Returns the keys that have one of the words. One that is inside such an object gets its name, and a dot."""
    named = []
    for key in keys:
        if outermost := next((name for name in _outer(key.name) if not words.isdisjoint(_words(name))), ""):
            is_inside = outermost != key.name and words is not _NAMES["host"]
            named.append(_Key(key.position, f"{outermost}." if is_inside else key.name))
    return named


def _outer(name: str) -> list[str]:
    """Returns `a`, `a.b` and `a.b.c` for `a.b.c`."""
    steps = name.split(".")
    return [".".join(steps[: count + 1]) for count in range(len(steps))]


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
