"""A pseudonym is a keyed function of the whole canonical value, rendered into the value's shape."""

import base64
import binascii
import ipaddress
import re
import string
from collections.abc import Callable

from redact.checksums import luhn
from redact.key import Key


def _table(alphabet: str) -> bytes:
    return (alphabet * 256)[:256].encode()


_DIGITS, _HEX, _LOWER = _table(string.digits), _table("0123456789abcdef"), _table(string.ascii_lowercase)
_MIXED = _table(string.ascii_letters + string.digits)
_RUN = re.compile(r"[^\W_]+")
_DIGIT_RUN = re.compile(r"[0-9]+")
_NOT_DIGIT = re.compile(r"[^0-9]")
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_EMAIL = re.compile(r"[^\s@<>,;:/\"]{1,64}@(?:[\w-]{1,63}\.){1,8}[^\W\d_][\w-]{1,62}")
_TOKEN_LENGTH = 16  # characters of which each holds at least four bits


def _pour(text: str, runs: re.Pattern[str], filling: str) -> str:
    """`text` with the characters of its runs taken from `filling`, in turn."""
    at = 0

    def take(run: re.Match[str]) -> str:
        nonlocal at
        at += len(run[0])
        return filling[at - len(run[0]) : at]

    return runs.sub(take, text)


def _digits(key: Key, digits: str) -> str:
    new = key.stream(digits, len(digits))[: len(digits)].translate(_DIGITS).decode()
    if digits[0] == "0":
        return "0" + new[1:]
    return new if new[0] != "0" else "1" + new[1:]


def token(key: Key, value: str) -> str:
    """The same length and punctuation, and digits or hex where the value has only those."""
    if value.isascii() and not any(map(str.isalpha, value)) and (digits := _NOT_DIGIT.sub("", value)):
        return _pour(value, _DIGIT_RUN, _digits(key, digits))
    lower = value.lower()
    is_hex = len(value) >= _TOKEN_LENGTH and not lower.strip("0123456789abcdef-")
    stream = key.stream(lower if is_hex else value, len(value) + _TOKEN_LENGTH)
    filling = stream.translate(_HEX if is_hex else _MIXED).decode()
    if is_hex and _UUID.fullmatch(value):  # the version and variant stay
        filling = filling[:12] + lower[14] + filling[13:16] + lower[19] + filling[17:]
    if is_hex and value != lower:
        filling = filling.upper()
    missing = max(0, _TOKEN_LENGTH - sum(map(str.isalnum, value[:256])))
    return filling[len(filling) - (missing + 3) // 4 * 4 :] + _pour(value, _RUN, filling)


def password(key: Key, value: str) -> str:
    """One length for all, and every class of character that a password rule may ask for."""
    return "Pw1-" + key.stream(value)[:16].translate(_MIXED).decode()


def email(key: Key, value: str) -> str:
    if not _EMAIL.fullmatch(value):
        return token(key, value)
    return key.stream(value.lower())[:14].translate(_LOWER).decode() + "@example.com"


def card(key: Key, value: str) -> str:
    """The same brand and length, and a check digit that is as right or wrong as it was."""
    digits = _NOT_DIGIT.sub("", value)
    if len(digits) < 12:
        return token(key, value)
    body = digits[:4] + _digits(key, digits)[4:-1]
    return _pour(value, _DIGIT_RUN, body + str((luhn(digits) - luhn(body + "0")) % 10))


def ip(key: Key, value: str) -> str:
    """The same family, and private where it was private."""
    try:
        address = ipaddress.ip_address(value)
    except ValueError:
        return token(key, value)
    stream = key.stream(str(address))
    if address.version == 6:
        return str(ipaddress.ip_address((b"\xfd" if address.is_private else b"\x2a") + stream[:15]))
    first = 10 if address.is_private else 11 + stream[0] % 89  # 11 to 99 hold no reserved range
    return f"{first}.{stream[1]}.{stream[2]}.{1 + stream[3] % 254}"


def basic(key: Key, value: str) -> str:
    """Basic credentials that still decode to a user and a password."""
    try:
        user, colon, secret = base64.b64decode(value, validate=True).decode().partition(":")
    except (binascii.Error, ValueError):
        return token(key, value)
    pair = (user and email(key, user)) + colon + (secret and password(key, secret))
    return base64.b64encode(pair.encode()).decode()


def code(_key: Key, value: str) -> str:
    """A constant: anything derived from so small a value would give it away."""
    return "4" * len(value) if value.isdigit() and len(value) <= 12 else "redacted"


RENDERERS: dict[str, Callable[[Key, str], str]] = {
    "secret": email,  # which falls back on `token`, so that an address has one pseudonym wherever it stands
    "username": email,
    "email": email,
    "password": password,
    "card": card,
    "ip": ip,
    "basic": basic,
    "code": code,
}
CONSTANT_KINDS = frozenset({"code"})
