"""Defines the policy, by which a user adds to the default rules or takes from them.

The `repr` of a policy is hashed into its id, which records store. So the fields here keep their names and order.
"""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from redact.engine.kinds import PUBLIC_KINDS
from redact.engine.patterns import Pattern
from redact.model.names import words
from redact.model.places import Place
from redact.model.routes import Route

ACTIONS = ("pseudonym", "constant", "drop", "keep")


def _check_choice(value: object, choices: Sequence[str], what: str) -> None:
    if value not in choices:
        raise ValueError(f"{value!r} is not {what}; choose from {', '.join(choices)}")


def _freeze_texts(owner: object, *names: str) -> None:
    """Checks that these fields of a frozen dataclass are lists of texts, and makes tuples of them."""
    for name in names:
        value = getattr(owner, name)
        if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
            raise ValueError(f"{name} must be a list of texts")
        object.__setattr__(owner, name, tuple(value))


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Selects values by name, place, pattern or default kind, and says what happens to them.

    Raises ValueError, with a message that says how to fix it, for anything that cannot work.
    """

    names: Sequence[str] = ()  # a field's last words, in any casing
    places: Sequence[str] = ()
    patterns: Sequence[str] = ()  # RE2; the last group that matched is the value, or else the whole match
    kinds: Sequence[str] = ()  # what the default rules find
    route: str = "*"
    kind: str = "secret"  # the shape of the pseudonym
    action: str = "pseudonym"

    def __post_init__(self) -> None:
        _freeze_texts(self, "names", "places", "patterns", "kinds")
        if not (self.names or self.places or self.patterns or self.kinds):
            raise ValueError("a rule needs names, places, patterns or kinds")
        _check_choice(self.action, ACTIONS, "an action")
        for kind in (self.kind, *self.kinds):
            _check_choice(kind, PUBLIC_KINDS, "a kind")
        Route.parse(str(self.route))
        for place in self.places:
            if Place.parse(place, may_filter=True).steps == ("status",):
                raise ValueError("a status is never redacted; take it out of the places")
        for name in self.names:
            if not name.strip():
                raise ValueError("a name cannot be empty")
        for regex in self.patterns:
            if Pattern("", regex).compiled.search(""):
                raise ValueError(f"{regex!r} matches the empty text; make it match at least one character")

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "Rule":
        """Makes a rule from a table of a config file. Raises ValueError for an unknown key too."""
        known = [field.name for field in fields(cls)]
        for key in table:
            if key not in known:
                raise ValueError(f"unknown key {key}; did you mean {difflib.get_close_matches(key, known, 1, 0)[0]}?")
        return cls(**table)

    @property
    def name_keys(self) -> frozenset[str]:
        return frozenset(name_key(name) for name in self.names)


def name_key(name: str) -> str:
    """Returns a name as rules compare it. One in another script has no words, and is compared whole."""
    return "".join(words(name)) or name.casefold()


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Holds a user's rules and settings. With no arguments, it is the default rules alone."""

    rules: Sequence[Rule] = ()
    keep: Sequence[str] = ()  # places that are exempt
    allow_list: bool = False  # replace every value that is not kept
    readable_html: bool = False  # search a page's visible text, instead of replacing every word

    def __post_init__(self) -> None:
        _freeze_texts(self, "keep")
        object.__setattr__(self, "rules", tuple(self.rules))
        for place in self.keep:
            Place.parse(place, may_filter=True)

    @property
    def all_rules(self) -> tuple[Rule, ...]:
        """Gives the rules, with one more for the places in `keep`."""
        return (*self.rules, Rule(places=self.keep, action="keep")) if self.keep else tuple(self.rules)
