"""Checks whether a value can be what its name suggests.

A name alone is not enough: `"cvv": "M"` is the result of a check, and `"email": "daily"` is a setting.
"""

import base64
import re

from redact.engine.vocabulary import vocabulary
from redact.model.common_words import is_common_word
from redact.model.content import is_binary_format
from redact.model.names import UUID

EMPTY_VALUES = frozenset({"", "true", "false", "null", "none", "nil", "undefined", "deleted"})  # never replaced
MIN_UNNAMED_KEY = 32  # characters; most ids are shorter

_SAMPLE = 256  # characters of a long value that are looked at
_LONG_RUN = re.compile(r"[A-Za-z0-9+]{12,}")
_NEVER_GENERATED = re.compile(r'[ <"]|://')
_CASE_CHANGE = re.compile(r"[a-z][A-Z]|[A-Za-z][0-9]")
# This begins with a long run, in which a digit follows a letter twice. So it spares most tokens the count of changes.
_USUAL_TOKEN = re.compile(r"(?=[A-Za-z0-9]{12})(?:[0-9]{0,50}+[A-Za-z]{1,50}+[0-9]){2}")
_CAMEL_CASE = re.compile(r"[A-Za-z][a-z]{1,14}+(?:[A-Z][a-z]{1,14}+){1,9}+")
_ONE_CASE_KEY = r"(?:[A-Za-z0-9]++-)*?(?:(?=[0-9a-f]*+[g-z])[0-9a-z]{32}|(?=[0-9A-F]*+[G-Z])[0-9A-Z]{32})"  # not hex
_KEY_LIKE = re.compile(
    rf"(?![a-z]{{2,8}}_|[A-Z]{{2,8}}_|0x)(?=.*[a-z][A-Z]|{_ONE_CASE_KEY})(?=.*[0-9])[\w+/-]{{,128}}+=*+", re.ASCII
)
_LONG_WORD = re.compile(r"[A-Za-z][a-z]{3,}")
_STATUS_WORD = re.compile(r"(?i)[a-z]|yes|no|on|off|pass|fail|match(?:ed)?|n/a|required|optional|basic|bearer|oauth2?")
_NEVER_SECRET = re.compile(r"[A-Z]{2,5}|-?[0-9]{1,3}|[-^~<>=v]*[0-9]+(?:\.[0-9]+){1,2}")  # a symbol, a count, a version
_PREFIXED_ID = re.compile(r"[a-z]{2,8}_\w*[A-Za-z]|txcd_")  # such as Stripe's `card_…`
_TIMESTAMP = re.compile(r"\d{9}|.{10}[T ]\d\d:")
_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:")
_PROSE_WORD = re.compile("[a-z]{3} ")
_FULL_NAME = re.compile(r"(?:[^\W\d_]++['’.-]?)++(?:,? (?:[^\W\d_]++['’.-]?)++){1,3}")
_EAST_ASIAN_NAME = re.compile(r"[\u3005\u3041-\u30ff\u4e00-\u9fff]{1,4}[ \u3000]?[\u3041-\u30ff\u4e00-\u9fff]{1,4}")
_HANDLE = re.compile(r"([a-z]{2,20}|[a-z](?=[._A-Z][a-z]{3}))(?:[._A-Z-][a-z]{1,20}){0,2}[0-9]{0,4}")
_NOT_A_FACT = re.compile(r"-?[0.]+\Z|\S+://|\d{4}-\d\d-\d\d")  # nothing, a link or a time
_NOT_A_NAME = re.compile(r"[/_:<{#]|\d{3}|\A\W*\d")
_NOT_AN_ADDRESS = re.compile(r"0|0x[0-9a-fA-F]+|[0-9a-f]{32,}|\S+://\S*|[\w.-]+:\d+|[a-z0-9_-]+(?:\.[a-z0-9_-]+)+")
_MISTYPED_EMAIL = re.compile(r"[\w+-]++(?:[.,#][\w-]++)++")
_INTERNATIONAL_PHONE = re.compile(r"\+(?:[0-9][ .-]?+){7,17}+")
_MONTH = "(?:0[1-9]|1[0-2])"
_YEAR = r"(?:20)?[2-4]\d"
_EPOCH = r"1[0-9]{9}(?:[0-9]{3}){0,3}\Z"  # a time since 1970, from seconds to nanoseconds
_IPV4 = r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}"
_DATE = rf"(?:19|20)[0-9]{{2}}[./-]?{_MONTH}"

is_short_secret = re.compile(r"(?![a-z]+\Z|[A-Z]+\Z|[A-Z][a-z]+\Z|[0-9]+\Z)[A-Za-z0-9]{6,}").fullmatch
is_resource_id = re.compile(  # a UUID, ObjectId, ULID or CUID
    rf"{UUID.pattern}|[0-9a-f]{{24}}|[0-7][0-9A-HJKMNP-TV-Z]{{25}}|c[a-z0-9]{{24}}"
).fullmatch
is_short_code = re.compile(r"[0-9]{3,4}").fullmatch
is_digit_code = re.compile(r"[0-9]{6,8}").fullmatch
is_document_name = re.compile(  # An id in place of a name stays, and so does a path in a repository.
    r"(?![\da-f-]{16})[^/]+\.(?:pdf|docx?|xlsx?|pptx?|od[ts]|rtf|eml|jpe?g|png|heic|tiff?|dcm|mp[34]|m4a|mov|wav|zip)",
    re.IGNORECASE,
).fullmatch
is_long_number = re.compile(r"[2-6](?:[ -]?[0-9]){12,18}").fullmatch
is_short_expiry = re.compile(
    rf"(?:[1-9]|{_MONTH}) ?[/-] ?(?:20)?\d\d|{_MONTH}{_YEAR}|20\d\d-\d\d|{_YEAR}{_MONTH}"
).fullmatch
is_slashed_expiry = re.compile(rf"(?:[1-9]|{_MONTH})/{_YEAR}").fullmatch
is_expiry_part = re.compile(rf"{_MONTH}|{_YEAR}").fullmatch
is_ip = re.compile(r"(?!127\.|0\.0\.0\.0|::1?\Z)[0-9a-fA-F]*[.:][0-9a-fA-F.:]{5,}").fullmatch
is_digest = re.compile(  # MD5, SHA-1, SHA-256 or SHA-512, in hex or base64, perhaps as a file's name
    r"(?:[0-9a-fA-F]{8}){4,16}(?:\.[a-z]{3,4})?|[\w+/-]{22}==|[\w+/-]{27}=|[\w+/-]{43}=|[\w+/-]{86}=="
).fullmatch
is_unnamed_digest = re.compile(r"[0-9a-fA-F]{32}|[0-9a-fA-F]{64}").fullmatch
is_url = re.compile(r"(?:https?://|www\.)\S+").fullmatch
is_bare_phone = re.compile(rf"(?!{_EPOCH})[0-9]{{11,14}}|0[0-9]{{9}}|(?:[2-9][0-9][0-9]){{2}}[0-9]{{4}}").fullmatch
is_document_number = re.compile(r"[A-Z]{0,4}(?:[ ./-]?[0-9]){7,20}(?:[ -]?[A-Z]{1,2})?").fullmatch
is_personal_number = re.compile(
    rf"(?!{_EPOCH}|{_DATE}|[0-9]+\.[0-9]+\Z|{_IPV4}\Z)[0-9](?:[ .-]?[0-9]){{8,17}}"
).fullmatch
is_address_line = re.compile(rf"(?!{_DATE})(?=.*[0-9])(?=.*[^\W\d_]{{3}})\S++(?: ++\S++)++").fullmatch
is_address_part = re.compile(  # 0 and 1 are flags.
    rf"(?![01]\Z|{_DATE}[./-]?[0-9][0-9]\Z)[A-Za-z]{{0,2}}[ -]?[0-9]{{1,8}}+(?:[ /-]?[0-9A-Za-z]{{1,4}})?"
).fullmatch
is_coordinate = re.compile(r"(?:geo:)?[-+(\[ ]*\d{1,3}\.\d{3}[-+\d.,;)\] ]*").fullmatch


def is_generated(value: str) -> bool:
    """Tells a key, a hash or a UUID from words, by how often it changes from lower case to upper case or a digit."""
    if len(value) < 12 or _NEVER_GENERATED.search(value):
        return False
    if _USUAL_TOKEN.match(value) or UUID.fullmatch(value) or (value.isdigit() and len(value) >= 16):
        return True
    sample = value[:_SAMPLE]
    changes = len(_CASE_CHANGE.findall(sample))
    has_mixed_run = any(run != run.lower() or not run.isalpha() for run in _LONG_RUN.findall(sample))
    if has_mixed_run and any(map(str.isdigit, sample)):
        return changes >= 2
    return changes >= max(3 if has_mixed_run else 4, len(sample) // 6)  # `camelCaseWords` change less often.


def is_opaque(value: str) -> bool:
    """Accepts a generated value, but not short words in camel case, such as `greaterThanOrEqualTo`."""
    return is_generated(value) and not (_CAMEL_CASE.fullmatch(value) and _has_long_common_word(value))


def _has_long_common_word(value: str) -> bool:
    return any(is_common_word(word.lower()) for word in _LONG_WORD.findall(value))


def is_long_secret(value: str) -> bool:
    if len(value) < 20 or value.isdigit() or value.startswith("0x") or _PREFIXED_ID.match(value):
        return False
    return is_opaque(value)


def is_secret_and_no_id(value: str) -> bool:
    return is_long_secret(value) and not is_resource_id(value)


def is_new_token(value: str) -> bool:
    is_path = value.startswith("/") and "+" not in value and not value.endswith("=")  # Otherwise it may be base64.
    return is_long_secret(value) and not is_path


def is_unnamed_token(value: str) -> bool:
    """Accepts a generated value that is longer than ids are."""
    return len(value) >= 32 and is_new_token(value) and not is_resource_id(value)


def is_unnamed_key(value: str) -> bool:
    """Accepts a random value that is not hex, unless it begins with its type or encodes a document."""
    if not _KEY_LIKE.fullmatch(value) or _has_long_common_word(value):
        return False
    head = base64.urlsafe_b64decode(value.rstrip("=").ljust(24, "A")[:24])
    return not (head.isascii() or is_binary_format(head))


def has_digits(value: str, at_least: int = 1) -> bool:
    return len(list(filter(str.isdigit, value[:_SAMPLE]))) >= at_least


def has_letters(value: str) -> bool:
    return any(map(str.isalpha, value))


def is_number(value: str, min_digits: int = 4) -> bool:
    """Accepts enough digits, or ciphertext in their place, but not a sentence about a number or an id for one."""
    is_plain = has_digits(value, min_digits) and len(_PROSE_WORD.findall(value, 0, 200)) < 2
    return (is_plain or is_generated(value)) and not _PREFIXED_ID.match(value)


def is_card(value: str) -> bool:
    return is_number(value, 8)


def is_phone(value: str) -> bool:
    if _INTERNATIONAL_PHONE.fullmatch(value):
        return True
    return is_number(value, 6 if value.isdigit() else 5) and not UUID.fullmatch(value)


def is_bank_number(value: str) -> bool:
    return is_number(value) and not UUID.fullmatch(value)


def is_user_name(value: str) -> bool:
    """Accepts anything but a time, which `last_login` holds."""
    return bool(value) and not _DATE_AND_TIME.match(value)


def is_secret(value: str) -> bool:
    return not (_STATUS_WORD.fullmatch(value) or _NEVER_SECRET.fullmatch(value))


def is_word_password(value: str) -> bool:
    return is_secret(value) and not value.isdigit()


def is_code(value: str) -> bool:
    return has_digits(value, 2) or (len(value) >= 8 and value != value.lower() and " " not in value)


def is_expiry(value: str) -> bool:
    return (has_digits(value) and not _TIMESTAMP.match(value)) or is_generated(value)


def is_email(value: str) -> bool:
    return ("@" in value and " " not in value) or bool(_MISTYPED_EMAIL.fullmatch(value))


def is_likely_name(value: str) -> bool:
    if value.replace(" ", "").isalpha():
        return True
    plain = value.replace("/", "", 1) if value.isupper() else value  # Cards and tickets write `LEE/ANN`.
    return "@" in value or (has_letters(value) and not _NOT_A_NAME.search(plain))


def is_full_name(value: str) -> bool:
    """Accepts two to four words, of which the first and the last are capitalised, or a few CJK characters."""
    if _EAST_ASIAN_NAME.fullmatch(value):
        return True
    if len(value) >= 60 or not _FULL_NAME.fullmatch(value):
        return False
    return value[0].isupper() and value.split()[-1][0].isupper()


def is_handle(value: str) -> bool:
    """Accepts `odile` and `o.faure`, but neither an id such as `user_7` nor a role such as `system`."""
    handle = _HANDLE.fullmatch(value)
    return handle is not None and not (vocabulary().is_role(handle[1]) or _STATUS_WORD.fullmatch(value))


def is_short_id(value: str) -> bool:
    return len(value) >= 5 and has_digits(value) and not _PREFIXED_ID.match(value)


def is_license_plate(value: str) -> bool:
    return is_short_id(value) or (value.isupper() and "_" not in value and not is_common_word(value.lower()))


def is_numeric_ip(value: str) -> bool:
    """Accepts an IPv4 address that is written as one number, which has at least eight digits."""
    return value.lstrip("-").isdigit() and len(value) >= 8


def is_fact(value: str) -> bool:
    """Accepts a number, a code or words, but not the id of a resource that holds them."""
    is_id = is_generated(value) or (_PREFIXED_ID.match(value) and has_digits(value))
    return not (is_id or _NOT_A_FACT.match(value))


def is_address(value: str) -> bool:
    if value.startswith("BEGIN:VCARD"):  # CardDAV's `address-data` has many kinds of value, which are read one by one.
        return False
    if UUID.fullmatch(value):
        return False
    return not (_NOT_AN_ADDRESS.fullmatch(value) or _STATUS_WORD.fullmatch(value) or _DATE_AND_TIME.match(value))


def is_postcode(value: str) -> bool:
    return len(value) <= 12 and has_digits(value)
