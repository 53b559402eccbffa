"""`mirror replay` as a command, against real servers. tests/pipeline has the finer rules."""

import gzip
import signal
import subprocess

import pytest

from redact import Request
from tests.support.http import reply, request
from tests.support.records import captured, write_capture
from tests.support.replays import USER, reads
from tests.support.sidecar import MIRROR, counts, mirror, mirror_json, read_records
from tests.support.waiting import eventually


def test_a_capture_replays_and_its_records_give_the_same_report(serve, upstream, tmp_path):
    sidecar = serve(upstream(reply(USER)))
    sidecar.ask_all([request("GET /same"), request("GET /other"), request("POST /")])
    sidecar.stop()
    candidate = upstream(lambda seen: reply(USER if seen.target == "/same" else USER | {"email": "bob@mail.test"}))
    report = mirror_json("replay", sidecar.capture, "--candidate", candidate.url, "--dir", tmp_path)
    assert counts(report) == {"matched": 1, "changed": 1, "skipped.write": 1}
    assert (report["replay"]["stopped"], report["replay"]["coverage"]["routes"]) == (
        "exhausted",
        {"covered": 2, "total": 2},
    )
    assert {(seen.get("host"), seen.get("x-mirror")) for seen in candidate.requests} == {("shop.test", "1")}
    assert mirror_json("report", tmp_path) == report
    for before, after in zip(sidecar.records(), read_records(tmp_path), strict=False):
        assert [before[key] == after[key] for key in ("id", "request", "response", "run")] == [True, True, True, False]


def test_allowed_writes_go_in_order_of_arrival_compressed_and_framed_again(replay, upstream):
    headers = [
        ("Content-Type", "application/json; charset=latin-1"),
        ("Content-Encoding", "gzip"),
        ("Content-Length", "1"),
    ]
    records = [
        captured(Request("POST", f"/{number}", headers, gzip.compress(b'["\xe9"]')), USER) for number in range(9)
    ]
    candidate = upstream(reply(USER))
    assert counts(replay(records[::-1], candidate, "--allow-writes", "*")) == {"matched": 9}
    assert candidate.lines == [f"POST /{number}" for number in range(9)]
    assert gzip.decompress(candidate.requests[0].body) == b'["\xe9"]'


@pytest.mark.long
def test_with_another_key_pseudonyms_are_not_comparable_but_the_rest_is(upstream, tmp_path):
    capture = write_capture(tmp_path, reads(2))[0]
    candidate = upstream(lambda seen: reply(USER | {"id": int(seen.target[1:])}))
    report = mirror_json("replay", capture, "--candidate", candidate.url)
    assert counts(report) == {"changed": 1, "skipped.not_comparable": 1}
    assert [finding["place"] for finding in report["findings"]] == ["$.id"]
    assert "--key-file" in report["notes"][0]
    assert counts(mirror_json("replay", capture, "--candidate", candidate.url, "--baseline", candidate.url)) == {
        "matched": 2
    }


@pytest.mark.long
def test_what_another_policy_replaced_is_still_compared(serve, upstream):
    service = upstream(reply({"diagnosis": "measles"}))
    sidecar = serve(service, config='redact.names = ["diagnosis"]')
    sidecar.ask(request())
    sidecar.stop()
    call = ("replay", sidecar.capture, "--candidate", service.url)
    assert counts(mirror_json(*call)) == {"matched": 1}
    changed = upstream(reply({"diagnosis": "mumps"}))
    assert counts(mirror_json("replay", sidecar.capture, "--candidate", changed.url)) == {"changed": 1}
    assert counts(mirror_json(*call, "--config", sidecar.folder / "mirror.toml")) == {"matched": 1}


@pytest.mark.long
def test_the_budget_ends_a_comparison_that_never_would(upstream, tmp_path):
    endless = "import mirror.pipeline.comparer as module, time\nmodule.compare_recorded = lambda *_: time.sleep(600)"
    (tmp_path / "sitecustomize.py").write_text(endless)
    arguments = (*write_capture(tmp_path, reads(3)), "--candidate", upstream().url, "--budget", "3s")
    report = mirror_json("replay", *arguments, env={"PYTHONPATH": str(tmp_path)})
    assert (counts(report), report["replay"]["stopped"]) == ({"skipped.budget": 3}, "budget")


@pytest.mark.long
def test_a_request_that_arrived_marked_is_not_replayed(serve, upstream):
    sidecar, candidate = serve(upstream()), upstream()
    sidecar.ask(request("GET /", "X-Mirror: 1"))
    sidecar.stop()
    assert counts(mirror_json("replay", sidecar.capture, "--candidate", candidate.url)) == {"skipped.marked": 1}


@pytest.mark.long
def test_ctrl_c_still_gives_the_report_which_does_not_pass(upstream, tmp_path):
    candidate = upstream(reply(USER))
    command = [*MIRROR, "replay", *write_capture(tmp_path, reads(200)), "--candidate", candidate.url, "--rate", "5"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        eventually(lambda: len(candidate.requests) > 8)
        process.send_signal(signal.SIGINT)
        assert "stopped: interrupted" in process.communicate(timeout=20)[0]
    assert process.returncode == 3


def test_a_bad_record_neither_stops_the_replay_nor_sends_a_second_request(upstream, tmp_path):
    candidate = upstream(reply(USER))
    capture, *key = write_capture(tmp_path, [])
    first, second, third, fourth = (record.line for record in reads(4))
    second = second.replace(b"shop.test", rb"a\r\n\r\nDELETE / HTTP/1.1")
    third = third.replace(b'"/2"', rb'"/ HTTP/1.1\r\n\r\nDELETE /"')
    (capture / "a.jsonl").write_bytes(first + b"junk\n" + second + third + fourth + first[:30])
    assert counts(mirror_json("replay", capture, *key, "--candidate", candidate.url)) == {
        "matched": 2,
        "skipped.unreadable": 3,
    }
    assert sorted(candidate.lines) == ["GET /0", "GET /3"]


def test_it_connects_only_to_the_candidate(replay, upstream):
    other = upstream()
    record = captured(Request("GET", f"{other.url}/a", [("Host", other.url[7:])]), USER)
    assert counts(replay([record], upstream(reply(b"", f"Location: {other.url}/", status=302)))) == {"changed": 1}
    assert other.connections == 0


def test_an_empty_capture_is_inconclusive(upstream, tmp_path):
    assert mirror("replay", tmp_path, "--candidate", upstream().url).returncode == 3
