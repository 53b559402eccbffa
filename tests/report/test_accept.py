"""Tests `mirror accept`, and how accepted changes count in a report."""

import tomllib

import pytest

from mirror.config.accepted import Accepted
from tests.report.test_routes import NAMES
from tests.support.http import reply, request
from tests.support.records import compared, fold, write_capture
from tests.support.sidecar import mirror, mirror_json


def changed(target, new=None):
    return compared({"n": 1}, new or {"n": 2}, target=target)


ID = fold([changed("/")]).findings[0].id


@pytest.mark.long
def test_an_accepted_change_stays_visible_and_passes_live_and_in_replay_on_its_routes_alone(
    serve, upstream, tmp_path, monkeypatch
):
    monkeypatch.setenv("MIRROR_CANDIDATE_SECOND_ASKS", "0")  # a recheck would only add a wait
    candidate = upstream(reply({"n": 2}))
    sidecar = serve(upstream(reply({"n": 1})), candidate)
    sidecar.ask(request("GET /orders/1"))
    sidecar.stop()
    reason = 'Prices "rise"\\\n\x7f é'
    assert mirror("accept", ID, "--from", sidecar.capture, "--reason", reason, cwd=tmp_path).returncode == 0
    for command in (["report"], ["replay", "--candidate", candidate.url]):
        report = mirror_json(*command, sidecar.capture, cwd=tmp_path)
        assert (report["verdict"], report["counts"]["changed"], report["subtotals"]["accepted"]) == ("pass", 1, 1)
        assert report["findings"][0]["accepted"] == {"count": 1, "routes": ["GET /orders/{id}"], "reason": reason}
    later_capture = write_capture(tmp_path, [changed("/orders/7"), changed("/invoices/7")])[0]
    report = mirror_json("report", later_capture, cwd=tmp_path)
    assert (report["verdict"], report["why"]) == ("fail", "1 changed of 2 compared; 1 accepted apart")
    assert report["findings"][0]["examples"][0]["target"] == "/invoices/7"


def test_accepting_from_a_saved_report_keeps_what_people_wrote_and_repeats_nothing(tmp_path):
    capture = write_capture(tmp_path, [changed("/a"), changed("/b")])[0]
    (tmp_path / "report.json").write_text(mirror("report", capture, "--format", "json").stdout, "utf-16")
    written = f'# Ours.\r\n[[accepted]]\r\nid = "{ID}"\r\nroutes = ["GET /a"]'
    file = tmp_path / "ok.toml"
    file.write_bytes(written.encode("utf-8-sig"))
    for _ in range(2):
        assert mirror("accept", ID, "--from", "report.json", "--accepted", file, cwd=tmp_path).returncode == 0
    assert file.read_bytes().startswith(written.encode())
    assert [entry["routes"] for entry in tomllib.loads(file.read_text())["accepted"]] == [["GET /a"], ["GET /b"]]


@pytest.mark.parametrize(
    ("text", "ids", "expected"),
    [
        ("", [ID, "f_000000000000"], "no finding f_000000000000"),
        ("<<<<<<< HEAD", [ID], "not valid TOML"),
        ("v = 2", [ID], "upgrade"),
        (f"[[accepted]]\nid = '{ID}'", [ID], "entry 1: Object missing required field `routes`"),
        (f"[[accepted]]\nid = '{ID}'\nroutes = ['/a']", [ID], "'/a' is not a route"),
    ],
)
def test_a_refusal_names_the_cause_and_changes_nothing(tmp_path, text, ids, expected):
    (tmp_path / "mirror-accepted.toml").write_text(text)
    result = mirror("accept", *ids, "--from", write_capture(tmp_path, [changed("/a")])[0], cwd=tmp_path)
    assert (result.returncode, (tmp_path / "mirror-accepted.toml").read_text()) == (2, text)
    assert expected in result.stderr


@pytest.mark.parametrize(
    ("route", "targets", "verdict"),
    [
        ("GET /users/{name}", ["/users/zoe"], "pass"),
        ("GET /users/{name}", [f"/users/{name}" for name in NAMES], "pass"),
        ("GET /users/{name}", ["/users/me"], "fail"),
        ("GET /users/{id}", ["/users/totals"], "fail"),
        ("GET /users/{id}", ["/users/1/orders"], "fail"),
        ("POST /users/{id}", ["/users/1"], "fail"),
        ("*", ["/anything"], "pass"),
    ],
)
def test_which_routes_an_entry_covers(route, targets, verdict):
    report = fold(map(changed, targets), [Accepted(ID, (route,))])
    assert report.verdict == verdict
    assert report.unused == []


def test_another_change_in_the_same_reply_still_fails():
    assert fold([changed("/", {"n": 2, "m": 1})], [Accepted(ID, ("*",))]).verdict == "fail"
