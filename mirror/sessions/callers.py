"""Tells whether a request meets the `when` of a test credential, both live and in a redacted record.

A record may hold a pseudonym for the wanted value. To learn that pseudonym, the value is put in a made-up request and
redacted. A token's signature is not checked, since a record's is a dummy.
"""

import base64
import json
import re
from collections.abc import Iterator

from mirror.compare.claims import read_claims
from mirror.config.conditions import Condition, Scalar, ValueTest
from mirror.sessions import identity
from mirror.sessions.fields import Fields
from mirror.sessions.steps import Step
from redact import Redactor, Request
from redact.model.headers import header, split_basic

_JWT = re.compile(r"eyJ[\w-]+\.eyJ[\w-]+\.[\w-]*", re.ASCII)
_LIST_SEPARATOR = re.compile(r"[\s,]+")
_SIGNATURE = "s1gN4tur3" * 4


class CallerMatcher:
    """Has the texts that pass each test. It is given a `redactor` only if the requests are redacted."""

    def __init__(self, conditions: list[Condition], redactor: Redactor | None) -> None:
        tests = {test for condition in conditions for test in condition.tests}
        self._passing = {test: frozenset(_passing_texts(test, redactor)) for test in tests}

    def meets(self, step: Step, condition: Condition) -> bool:
        if condition.routes:
            # A route tells nothing about the caller, so it must not give a right that production denied.
            is_on_route = any(route.matches(step.method, step.path) for route in condition.routes)
            if not is_on_route or (step.primary_status == 403 and not condition.tests):
                return False
        return all(not self._passing[test].isdisjoint(_texts_for(test, step.request)) for test in condition.tests)


def needs_key(condition: Condition, redactor: Redactor) -> bool:
    """Tells whether a record has a pseudonym for any of the values that the condition asks for."""
    return any(
        _as_stored(test, wanted, redactor) != [_as_text(wanted)] for test in condition.tests for wanted in test.wanted
    )


def _texts_for(test: ValueTest, request: Fields[Request]) -> Iterator[str]:
    """Yields the request's values for the test, and the items of any that is a list, as scopes and groups are."""
    for text in _whole_texts(test, request):
        yield text
        if test.part != "user":
            yield from _LIST_SEPARATOR.split(text)


def _whole_texts(test: ValueTest, request: Fields[Request]) -> list[str]:
    headers = request.message.headers
    if test.part == "header":
        return [value for name, value in headers if name.lower() == test.names[0]]
    if test.part == "user":
        scheme, _, encoded = header(headers, "authorization").partition(" ")
        name = identity.login_name(request) or (split_basic(encoded.strip())[0] if scheme.lower() == "basic" else "")
        return [name] if name else []
    texts = []
    for name, value in headers:
        for token in _JWT.findall(value) if name.lower() != "referer" else ():
            claim: object = read_claims(token)
            for claim_name in test.names:
                claim = claim.get(claim_name) if isinstance(claim, dict) else None
            items = claim if isinstance(claim, list) else [claim]
            texts += [_as_text(item) for item in items if isinstance(item, Scalar)]
    return texts


def _passing_texts(test: ValueTest, redactor: Redactor | None) -> Iterator[str]:
    for wanted in test.wanted:
        text = _as_text(wanted)
        if redactor is None:
            yield text
            continue
        stored = _as_stored(test, wanted, redactor)
        is_constant = isinstance(wanted, str) and stored == _as_stored(test, f"{wanted}x", redactor)
        if not is_constant:
            yield from stored
        # The user may have written the pseudonym, which needs no key. But a number's may be another user's number.
        if not text.isdecimal():
            yield text
        elif test.part == "claim":  # The token may have it as a number or as a text.
            yield from _as_stored(test, text if isinstance(wanted, int) else int(text), redactor)


def _as_stored(test: ValueTest, wanted: Scalar, redactor: Redactor) -> list[str]:
    if test.part == "header":
        headers = [(test.names[0], _as_text(wanted))]
    elif test.part == "user":
        headers = [("authorization", "Basic " + base64.b64encode(f"{wanted}:password".encode()).decode())]
    else:
        claims: object = wanted
        for name in reversed(test.names):
            claims = {name: claims}
        parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in ({"alg": "HS256"}, claims))
        headers = [("authorization", "Bearer " + ".".join([*parts, _SIGNATURE]).replace("=", ""))]
    return _whole_texts(test, Fields(Request("GET", "/", redactor.headers(headers))))


def _as_text(value: Scalar) -> str:
    return value if isinstance(value, str) else json.dumps(value)
