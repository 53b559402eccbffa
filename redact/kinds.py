"""The kinds of sensitive value: what one looks like, and how its pseudonym is made."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from redact.key import Key
from redact.pseudonyms import dates, numbers, people, tokens

_LONG_RUN = re.compile(r"[A-Za-z0-9+]{12,}")
_NEVER_GENERATED = re.compile(r'[ <"]|://')
_CASE_CHANGE = re.compile(r"[a-z][A-Z]|[A-Za-z][0-9]")
_COUNT_OR_VERSION = re.compile(r"-?[0-9]{1,3}|[-^~<>=v]*[0-9]+(?:\.[0-9]+){1,2}")
_FULL_NAME = re.compile(r"(?:[^\W\d_][^\W\d_'’.-]*+['’.-]?)++(?:,? (?:[^\W\d_]++['’.-]?)++){1,3}")
_SHORT_SECRET = re.compile(r"(?![a-z]+\Z|[A-Z]+\Z|[A-Z][a-z]+\Z|[0-9]+\Z)[A-Za-z0-9]{6,}")
_NOT_A_NAME = re.compile(r"[/_:<{#]|\d{3}|\A\W*\d")
_NOT_AN_ADDRESS = re.compile(r"0x[0-9a-fA-F]+|\S+://\S*|[\w.-]+:\d+|[a-z0-9_-]+(?:\.[a-z0-9_-]+)+|[A-Za-z_0]")
_SHORT_EXPIRY = re.compile(
    r"(?:0?[1-9]|1[0-2]) ?[/-] ?(?:20)?\d\d|(?:0[1-9]|1[0-2])(?:20)?[2-4]\d|20\d\d-\d\d|(?:20)?[2-4]\d(?:0[1-9]|1[0-2])"
)
_VERDICTS = frozenset(
    {
        "y",
        "n",
        "m",
        "p",
        "u",
        "s",
        "x",
        "yes",
        "no",
        "on",
        "off",
        "pass",
        "fail",
        "match",
        "n/a",
        "required",
        "optional",
    }
)


def looks_generated(value: str) -> bool:
    """A key, hash or UUID, and not words."""
    if len(value) < 12 or _NEVER_GENERATED.search(value):
        return False
    if tokens.UUID.fullmatch(value) or (value.isdigit() and len(value) >= 16):
        return True
    sample = value[:256]
    changes = len(_CASE_CHANGE.findall(sample))
    if any(run != run.lower() or not run.isalpha() for run in _LONG_RUN.findall(sample)):
        return changes >= (2 if any(map(str.isdigit, sample)) else max(3, len(sample) // 6))
    return changes >= max(4, len(sample) // 6)


def _has_digits(least: int) -> Callable[[str], bool]:
    pattern = re.compile(rf"(?:\D*+\d){{{least}}}")
    return lambda value: pattern.match(value) is not None


def _is_number(least: int) -> Callable[[str], bool]:
    """Enough digits, or ciphertext in their place, and not a sentence about them."""
    has_digits = _has_digits(least)
    return lambda value: (
        (has_digits(value) and len(re.findall("[a-z]{3,} ", value[:200])) < 2) or looks_generated(value)
    )


def _is_secret(value: str) -> bool:
    return value.lower() not in _VERDICTS and not _COUNT_OR_VERSION.fullmatch(value)


def _is_name(value: str) -> bool:
    return "@" in value or (
        any(map(str.isalpha, value)) and not _NOT_A_NAME.search(value.replace("/", "", value.isupper()))
    )


def _is_full_name(value: str) -> bool:
    return (
        len(value) < 60 and value[0].isupper() and value.split()[-1][0].isupper() and bool(_FULL_NAME.fullmatch(value))
    )


@dataclass(frozen=True, slots=True)
class Kind:
    name: str
    render: Callable[[Key, str], str]
    fits: Callable[[str], object]  # whether a value under such a name is one: `"cvv": "M"` is a check's result
    echo: int = 0  # the length from which it is unambiguous elsewhere in the exchange; 0 is never
    is_constant: bool = False


_SECRET = Kind("secret", tokens.secret, _is_secret, 8)
_EXPIRY = Kind(
    "expiry",
    dates.expiry,
    lambda value: (_has_digits(1)(value) and not re.match(r"\d{9}|.{10}[T ]\d\d:", value)) or looks_generated(value),
)

# A rule names one of these. Some are a stricter test for another kind, under whose name they are reported.
KINDS: dict[str, Kind] = {
    "secret": _SECRET,
    "opaque": Kind("secret", tokens.secret, looks_generated, 8),
    "short_secret": Kind("secret", tokens.secret, _SHORT_SECRET.fullmatch, 8),
    "basic": Kind("secret", tokens.basic, bool, 8),
    "password": Kind("password", tokens.password, bool, 6),
    "code": Kind(
        "code",
        tokens.constant,
        lambda value: _has_digits(2)(value) or (len(value) >= 8 and value != value.lower() and " " not in value),
        6,
        True,
    ),
    "card": Kind(
        "card", numbers.card, lambda value: _is_number(8)(value) and not re.match(r"[a-z]{2,8}_\w*[A-Za-z]", value), 12
    ),
    "short_code": Kind("code", tokens.constant, re.compile(r"[0-9]{3,4}").fullmatch, is_constant=True),
    "long_number": Kind("card", numbers.card, re.compile(r"[2-6](?:[ -]?[0-9]){12,18}").fullmatch, 12),
    "expiry": _EXPIRY,
    "short_expiry": Kind("expiry", dates.expiry, _SHORT_EXPIRY.fullmatch),
    "track": Kind("track", people.track, _is_number(8), 12),
    "bank": Kind("bank", numbers.identifier, _is_number(4), 7),
    "national_id": Kind(
        "national_id", numbers.identifier, lambda value: _is_number(4)(value) and not value.startswith("txcd_"), 7
    ),
    "email": Kind("email", people.name, lambda value: "@" in value and " " not in value.strip(), 6),
    "phone": Kind("phone", numbers.phone, _is_number(5), 7),
    "ip": Kind(
        "ip",
        numbers.ip,
        lambda value: re.fullmatch(r"(?!127\.|0\.0\.0\.0|::1?\Z)[0-9a-fA-F]*[.:][0-9a-fA-F.:]{5,}", value),
        7,
    ),
    "username": Kind("username", people.name, bool, 6),
    "name": Kind("name", people.name, lambda value: any(map(str.isalpha, value)), 4),
    "likely_name": Kind("name", people.name, _is_name, 4),
    "full_name": Kind("name", people.name, _is_full_name, 4),
    "address": Kind(
        "address",
        people.name,
        lambda value: not _NOT_AN_ADDRESS.fullmatch(value) and value.lower() not in _VERDICTS,
        12,
    ),
    "postcode": Kind("postcode", numbers.shape, lambda value: len(value) <= 12 and _has_digits(1)(value)),
    "coordinate": Kind(
        "coordinate", numbers.coordinate, re.compile(r"[-+(\[ ]*\d{1,3}\.\d{3,}[-+\d.,;)\] ]*").fullmatch, 8
    ),
    "birth_date": Kind("birth_date", dates.birth_date, _has_digits(1), 8),
    "file_name": Kind("file_name", people.file_name, bool, 12),
    "text": Kind("text", people.name, bool),
}
# What a user's rule may call its values.
PUBLIC_KINDS = tuple(name for name, kind in KINDS.items() if kind.name == name)
