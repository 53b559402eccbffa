"""Makes pseudonyms for tokens, passwords and codes."""

import base64
import json
import re
from typing import Any

from redact.model.headers import split_basic
from redact.model.names import UUID
from redact.pseudonyms import dates, numbers, people
from redact.pseudonyms.characters import ALPHANUMERIC, HEX, replace_runs
from redact.pseudonyms.checksums import is_card
from redact.pseudonyms.key import Key

PASSWORD_PREFIX = "Pw1-"

_SALTED_HASH = re.compile(r"(?:\$(?:2[aby]|argon2(?:id?|d)|scrypt|[y56])|pbkdf2[_:][\w:]+)\$\S{30}")
_MASK = re.compile(r"[*•]{3,}")
_ALPHANUMERIC_RUN = re.compile("((?:[^\\W_]|[\udc80-\udcff])+)")  # with the bytes that did not decode
_AUTH_SCHEME = re.compile(r"(?i)(bearer|basic|token) +(?=\S+\Z)")
_JWT = re.compile(r"(eyJ[\w-]+)={0,2}\.([\w-]+)={0,2}\.([\w-]*)", re.ASCII)
# as a connection string, a URL or a piece of JSON has it
_INNER_PASSWORD = re.compile(
    r"""(?i)((?:password|passwd|pwd)["']? ?[=:] ?["']?)[^;&"'\n]++|(://[^:/@\s]*+:)[^/\s]+(?=@)"""
)
_LONG_HEX = re.compile(r"(?![0-9]*+\Z)[0-9a-f]{16,48}+")
_EXTENSION = re.compile(r"\.[a-z]{2,4}\Z")
_SHORT_NUMBER = re.compile(r"-?[0-9]{1,12}(?:\.[0-9]{1,12})?")
_MIN_TOKEN_LENGTH = 16  # characters, each of which holds at least four bits
_MIN_SIGNATURE_BYTES = 16
# These claims say what a token is for, and nothing about whose it is.
_KEPT_CLAIMS = frozenset(
    {"alg", "typ", "kid", "iss", "aud", "exp", "iat", "nbf", "auth_time", "scope", "scp", "role", "roles"}
)
# OpenID's claims get the pseudonyms that they would get in a body.
_PSEUDONYM_BY_CLAIM = {
    **dict.fromkeys(("name", "username", "preferredusername", "nickname", "streetaddress"), people.name),
    "birthdate": dates.birth_date,
    "phonenumber": numbers.phone,
    "phone": numbers.phone,
    "ip": numbers.ip,
}


def secret(key: Key, value: str) -> str:
    """Chooses the pseudonym by the value's own look, so that a value has the same one under any name."""
    if _LONG_HEX.fullmatch(value):  # It is the commonest secret, and this is all that `token` would do with it.
        return key.stream(value)[: len(value)].translate(HEX).decode()
    if not value.isalnum():
        if value[:1] == "+" and value[1:].isdigit():
            return numbers.phone(key, value)
        if "@" in value and people.EMAIL.fullmatch(value):
            return people.email(key, value)
        if scheme := _AUTH_SCHEME.match(value):
            make_pseudonym = basic_credentials if scheme[1].lower() == "basic" else secret
            return scheme[0] + make_pseudonym(key, value[scheme.end() :])
        if jwt := _JWT.fullmatch(value):
            return _jwt(key, jwt) or token(key, value)
        if key.scheme > 1:  # With the key, the pseudonym would test a guess at a password in the value.
            value = _INNER_PASSWORD.sub(r"\1\2password", value)
    digits = value.replace("-", "").replace(" ", "")
    if digits.isascii() and digits.isdigit() and not UUID.fullmatch(value):
        return numbers.card(key, value) if is_card(digits) else numbers.same_shape(key, value)
    return token(key, value)


def secret_in_file_name(key: Key, value: str) -> str:
    """Keeps an extension such as `.png`, by which a server may choose its reply."""
    stem = _EXTENSION.sub("", value)
    return secret(key, stem) + value[len(stem) :]


def token(key: Key, value: str) -> str:
    """Keeps the length and the punctuation, and gives hex for hex. A short token is lengthened to hold 64 bits."""
    lower = value.lower()
    size = len(value) + _MIN_TOKEN_LENGTH
    is_long = len(value) >= _MIN_TOKEN_LENGTH
    if is_long and not lower.strip("0123456789abcdef-"):
        characters = key.stream(lower, size).translate(HEX).decode()
        if UUID.fullmatch(value):  # The version and the variant stay.
            characters = characters[:12] + lower[14] + characters[13:16] + lower[19] + characters[17:]
        if value != lower:
            characters = characters.upper()
    else:
        characters = key.stream(value, size).translate(ALPHANUMERIC).decode()
    if is_long and value.isalnum():
        return characters[: len(value)]
    missing = max(0, _MIN_TOKEN_LENGTH - len(list(filter(str.isalnum, value[:256]))))
    padding = (missing + 3) // 4 * 4  # in fours, so that base64 stays valid
    return characters[len(characters) - padding :] + replace_runs(value, _ALPHANUMERIC_RUN, characters)


def password(key: Key, value: str) -> str:
    """Returns the same stand-in for every password, so that not even the key can test a guess.

    It cannot depend on the user, who may register with one name, log in with another, and change it with none.
    """
    if key.scheme == 1:
        return _password_from(key, value)
    if _SALTED_HASH.match(value):  # A guess needs its salt, which goes too.
        return token(key, value)
    return "********" if _MASK.fullmatch(value) else accepted_password(key)


def accepted_password(key: Key) -> str:
    return _password_from(key, "\0accepted password")


def refused_password(key: Key) -> str:
    """Returns the stand-in for a password that production refused, so that a replay's target refuses it too."""
    return _password_from(key, "\0refused password")


def _password_from(key: Key, seed: str) -> str:
    """Returns a password of one fixed length, with every class of character that a password rule may ask for."""
    return PASSWORD_PREFIX + key.stream(seed)[:16].translate(ALPHANUMERIC).decode()


def basic_credentials(key: Key, value: str) -> str:
    """Returns Basic credentials that still decode to a user and a password. A user with no password is an API key."""
    user, old_password = split_basic(value)
    if old_password:
        pair = f"{people.name(key, user)}:{password(key, old_password)}"
    elif user:
        pair = f"{secret(key, user)}:"
    else:
        return token(key, value)
    return base64.b64encode(pair.encode()).decode()


def constant(_key: Key, value: str) -> str:
    """Returns a fixed stand-in, for a value so small that anything derived from it would give it away."""
    return re.sub("[0-9]", "4", value) if _SHORT_NUMBER.fullmatch(value) else "redacted"


def _jwt(key: Key, jwt: re.Match[str]) -> str | None:
    """Returns a JWT with replaced claims and a signature of the same size, or None if the old one does not decode."""
    header, payload, signature = jwt.groups()
    pieces = []
    try:
        for part in (header, payload):
            claims = _replace_claims(key, json.loads(base64.urlsafe_b64decode(part + "==")))
            pieces.append(json.dumps(claims, separators=(",", ":")).encode())
    except (ValueError, RecursionError):
        return None
    size = max(len(signature) * 3 // 4, _MIN_SIGNATURE_BYTES)
    pieces.append(key.stream(jwt[0], size)[:size])
    return ".".join(base64.urlsafe_b64encode(piece).rstrip(b"=").decode() for piece in pieces)


def _replace_claims(key: Key, value: Any, claim: str = "") -> Any:
    if isinstance(value, dict):
        replaced = {}
        for name, member in value.items():
            new_name = people.name(key, name) if "@" in name else name
            replaced[new_name] = member if name in _KEPT_CLAIMS else _replace_claims(key, member, name)
        return replaced
    if isinstance(value, list):
        return [_replace_claims(key, element, claim) for element in value]
    if isinstance(value, str) and value:
        if key.scheme > 1 and claim.lower() in ("password", "passwd", "pwd"):
            return password(key, value)
        if make_pseudonym := _PSEUDONYM_BY_CLAIM.get(claim.rpartition("/")[2].lower().replace("_", "")):
            return make_pseudonym(key, value)
        return secret(key, value) if any(map(str.isdigit, value)) else people.name(key, value)
    if type(value) in (int, float):
        return json.loads(numbers.same_shape(key, f"{value:f}" if isinstance(value, float) else str(value)))
    return value
