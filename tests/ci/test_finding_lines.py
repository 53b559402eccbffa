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
PRICE, SHIPPING = (RequestGroup("GET /", (), blocks) for blocks in (0b011, 0b101))


def lines(place, groups):
    finding_lines = FindingLines(CHANGES, [PRICE, SHIPPING], lambda group, change: bool(group.blocks & change.blocks))
    return [f"{changed.file}:{changed.line}" for changed in finding_lines.of(place, groups)]


def test_a_change_that_few_other_requests_reach_comes_first():
    assert lines("status", [PRICE]) == ["price.py:12", "log.py:3", "price.py:8"]


def test_a_change_that_names_the_field_comes_before_that():
    assert lines("$.items[*].total", [PRICE]) == ["price.py:8", "price.py:12", "log.py:3"]


def test_only_the_changes_that_all_examples_reach_are_named():
    assert lines("body", [PRICE, SHIPPING]) == ["log.py:3", "price.py:8"]
    assert lines("body", [RequestGroup("GET /", (), 0)]) == []
