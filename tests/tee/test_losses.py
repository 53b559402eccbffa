"""What a report makes of copies that a real sidecar lost, and of a run that cannot account for its requests."""

import json
import resource
import shutil
import tomllib

import psutil
import pytest

from tests.support.http import reply, request
from tests.support.sidecar import counts, mirror_json
from tests.support.waiting import eventually

ERROR = reply(b"", status=500)
LARGE = reply(b"x" * 900_000)
SMALL_QUEUE = 'proxy.queue_limit = "3MiB"\ncandidate.exclude = ["/large"]\n'


def fill_queue(sidecar):
    """Stops the worker, and leaves room in a small queue for all but a large copy."""
    sidecar.worker.suspend()
    sidecar.ask_all([request("GET /large")] * 3)


def manifest(sidecar):
    return eventually(lambda: [json.loads(path.read_bytes()) for path in sidecar.capture.glob("*.manifest.json")])[0]


def wait_until_written(sidecar, records):
    eventually(lambda: len(sidecar.records()) == records and not manifest(sidecar)["heartbeat"]["pending"])


def running_report(sidecar):
    return mirror_json("report", sidecar.capture)


@pytest.mark.long
def test_dropped_copies_are_counted_under_their_redacted_route_which_blocks_a_pass(serve, upstream):
    primary = upstream(lambda seen: reply() if seen.target == "/" else LARGE)
    candidate = upstream(lambda seen: ERROR if "export" in seen.target else primary.answer(seen))
    sidecar = serve(primary, candidate, config=SMALL_QUEUE)
    fill_queue(sidecar)
    exports = [request(f"GET /export/ann{number}@example.org?token=hunter2hunter2") for number in range(5)]
    sidecar.ask_all(exports + [request()] * 30)
    sidecar.worker.resume()
    report = sidecar.report()
    assert report["verdict"] == "inconclusive"
    assert counts(report) == {"matched": 30, "skipped.excluded": 3, "dropped.overload": 5}
    assert report["why"] == "too much was lost of GET /export/{id} (5 lost, 0 compared)"
    assert [row["counts"]["dropped"] for row in report["routes"]] == [0, 5, 0]
    written = sidecar.written()
    assert not any(secret in written for secret in (b"ann0", b"hunter2"))

    line = report["notes"][0].partition("in the config: ")[2]
    assert tomllib.loads(line) == {"exclude": ["/large", "GET /export/{id}"]}
    (sidecar.folder / "mirror.toml").write_text(f"[candidate]\n{line}")
    assert sidecar.report()["verdict"] == "pass"


@pytest.mark.long
def test_overload_that_takes_only_the_large_replies_is_no_pass(serve, upstream):
    def answer(seen):
        return reply(b"ok" if seen.target == "/" else b"x" * 884_000)

    sidecar = serve(upstream(answer), upstream(lambda seen: ERROR if seen.target == "/export" else answer(seen)))
    sidecar.worker.suspend()
    sidecar.ask_all([request("GET /filler")] * 20 + ([request()] * 6 + [request("GET /export")]) * 37)
    sidecar.worker.resume()
    sidecar.wait_for_records(6 * 37 + 11)  # the small replies, and most of the filler
    report = sidecar.report()
    assert (report["verdict"], report["gaps"]) == (
        "inconclusive",
        [{"route": "GET /export", "lost": 37, "compared": 0}],
    )


@pytest.mark.long
def test_a_stalled_and_then_killed_worker_is_no_pass_and_its_losses_have_a_route(serve, upstream):
    sidecar = serve(upstream(), upstream(lambda seen: ERROR if seen.target == "/late" else reply()))
    sidecar.ask_all([request()] * 200)
    wait_until_written(sidecar, 200)
    assert running_report(sidecar)["verdict"] == "pass"
    worker = sidecar.worker
    worker.suspend()
    sidecar.ask_all([request("GET /late")] * 50)
    eventually(lambda: manifest(sidecar)["heartbeat"]["is_stalled"])
    assert "still waiting" in running_report(sidecar)["why"]
    worker.kill()
    eventually(lambda: manifest(sidecar)["routes"])
    report = sidecar.report()
    assert (report["verdict"], counts(report)) == ("inconclusive", {"matched": 200, "dropped.worker_lost": 50})
    assert "GET /late (50 lost, 0 compared)" in report["why"]


@pytest.mark.long
def test_copies_that_die_with_a_serving_process_are_counted_while_the_run_lasts(serve, upstream):
    def answer(seen):
        return LARGE if seen.target == "/large" else reply()

    sidecar = serve(upstream(answer), upstream(answer))
    sidecar.ask_all([request()] * 100)
    wait_until_written(sidecar, 100)
    sidecar.worker.suspend()
    sidecar.ask_all([request("GET /large")] * 10 + [request()] * 20)  # more than a socket's buffer holds
    eventually(lambda: manifest(sidecar)["heartbeat"]["pending"] == 30)
    psutil.Process(sidecar.events("listening")[0]["pid"]).kill()
    eventually(lambda: len(sidecar.events("listening")) == 2)
    sidecar.worker.resume()
    eventually(lambda: not manifest(sidecar)["heartbeat"]["pending"])
    report = running_report(sidecar)
    assert (report["verdict"], report["counts"]["seen"]) == ("inconclusive", 130)
    assert "30 exchanges were lost with a process that died" in report["notes"][0]
    assert [gap.get("route") for gap in report["gaps"]] == [None]  # the latest traffic


@pytest.mark.long
def test_a_report_on_a_running_capture_covers_the_request_that_came_just_before_it(serve, upstream):
    sidecar = serve(upstream(reply({"total": 1})), upstream(lambda seen: reply({"total": len(seen.target)})))
    sidecar.ask_all([request()] * 20)
    wait_until_written(sidecar, 20)
    sidecar.ask(request("GET /wrong"))
    assert running_report(sidecar)["verdict"] != "pass"


@pytest.mark.long
def test_a_killed_run_that_had_no_candidate_holds_no_later_run_back(serve, upstream):
    killed = serve(upstream())
    killed.ask(request())
    wait_until_written(killed, 1)
    killed.process.kill()
    killed.process.wait()
    sidecar = serve(upstream(), upstream())
    sidecar.ask(request())
    sidecar.report()
    assert mirror_json("report", *{killed.capture, sidecar.capture})["verdict"] == "pass"


@pytest.mark.long
@pytest.mark.parametrize("loss", ["dropped", "died", "dropped and then died"])
def test_a_lost_write_causes_no_finding(serve, upstream, loss):
    def server(state):
        return upstream(
            lambda seen: LARGE if seen.method == "PUT" or "large" in seen.target else reply({"state": state})
        )

    sidecar = serve(server("new"), server("old"), "--allow-writes", "*", config=SMALL_QUEUE)
    worker = sidecar.worker
    worker.suspend()
    if "dropped" in loss:
        fill_queue(sidecar)
    sidecar.ask(request("PUT /items/1", body={"state": "new"}))
    if "dropped" in loss:
        worker.resume()
        wait_until_written(sidecar, 3)
    eventually(lambda: manifest(sidecar)["heartbeat"]["pending"] if loss == "died" else manifest(sidecar)["routes"])
    if "died" in loss:
        worker.kill()
        eventually(lambda: len(sidecar.events("recording")) == 2)
    sidecar.ask_all([request("GET /items/1"), request("GET /items/2")])
    report = sidecar.report()
    assert [example["target"] for finding in report["findings"] for example in finding["examples"]] == ["/items/2"]


@pytest.mark.long
def test_a_killed_supervisor_is_no_pass_in_its_folder_or_in_a_copy(serve, upstream, tmp_path):
    sidecar = serve(upstream(), upstream())
    sidecar.ask_all([request()] * 20)
    wait_until_written(sidecar, 20)
    copy = shutil.copytree(sidecar.capture, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    sidecar.process.kill()
    sidecar.process.wait()
    for folder in (sidecar.capture, copy):
        assert "does not account for its last requests" in mirror_json("report", folder)["why"]


@pytest.mark.long
@pytest.mark.parametrize("is_room_made", [False, True])
def test_a_full_disk_is_no_pass_while_the_run_lasts_or_after_it(serve, upstream, is_room_made):
    candidate = upstream()
    sidecar = serve(upstream(), candidate)
    sidecar.ask_all([request()] * 150)
    wait_until_written(sidecar, 150)
    processes = (sidecar.worker, sidecar.worker.parent())
    for process in processes:
        process.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    candidate.answer = ERROR
    sidecar.ask_all([request()] * 3)
    eventually(lambda: list(sidecar.capture.glob("*.outdated.manifest.json")))
    assert "does not account" in running_report(sidecar)["why"]
    if is_room_made:
        processes[1].rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    report = sidecar.report()
    assert report["verdict"] == "inconclusive"
    assert ("3 exchanges could not be written" in report["why"]) == is_room_made
    assert len(list(sidecar.capture.glob("*.manifest.json"))) == 1
