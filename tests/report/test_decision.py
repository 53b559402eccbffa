"""Holds the order of the steps that excuse a difference, and what the pipeline and the admin port ask of them."""

import pytest

from mirror.compare import traits
from mirror.compare.difference import Aspect, RawDifference
from mirror.config.accepted import Accepted
from mirror.decide.decision import apply_later_ignores, differences_to_recheck
from mirror.decide.facts import DifferenceKey
from mirror.exchange import Answers, Excuse, ExcuseScope
from mirror.reasons import Reason
from redact import Request
from redact.model.places import Place
from tests.support.pipeline import seal_live
from tests.support.records import answer, compared, fold, noise

REQUEST = Request("GET", "/orders/1")


def raw_difference(name="price", kind="value", **details):
    return RawDifference(kind, ("$", 0, name), ("$", 0, name), 1, 2, **details)


def test_session_state_comes_before_the_users_rules():
    answers = Answers(answer({"n": 2}), excuse=Excuse(Reason.RACED, ExcuseScope.DIFFERENT))
    report = fold([seal_live(REQUEST, answer({"n": 1}), answers)], ignore=["$.n"])
    assert (report.reasons["skipped"], noise(report)) == ({"raced": 1}, {"$.n": "doubted"})


def test_the_first_step_that_excuses_a_difference_is_reported():
    shared = [compared({"n": 1}, {"n": 2}, {"n": 2})] * 5
    varying = [compared({"n": 1}, {"n": 2}, {"n": 3})] * 5
    rules = [{"tolerance": 1}]
    assert noise(fold(shared, ignore=["$.n"], rules=rules)) == {"$.n": "ignored"}
    assert noise(fold(shared, rules=rules)) == {"$.n": "rule"}
    assert noise(fold(shared)) == {"$.n": "shared"}
    assert noise(fold(varying)) == {"$.n": "varies"}

    finding_id = fold([compared({"n": 1}, {"n": 2})]).findings[0].id
    assert fold(varying, [Accepted(finding_id, ("*",))]).unused == [f"accepted {finding_id} on *"]


@pytest.mark.parametrize(
    "settled",
    [
        RawDifference("status", ("status",), ("status",), 200, 500),
        raw_difference(aspect=Aspect.UNLISTED),
        raw_difference(traits=(traits.FRESH,)),
        raw_difference(traits=(traits.SAME_VALUE,)),
        raw_difference(traits=("rule:0123abcd",)),
        raw_difference("rank"),
    ],
)
def test_only_a_difference_that_needs_evidence_is_rechecked(settled):
    ignore = [Place.parse("GET /orders/* $.rank"), Place.parse("GET /users/* $.price")]
    unsettled = raw_difference()
    assert differences_to_recheck([settled, unsettled], None, REQUEST, ignore) == [unsettled]


def test_an_exchange_that_session_state_excuses_is_not_rechecked():
    excuse = Excuse(Reason.RACED, ExcuseScope.ELEMENTS)
    stock = RawDifference("value", ("$", 0, "items", 0, "stock"), ("$", 0, "items", 0, "stock"), 1, 2)
    assert differences_to_recheck([stock], excuse, REQUEST, []) == []
    assert len(differences_to_recheck([stock, raw_difference()], excuse, REQUEST, [])) == 2


def test_a_later_ignore_applies_on_its_own_route():
    differences = [DifferenceKey("value", "$.a"), DifferenceKey("value", "$.b")]
    ignore = [Place.parse("GET /orders/* $.a"), Place.parse("GET /users/* $.b")]
    updated, used = apply_later_ignores(differences, ignore, "GET", ["orders", "{id}"])
    assert [difference.noise for difference in updated] == ["ignored", ""]
    assert used == {"ignore GET /orders/* $.a"}
