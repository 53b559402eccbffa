"""Finds the list items that a difference lies in, and applies the user's places that select items by a key."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mirror.compare.difference import Aspect, RawDifference
from mirror.compare.options import CompareOptions
from mirror.compare.rules import ignore_trait
from redact.model.filters import tests_in
from redact.model.places import Path, Place, Selected


def values_along(path: Path, documents: Any) -> list[Any]:
    """Returns the value at each step of a path's place in JSON. The first is the whole document."""
    values = []
    value = documents
    for step in path[1:]:
        value = value[step]
        values.append(value)
    return values


def with_filter_traits(
    differences: Iterable[RawDifference], expected: Any, actual: Any, options: CompareOptions
) -> Iterator[RawDifference]:
    """Adds the trait of each rule and ignored place with a filter that excuses a difference between two JSON bodies."""
    ignored = [place for place in options.ignored if place.filters]
    rules = [rule for rule in options.rules if rule.place.filters]
    places = [*ignored, *(rule.place for rule in rules)]
    for difference in differences:
        if places and len(difference.path) > 2:
            steps = difference.steps
            selected = _selected(difference, expected, actual, places)
            difference.traits += tuple(ignore_trait(place) for place in ignored if place.covers(steps, selected))
            if difference.aspect == Aspect.ORDER:
                met = [rule for rule in rules if rule.unordered and rule.place.ends_at(steps, selected)]
            elif difference.kind == "value":
                covering = [rule for rule in rules if rule.place.covers(steps, selected)]
                met = [rule for rule in covering if rule.excuses(difference.expected, difference.actual)]
            else:
                met = []
            difference.traits += tuple(rule.trait for rule in met)
        yield difference


def _selected(difference: RawDifference, expected: Any, actual: Any, places: Sequence[Place]) -> Selected:
    """A filter must select the item in each reply that has it, so that it hides no item that took another's place."""
    sides = []
    if difference.kind != "added":
        sides.append(values_along(difference.path, expected))
    if difference.actual_path:
        sides.append(values_along(difference.actual_path, actual))
    return frozenset(
        (index, selector)
        for index, items in enumerate(zip(*sides, strict=False))
        for place in places
        for selector in place.filters
        if all(test.holds_for(item) for test in tests_in(selector) for item in items)
    )
