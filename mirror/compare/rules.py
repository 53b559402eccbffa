"""The user's rules for comparison: `[[compare.rules]]`."""

import difflib
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from mirror.compare.traits import as_number
from redact.model.edits import encodable
from redact.model.places import CALL, CALL_STEPS, Place, Steps
from redact.model.regex import compile_regex

_EFFECTS = ("pattern", "tolerance", "unordered", "key")
_TOLERANCE = re.compile(r"(\d{1,20}(?:\.\d{1,30})?|\.\d{1,30})(e[+-]?\d{1,3})? ?(%?)")


def ignore_trait(place: Place) -> str:
    """Returns the trait that says, in a record, that an ignored place with a filter covered a difference."""
    return _trait_for(f"ignore {place.text}")


def _trait_for(text: str) -> str:
    return "rule:" + hashlib.sha256(text.encode()).hexdigest()[:8]


@dataclass(frozen=True)
class Rule:
    """One rule, which has exactly one effect: a pattern, a tolerance, `unordered` or a key."""

    place: Place
    is_anywhere: bool = False  # the user gave no place
    pattern: str = ""
    tolerance: Decimal | None = None
    is_relative: bool = False  # the tolerance is a percentage
    unordered: bool = False
    key: str = ""

    @classmethod
    def from_table(cls, table: Mapping[str, object]) -> "Rule":
        for unknown in table.keys() - {"place", *_EFFECTS}:
            near = difflib.get_close_matches(unknown, ("place", *_EFFECTS), 1, 0)[0]
            raise ValueError(f"unknown key {unknown}; did you mean {near}?")
        effects = [name for name in _EFFECTS if name in table]
        if len(effects) != 1:
            raise ValueError(f"give it exactly one of {', '.join(_EFFECTS)}; to ignore a place, use compare.ignore")
        [effect] = effects
        value = table[effect]
        written = table.get("place", "body")
        if not isinstance(written, str) or ("place" not in table and effect == "key"):
            raise ValueError('it needs a place, like place = "$.items"')
        place = Place.parse_compared(written)
        anywhere = "place" not in table
        if effect == "unordered":
            if value is not True:
                raise ValueError("write unordered = true, or take the rule out")
            return cls(place, anywhere, unordered=True)
        if effect == "tolerance":
            match = _TOLERANCE.fullmatch(str(value).strip().lower())
            if match is None:
                raise ValueError(f"{value!r} is not a tolerance; write a number like 0.01, or a share like '0.5%'")
            return cls(place, anywhere, tolerance=Decimal(match[1] + (match[2] or "")), is_relative=bool(match[3]))
        if not isinstance(value, str) or not value:
            raise ValueError(f"{effect} must be text in quotes")
        if effect == "key":
            return cls(place, key=value.removeprefix("$."), unordered=True)
        compile_regex(value)
        return cls(place, anywhere, pattern=value)

    @cached_property
    def text(self) -> str:
        """The rule as reports print it. Records hold a hash of this text, so it must not change."""
        if self.pattern:
            effect = f"pattern {json.dumps(self.pattern, ensure_ascii=False)}"
        elif self.unordered:
            effect = f"key {self.key}" if self.key else "unordered"
        else:
            effect = f"tolerance {self.tolerance}{'%' if self.is_relative else ''}"
        return effect if self.is_anywhere else f"{effect} at {self.place.text}"

    @cached_property
    def trait(self) -> str:
        """The trait that says, in a record, that the raw values met this rule."""
        return _trait_for(self.text)

    def covers(self, steps: Steps) -> bool:
        return self.is_anywhere or self.place.covers(steps)

    def may_cover(self, steps: Steps) -> bool:
        """Whether the rule covers this place in some items, if it has a filter, or else in all."""
        return self.is_anywhere or self.place.without_filters().covers(steps)

    def names_array(self, steps: Steps) -> bool:
        """Whether the rule names this array or its elements, and not something around it."""
        if steps[0] == CALL and not self.is_anywhere:
            within = self.place.within(steps)
            if within is None or not within.steps or len(steps) == CALL_STEPS:
                return self.covers(steps)
            return replace(self, place=within).names_array(steps[CALL_STEPS:])
        if self.is_anywhere or self.place.steps == ("body",) or steps[0] == "html":
            return self.covers(steps)
        if steps[0] != "$":
            array_or_parent = [place for place in (steps, steps[:-1]) if len(place) > 1]
            return any(self.place.covers(place) and not self.place.covers(place[:-1]) for place in array_or_parent)
        wanted = self.place.steps[:-1] if self.place.steps[-1] is None else self.place.steps
        return Place("", None, None, wanted).ends_at(steps)

    def excuses(self, expected: Any, actual: Any) -> bool:
        """Whether the values are equal apart from the pattern, or lie within the tolerance."""
        if self.pattern:
            if not all(type(value) in (str, int, Decimal) for value in (expected, actual)):
                return False
            pattern = compile_regex(self.pattern)
            return bool(pattern.sub("", encodable(str(expected))) == pattern.sub("", encodable(str(actual))))
        old, new = as_number(expected), as_number(actual)
        if self.tolerance is None or old is None or new is None:
            return False
        return abs(old - new) <= (self.tolerance * abs(old) / 100 if self.is_relative else self.tolerance)
