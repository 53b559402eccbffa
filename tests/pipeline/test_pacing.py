"""Copies go out no more bunched than production got them, and the candidate still gets them all."""

import asyncio
import itertools
import math
import random
from types import SimpleNamespace

import pytest

from mirror.worker.peak_load import HISTORY, PeakLoad
from tests.support.fakes import FakeTarget
from tests.support.records import response
from tests.support.runs import OK, LiveRun
from tests.support.sidecar import counts

BATCH = 0.015  # seconds for which the serving process collects copies


class Limited(FakeTarget):
    """Refuses a request above so many in flight, or above `rate`, which is a number of requests and of seconds."""

    def __init__(self, answer=OK, delay=0.002, in_flight=1000, rate=(1000, 0), status=429):
        super().__init__(answer, delay)
        self.refusals = 0
        self._max_in_flight = in_flight
        self._rate = rate
        self._status = status

    async def respond(self, request, now):
        most, seconds = self._rate
        is_too_soon = len(self.times) >= most and now - self.times[-most] < seconds
        if self.in_flight >= self._max_in_flight or is_too_soon:
            self.refusals += 1
            return response({"error": "too many"}, status=self._status)
        return await super().respond(request, now)


def steady(count, interval, took=0.002):
    """Returns the start and the duration of each request in production."""
    return [(number * interval, took) for number in range(count)]


def bursts(count, size, interval, took=0.002):
    return [(start + place * 1e-5, took) for start, _ in steady(count, interval) for place in range(size)]


def mirror(candidate, traffic, stall=(0, 0), method="GET", baseline=None, **values):
    """Hands the copies over in batches, and none between the two times of `stall`. Returns the run and its report."""
    live = LiveRun(candidate, baseline, **values)
    held = []

    async def production():
        for number, (start, took) in enumerate(sorted(traffic, key=sum)):
            await asyncio.sleep(began + start + took - live.clock.monotonic())
            live.submit(f"{method} /items/{number}", took=took)

    async def script():
        run = live.run
        live.run = SimpleNamespace(submit=lambda *copy: held.append(copy))
        serving = asyncio.create_task(production())
        while held or not serving.done():
            await asyncio.sleep(BATCH)
            while held and not stall[0] < live.clock.monotonic() - began < stall[1]:
                run.submit(*held.pop(0))
        live.run = run

    began = live.clock.monotonic()
    report = live.play(script)
    assert not live.errors
    live.overrun = live.clock.monotonic() - began - max(map(sum, traffic))
    return live, report


@pytest.mark.parametrize("stall", [(0, 0), (0.1, 0.3), (0.1, 3)])
@pytest.mark.parametrize("clients", [1, 3])
def test_the_candidate_has_no_more_in_flight_than_production_had(clients, stall):
    candidate = Limited(in_flight=clients, delay=0.0024)
    _, report = mirror(candidate, bursts(120 // clients, clients, 0.0021), stall)
    assert (candidate.refusals, counts(report), report["verdict"]) == (0, {"matched": 120}, "pass")


@pytest.mark.parametrize("stall", [(0, 0), (0.5, 3)])
@pytest.mark.parametrize(
    ("traffic", "rate"),
    [
        (steady(100, 0.005), (1, 0.003)),
        (steady(80, 0.05), (20, 0.99)),
        (bursts(4, 20, 1.1), (20, 1)),
        # Production is held up for two seconds, and then answers all at once.
        ([(start, max(0.002, 2 - start)) for start, _ in steady(60, 0.05)], (2, 0.09)),
    ],
    ids=["gap", "window", "bursts", "hiccup"],
)
def test_the_candidate_gets_no_higher_rate_than_production_got(traffic, rate, stall):
    candidate = Limited(rate=rate)
    _, report = mirror(candidate, traffic, stall)
    assert (candidate.refusals, counts(report)) == (0, {"matched": len(traffic)})


@pytest.mark.long
def test_rechecks_count_towards_both_limits():
    numbers = itertools.count()
    candidate = Limited(lambda _request: response({"ok": next(numbers)}), in_flight=1, rate=(10, 0.095))
    mirror(candidate, steady(100, 0.01))
    assert len(candidate.requests) > 112
    assert candidate.refusals == 0


def test_short_requests_wait_behind_a_long_one_that_production_had_alone():
    async def answer(request):
        await asyncio.sleep(3 if request.target == "/items/0" else 0)
        return OK

    candidate = Limited(answer, in_flight=1)
    _, report = mirror(candidate, [(0, 3), *((3.01 + start, took) for start, took in steady(20, 0.1))])
    assert (candidate.refusals, counts(report)) == (0, {"matched": 21})


def test_a_candidate_as_fast_as_production_keeps_up_with_mixed_traffic():
    rng = random.Random(1)
    starts = itertools.accumulate(rng.expovariate(100) for _ in range(400))
    traffic = sorted(((start, rng.choice([0.002] * 9 + [0.2])) for start in starts), key=sum)

    async def answer(request):
        await asyncio.sleep(traffic[int(request.target.rpartition("/")[2])][1])
        return OK

    live, report = mirror(FakeTarget(answer, delay=0), traffic)
    assert counts(report) == {"matched": 400}
    assert live.overrun < 0.3


def test_the_delay_after_a_stall_ends_even_if_the_traffic_never_varies():
    live, report = mirror(FakeTarget(OK), steady(120, 0.25), stall=(1, 5))
    assert counts(report) == {"matched": 120}
    assert live.overrun < 1.5


def test_a_slower_candidate_gets_every_request_and_is_flagged():
    live, report = mirror(FakeTarget(OK, delay=0.2), steady(150, 0.02))
    assert counts(report) == {"matched": 150}
    assert live.overrun < 2
    assert [route["slower"] for route in report["timing"]["latency"]] == [True]


def test_requests_wait_less_where_the_queue_would_not_hold_them():
    candidate = FakeTarget(OK, delay=0.2)
    mirror(
        candidate, steady(300, 0.02), proxy__queue_limit="40KiB", proxy__copy_limit="1KiB", candidate__concurrency=20
    )
    assert candidate.lines[-100:] == [f"GET /items/{number}" for number in range(200, 300)]


def test_requests_of_unknown_duration_are_paced_by_their_rate_alone():
    live, report = mirror(FakeTarget(OK, delay=0.2), steady(50, 0.02, took=0))
    assert (counts(report), live.overrun < 0.3) == ({"matched": 50}, True)


@pytest.mark.parametrize("limited", ["candidate", "baseline"])
@pytest.mark.parametrize("status", [429, 503])
def test_a_refusal_above_production_s_peak_is_asked_again_below_it(status, limited):
    slower = Limited(delay=0.04, in_flight=2, status=status)
    candidate, baseline = (slower, None) if limited == "candidate" else (FakeTarget(OK), slower)
    live, report = mirror(candidate, steady(120, 0.01), baseline=baseline)
    assert 0 < slower.refusals < 5
    assert (counts(report), report["verdict"], len(slower.requests)) == ({"matched": 120}, "pass", 120)
    assert set(live.warnings) == {"easing_off"}


def test_a_write_that_is_refused_above_the_peak_is_neither_sent_again_nor_blamed():
    candidate = Limited(rate=(5, 0.98))
    _, report = mirror(candidate, steady(70, 0.2), (1, 3), "POST", candidate__allow_writes=["*"])
    assert candidate.refusals == 1
    assert (counts(report), len(set(candidate.lines))) == ({"matched": 69, "skipped.overload": 1}, 69)


@pytest.mark.parametrize("stall", [(0, 0), (0.1, 3)])
@pytest.mark.parametrize(
    ("limits", "traffic"),
    [
        ({"in_flight": 2}, [*steady(50, 0.01), *[(0.6, 0.002)] * 4]),
        ({"rate": (10, 1)}, steady(40, 0.05)),
        ({"answer": lambda request: response({}, status=503) if request.target == "/items/70" else OK}, None),
        (
            {
                "answer": lambda request: response({}, status=429) if request.target == "/items/70" else OK,
                "delay": 0.05,
            },
            None,
        ),
    ],
    ids=["concurrency", "rate", "one request", "one request, and slower"],
)
def test_a_candidate_that_refuses_what_production_served_fails(limits, traffic, stall):
    _, report = mirror(Limited(**limits), traffic or steady(80, 0.01), stall, candidate__second_asks=0)
    assert report["verdict"] == "fail"


def test_the_peak_s_concurrency_is_exact_and_is_forgotten():
    rng = random.Random(2)
    exchanges = [(start := rng.uniform(0, 10), start + rng.expovariate(5)) for _ in range(200)]
    peak = PeakLoad()
    for started, ended in sorted(exchanges, key=lambda exchange: exchange[1]):
        peak.add(started, ended)
    assert peak.concurrency == max(sum(start <= moment < end for start, end in exchanges) for moment, _ in exchanges)
    for second in range(20, 80):
        peak.add(second, second + 0.5)
    assert peak.concurrency == 1


def test_the_peak_s_rate_is_exact_and_is_forgotten():
    rng = random.Random(3)
    starts = list(itertools.accumulate(rng.expovariate(100) for _ in range(3500)))
    peak = PeakLoad()
    for started in starts:
        peak.add(started, started + 0.001)
    for count in (1, 10, 1000):
        burst = [-math.inf] * (HISTORY - count) + [100.0] * count
        shortest = min(later - earlier for earlier, later in zip(starts, starts[count:], strict=False))
        assert peak.earliest_start(burst) == 100 + shortest
    for second in range(40, 180):
        peak.add(second, second + 0.5)
    assert peak.earliest_start([-math.inf] * (HISTORY - 1) + [200.0]) == 201
