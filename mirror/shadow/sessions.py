"""What tells one user's requests from another's, so that sampling takes or leaves them together."""

import hashlib
import random
import re

from redact import Request

_CREDENTIAL_HEADER = re.compile(r"(?i)authorization|.*(?:api-?key|(?:auth|access|session)-?token|session(?:-?id)?)")
_SESSION_COOKIE = re.compile(r"(?i)sess|sid\b|auth|token|jwt|login|logged|identity")
# These change within a session, or say nothing about it.
_OTHER_COOKIE = re.compile(r"(?i)[cx]srf|\A(?:_ga|_gid|_gcl|_fb|_hj|_pk|_cl|_dd|__cf|__utm|__stripe|ajs_|amp_|mp_|aws)")
_OPAQUE = 8  # characters, from which an unnamed cookie may be a session's


def credential(request: Request) -> str | None:
    cookies = []
    for name, value in request.headers:
        if _CREDENTIAL_HEADER.fullmatch(name):
            return value
        if name.lower() == "cookie":
            cookies += [pair.strip().partition("=")[::2] for pair in value.split(";")]
    cookies = sorted(cookie for cookie in cookies if not _OTHER_COOKIE.search(cookie[0]))
    named = [value for name, value in cookies if _SESSION_COOKIE.search(name)]
    return next(iter(named or [value for _, value in cookies if len(value) >= _OPAQUE]), None)


def is_sampled(request: Request, share: float) -> bool:
    """The same for one credential in every process, and at every larger share. Without one, by chance."""
    if share >= 1:
        return True
    session = credential(request)
    if session is None:
        return random.random() < share
    return int.from_bytes(hashlib.blake2b(session.encode(), digest_size=8).digest()) < share * 2**64
