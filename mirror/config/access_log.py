"""Defines the `[access_log]` table: how to read a log that `import` does not recognise."""

import re
from dataclasses import dataclass

from mirror.config import values
from mirror.config.values import setting

HEADER_PART = "header."  # and then the header's name
PARTS = (
    "request",  # the request line
    "method",
    "target",  # the path and query as they were sent, or the whole URL
    "path",  # as it was sent, unless it has a character that only decoding can have left
    "decoded_path",
    "query",
    "host",
    "scheme",
    "headers",  # an object or a list
    "body",
    "body_size",  # how many bytes of the request's body the server read
    "status",
    "time",
    "ignore",  # The key holds no part of the request.
)


def _part_and_key(written: str) -> tuple[str, str]:
    part, _, key = (word.strip() for word in written.partition("="))
    if not key or not (part in PARTS or re.fullmatch(r"header\.[\w-]+", part, re.ASCII)):
        raise ValueError(f"{written!r} is not PART=KEY, where PART is one of {', '.join(PARTS)} or header.NAME")
    return part, key


@dataclass(frozen=True, slots=True)
class AccessLogSettings:
    format: str = setting(values.text, "")
    keys: tuple[tuple[str, str], ...] = setting(values.list_of(_part_and_key), [])
