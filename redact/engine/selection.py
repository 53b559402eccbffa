"""Tells which filters of the user's places select an item of a parsed body."""

from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation

from redact.model.filters import KeyTest, tests_in
from redact.model.formats import json
from redact.model.tree import Known, Labelled, Members, Tree


def may_select(selector: str, item: Tree, if_in_doubt: bool) -> bool:
    """Returns `if_in_doubt` for what a tree does not show: it has None alike for `true`, `false` and `null`."""
    return all(_holds(test, item, if_in_doubt) for test in tests_in(selector))


def _holds(test: KeyTest, item: Tree, if_in_doubt: bool) -> bool:
    results = [_equals(value, test, if_in_doubt) for value in _values_at(item, test.names)]
    return any(results) if if_in_doubt else bool(results) and all(results)  # An object may repeat a name.


def _values_at(tree: Tree, names: Sequence[str]) -> Iterator[Tree]:
    while isinstance(tree, Labelled):
        tree = tree.value
    if not names:
        yield tree.leaf if isinstance(tree, Known) else tree
    elif isinstance(tree, Members):
        for name, value in zip(tree.names, tree.values, strict=True):
            if tree.codec.decode(name) == names[0]:
                yield from _values_at(value, names[1:])


def _equals(value: Tree, test: KeyTest, if_in_doubt: bool) -> bool:
    is_word = test.literal is None or isinstance(test.literal, bool)
    if not isinstance(value, tuple):
        return value is None and is_word and if_in_doubt
    raw, _, codec = value
    if codec is not json.NUMBER:
        return codec.decode(raw) == test.literal
    try:
        return not is_word and Decimal(raw) == test.literal
    except InvalidOperation:
        return False
