"""Lists the kinds of sensitive value, each with the check that recognises one and the function that replaces it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from redact.engine import value_checks as checks
from redact.engine.placeholders import base64_placeholder
from redact.pseudonyms import dates, entity_tags, numbers, people, prose, protobuf, tokens
from redact.pseudonyms.key import Key


@dataclass(frozen=True, slots=True, eq=False)
class Kind:
    """Describes one kind of sensitive value."""

    name: str
    pseudonym: Callable[[Key, str], str]
    accepts: Callable[[str], object]  # tells whether a value can be of this kind
    min_echo_length: int = 0  # a value this long is also replaced wherever else it stands in the exchange; 0 is never
    is_constant: bool = False  # whether all values get the same stand-in
    is_base64: bool = False  # Then its letters may spell a pseudonym by chance.


KINDS = {
    kind.name: kind
    for kind in (
        Kind("secret", tokens.secret, checks.is_secret, min_echo_length=8),
        Kind("password", tokens.password, bool, min_echo_length=6),
        Kind("code", tokens.constant, checks.is_code, min_echo_length=6, is_constant=True),
        Kind("card", numbers.card, checks.is_card, min_echo_length=12),
        Kind("expiry", dates.expiry, checks.is_expiry),
        Kind("track", people.track, checks.is_card, min_echo_length=12),
        Kind("bank", numbers.identifier, checks.is_bank_number, min_echo_length=7),
        Kind("national_id", numbers.identifier, checks.is_number, min_echo_length=7),
        Kind("email", people.name, checks.is_email, min_echo_length=6),
        Kind("phone", numbers.phone, checks.is_phone, min_echo_length=7),
        Kind("ip", numbers.ip, checks.is_ip, min_echo_length=7),
        Kind("username", people.name, checks.is_user_name, min_echo_length=2),
        Kind("name", people.name, checks.has_letters, min_echo_length=2),
        Kind("address", people.name, checks.is_address, min_echo_length=12),
        Kind("postcode", numbers.same_shape, checks.is_postcode, min_echo_length=6),
        Kind("coordinate", numbers.coordinate, checks.is_coordinate, min_echo_length=8),
        Kind("birth_date", dates.birth_date, checks.has_digits, min_echo_length=8),
        Kind("file_name", people.file_name, bool, min_echo_length=12),
        Kind("url", people.url, checks.is_url, min_echo_length=12),
        Kind("digest", tokens.secret_in_file_name, checks.is_digest, min_echo_length=24),
        Kind("etag", entity_tags.entity_tag, entity_tags.may_hold_hash),
        Kind("base64_file", base64_placeholder, bool),
        Kind("fact", prose.fact, checks.is_fact),
        Kind("text", prose.pseudonym, bool),
    )
}
PUBLIC_KINDS = tuple(KINDS)

# Only the default rules use these variants. Most have a stricter check, for names that often hold something else.
# A variant keeps the `name` of its public kind, which is what records show.
KINDS |= {
    "parameter": Kind("parameter", prose.pseudonym, bool),  # what a database's error quotes
    "binary": Kind("binary", protobuf.binary, bool, min_echo_length=16, is_base64=True),
    "unknown_field": Kind("unknown_field", protobuf.unknown_field, bool, is_base64=True),
    "enum_value": replace(KINDS["fact"], pseudonym=protobuf.enum_number, accepts=bool),
    "numeric_ip": replace(KINDS["ip"], pseudonym=numbers.same_shape, accepts=checks.is_numeric_ip),
    "reference": replace(KINDS["secret"], min_echo_length=0),  # such as a request's id in a sentence
    "short_reference": replace(KINDS["secret"], pseudonym=numbers.same_shape, min_echo_length=0),
    "short_key": replace(KINDS["secret"], min_echo_length=5),
    "opaque": replace(KINDS["secret"], accepts=checks.is_opaque),
    "short_secret": replace(KINDS["secret"], accepts=checks.is_short_secret),
    "long_secret": replace(KINDS["secret"], accepts=checks.is_long_secret),
    "secret_unless_id": replace(KINDS["secret"], accepts=checks.is_secret_and_no_id),
    "new_token": replace(KINDS["secret"], accepts=checks.is_new_token),
    "unnamed_token": replace(KINDS["secret"], accepts=checks.is_unnamed_token),
    "cookie": replace(KINDS["secret"], accepts=bool),
    "word_password": replace(KINDS["password"], accepts=checks.is_word_password),
    "basic": replace(KINDS["secret"], pseudonym=tokens.basic_credentials),
    "short_code": replace(KINDS["code"], accepts=checks.is_short_code),
    "digit_code": replace(KINDS["code"], accepts=checks.is_digit_code),
    "document_name": replace(KINDS["file_name"], accepts=checks.is_document_name),
    "long_number": replace(KINDS["card"], accepts=checks.is_long_number),
    "short_expiry": replace(KINDS["expiry"], accepts=checks.is_short_expiry),
    "slashed_expiry": replace(KINDS["expiry"], accepts=checks.is_slashed_expiry),
    "expiry_part": replace(KINDS["expiry"], accepts=checks.is_expiry_part),
    "likely_name": replace(KINDS["name"], accepts=checks.is_likely_name),
    "link_secret": replace(KINDS["secret"], pseudonym=tokens.secret_in_file_name, accepts=checks.is_generated),
    "unnamed_digest": replace(KINDS["digest"], accepts=checks.is_unnamed_digest),
    "handle": replace(KINDS["username"], accepts=checks.is_handle),
    "short_id": replace(KINDS["national_id"], accepts=checks.is_short_id),
    "license_plate": replace(KINDS["national_id"], accepts=checks.is_license_plate),
    "document_number": replace(KINDS["national_id"], accepts=checks.is_document_number),
    "clinical_code": replace(KINDS["fact"], accepts=checks.has_digits, min_echo_length=5),
    "personal_number": replace(KINDS["national_id"], accepts=checks.is_personal_number),
    "phone_part": replace(KINDS["phone"], accepts=checks.is_short_code),
    "bare_phone": replace(KINDS["phone"], accepts=checks.is_bare_phone),
    "address_line": replace(KINDS["address"], accepts=checks.is_address_line),
    "address_part": replace(KINDS["address"], pseudonym=numbers.same_shape, accepts=checks.is_address_part),
    "full_name": replace(KINDS["name"], accepts=checks.is_full_name),
}

# The kinds that a value may be, the likeliest first. Each comes with its reason, which a record shows as the `rule`.
KindGuesses = tuple[tuple[Kind, str], ...]
