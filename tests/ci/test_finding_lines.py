"""Tests which changed lines a finding names."""

from mirror.replay.code.change import Change
from mirror.replay.finding_lines import FindingLines
from mirror.replay.ranking.population import RequestGroup

CHANGES = [
    Change("log.py", [3], "log(request)", blocks=0b001),
    Change("price.py", [8], "total = 60", blocks=0b001),
    Change("price.py", [12, 13], "count += 1", blocks=0b010),
    Change("shipping.py", [4], "total = FEE", blocks=0b100),
]
PRICE, SHIPPING = (RequestGroup("GET /", (), blocks, is_served=True) for blocks in (0b011, 0b101))


def lines(place, groups, changes=CHANGES, ratings=None):
    finding_lines = FindingLines(
        changes,
        [PRICE, SHIPPING],
        lambda change, group: bool(group.blocks & change.blocks),
        lambda change, _: (ratings or {}).get(change.path, 0),
    )
    return [
        f"{changed.file}:{changed.line}{'?' if changed.is_guess else ''}" for changed in finding_lines.of(place, groups)
    ]


def test_a_change_that_few_other_requests_reach_comes_first():
    assert lines("status", [PRICE]) == ["price.py:12", "log.py:3", "price.py:8"]


def test_a_change_that_names_the_field_comes_before_that():
    assert lines("$.items[*].total", [PRICE]) == ["price.py:8", "price.py:12", "log.py:3"]


def test_only_the_changes_that_all_examples_reach_are_named():
    assert lines("body", [PRICE, SHIPPING]) == ["log.py:3", "price.py:8"]
    assert lines("body", [RequestGroup("GET /", (), 0, is_served=True)]) == []


def test_without_an_index_one_change_is_named_as_a_guess_if_anything_points_to_it():
    changes = [Change("log.py", [3], "log(request)"), Change("price.py", [8], "total = 60"), Change("README.md", [1])]
    changes.append(Change("mirror-accepted.toml", [2], 'place = "$.total"'))
    assert lines("status", [PRICE], changes) == []
    assert lines("status", [PRICE], changes, {"log.py": 0.4}) == ["log.py:3?"]
    assert lines("$.total", [PRICE], changes, {"log.py": 0.4}) == ["price.py:8?"]
    assert lines("status", [PRICE], changes[1:]) == ["price.py:8?"]
