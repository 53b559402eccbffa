"""Finds values by regular expressions, in linear time. rules/patterns.toml has the default ones."""

import ipaddress
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import re2

from redact import rules
from redact.engine.placeholders import decode_base64
from redact.model.content import FILE_SIGNATURE
from redact.model.edits import encodable
from redact.model.regex import compile_regex, regex_options
from redact.pseudonyms import national_ids
from redact.pseudonyms.characters import IPV4, only_digits
from redact.pseudonyms.checksums import iban_remainder, is_card, is_dni

_VERBOSE_FLAGS = re.compile(r"\(\?x(i?)\)")
_VERBOSE_LAYOUT = re.compile(r"\\([ #])|(\\.)|\s+")
_MIN_UNMARKED_FILE = 60  # characters of base64 that the pattern for files needs, if it is neither a data URL nor gzip

# These are most of the values that are new in each message. No default pattern replaces anything in them, and they
# have a reason to stay at every place, so they are not searched. A test holds that true.
is_inert = re.compile(
    r"""-?[0-9]{1,10}+(?:\.[0-9]{1,20}+)?+  # a short number
    | (?:19|20)\d\d-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)?  # a time
    | [0-9a-f]{8}-[0-9a-f]{4}-[0-9][0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}  # a UUID
    | (?=.{16,64}\Z)[0-9]++[a-f][0-9a-f]*+  # hex, unless it begins as an IBAN or base64 may""",
    re.ASCII | re.VERBOSE,
).fullmatch


@dataclass(frozen=True)
class Pattern:
    """Holds one default or user's pattern. The top of rules/patterns.toml explains the fields."""

    name: str
    regex: str
    kind: str = ""
    format: str = ""
    check: str = ""
    weak: bool = False
    is_early: bool = False
    action: str = ""  # that of the user's rule, if it comes from one

    @cached_property
    def compiled(self) -> Any:
        return compile_regex(self.regex)

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yields the start and end of each value that matches and passes the check."""
        check = _CHECKS.get(self.check)
        for match in self.compiled.finditer(text.encode() if text.isascii() else encodable(text)):
            start, end = match.span(match.lastindex or 0)
            if check:
                end = check(text, start, end)
            if start < end:
                yield start, end
            if match.end() == len(text):  # This spares a search of nothing.
                break


class PatternSet:
    """Tells in one pass over a text which patterns occur in it, so that only those need a search of their own."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self._for_any_text = _CompiledSet(patterns)
        # A file's pattern counts up to 60 characters, which gives RE2 ten times as many states to build for new ids.
        self._for_short_text = _CompiledSet([pattern for pattern in patterns if pattern.format != "file"])

    def occurring_in(self, text: str) -> list[Pattern]:
        is_short = len(text) < _MIN_UNMARKED_FILE and "data:" not in text and "H4sI" not in text
        compiled = self._for_short_text if is_short else self._for_any_text
        hits = compiled.search(text.encode("utf-8", "replace"))
        if hits is None:
            return list(compiled.patterns)
        return [compiled.patterns[index] for index in sorted(hits)[:-1]] if len(hits) > 1 else []


class _CompiledSet:
    def __init__(self, patterns: Sequence[Pattern]) -> None:
        compiled = re2.Set.SearchSet(regex_options())
        for pattern in patterns:
            compiled.Add(pattern.regex)
        compiled.Add(r"\A")  # This always matches, so no match at all means that the search itself failed.
        compiled.Compile()
        self.patterns = patterns
        self.search: Callable[[bytes], list[int] | None] = compiled.Match


@cache
def default_patterns() -> tuple[Pattern, ...]:
    tables = rules.read("patterns")["patterns"]
    return tuple(Pattern(**table | {"regex": _strip_layout(table["regex"])}) for table in tables)


def _strip_layout(regex: str) -> str:
    """Removes the blanks from a pattern that begins with `(?x)`, since RE2 does not know that flag."""
    flags = _VERBOSE_FLAGS.match(regex)
    if flags is None:
        return regex
    compact = _VERBOSE_LAYOUT.sub(lambda match: match[1] or match[2] or "", regex[flags.end() :])
    return "(?i)" + compact if flags[1] else compact


# A check tests what a regular expression cannot. It gets the text and a match's span, and returns the end of the
# value, or `_REJECTED`.
_REJECTED = 0

_COMMON_CARD = re.compile(r"(?:4\d|5[1-5]|2[2-7]|65)\d{14}|6011\d{12}|3[47]\d{13}")
_JOINED_BEFORE = re.compile(r"[0-9A-Za-z][-.]")
_JOINED_AFTER = re.compile(r"[-.][0-9]")
_DOT_AND_DIGIT = re.compile(r"\.\d")
_NOT_AN_EMAIL = re.compile(r"(?i)\Agit@|@[\d.]+x\.|\.(?:png|jpe?g|gif|svg|webp|avif|js|css|json|service)\Z")
_VERSION_LABEL = re.compile(r"(?i)\b(?:version|ver|v|release|build|oid)\W{1,3}\Z|(?-i:[A-Z]\w*/\Z)")
_DATE_OR_DECIMAL = re.compile(r"(?:19|20)\d\d[-.]\d\d[-.]\d\d|\d\d?[-.]\d\d?[-.](?:19|20)\d\d\Z|\+?\d+\.\d+\Z")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z_-]*\.?")
_NOT_BEFORE_FILE = re.compile(r"(?:[.:=?&#%]|-----\s+)\Z")  # There it is a part of a URL, a JWT or a key.
_HEX_OR_CERTIFICATE = re.compile(r"(?:0x)?[0-9a-fA-F]+\Z|MII")
_CONTROL_OR_BROKEN = re.compile("[\0-\x08\ufffd]")
_FILE_SAMPLE = 400  # characters
_MIN_UNKNOWN_FILE = 1000  # characters
_MIN_IBAN_LENGTH = 15
_IBAN_COUNTRY_CODES = """
    AD AE AL AT AZ BA BE BG BH BI BR BY CH CR CY CZ DE DJ DK DO EE EG ES FI FK FO FR GB GE GI GL GR GT HN HR HU IE IL
    IQ IS IT JO KW KZ LB LC LI LT LU LV LY MC MD ME MK MN MR MT MU NI NL NO OM PK PL PS PT QA RO RS RU SA SC SD SE SI
    SK SM SO ST SV TL TN TR UA VA VG XK YE
"""
_IBAN_COUNTRIES = frozenset(_IBAN_COUNTRY_CODES.split())


def _check_standalone(text: str, start: int, end: int) -> int:
    """Rejects a piece of a longer number, version or id."""
    is_joined = (start >= 2 and _JOINED_BEFORE.match(text, start - 2)) or _JOINED_AFTER.match(text, end)
    return _REJECTED if is_joined else end


def _check_common_card(text: str, start: int, end: int) -> int:
    digits = only_digits(text[start:end])
    is_fraction = start >= 2 and text[start - 1] == "." and text[start - 2].isdigit()
    return end if _COMMON_CARD.fullmatch(digits) and is_card(digits) and not is_fraction else _REJECTED


def _check_card(text: str, start: int, end: int) -> int:
    return _check_standalone(text, start, end) if is_card(only_digits(text[start:end])) else _REJECTED


def _check_national_id(text: str, start: int, end: int) -> int:
    compact = "".join(filter(str.isalnum, text[start:end])).upper()
    return _check_standalone(text, start, end) if national_ids.is_valid(compact) or is_dni(compact) else _REJECTED


def _check_file(text: str, start: int, end: int) -> int:
    """Accepts a known type of file, and binary data that is in a data URL or is too long for an id or a cursor."""
    if _NOT_BEFORE_FILE.search(text, max(0, start - 8), start):
        return _REJECTED
    sample = text[start : min(end, start + _FILE_SAMPLE)]
    data = decode_base64(sample)
    if FILE_SIGNATURE.match(data) and (data[0] != 0x1F or "H4sI" in sample):  # gzip's own mark has only two bytes.
        return end
    is_long = end - start >= _MIN_UNKNOWN_FILE and not _HEX_OR_CERTIFICATE.match(sample)
    is_text = _CONTROL_OR_BROKEN.search(data.decode(errors="replace")[:-1]) is None
    return end if (is_long or sample.startswith("data:")) and not is_text else _REJECTED


def _check_iban(text: str, start: int, end: int) -> int:
    if text[start : start + 2].upper() not in _IBAN_COUNTRIES:
        return _REJECTED
    if end - start > 28 and not text[start:end].lower().strip("0123456789abcdef"):  # It is a hash in hex.
        return _REJECTED
    while end - start >= _MIN_IBAN_LENGTH:  # If it is written in groups, the match may run on into the next word.
        if iban_remainder(text[start:end].replace(" ", "")) == 1:
            return end
        end = text.rfind(" ", start, end)
    return _REJECTED


def _check_ip(text: str, start: int, end: int) -> int:
    """Rejects versions, servers in URLs, and addresses that are nobody's."""
    previous = text[start - 1 : start]
    before_previous = text[start - 2 : start - 1]
    # `http://10.0.0.1` is a server, and `Chrome/120.0.0.0` is a version.
    if previous == "/" and (before_previous == "/" or text.startswith(".0", end - 2) or text.startswith("Mozilla/")):
        return _REJECTED
    has_more_numbers = (previous == "." and before_previous.isdigit()) or _DOT_AND_DIGIT.match(text, end)
    if has_more_numbers or _VERSION_LABEL.search(text, max(0, start - 12), start):
        return _REJECTED
    if IPV4.fullmatch(text, start, end):
        return _REJECTED if text.startswith("127.", start) or text[start:end] == "0.0.0.0" else end
    try:
        address = ipaddress.ip_address(text[start:end])
    except ValueError:
        return _REJECTED
    return _REJECTED if address.is_loopback or address.is_unspecified else end


def _check_phone(text: str, start: int, end: int) -> int:
    if _DATE_OR_DECIMAL.match(text[start:end]) or text[end : end + 1].isdigit():
        return _REJECTED
    return _check_standalone(text, start, end)


def _check_email(text: str, start: int, end: int) -> int:
    """Rejects git remotes, and file names such as `logo@2x.png`."""
    return _REJECTED if _NOT_AN_EMAIL.search(text[start:end]) else end


def _check_not_a_word(text: str, start: int, end: int) -> int:
    return _REJECTED if _PLAIN_WORD.fullmatch(text, start, end) else end


_CHECKS: dict[str, Callable[[str, int, int], int]] = {
    "standalone": _check_standalone,
    "common_card": _check_common_card,
    "card": _check_card,
    "national_id": _check_national_id,
    "file": _check_file,
    "iban": _check_iban,
    "ip": _check_ip,
    "phone": _check_phone,
    "email": _check_email,
    "not_a_word": _check_not_a_word,
}
