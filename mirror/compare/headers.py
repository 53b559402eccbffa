"""Compares headers and cookies, leaving out those that frame a reply or describe one request."""

import re
import time
from collections.abc import Iterator
from email.utils import parsedate_tz
from itertools import zip_longest

from mirror.compare import traits
from mirror.compare.difference import RawDifference
from redact.messages import Headers

_NOT_COMPARED = re.compile(
    r"content-(?:length|encoding|md5)|transfer-encoding|connection|keep-alive|trailer|date|age|.*digest"
    r"|.*(?:request|trace|span|correlation)-?id|trace(?:parent|state|response)|x-cloud-trace-context|cf-ray"
    r"|server-timing|x-runtime|.*(?:response|process|processing|service)-time|.*rate-?limit-(?:remaining|reset|used)"
)
_GENERATED = 16  # characters, from which a cookie's value is taken for a new session's
_SCOPE = re.compile(r";\s*((?:path|domain)=[^;]*)")


def compare(expected: Headers, actual: Headers, same_body: bool, times: traits.Times) -> Iterator[RawDifference]:
    (before, cookies_before), (after, cookies_after) = _by_name(expected), _by_name(actual)
    if not same_body and "etag" in before and "etag" in after:  # it follows from the body, which is compared
        del before["etag"], after["etag"]
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name), after.get(name)
        if old is None or new is None:
            yield RawDifference("added" if old is None else "removed", ("header", name), old, new)
        elif _meaning(name, old) != _meaning(name, new):
            yield RawDifference("value", ("header", name), old, new, traits.of(name, old, new, times))
    for name in sorted(cookies_before.keys() | cookies_after.keys()):
        # One name may be set several times, for different paths or domains.
        lines = (sorted(side.get(name, []), key=_scope) for side in (cookies_before, cookies_after))
        for old, new in zip_longest(*lines):
            yield from _cookie(name, old, new, times)


def _cookie(name: str, old: str | None, new: str | None, times: traits.Times) -> Iterator[RawDifference]:
    before, after = _value(old), _value(new)
    if old is None or new is None:
        yield RawDifference("added" if old is None else "removed", ("cookie", name), before, after)
        return
    if before != after:
        fresh = min(len(before or ""), len(after or "")) >= _GENERATED
        yield RawDifference("value", ("cookie", name), before, after, (traits.FRESH,) if fresh else ())
    if _attributes(old, times.expected) != _attributes(new, times.actual):
        yield RawDifference("value", ("header", "set-cookie"), old, new)


def _by_name(headers: Headers) -> tuple[dict[str, str], dict[str, list[str]]]:
    joined: dict[str, str] = {}
    cookies: dict[str, list[str]] = {}
    for written, value in headers:
        name = written.lower()
        if name == "set-cookie":
            cookie, equals, _ = value.partition(";")[0].partition("=")
            cookies.setdefault(cookie.strip() if equals else "", []).append(value)
        elif not _NOT_COMPARED.fullmatch(name):
            joined[name] = f"{joined[name]}, {value}" if name in joined else value
    return joined, cookies


def _meaning(name: str, value: str) -> object:
    if name == "content-type":
        return [part.strip().replace('"', "") for part in value.lower().split(";") if "boundary=" not in part]
    if name in ("allow", "vary", "cache-control"):
        return {part.strip() for part in value.lower().split(",")}
    return value


def _value(line: str | None) -> str | None:
    return None if line is None else line.partition(";")[0].split("=", 1)[-1].strip()


def _scope(line: str) -> list[str]:
    return sorted(_SCOPE.findall(line.lower()))


def _attributes(line: str, now: float) -> set[str]:
    """An expiry date moves with the clock, so only whether it has passed is compared."""
    attributes = set()
    for part in map(str.strip, line.split(";")[1:]):
        date = parsedate_tz(part[8:]) if part.lower().startswith("expires=") else None
        attributes.add(f"expired={date[:6] <= time.gmtime(now + 1)[:6]}" if date else part.lower())
    return attributes
