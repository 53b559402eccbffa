"""Gives the pseudonym that a record has for a token. A replay needs one for each random value that it meets."""

import re
from collections.abc import Callable
from functools import lru_cache

from redact import Redactor

PseudonymOf = Callable[[str], str]

_MAX_CACHED = 256  # several phases ask for one token's, and so do its session's requests
# The rules replace such a value whole, whatever it says.
_PLAIN_TOKEN = re.compile(r"(?=\D*+\d)[\w+/=.~-]{12,}+", re.ASCII)
_SAMPLE = "k3Jd93Lx0aPq71Zm"


def token_pseudonyms(redactor: Redactor) -> PseudonymOf:
    """The function returns what `redactor.value` does for the name `token`. For most values, it needs no scan."""
    has_default_rule = redactor.value(_SAMPLE, "token") == redactor.pseudonym(_SAMPLE, "secret")

    @lru_cache(_MAX_CACHED)
    def pseudonym_of(value: str) -> str:
        is_plain = has_default_rule and _PLAIN_TOKEN.fullmatch(value)
        pseudonym = redactor.pseudonym(value, "secret") if is_plain else None
        return pseudonym or redactor.value(value, "token")

    return pseudonym_of
