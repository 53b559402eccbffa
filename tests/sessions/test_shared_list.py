"""Interleaved users share one to-do list. Their traffic is mirrored live, and replayed from the redacted capture."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.sidecar import counts, mirror, mirror_json
from tests.support.todo import Todo, visit

pytestmark = pytest.mark.long

WRITES = ("--allow-writes", "*")


@pytest.fixture
def reports(serve, upstream):
    """Returns a function that gives the number of requests and three reports: live, replayed, and with a baseline.

    Each copy of the application starts its ids at another number.
    """

    def run(auth, is_sequential=True, fault=None, users=50, config=""):
        def copy(first, fault=None):
            return upstream(Todo(auth, first if is_sequential else None, fault)).url

        sidecar = serve(copy(1), copy(3, fault), *WRITES, config=config)
        total = visit(sidecar.url, auth, users)
        sidecar.wait_for_records(total)
        live = sidecar.report()
        replay = ("replay", sidecar.capture, *WRITES, "--candidate")
        replayed = mirror_json(*replay, copy(4, fault))
        with_baseline = mirror_json(*replay, copy(4, fault), "--baseline", copy(2))
        return total, [live, replayed, with_baseline]

    return run


def findings(report):
    return [(finding["kind"], finding["place"], finding["routes"]) for finding in report["findings"]]


@pytest.mark.parametrize("is_sequential", [False, True])
@pytest.mark.parametrize("auth", ["bearer", "cookie"])
def test_two_copies_give_no_finding_and_exercise_every_request(reports, auth, is_sequential):
    total, all_reports = reports(auth, is_sequential)
    for report in all_reports:
        assert findings(report) == []
        assert counts(report) == {"matched": total}


@pytest.mark.parametrize("auth", ["bearer", "cookie"])
@pytest.mark.parametrize("place", ["count", "owner_id", "id"])
def test_a_fault_behind_the_login_is_found(reports, auth, place):
    def fault(seen, status, body):
        return status, body | {place: body[place] + 2} if seen.method == "PUT" else body

    _, all_reports = reports(auth, fault=fault, users=8)
    for report in all_reports:
        assert findings(report) == [("value", f"$.{place}", ["PUT /items/{id}"])]
        assert report["counts"]["changed"] == 8


@pytest.mark.parametrize("is_sequential", [False, True])
@pytest.mark.parametrize("route", ["POST /login", "POST /items", "POST /register"])
def test_a_failed_step_is_one_finding(serve, upstream, route, is_sequential):
    def broken(first):
        """Starts a copy that fails the second request on the route."""
        app = Todo("bearer", first if is_sequential else None)
        call_numbers = itertools.count(1)

        def answer(seen):
            if f"{seen.method} {seen.target}" == route and next(call_numbers) == 2:
                return b"HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n"
            return app(seen)

        return upstream(answer).url

    sidecar = serve(upstream(Todo("bearer", 1 if is_sequential else None)), broken(1), *WRITES)
    visit(sidecar.url, "bearer", 10)
    for report in (sidecar.report(), mirror_json("replay", sidecar.capture, *WRITES, "--candidate", broken(1))):
        assert findings(report) == [("status", "status", [route])]
        assert report["counts"]["changed"] == 1
        assert set(report["reasons"]["skipped"]) == {"failed_step"}


@pytest.mark.parametrize("auth", ["bearer", "cookie"])
def test_sampling_takes_a_session_with_its_login(serve, upstream, auth):
    candidate = upstream(Todo(auth, 1))
    sidecar = serve(upstream(Todo(auth, 1)), candidate, *WRITES, config="candidate.sample = 0.5")
    total = visit(sidecar.url, auth)
    assert sidecar.report()["findings"] == []
    assert 0 < len(candidate.requests) < total
    records = sidecar.records()
    sessions = {record["session"] for record in records}
    decisions = {(record["session"], record["comparison"].get("reason") == "sampled_out") for record in records}
    assert len(sessions) == len(decisions) == 50


def test_a_record_names_the_earlier_ones_that_it_needs_and_capture_sampling_keeps_them(serve, upstream):
    sidecar = serve(upstream(Todo("bearer", 1)), upstream(Todo("bearer", 5)), *WRITES, config="capture.sample = 0")
    visit(sidecar.url, "bearer", 1)
    sidecar.stop()
    routes = {record["id"]: record["route"] for record in sidecar.records()}
    assert {
        record["route"]: [routes[needed] for needed in record.get("needs", [])]
        for record in sidecar.records()
        if not record["route"].startswith("GET")
    } == {
        "POST /register": [],
        "POST /login": ["POST /register"],
        "POST /items": ["POST /login"],
        "PUT /items/{id}": ["POST /items", "POST /login"],
        "DELETE /items/{id}": ["POST /items", "POST /login"],
    }


@pytest.mark.parametrize("auth", ["bearer", "cookie"])
def test_the_tokens_of_no_server_are_written(serve, upstream, tmp_path, auth):
    def echoing(seen, status, body):
        if isinstance(body, dict):
            body = body | {"note": f"{seen.get('authorization')} {seen.get('cookie')}"}
        return status, body

    apps = [Todo(auth), Todo(auth, fault=echoing), Todo(auth, fault=echoing)]
    sidecar = serve(upstream(apps[0]), upstream(apps[1]), *WRITES)
    visit(sidecar.url, auth, 3)
    written = sidecar.written().decode()
    written += mirror(
        "replay", sidecar.capture, *WRITES, "--candidate", upstream(apps[2]).url, "--dir", tmp_path
    ).stdout
    written += "".join(path.read_text() for path in tmp_path.iterdir())
    tokens = [token for app in apps for token in app.issued_tokens()]
    assert len(tokens) >= 18
    assert [token for token in tokens if token in written] == []


@pytest.mark.parametrize("with_baseline", [False, True])
def test_without_the_logins_nothing_is_exercised(serve, upstream, with_baseline):
    def copies():
        baseline_flags = ["--baseline", upstream(Todo("bearer")).url] if with_baseline else []
        return upstream(Todo("bearer")).url, *baseline_flags

    sidecar = serve(upstream(Todo("bearer")), *copies())
    visit(sidecar.url, "bearer", 4)
    reason = "not_exercised" if with_baseline else "no_beginning"
    for report in (sidecar.report(), mirror_json("replay", sidecar.capture, "--candidate", *copies())):
        assert report["verdict"] == "inconclusive"
        assert counts(report) == {"skipped.write": 20, f"skipped.{reason}": 12}
        [row] = [row for row in report["routes"] if row["route"] == "GET /items"]
        assert row["skipped"] == [{"reason": reason, "departure": "401", "count": 4}]
    text = mirror("report", sidecar.capture).stdout
    assert f"GET /items: 4 {reason} (401)" in text
    assert "--allow-writes" in text


@pytest.mark.parametrize("is_sequential", [False, True])
def test_users_who_really_race_give_no_finding(serve, upstream, is_sequential):
    def copy():
        return upstream(Todo("bearer", 1 if is_sequential else None)).url

    sidecar = serve(copy(), copy(), *WRITES)
    with ThreadPoolExecutor(4) as pool:
        total = sum(pool.map(lambda first: visit(sidecar.url, "bearer", 8, first), range(0, 32, 8)))
    for report in (sidecar.report(), mirror_json("replay", sidecar.capture, *WRITES, "--candidate", copy())):
        assert findings(report) == []
        assert set(counts(report)) - {"skipped.raced"} == {"matched"}
        assert report["counts"]["matched"] >= total - 32
