"""Many users write at the same time, and the targets are as fast as production. All of it runs on the fake clock."""

import asyncio
import itertools
import json
import random

import pytest

from redact import Request
from tests.support.fakes import FakeTarget
from tests.support.records import response
from tests.support.runs import LiveRun

WRITE_TIME = 0.05
READ_TIME = 0.002


class Board:
    """Users have a profile each, and share a list of notes whose ids come from one counter.

    A request takes effect at a random moment of its time. `fault(request, body)` may return another body.
    """

    def __init__(self, seed, fault=None):
        self.most_writes_at_once = 0
        self._rng = random.Random(seed)
        self._fault = fault
        self._writing = 0
        self._profiles = {}
        self._notes = {}
        self._ids = itertools.count(1)

    async def __call__(self, request):
        is_write = request.method != "GET"
        duration = WRITE_TIME if is_write else READ_TIME
        before = self._rng.uniform(0, duration)
        self._writing += is_write
        self.most_writes_at_once = max(self.most_writes_at_once, self._writing)
        await asyncio.sleep(before)
        status, body = self._answer(request)
        reply = response(self._fault(request, body) if self._fault else body, status=status)
        await asyncio.sleep(duration - before)
        self._writing -= is_write
        return reply

    def _answer(self, request):
        table, _, key = request.target[1:].partition("/")
        sent = json.loads(request.body or "{}")
        if table == "profile":
            profile = self._profiles.setdefault(dict(request.headers)["Authorization"], {"theme": "plain"})
            profile.update(sent)
            return 200, profile
        if request.method == "POST":
            note_id = next(self._ids)
            self._notes[str(note_id)] = {"id": note_id, **sent}
            return 201, self._notes[str(note_id)]
        if not key:
            return 200, {"total": len(self._notes), "notes": [*self._notes.values()][-10:]}
        if key not in self._notes:
            return 404, {"error": "No such note"}
        self._notes[key].update(sent)
        return 200, self._notes[key]


def own_profile(rng, seen_ids):
    if rng.random() < 2 / 7:
        return "PUT", "/profile", {"theme": f"theme {rng.randrange(1000)}"}
    return "GET", "/profile", None


def shared_notes(rng, seen_ids):
    """Creates notes, lists them, and reads and changes the latest ones of any user."""
    draw = rng.random()
    text = {"text": f"note {rng.randrange(1000)}"}
    if draw < 1.5 / 7 or not seen_ids:
        return "POST", "/notes", text
    if draw < 2 / 7:
        return "PUT", f"/notes/{rng.choice(seen_ids[-20:])}", text
    return "GET", "/notes" if draw < 3 / 7 else f"/notes/{rng.choice(seen_ids[-3:])}", None


def play(choose, candidate, baseline=None, *, requests=500, rate=125, seed=0, production=None):
    """Has 50 users send requests at random times, and returns the report and the seconds that the run fell behind."""
    run = LiveRun(FakeTarget(candidate, 0), baseline and FakeTarget(baseline, 0), candidate__allow_writes=["*"])
    production = production or Board(f"production {seed}")
    rng = random.Random(seed)
    seen_ids = []
    ended = []

    async def exchange(user):
        method, target, fields = choose(rng, seen_ids)
        headers = [("Authorization", f"Bearer user-{user}"), ("Content-Type", "application/json")]
        body = json.dumps(fields).encode() if fields else b""
        began = run.clock.monotonic()
        reply = await production(Request(method, target, headers, body))
        run.submit(f"{method} {target}", *headers, reply=reply, took=run.clock.monotonic() - began, body=body)
        if reply.status == 201:
            seen_ids.append(json.loads(reply.body)["id"])

    async def script():
        async with asyncio.TaskGroup() as users:
            for number in range(requests):
                users.create_task(exchange(number % 50))
                await run.clock.sleep(rng.expovariate(rate))
        ended.append(run.clock.monotonic())

    report = run.play(script)
    assert not run.errors
    return report, run.clock.monotonic() - ended[0]


def places(report):
    return {(finding["place"], *finding["routes"]) for finding in report["findings"]}


@pytest.mark.long
def test_a_candidate_as_fast_as_production_keeps_up():
    production, candidate = Board(1), Board(2)
    report, behind = play(own_profile, candidate, production=production)
    assert report["counts"]["matched"] == 500
    assert behind < 1.5
    assert 1 < candidate.most_writes_at_once <= production.most_writes_at_once


@pytest.mark.long
def test_writes_of_two_seconds_keep_up_while_their_users_read(monkeypatch):
    monkeypatch.setitem(globals(), "WRITE_TIME", 2)
    report, behind = play(own_profile, Board(2), rate=20)
    assert report["counts"]["matched"] >= 0.95 * 500
    assert behind < 7


def test_writes_go_one_at_a_time_while_that_keeps_up():
    production, candidate = Board(1), Board(2)
    play(own_profile, candidate, requests=100, rate=25, production=production)
    assert production.most_writes_at_once > 1
    assert candidate.most_writes_at_once == 1


@pytest.mark.parametrize("has_baseline", [False, pytest.param(True, marks=pytest.mark.long)])
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 8))])
def test_a_shared_counter_and_a_shared_list_give_no_finding(seed, has_baseline):
    candidate = Board(f"candidate {seed}")
    baseline = Board(f"baseline {seed}") if has_baseline else None
    report, behind = play(shared_notes, candidate, baseline, requests=300, seed=seed)
    assert candidate.most_writes_at_once > 1
    assert places(report) == set()
    assert report["counts"]["matched"] > 0.8 * 300
    assert behind < 1.5


@pytest.mark.long
@pytest.mark.parametrize("has_baseline", [False, True])
def test_a_fault_among_concurrent_writes_is_found(has_baseline):
    def fault(request, body):
        return body | {"text": "lost"} if request.method == "GET" and "text" in body else body

    report, _ = play(shared_notes, Board(2, fault), Board(3) if has_baseline else None)
    assert places(report) == {("$.text", "GET /notes/{id}")}


@pytest.mark.long
def test_a_list_is_still_rechecked_and_a_write_does_not_pass_for_its_noise():
    lists_asked, lists_sent = [], []

    def noisy(seed, miscount, lists):
        rng = random.Random(seed)

        def fault(request, body):
            lists.append("total" in body)
            return body | {"load": rng.randrange(10**6), "total": body["total"] + miscount} if "total" in body else body

        return Board(seed, fault)

    report, _ = play(shared_notes, noisy(2, 5000, lists_sent), production=noisy(1, 0, lists_asked))
    assert places(report) == {("$.total", "GET /notes")}
    assert sum(lists_sent) > sum(lists_asked) + 5
