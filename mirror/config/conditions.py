"""Parses the `when` of a test credential, which says whose requests get it."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from mirror.config import values
from redact.model.routes import Route

_EXAMPLE = '{ claim.role = "admin" }, { header.X-Tenant = "acme" }, { user = "ann" } or { route = "/admin/*" }'

Scalar = str | int | bool


@dataclass(frozen=True, slots=True)
class ValueTest:
    """Asks for one of some values in a request's claim, header or user name."""

    part: str  # `claim`, `header` or `user`
    names: tuple[str, ...]  # those that lead to a nested claim, or a header's in lower case
    wanted: tuple[Scalar, ...] = field(repr=False)  # A header's may be a secret.


@dataclass(frozen=True, slots=True)
class Condition:
    """Holds for a request that passes all of the tests, on any of the routes if there are some."""

    tests: tuple[ValueTest, ...]
    routes: tuple[Route, ...]
    key: str = field(repr=False)  # stands for it among the names of headers, and so has a space


def parse_condition(table: object) -> Condition:
    if not isinstance(table, dict) or not table:
        raise ValueError(f"write `when` like {_EXAMPLE}")
    tests: list[ValueTest] = []
    for part, wanted in table.items():
        if part == "user":
            tests.append(ValueTest(part, (), _scalars(wanted)))
        elif part == "header" and isinstance(wanted, dict) and wanted:
            tests += [
                ValueTest(part, (values.header_name(name).lower(),), _scalars(text)) for name, text in wanted.items()
            ]
        elif part == "claim" and isinstance(wanted, dict) and wanted:
            tests += _claim_tests((), wanted)
        elif part != "route" or not wanted:
            raise ValueError(f"write `when` like {_EXAMPLE}")
    key = "when " + hashlib.sha256(ascii(table).encode()).hexdigest()
    return Condition(tuple(tests), values.list_of(Route.parse)(table.get("route", [])), key)


def _claim_tests(names: tuple[str, ...], wanted: object) -> Iterator[ValueTest]:
    if isinstance(wanted, dict) and wanted:
        for name, nested in wanted.items():
            yield from _claim_tests((*names, name), nested)
    else:
        yield ValueTest("claim", names, _scalars(wanted))


def _scalars(wanted: object) -> tuple[Scalar, ...]:
    options = wanted if isinstance(wanted, list) else [wanted]
    scalars = tuple(option for option in options if isinstance(option, Scalar))
    if not scalars or len(scalars) < len(options):
        raise ValueError("a value in `when` must be a text, a whole number, true or false, or a list of those")
    return scalars
