"""A read that differed is sent again, to see whether the candidate varies by itself."""

import itertools

import pytest

from mirror.pipeline import comparer, variations
from redact import Redactor, Request
from tests.support.fakes import FakeTarget, hang
from tests.support.records import captured, response
from tests.support.runs import LiveRun, replay_records
from tests.support.sidecar import counts

OLD = response({"price": 1})
NEW = response({"price": 2})


def test_the_first_differences_at_a_place_are_rechecked_and_then_every_tenth():
    live = LiveRun(FakeTarget(NEW), candidate__second_asks=3)
    live.mirror((f"GET /items/{number}" for number in range(1, 26)), reply=OLD)
    rechecked = [record.seq + 1 for record in live.records if "candidate_again" in record.comparison.varied]
    assert sorted(rechecked) == [1, 2, 3, 10, 20]


def test_paths_that_differ_only_in_what_is_redacted_share_one_allowance():
    candidate = FakeTarget(NEW)
    LiveRun(candidate, candidate__second_asks=2).mirror((f"GET /users/{name}@mail.test" for name in "abcde"), reply=OLD)
    assert len(candidate.requests) == 5 + 2


def test_every_other_recheck_waits_for_the_clock_s_next_second():
    candidate = FakeTarget(NEW)
    LiveRun(candidate).mirror(["GET /"] * 2, reply=OLD, interval=5)
    first, first_again, second, second_again = candidate.times
    assert first_again - first > 1
    assert second_again - second < 0.01


@pytest.mark.parametrize(
    ("line", "reply", "values"),
    [
        ("GET /", response({"price": 1}, status=500), {}),
        ("GET /", NEW, {"compare__ignore": ["$.price"]}),
        ("GET /", NEW, {"candidate__second_asks": 0}),
        ("PUT /", NEW, {"candidate__allow_writes": ["*"]}),
    ],
    ids=["status", "ignored", "switched off", "write"],
)
def test_what_a_recheck_could_not_explain_is_sent_once(line, reply, values):
    candidate = FakeTarget(reply)
    LiveRun(candidate, **values).mirror([line], reply=OLD)
    assert len(candidate.requests) == 1


def test_a_write_waits_for_a_recheck_and_ends_its_pause():
    candidate = FakeTarget(lambda request: NEW if request.method == "GET" else OLD)
    LiveRun(candidate, candidate__allow_writes=["*"]).mirror(["GET /a", "PUT /b"], reply=OLD, interval=0.3)
    assert candidate.lines == ["GET /a", "GET /a", "PUT /b"]
    assert candidate.times[-1] - candidate.times[0] < 1


def test_a_recheck_is_disregarded_if_production_has_written_in_between():
    live = LiveRun(FakeTarget(NEW))
    live.mirror(["GET /items", "POST /items"], reply=OLD, interval=0.3)
    assert [record.comparison.varied for record in live.records] == [{}, {}]


def test_a_rechecked_exchange_is_compared_with_the_primary_once_and_redacted_once(monkeypatch):
    compared = []
    redacted = []
    compare, exchange = comparer.compare, Redactor.exchange

    def note_comparison(expected, actual):
        compared.append((expected.data, actual.data))
        return compare(expected, actual)

    def note_redaction(self, request, reply=None, *others, **options):
        if reply:
            redacted.append(reply.body)
        return exchange(self, request, reply, *others, **options)

    for module in (comparer, variations):
        monkeypatch.setattr(module, "compare", note_comparison)
    monkeypatch.setattr(Redactor, "exchange", note_redaction)
    LiveRun(FakeTarget(NEW)).mirror(["GET /"], reply=OLD)
    assert compared == [(OLD.body, NEW.body), (NEW.body, NEW.body)]
    assert redacted == [OLD.body]


def test_a_secret_that_only_the_recheck_reveals_is_removed_from_the_first_reply_too(tmp_path):
    secret = "zq" + "7x" * 10
    replies = iter([response({"price": 2, "note": f"see {secret}"}), response({"price": 3, "api_key": secret})])
    records = [captured(Request("GET", "/"), {"price": 1, "note": "see"})]
    report = replay_records(tmp_path, records, FakeTarget(lambda _request: next(replies)))
    assert (counts(report), next(replies, None)) == ({"changed": 1}, None)
    assert secret not in str(report)


def test_a_difference_stands_if_the_budget_ends_during_its_recheck(tmp_path):
    calls = itertools.count()
    candidate = FakeTarget(lambda request: hang(request) if next(calls) else NEW)
    report = replay_records(tmp_path, [captured(Request("GET", "/"), OLD)], candidate, replay__budget="3s")
    assert (counts(report), report["replay"]["stopped"], len(candidate.requests)) == ({"changed": 1}, "budget", 2)
