"""What tells one user's requests from another's, so that sampling takes or leaves them together."""

import hashlib
import random
import re

from mirror.state.fields import Fields
from mirror.state.names import SESSION_COOKIE
from redact import Request

_CREDENTIAL_HEADER = re.compile(r"(?i)authorization|.*(?:api-?key|(?:auth|access|session)-?token|session(?:-?id)?)")
# These change within a session, or say nothing about it.
_OTHER_COOKIE = re.compile(r"(?i)[cx]srf|\A(?:_ga|_gid|_gcl|_fb|_hj|_pk|_cl|_dd|__cf|__utm|__stripe|ajs_|amp_|mp_|aws)")
_PASSWORD = re.compile(r"(?i)pass(?:word|wd|phrase)?\d?\]?\Z|pwd\Z")
_NAME = re.compile(r"(?i)user(?:_?name)?\]?\Z|e-?mail|login|account|identifier|phone|name\]?\Z")
_OPAQUE = 8  # characters, from which an unnamed cookie may be a session's


def credential(request: Request) -> str | None:
    cookies = []
    for name, value in request.headers:
        if _CREDENTIAL_HEADER.fullmatch(name):
            return value
        if name.lower() == "cookie":
            cookies += [pair.strip().partition("=")[::2] for pair in value.split(";")]
    cookies = sorted(cookie for cookie in cookies if not _OTHER_COOKIE.search(cookie[0]))
    named = [value for name, value in cookies if SESSION_COOKIE.search(name)]
    return next(iter(named or [value for _, value in cookies if len(value) >= _OPAQUE]), None)


def login(request: Fields[Request]) -> str | None:
    """The user's name, if the request has a password."""
    if not any(_PASSWORD.search(each.name) for each in request.body):
        return None
    named = sorted(
        (each for each in request.body if _NAME.search(each.name) and each.text),
        key=lambda each: not re.search("(?i)user|login", each.name),
    )
    return named[0].text[:300] if named else "?"


def is_sampled(session: str | None, share: float) -> bool:
    """The same for one session in every process, and at every larger share. Without one, by chance."""
    if share >= 1:
        return True
    if session is None:
        return random.random() < share
    digest = hashlib.blake2b(session.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest) < share * 2**64
