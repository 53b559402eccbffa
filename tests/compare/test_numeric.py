"""Arrays of numbers are compared in bulk. That must find what comparing them one by one does."""

import random
from decimal import Decimal

import pytest
from msgspec.structs import astuple, replace

from mirror.compare import arrays, numeric, values
from mirror.compare.options import CompareOptions, Context
from mirror.compare.replies import Reply, compare
from mirror.compare.rules import Rule
from mirror.compare.traits import ReplyTimes
from tests.support.records import compared, fold, found, response, settings

TOLERANCE = CompareOptions((Rule.from_table({"tolerance": 0.2}),))


def differences(expected, actual, options=None):
    replies = (Reply(response(body), 1.7e9, options or CompareOptions()) for body in (expected, actual))
    return compare(*replies)


def described(difference):
    positions = [(element.position, element.path) for element in difference.by_position]
    return astuple(replace(difference, by_position=(), alike=())), positions


def random_arrays(rng):
    """Returns two arrays of numbers, or of rows, in which each column is the same or has changed throughout."""
    changes = [
        lambda number: (number, number),
        lambda number: (number, float(number)),
        lambda number: (round(number / 7, rng.choice([2, 6])), round(number / 7 + rng.choice([0.1, 0.3]), 5)),
        lambda number: (number, -number),
        lambda number: (number * 1e-13, number * 3e-13),
        lambda number: (1_700_000_000 - rng.choice([0, number]), 1_700_000_001),
    ]
    columns = rng.choices(changes, k=rng.choice([1, 1, 2, 3]))
    rows = [[change(rng.randrange(1, 10**6)) for change in columns] for _ in range(rng.choice([8, 20, 60]))]
    old, new = ([[pair[side] for pair in row] for row in rows] for side in (0, 1))
    if len(columns) == 1:
        old, new = ([row[0] for row in side] for side in (old, new))
    return old[: rng.choice([None, None, None, -3])], new[: rng.choice([None, None, None, -2])]


@pytest.mark.parametrize("seed", range(12))
def test_bulk_comparison_gives_the_same_differences(seed, monkeypatch):
    rng = random.Random(seed)
    pairs = [random_arrays(rng) for _ in range(2)]
    wrap = rng.choice([lambda array: array, lambda array: [array]])
    old, new = ([{"id": number, "at": wrap(pair[side])} for number, pair in enumerate(pairs)] for side in (0, 1))
    options = rng.choice([None, TOLERANCE])
    in_bulk = list(map(described, differences(old, new, options)))
    monkeypatch.setattr(numeric, "samples", lambda *_: None)
    assert in_bulk == list(map(described, differences(old, new, options)))


def track(shift=0.0, digits=6, length=1200):
    rng = random.Random(1)
    return [[round(rng.uniform(low, low + 1) + shift, digits) for low in (8, 50)] for _ in range(length)]


@pytest.mark.parametrize("digits", [3, 6])
def test_a_long_array_that_differs_throughout_is_counted_and_not_taken_apart(digits, monkeypatch):
    calls = []
    compare_values = values.compare
    monkeypatch.setattr(values, "compare", lambda *arguments: calls.append(1) or compare_values(*arguments))
    listed = differences(track(digits=digits), track(0.01, digits))
    assert {difference.kind for difference in listed} == {"value"}
    assert sum(difference.count for difference in listed) == 2400
    assert len(calls) < 100


def test_one_number_beyond_the_tolerance_is_found_among_thousands_within_it():
    rules = [{"place": "$.at", "tolerance": 0.02}]
    moved = track(0.01)
    moved[-1][1] += 1
    record = compared({"at": track()}, {"at": moved}, again={"at": moved}, settings=settings(rules=rules))
    assert found(fold([record], rules=rules)) == [("value", "$.at[*][*]")]


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        (lambda points: points[::-1], ["order"]),
        (lambda points: [[0, 0], *points], ["added"]),
        (lambda points: points[5:], ["removed"]),
    ],
)
def test_a_long_array_whose_elements_have_moved_is_still_aligned(change, kinds):
    points = track(digits=3)
    assert [difference.kind for difference in differences(points, change(points))] == kinds


def test_numbers_that_recur_are_paired_as_any_other_elements_are(monkeypatch):
    def all_pairs():
        rng = random.Random(4)
        context = Context(CompareOptions(), ReplyTimes(0, 0))
        numbers = [*range(-2, 6), Decimal("1.0"), Decimal("2.5")]
        for _ in range(150):
            before = rng.choices(numbers, k=rng.randrange(30))
            after = [rng.choice([number, number, *rng.sample(numbers, 1)]) for number in before if rng.random() < 0.97]
            if rng.random() < 0.2:
                rng.shuffle(after)
            yield arrays.pair_elements(before, after, context, [], are_lines=False)

    direct = list(all_pairs())
    monkeypatch.setattr(arrays, "_are_quantities", lambda *_: False)
    assert direct == list(all_pairs())
