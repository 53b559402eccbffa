"""Finds values by what they look like, in linear time."""

import ipaddress
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import re2

from redact.checksums import is_card
from redact.edits import encodable

_NOT_DIGIT = re.compile(r"\D")


def _is_card(text: str, start: int, end: int) -> bool:
    in_fraction = text[start - 1 : start] == "." and text[start - 2 : start - 1].isdigit()
    return not in_fraction and is_card(_NOT_DIGIT.sub("", text[start:end]))


def _is_ip(text: str, start: int, end: int) -> bool:
    if text[start - 1 : start] in ("/", ".") and text[start - 2 : start - 1].isalnum():  # `Chrome/120.0.0.0`
        return False
    try:
        address = ipaddress.ip_address(text[start:end])
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified)


_CHECKS: dict[str, Callable[[str, int, int], bool]] = {"card": _is_card, "ip": _is_ip}


class Patterns:
    def __init__(self, rules: Sequence[Mapping[str, Any]]) -> None:
        options = re2.Options()
        options.log_errors = False
        options.max_mem = 32 << 20
        self._set = re2.Set.SearchSet(options)
        self._rules = []
        for rule in rules:
            self._set.Add(rule["regex"])
            check = _CHECKS[rule["check"]] if "check" in rule else None
            self._rules.append((rule["kind"], re2.compile(rule["regex"], options), check))
        self._set.Compile()

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Start, end and kind of each match, rule by rule. Matches of different rules may overlap."""
        subject = text.encode() if text.isascii() else encodable(text)  # offsets into bytes cost less
        for index in sorted(self._set.Match(subject) or ()):
            kind, regex, check = self._rules[index]
            for match in regex.finditer(subject):
                start, end = match.span(match.lastindex or 0)
                if start < end and (check is None or check(text, start, end)):
                    yield start, end, kind
