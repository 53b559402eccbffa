"""Makes pseudonyms for cards, accounts, ids, phones, IP addresses and coordinates.

A valid number gets a valid pseudonym and an invalid number an invalid one, so that a replay takes the same branch.
"""

import ipaddress
import re

from redact.pseudonyms.characters import (
    DIGITS,
    HEX,
    IPV4,
    LOWERCASE,
    only_digits,
    other_digits,
    replace_digits,
    replace_runs,
)
from redact.pseudonyms.checksums import iban_remainder, id_checks, is_card, luhn
from redact.pseudonyms.key import Key
from redact.pseudonyms.national_ids import short_id_checks, valid_pseudonym

_ALPHANUMERIC_RUN = re.compile(r"([^\W_]+)")
_IBAN = re.compile(r"[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}")
_PHONE_EXTENSION = re.compile(r"(?i)(?<=\d)[ ,;]*(?:x|ext\.?|#)[ =]?\d{1,6}\Z")
_DECIMAL = re.compile(r"(\d+)\.(\d+)")
_PRIVATE_PREFIXES = ("10.", "192.168.", *(f"172.{second}." for second in range(16, 32)))
_MAX_ATTEMPTS = 3000  # An id that must pass three checks by chance takes about a thousand.
_MAX_PHONE_DIGITS = 6  # that are replaced
_KEPT_PHONE_DIGITS = 7  # The first seven digits of an international number decide whether it is valid.
_MIN_PHONE_DIGITS = 4  # that are replaced, even if that takes some of those seven
_MAX_COORDINATE = 200  # characters


def same_shape(key: Key, value: str) -> str:
    """Replaces each digit with a digit and each letter with a letter, and keeps everything else."""
    compact = _compact(value)
    if compact.isascii() and compact.isdigit():
        return replace_digits(value, other_digits(key, compact))
    return _restore_layout(value, _scramble(key, compact)) if compact else value


def identifier(key: Key, value: str) -> str:
    """Returns an account's number or a national id that passes and fails the same checks as the old one."""
    compact = _compact(value)
    if _IBAN.fullmatch(compact):
        return _restore_layout(value, _iban(key, compact))
    if is_card(compact):
        return card(key, value)
    if key.scheme > 1 and (valid := valid_pseudonym(key, compact)):
        return _restore_layout(value, valid)
    if not (compact.isascii() and (8 if key.scheme > 1 else 9) <= len(compact) <= 11):  # as known checks have
        return same_shape(key, value)
    return _restore_layout(value, _with_same_checks(key, compact))


def _with_same_checks(key: Key, compact: str) -> str:
    """Draws ids until one passes and fails the same checks. Scheme 1 does not know those of short ids."""
    passed_checks = id_checks(compact)
    short_checks = short_id_checks(compact) if key.scheme > 1 else []
    for attempt in range(_MAX_ATTEMPTS):
        new = _scramble(key, compact, attempt)
        if short_checks:  # To hit this check by chance as well would take too many attempts.
            new = new[:-1] + short_checks[0](new[:-1])
        if new == compact or id_checks(new) != passed_checks or new.isdigit() != compact.isdigit():
            continue
        if key.scheme == 1 or attempt > _MAX_ATTEMPTS // 2 or short_id_checks(new) == short_checks:
            break
    return new


def _iban(key: Key, compact: str) -> str:
    """Keeps the country, and chooses the check digits so that the remainder is what it was."""
    country = compact[:2]
    account = _scramble(key, compact)[4:]
    check = (iban_remainder(compact) - iban_remainder(f"{country}00{account}") - 2) % 97 + 2
    return f"{country}{check:02}{account}"


def card(key: Key, value: str) -> str:
    """Keeps the brand's four digits and the length, and makes the check digit as right or wrong as it was."""
    old = only_digits(value)
    if not 12 <= len(old) <= 19:
        if len(value) > 24 or not old:  # It is ciphertext or a token, and not a part of a number.
            return same_shape(key, value)
        return replace_digits(value, other_digits(key, old))
    new = old[:4] + other_digits(key, old)[4:-1]
    check_digit = (luhn(old) - luhn(new + "0")) % 10
    return replace_digits(value, new + str(check_digit))


def phone(key: Key, value: str) -> str:
    """Keeps the country, the area and any extension. A line gets the same last digits with and without its country."""
    may_have_extension = value.strip("0123456789 +-().")
    extension = may_have_extension and _PHONE_EXTENSION.search(value, max(0, len(value) - 16))
    number = value[: extension.start()] if extension else value
    old = only_digits(number)
    if not 5 <= len(old) <= 17:
        return same_shape(key, value)
    if "+" in number and old[0] != "1":  # It is international, and outside North America.
        count = min(_MAX_PHONE_DIGITS, max(len(old) - _KEPT_PHONE_DIGITS, _MIN_PHONE_DIGITS))
    else:
        count = min(_MAX_PHONE_DIGITS, len(old) - 1)
    new = key.stream(old[-8:])[:_MAX_PHONE_DIGITS].translate(DIGITS).decode()[-count:]
    return replace_digits(number, old[:-count] + new) + value[len(number) :]


def ip(key: Key, value: str) -> str:
    """Returns an address of the same family, which is private if the old one was."""
    if IPV4.fullmatch(value):
        if value.startswith("255.") and key.scheme > 1:  # It is a network's mask.
            return value
        stream = key.stream(value)
        first = (
            10 if value.startswith(_PRIVATE_PREFIXES) else 11 + stream[0] % 89
        )  # No range from 11 to 99 is reserved.
        return f"{first}.{stream[1]}.{stream[2]}.{1 + stream[3] % 254}"
    try:
        address = ipaddress.ip_address(value)
    except ValueError:  # It is a hardware address, or has a port.
        if "." not in value:
            return replace_runs(value, _ALPHANUMERIC_RUN, key.stream(value.lower(), len(value)).translate(HEX).decode())
        if value.count(":") != 1:
            return same_shape(key, value)
        host, _, port = value.rpartition(":")
        return f"{ip(key, host)}:{port}"
    first_byte = b"\xfd" if address.packed[0] >= 0xFC else b"\x2a"  # a private range, or a public one
    return str(ipaddress.ip_address(first_byte + key.stream(str(address))[:15]))


def coordinate(key: Key, value: str) -> str:
    """Keeps only the whole degrees, which place a point to about 100 km."""

    def blur(number: re.Match[str]) -> str:
        whole, fraction = number.groups()
        if not fraction.strip("0"):
            return number[0]
        stream = key.stream(f"{whole}.{fraction.rstrip('0')}", len(fraction))
        return f"{whole}.{stream[: len(fraction)].translate(DIGITS).decode()}"

    return _DECIMAL.sub(blur, value) if len(value) < _MAX_COORDINATE else same_shape(key, value)


def _compact(value: str) -> str:
    """Returns the value's letters, in upper case, and its digits."""
    if value.isascii():
        return "".join(_ALPHANUMERIC_RUN.findall(value)).upper()
    return "".join([char.upper()[0] for run in _ALPHANUMERIC_RUN.findall(value) for char in run])


def _scramble(key: Key, compact: str, attempt: int = 0) -> str:
    """Draws a digit for each digit and a capital for each letter. It begins with a zero only if the old one did."""
    seed = f"{compact}\0{attempt}" if attempt else compact
    stream = key.stream(seed, len(compact))[: len(compact)]
    new = digits = stream.translate(DIGITS).decode()
    if not compact.isdigit():
        letters = stream.translate(LOWERCASE).decode().upper()
        new = "".join([digits[index] if old.isdigit() else letters[index] for index, old in enumerate(compact)])
    if compact[0] == "0":
        return "0" + new[1:]
    return "1" + new[1:] if new[0] == "0" else new


def _restore_layout(value: str, compact: str) -> str:
    """Puts new compact characters between the old value's separators, in lower case if it was."""
    return replace_runs(value, _ALPHANUMERIC_RUN, compact.lower() if value.islower() else compact)
