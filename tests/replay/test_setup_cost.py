"""In traffic that writes, a pick brings few earlier requests, and ranking prefers the picks that bring fewest."""

import contextlib
import json
import math

import pytest
from msgspec.structs import replace

from mirror.capture.reader import Capture
from mirror.capture.record import encode
from mirror.config.load import RawSetting, load
from mirror.replay.catalog.catalog import Catalog
from mirror.replay.plan import Plan
from mirror.replay.plan_inputs import PlanInputs
from mirror.replay.ranking.inputs import Pick
from redact import Request
from tests.support.records import captured

SHOPS = range(11, 17)
SETTINGS = {"baseline.url": "http://127.0.0.1:8002", "candidate.allow_writes": ["*"], "replay.order": "ranked"}


def exchange(shop, method, target, body=None):
    content = json.dumps(body).encode() if body else b""
    sealed = captured(Request(method, target, [("Content-Type", "application/json")], content), {"id": 1})
    return encode(replace(sealed.record, session=f"owner of {shop}")) + b"\n"


@pytest.fixture
def plan(tmp_path):
    records = [
        record
        for shop in SHOPS
        for record in (
            exchange(shop, "PUT", f"/shops/{shop}/orders/1", {"count": 1}),
            exchange(shop, "POST", "/batch", {"path": f"/shops/{shop}/notes"}),
            exchange(shop, "GET", f"/shops/{shop}/orders/1"),
        )
    ]
    (tmp_path / "a.jsonl").write_bytes(b"".join(records))
    settings = load(None, {}, [RawSetting(key, value, "test") for key, value in SETTINGS.items()])
    catalog = Catalog(settings)
    with contextlib.closing(catalog.reader):
        catalog.load(Capture([tmp_path], print), math.inf, False, print)
        yield Plan(catalog, settings, PlanInputs())


def test_an_id_under_another_parent_and_a_path_in_a_body_are_no_dependency(plan):
    read = plan.rows[-1]
    needed = [pick.row for pick in plan.with_dependencies(Pick(read, "diff"))]
    assert plan.rows[-3] in needed
    assert {row.session for row in needed} == {read.session}


@pytest.mark.parametrize("first", range(0, 9, 3))
def test_of_similar_requests_the_one_whose_writes_were_sent_goes_first(plan, first):
    *writes, read = plan.rows[first : first + 3]
    population = plan.population
    group = population.group_of(read)
    cost_before = population.cost_of(group)
    for row in writes:
        population.mark_sent(row)
    assert len(group.rows) == len(SHOPS)
    assert population.cost_of(group) == pytest.approx(group.cost) != cost_before
    assert population.next_row(group) is read
