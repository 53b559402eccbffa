"""Compares two JSON Web Tokens by their claims. Their own ids, their times and their signatures differ anyway."""

import base64
import json
import re
from typing import Any

_JWT = re.compile(r"(eyJ[\w-]{1,1000})\.(eyJ[\w-]{1,8000})\.[\w-]*", re.ASCII)
_ROUNDING = 2  # seconds
_CLOCKS_APART = 30  # seconds by which two servers may disagree on when they issued a token
_LIFETIME_PARTS = 10  # a lifetime that is off by less than one of these may be what is left of a session
_GRANTS = ("alg", "scope", "scp", "role", "roles")  # redaction keeps these, so a recorded token has them too
# RFC 7519 and OpenID Connect define these as new for each token or session, or as the time of the login.
_PER_TOKEN = frozenset({"jti", "sid", "session_state", "at_hash", "c_hash", "auth_time"})
_TIMES = ("iat", "nbf", "exp")


def grant_other_things(expected: str, actual: str) -> bool:
    """Whether both are readable tokens, and differ in their algorithm, roles or scopes, or clearly in lifetime."""
    old, new = read_claims(expected), read_claims(actual)
    if old is None or new is None:
        return False
    tolerance = max(_ROUNDING, _lifetime(old) // _LIFETIME_PARTS)
    if abs(_lifetime(old) - _lifetime(new)) > tolerance or ("exp" in old) != ("exp" in new):
        return True
    return any(_as_text(name, old) != _as_text(name, new) for name in _GRANTS)


def differing_claims(expected: str, actual: str, elapsed: float) -> dict[str, tuple[str, str]]:
    """Returns the claims, with both values, that differ by more than two tokens from one issuer must.

    The second token was issued `elapsed` seconds after the first. If either is no JWT, there are none.
    """
    old, new = read_claims(expected), read_claims(actual)
    if old is None or new is None:
        return {}
    differing = {}
    for name in sorted(old.keys() | new.keys()):
        values = _as_text(name, old), _as_text(name, new)
        is_new_in_both = name in _PER_TOKEN and all(values)
        if values[0] != values[1] and not is_new_in_both and not _moves_with_the_clock(name, old, new, elapsed):
            differing[name] = values
    return differing


def _moves_with_the_clock(name: str, old: dict[str, Any], new: dict[str, Any], elapsed: float) -> bool:
    """Whether a time is equally far from the moment at which each token was issued."""
    shift, issue_shift = _shift(name, old, new), _shift("iat", old, new)
    if name not in _TIMES or shift is None:
        return False
    if name == "iat":
        return min(abs(shift), abs(shift - elapsed)) <= _CLOCKS_APART
    return abs(shift - (elapsed if issue_shift is None else issue_shift)) <= _ROUNDING


def _shift(name: str, old: dict[str, Any], new: dict[str, Any]) -> float | None:
    times = [claims[name] for claims in (old, new) if _is_time(claims.get(name))]
    return times[1] - times[0] if len(times) == 2 else None


def _is_time(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 2**53


def read_claims(text: str) -> dict[str, Any] | None:
    """Returns a token's claims, and its algorithm under `alg`."""
    match = _JWT.fullmatch(text)
    if match is None:
        return None
    try:
        head, claims = (json.loads(base64.urlsafe_b64decode(part + "==")) for part in match.groups())
    except (ValueError, RecursionError):
        return None
    return {**claims, "alg": head.get("alg")}


def _lifetime(claims: dict[str, Any]) -> float:
    issued, expires = claims.get("iat"), claims.get("exp")
    return claims["exp"] - claims["iat"] if _is_time(issued) and _is_time(expires) else 0


def _as_text(name: str, claims: dict[str, Any]) -> str:
    """Returns a claim's value, or "" if it is absent. The order of a list, or of roles or scopes, means nothing."""
    value = claims.get(name, "")
    if isinstance(value, str):
        return " ".join(sorted(value.split())) if name in _GRANTS else value
    if isinstance(value, list):
        return " ".join(sorted(map(str, value)))
    return json.dumps(value, sort_keys=True)
