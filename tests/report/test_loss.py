"""Loss is weighed for each route and each stretch of time, and a run must account for its requests."""

import io
import os
import re
import time
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from mirror import route_counts
from mirror.capture import heartbeat
from mirror.capture.filter import Filter
from mirror.capture.heartbeat import Heartbeat
from mirror.capture.manifest import Manifest, encode_manifest, mark_outdated, write_manifest
from mirror.capture.reader import Capture
from mirror.capture.record import encode, format_time, parse_time
from mirror.capture.running import wait_until_written
from mirror.capture.shipping import ship
from mirror.reasons import Reason
from mirror.report.filtered_capture import FilteredCapture
from mirror.report.formats import text
from mirror.route_counts import RouteCount
from redact import Request
from tests.support.pipeline import settings_with
from tests.support.records import SEALER, answer, compared, response

START = parse_time("2026-01-05T10:00:00Z")


class Run:
    """Writes the capture of a live run. Times are seconds from its start."""

    def __init__(self, folder):
        self.folder = folder
        self.manifest = Manifest(
            run="run", command="serve", candidate="v2", started=format_time(START), ended=format_time(START)
        )
        self._lines = []

    def compared(self, count, target="/", first=0, last=10):
        self._add(compared(b"ok", b"ok", target=target), count, first, last)

    def skipped(self, count, target, reason, status=200):
        sealed = SEALER.seal_live(1, Request("GET", target), answer(response(status=status)), Reason(reason))
        self._add(sealed, count, 0, 1)

    def unrecorded(self, count, route="GET /", first=0, last=1, reason="overload", outcome="dropped"):
        self.manifest.count(START + last, outcome, reason, count)
        self.manifest.routes.append(RouteCount(START + first, START + last, route, outcome, reason, count))

    def report(self, period=None, is_outdated=False, **values):
        (self.folder / "a.jsonl").write_bytes(b"".join(self._lines))
        write_manifest(self.folder, "run", encode_manifest(self.manifest))
        if is_outdated:
            mark_outdated(self.folder, "run")
        return FilteredCapture(Capture([self.folder], print), period or Filter(), settings_with(**values)).report([])

    def _add(self, sealed, count, first, last):
        for number in range(count):
            moment = format_time(START + first + (last - first) * number / count)
            record = msgspec.structs.replace(sealed.record, id=f"r_{len(self._lines)}", time=moment)
            self._lines.append(encode(record) + b"\n")


@pytest.fixture
def run(tmp_path):
    run = Run(tmp_path)
    run.compared(100)
    return run


def advised(report, flag):
    """Returns the filter that the report's first note suggests."""
    return Filter(**{flag: parse_time(re.search(rf"--{flag} (\S+Z)", report.notes[0])[1])})


@pytest.mark.parametrize(
    ("lost", "later_compared", "verdict"), [(1, 0, "inconclusive"), (37, 36, "inconclusive"), (37, 37, "pass")]
)
def test_a_mostly_lost_route_blocks_a_pass_until_enough_of_it_is_compared(run, lost, later_compared, verdict):
    run.unrecorded(lost, "GET /export/{id}")
    run.compared(later_compared, "/export/7")
    report = run.report()
    assert (report.verdict, "GET /export/{id}" in report.why) == (verdict, verdict != "pass")


def test_an_excluded_route_is_lost_neither_by_itself_nor_in_the_total_nor_in_time(run):
    run.unrecorded(500, "GET /export", first=11, last=20)
    report = run.report(candidate__exclude=["/old"])
    assert "too much was lost of GET /export (500 lost, 0 compared)" in report.why
    assert '    exclude = ["/old", "GET /export"]' in text.render(report).splitlines()
    report = run.report(candidate__exclude=["GET /export"])
    assert (report.verdict, report.lost, report.counts.dropped) == ("pass", 0, 500)


@pytest.mark.parametrize(
    ("count", "reason", "status", "verdict"),
    [
        (1, "overload", 200, "inconclusive"),
        (1, "too_large", 200, "inconclusive"),
        (3, "not_exercised", 200, "inconclusive"),
        (3, "baseline_failed", 200, "inconclusive"),
        (2, "baseline_failed", 200, "pass"),
        (9, "no_reply", 200, "pass"),
        (9, "overload", 404, "pass"),
        (9, "write", 200, "pass"),
        (9, "rate_cap", 200, "pass"),
    ],
)
def test_skipped_records_count_as_well_but_not_accidents_scanners_or_choices(run, count, reason, status, verdict):
    run.skipped(count, "/rare", reason, status)
    assert run.report().verdict == verdict


def test_exchanges_that_sampling_left_unrecorded_count_as_compared(run):
    run.unrecorded(20, "GET /export", first=11, last=20)
    run.unrecorded(200, "GET /export", first=11, last=20, reason="sampled_out", outcome="equal")
    assert run.report().verdict == "pass"


def test_a_dropped_query_is_weighed_against_all_operations(run):
    run.compared(5, Request("GET", "/graphql?query=query+Orders{id}"))
    run.unrecorded(3, "GET /graphql")
    assert run.report().verdict == "pass"


@pytest.mark.parametrize(
    ("lost", "later_compared", "verdict"),
    [(25, 0, "inconclusive"), (25, 20, "inconclusive"), (25, 25, "pass"), (4, 0, "pass")],
)
def test_a_lost_end_blocks_a_pass_until_as_much_is_compared_after_it(run, lost, later_compared, verdict):
    run.unrecorded(lost, first=11, last=11)
    run.compared(later_compared, first=12, last=14)
    report = run.report()
    assert (report.verdict, "the traffic from 2026-01-05T10:00:1" in report.why) == (verdict, verdict != "pass")


def test_loss_that_is_spread_evenly_is_no_stretch(run):
    run.compared(600, first=10, last=310)
    run.unrecorded(300, first=0, last=305)
    assert run.report().verdict == "pass"


@pytest.mark.parametrize("has_routes", [True, False])
def test_a_lost_minute_blocks_a_pass_until_it_is_left_out(run, has_routes):
    run.unrecorded(90, first=70, last=110)
    run.compared(200, first=200, last=300)
    if not has_routes:
        run.manifest.routes.clear()
    report = run.report()
    assert (report.verdict, report.gaps[0].lost) == ("inconclusive", 90)
    assert run.report(advised(report, "since")).verdict == "pass"


def test_loss_among_deleted_records_is_no_gap(run):
    run.unrecorded(30, "GET /export", first=-200, last=-190, reason="disk")
    assert run.report().verdict == "inconclusive"
    run.manifest.deleted_segments = 1
    assert run.report().verdict == "pass"


@pytest.mark.parametrize("reason", ["disk", "worker_lost"])
def test_one_exchange_that_may_have_been_judged_and_was_not_written_blocks_a_pass(run, reason):
    run.unrecorded(1, reason=reason)
    run.compared(10, first=70, last=80)
    report = run.report()
    assert (report.verdict, run.report(advised(report, "since")).verdict) == ("inconclusive", "pass")


def test_a_failure_stands_whatever_was_lost(run):
    run.unrecorded(500, "GET /export", reason="disk")
    run.manifest.ended = None
    run._add(compared(b"ok", response(status=500)), 1, 0, 1)
    assert run.report().verdict == "fail"


@pytest.mark.parametrize(
    ("changes", "is_outdated", "verdict"),
    [
        ({}, False, "pass"),
        ({"pending": 5}, False, "pass"),
        ({"process": "another-machine 1 1"}, False, "pass"),
        ({"process": heartbeat.process_identity(os.getpid()) + "0"}, False, "inconclusive"),
        ({"pending": 5, "is_stalled": True}, False, "inconclusive"),
        ({"time": START + 20}, False, "inconclusive"),
        ({}, True, "inconclusive"),
    ],
)
def test_a_run_without_an_end_passes_only_while_it_is_alive_and_well(run, changes, is_outdated, verdict):
    alive = Heartbeat(time.time(), 3600, heartbeat.process_identity(os.getpid()))
    run.manifest.ended = None
    run.manifest.heartbeat = msgspec.structs.replace(alive, **changes)
    assert run.report(is_outdated=is_outdated).verdict == verdict


@pytest.mark.parametrize(
    ("age", "is_outdated", "verdict"), [(70, False, "pass"), (1000, False, "inconclusive"), (0, True, "inconclusive")]
)
def test_a_shipped_heartbeat_lasts_until_the_next_is_due(run, age, is_outdated, verdict):
    run.manifest.ended = None
    run.manifest.heartbeat = Heartbeat(time.time() - age, heartbeat.VALID_IN_FOLDER)
    run.report(is_outdated=is_outdated)
    [path] = run.folder.glob("*.manifest.json")
    store = SimpleNamespace(put=lambda location, file: (run.folder / location.name).write_bytes(file.read()))
    ship(store, Path("prefix"), path, io.BytesIO(path.read_bytes()))
    assert FilteredCapture(Capture([run.folder], print), Filter(), settings_with()).report([]).verdict == verdict


@pytest.mark.parametrize(
    ("is_alive", "lag", "waited", "verdict"),
    [(True, 2, 2, "pass"), (True, 60, 4, "pass"), (False, 2, heartbeat.VALID_IN_FOLDER, "inconclusive")],
)
def test_a_report_waits_for_a_run_elsewhere_to_catch_up_or_prove_dead(run, monkeypatch, is_alive, lag, waited, verdict):
    began = now = START + 1000

    def beat():
        run.manifest.heartbeat = Heartbeat(now, heartbeat.VALID_IN_FOLDER, "elsewhere 1 1", complete_until=now - lag)
        write_manifest(run.folder, run.manifest.run, encode_manifest(run.manifest))

    def sleep(_seconds):
        nonlocal now
        now += 1
        if is_alive:
            beat()

    for name, function in {"time": lambda: now, "monotonic": lambda: now, "sleep": sleep}.items():
        monkeypatch.setattr(time, name, function)
    run.manifest.ended = None
    beat()
    wait_until_written([run.folder], None)
    assert (now - began, run.report().verdict) == (waited, verdict)


def test_a_heartbeat_does_not_run_out_while_the_records_are_read(run, monkeypatch):
    run.manifest.ended = None
    run.manifest.heartbeat = Heartbeat(time.time(), 3600)
    run.report()
    opened = FilteredCapture(Capture([run.folder], print), Filter(), settings_with())
    monkeypatch.setattr(time, "time", lambda: run.manifest.heartbeat.time + 7200)
    assert opened.report([]).verdict == "pass"


def test_a_dead_run_can_be_reported_on_up_to_its_last_heartbeat(run):
    run.manifest.ended = None
    run.manifest.heartbeat = Heartbeat(START + 5, 30)
    report = run.report()
    assert (report.verdict, run.report(advised(report, "until")).verdict) == ("inconclusive", "pass")
    assert run.report(Filter(since=START + 6)).verdict == "inconclusive"  # it has records, but no counts, from then


@pytest.mark.long
def test_route_counts_stay_bounded_and_keep_their_sums_and_the_lost_routes():
    counts = [RouteCount(0, 0, "GET /export", "dropped", "overload", 1)]
    for second in range(1, 41):
        added = [RouteCount(second, second, f"GET /{second}/{n}", "equal", "sampled_out", 2) for n in range(200)]
        counts = route_counts.bound(counts + added)
    assert len(counts) <= 2000
    assert sum(count.exchanges for count in counts) == 16_001
    assert "GET /export" in {count.route for count in counts}
