"""Compares long arrays of numbers, and of rows of numbers such as coordinates, a column at a time.

Every number is looked at, but in bulk. Pairs that would give the same kind of difference are counted, and only the
few that a record can show are then compared one by one.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import compress, count, islice, repeat
from operator import eq, itemgetter, ne
from typing import Any, NamedTuple

from mirror.compare import traits
from mirror.compare.difference import MAX_POSITIONS, MAX_SCOPE, POSITION_LIMIT
from mirror.compare.options import Context
from redact.model.places import Path, steps_of

_MIN_LENGTH = 8  # elements; a shorter array is compared sooner one by one
_LONG = 1000  # elements, from which some numbers recur elsewhere in an array by chance
_KEY_LIKE = 0.9  # the share of distinct values in a column that may identify its rows
_MAX_DIGITS = 9  # before the point; a larger number may be a time or a random id
_DIGITS_AS_ONES = str.maketrans("0123456789", "1" * 10)
_NUMBER_TYPES = {int, Decimal}


class Sample(NamedTuple):
    """A pair of numbers to compare, which stands for `weight` pairs that differ alike."""

    position: int
    column: tuple[int, ...]  # its index within its row, or nothing if the array has no rows
    expected: Any
    actual: Any
    weight: int


class _Column:
    """The numbers that stand at one index of each row, on both sides. One side may have more of them."""

    def __init__(self, index: tuple[int, ...], old: Sequence[Any], new: Sequence[Any]) -> None:
        self.index = index
        self.old = old
        self.new = new
        self.old_texts = list(map(str, old))
        self.new_texts = list(map(str, new))
        self.differs = list(map(ne, self.old_texts, self.new_texts))


def samples(path: Path, before: list[Any], after: list[Any], context: Context, is_row: bool) -> list[Sample] | None:
    """Returns the pairs that stand for all differences, in order, if the numbers have changed where they stand.

    Returns None if the arrays hold anything else, or if elements may have moved, so that they need to be aligned.
    """
    length = min(len(before), len(after))
    columns = _columns(before, after) if length >= _MIN_LENGTH else None
    if columns is None or (_may_have_moved(columns) if length >= _LONG else _has_recurring_number(columns)):
        return None
    found = [sample for column in columns for sample in _samples_of(column, path, context, is_row)]
    return sorted(found, key=itemgetter(0, 1))


def _columns(before: list[Any], after: list[Any]) -> list[_Column] | None:
    if type(before[0]) in _NUMBER_TYPES:
        return [_Column((), before, after)] if are_numbers(before, after) else None
    if {*map(type, before), *map(type, after)} != {list} or len({*map(len, before), *map(len, after)}) > 1:
        return None
    sides = [(list(map(itemgetter(i), before)), list(map(itemgetter(i), after))) for i in range(len(before[0]))]
    if not sides or not all(are_numbers(old, new) for old, new in sides):
        return None
    return [_Column((index,), old, new) for index, (old, new) in enumerate(sides)]


def are_numbers(old: list[Any], new: list[Any]) -> bool:
    return _NUMBER_TYPES.issuperset(map(type, old)) and _NUMBER_TYPES.issuperset(map(type, new))


def _has_recurring_number(columns: list[_Column]) -> bool:
    """Whether the columns that differ have any number on both sides."""
    old: set[str] = set()
    new: set[str] = set()
    for column in columns:
        if any(column.differs):
            old.update(column.old_texts)
            new.update(column.new_texts)
    return not old.isdisjoint(new)


def _may_have_moved(columns: list[_Column]) -> bool:
    """Whether whole elements recur elsewhere, or the values of a column that was reordered or may hold keys."""
    recurring = [column for column in columns if _mostly_recur(column.old_texts, column.new_texts, column.differs)]
    if not recurring:
        return False
    if any(len(set(column.old_texts)) >= _KEY_LIKE * len(column.old) or _is_reordered(column) for column in recurring):
        return True
    old_rows = list(zip(*(column.old_texts for column in columns), strict=True))
    new_rows = list(zip(*(column.new_texts for column in columns), strict=True))
    return _mostly_recur(old_rows, new_rows, list(map(ne, old_rows, new_rows)))


def _mostly_recur(old: Sequence[Hashable], new: Sequence[Hashable], differs: list[bool]) -> bool:
    """Whether half of the values that differ where they stand are on the other side too, where that differs."""
    shorter, longer = sorted((old, new), key=len)
    elsewhere = {*compress(longer, differs), *longer[len(differs) :]}
    recurring = sum(map(elsewhere.__contains__, compress(shorter, differs)))
    return recurring > 0 and 2 * recurring >= sum(differs)


def _is_reordered(column: _Column) -> bool:
    return Counter(column.old_texts) == Counter(column.new_texts)


def _samples_of(column: _Column, path: Path, context: Context, is_row: bool) -> Iterator[Sample]:
    if not any(column.differs):
        return
    steps = steps_of((*path, 0, *column.index))
    positions = list(compress(count(), column.differs))
    old, new = list(compress(column.old, column.differs)), list(compress(column.new, column.differs))
    layouts = (_layouts(compress(texts, column.differs)) for texts in (column.old_texts, column.new_texts))
    rules = [rule for rule in context.options.rules if not rule.unordered and rule.may_cover(steps)]
    # These decide which difference two numbers give. In a row, each of the first indexes is a value of its own.
    facts: list[Iterator[Hashable]] = [map(_look, *layouts), map(eq, old, new)]
    facts += [map(rule.excuses, old, new) for rule in rules]
    if is_row and not column.index:
        facts.append(map(min, positions, repeat(MAX_SCOPE)))
    kinds = list(zip(*facts, strict=True))

    for kind, total in Counter(kinds).items():
        alike = compress(positions, map(kind.__eq__, kinds))
        if kind[0] is None:
            chosen = list(alike)
        elif is_row:  # its elements have no positions of their own
            chosen = [next(alike)]
        else:
            listed = context.listed_positions.setdefault((steps, column.index, kind), set())
            chosen = _first_and_unlisted(list(islice(alike, min(total, MAX_POSITIONS))), listed)
        for position in chosen:
            stands_for = total - len(chosen) + 1 if position == chosen[-1] else 1
            yield Sample(position, column.index, column.old[position], column.new[position], stands_for)


def _first_and_unlisted(positions: list[int], listed: set[int]) -> list[int]:
    """Leaves out the positions that a difference cannot list, or that an earlier array at its place has given it."""
    first, *rest = positions
    chosen = [first, *(position for position in rest if position < POSITION_LIMIT and position not in listed)]
    listed.update(chosen)
    return chosen


def _layouts(texts: Iterator[str]) -> list[str]:
    return ",".join(texts).translate(_DIGITS_AS_ONES).split(",")


@lru_cache(maxsize=4096)
def _look(old_layout: str, new_layout: str) -> bool | None:
    """Returns whether two numbers that are written so look measured, or None if their layout does not tell it all."""
    for layout in (old_layout, new_layout):
        whole, _, fraction = layout.removeprefix("-").partition(".")
        if len(whole) > _MAX_DIGITS or not (whole + fraction).isdigit():
            return None
    return traits.are_measured(old_layout, new_layout)
