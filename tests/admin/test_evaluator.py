"""Tests the gate's rules in this process, on a clock that the test advances."""

import msgspec
import pytest

from mirror.admin.evaluator import Evaluator
from mirror.admin.messages import GATE, EvaluatorSettings, Query, Scope
from mirror.config.load import load
from mirror.decide.facts import ExchangeFacts
from mirror.report import latency
from mirror.report.batches import EvidenceBatch, TimeSlot
from mirror.report.groups import RecordGroup

EPOCH = 100.0


class ManualClock:
    def __init__(self):
        self.now = 200.0

    def time(self):
        return self.now

    monotonic = time


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def make_evaluator(clock, tmp_path):
    def make(gate_settings=""):
        config = tmp_path / "mirror.toml"
        config.write_text(f'candidate.url = "http://127.0.0.1:1"\n[gate]\nmin_compared = 5\n{gate_settings}')
        return Evaluator(EvaluatorSettings(load(config, {}), [], "run", EPOCH), 1 << 20, clock)

    return make


def add_matches(evaluator, moment, count, route="GET /", old_ms=100, new_ms=100, epoch=EPOCH):
    histograms = [{}, {}, {}]
    for _ in range(count):
        for histogram, milliseconds in zip(histograms, (old_ms, new_ms, new_ms), strict=True):
            latency.add_to_histogram(histogram, milliseconds)
    group = RecordGroup(ExchangeFacts(route, True, "equal"), count, durations=histograms)
    evaluator.add_batch(msgspec.msgpack.encode(EvidenceBatch(epoch, [TimeSlot(moment, moment, [group])])))


def query_gate(evaluator):
    return msgspec.msgpack.decode(evaluator.answer(Query(0, GATE, Scope(), 0)))["result"]


@pytest.mark.parametrize(
    ("settings", "new_ms", "verdict"),
    [
        ("", 400, "pass"),
        ("max_latency_ratio = 2", 400, "fail"),
        ("max_latency_ratio = 2", 150, "pass"),
        ('max_latency_ratio = 2\nlatency_margin = "30s"', 400, "pass"),
    ],
)
def test_a_slow_route_fails_only_past_both_the_ratio_and_the_margin(make_evaluator, clock, settings, new_ms, verdict):
    evaluator = make_evaluator(settings)
    add_matches(evaluator, clock.now, 20, new_ms=new_ms)
    assert query_gate(evaluator)["verdict"] == verdict


def test_rare_routes_are_timed_together(make_evaluator, clock):
    evaluator = make_evaluator("max_latency_ratio = 2")
    add_matches(evaluator, clock.now, 19, "GET /orders", new_ms=400)
    assert query_gate(evaluator)["verdict"] == "pass"
    add_matches(evaluator, clock.now, 1, "GET /carts", new_ms=400)
    assert query_gate(evaluator)["why"].startswith("the candidate takes over 2 times as long on 1 route: the rarer")


@pytest.mark.parametrize(("admin", "is_named"), [("", True), ("[admin]\nmax_routes = 0", False)])
def test_a_slow_route_is_named_where_the_metrics_may_name_one(make_evaluator, clock, admin, is_named):
    evaluator = make_evaluator(f"max_latency_ratio = 2\n{admin}")
    add_matches(evaluator, clock.now, 20, "GET /orders", new_ms=400)
    assert ("GET /orders (median" in query_gate(evaluator)["why"]) == is_named


def test_a_slow_tail_counts_from_a_hundred_exchanges(make_evaluator, clock):
    evaluator = make_evaluator("max_latency_ratio = 2")
    add_matches(evaluator, clock.now, 89)
    add_matches(evaluator, clock.now, 10, new_ms=400)
    assert query_gate(evaluator)["slow_routes"] == 0
    add_matches(evaluator, clock.now, 1)
    assert query_gate(evaluator)["slow_routes"] == 1


@pytest.mark.parametrize(("settings", "kept_for"), [("", 3600), ('window = "3h"', 3 * 3600)])
def test_evidence_is_kept_for_an_hour_or_for_a_longer_window(make_evaluator, clock, settings, kept_for):
    evaluator = make_evaluator(settings)
    add_matches(evaluator, clock.now, 5)
    clock.now += kept_for - 1
    assert query_gate(evaluator)["verdict"] == "pass"
    clock.now += 2
    assert query_gate(evaluator)["why"] == "nothing was compared"


def test_what_was_added_up_under_earlier_rules_earns_no_pass(make_evaluator, clock):
    evaluator = make_evaluator()
    add_matches(evaluator, clock.now, 5, epoch=EPOCH - 1)
    assert query_gate(evaluator)["verdict"] == "inconclusive"
    add_matches(evaluator, clock.now, 5)
    assert query_gate(evaluator)["verdict"] == "pass"
