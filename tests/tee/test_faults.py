"""Whatever fails behind the proxy, clients are served, memory is bounded, the loss is counted, and it recovers.

No test here measures time. A fault lasts until the test ends it, so a client that waited for it would never return.
"""

import resource
import shutil
import signal
import subprocess
import threading
import time

import psutil
import pytest

from tests.support.admin import ADMIN
from tests.support.http import reply, request
from tests.support.sidecar import counts, mirror_json
from tests.support.upstream import hang, refusing_port
from tests.support.waiting import ProcessClock, eventually

pytestmark = pytest.mark.long

DIE_AFTER_WRITING = """
import os
from mirror.capture.segments import SegmentWriter
write = SegmentWriter.write
SegmentWriter.write = lambda self, records: os._exit(1) if (result := write(self, records))[0] else result
"""
MB = 1 << 20
BODY = {"text": "word " * 20_000}


def serve_all(sidecar, count, line="GET /"):
    assert sidecar.ask_all([request(line)] * count) == [200] * count


def wait_for_report(sidecar, count, clock=time.monotonic):
    """Returns the report, once the capture and its manifest account for this many requests."""
    return eventually(
        lambda: (report := mirror_json("report", sidecar.capture))["counts"]["seen"] >= count and report, 60, clock
    )


def assert_recovers(sidecar):
    serve_all(sidecar, 1, "GET /again")

    def new_records():
        return [record for record in sidecar.records() if record["request"]["target"] == "/again"]

    [record] = eventually(new_records, 60)
    assert record["comparison"]["outcome"] == "equal"


def test_a_candidate_that_is_down(serve, upstream):
    with refusing_port() as port:
        sidecar = serve(upstream(), f"http://127.0.0.1:{port}")
        serve_all(sidecar, 50)
        assert wait_for_report(sidecar, 50)["findings"][0]["kind"] == "error"
        upstream(address=("127.0.0.1", port))
    assert_recovers(sidecar)
    assert counts(sidecar.report()) == {"failed": 50, "matched": 1}
    assert len(sidecar.events("candidate_failed")) < 5


def test_a_slow_candidate_does_not_stall_the_client_s_next_request(serve, upstream):
    go_on = threading.Event()
    sidecar = serve(upstream(), upstream(lambda _seen: go_on.wait(60) and reply()))
    serve_all(sidecar, 20)
    go_on.set()
    assert counts(sidecar.report()) == {"matched": 20}


def test_a_hanging_candidate_times_out(serve, upstream):
    candidate = upstream(script=hang)
    sidecar = serve(upstream(), candidate, config='candidate.timeout = "500ms"')
    serve_all(sidecar, 10)
    findings = wait_for_report(sidecar, 10)["findings"]
    assert [(finding["kind"], finding["count"]) for finding in findings] == [("timeout", 10)]
    candidate.script = None
    assert_recovers(sidecar)


@pytest.mark.timeout(600)
def test_a_hanging_candidate_takes_bounded_memory_and_descriptors_and_does_not_hold_up_the_exit(serve, upstream):
    candidate = upstream(script=hang)
    # A binary body takes as much room as text, but no time to redact, so the exit waits for nothing but the candidate.
    primary = upstream(reply(b"\xff\0" * 50_000, "Content-Type: application/octet-stream"))
    sidecar = serve(primary, candidate, config='candidate.timeout = "1h"', fresh=True)
    clock = ProcessClock(sidecar.worker)
    # The worker has a low priority. On a busy machine, the serving process can drop and count 1500 copies before the
    # worker has sent its 64, so the test waits for those first.
    serve_all(sidecar, 64)
    eventually(lambda: candidate.connections >= 64, 60, clock)
    serve_all(sidecar, 2000 - 64)
    wait_for_report(sidecar, 1500, clock)
    assert sidecar.worker.memory_info().rss < 200 * MB
    report = sidecar.report()
    assert candidate.connections == 64
    assert (report["verdict"], report["counts"]["seen"], report["lost"]) == ("inconclusive", 2000, 2000)


@pytest.mark.parametrize(
    ("start", "piece", "why"),
    [
        (reply(None, "Transfer-Encoding: chunked"), b"10000\r\n" + b"x" * 65536 + b"\r\n", "endless"),
        (b"HTTP/1.1 200 OK\r\n", b"X-More: 1\r\n" * 1000, "bad_reply"),
        (b"", b"HTTP/1.1 100 Continue\r\n\r\n" * 100, "bad_reply"),
    ],
    ids=["body", "head", "interim"],
)
def test_a_candidate_that_sends_without_end(serve, upstream, start, piece, why):
    def flood(peer, _head):
        peer.send(start)
        for _ in range(100_000):
            peer.send(piece)

    candidate = upstream(script=flood)
    sidecar = serve(upstream(), candidate, fresh=True)
    serve_all(sidecar, 20)
    findings = wait_for_report(sidecar, 20)["findings"]
    assert [(finding["transition"], finding["count"]) for finding in findings] == [(why, 20)]
    assert sidecar.worker.memory_info().rss < 150 * MB
    candidate.script = None
    assert_recovers(sidecar)


def test_a_stopped_worker(serve, upstream):
    sidecar = serve(upstream(reply(BODY)), upstream(reply(BODY)), fresh=True)
    sidecar.worker.suspend()
    serve_all(sidecar, 2000)
    assert sidecar.serving.memory_info().rss < 100 * MB
    assert counts(wait_for_report(sidecar, 1500))["dropped.overload"] >= 1500
    sidecar.worker.resume()
    wait_for_report(sidecar, 2000)
    assert_recovers(sidecar)
    report = sidecar.report()
    assert (report["verdict"], report["counts"]["seen"], report["counts"]["failed"]) == ("inconclusive", 2001, 0)


def test_the_candidate_is_not_blamed_for_the_time_that_the_worker_was_stopped(serve, upstream):
    go_on = threading.Event()
    candidate = upstream(lambda _seen: go_on.wait(10) and reply())
    sidecar = serve(upstream(), candidate, config='candidate.timeout = "1s"')
    serve_all(sidecar, 1)
    eventually(lambda: candidate.requests)
    sidecar.worker.suspend()
    threading.Event().wait(1.5)
    go_on.set()
    assert counts(sidecar.report()) == {"matched": 1}


def test_a_killed_worker(serve, upstream):
    sidecar = serve(upstream(reply(BODY)), upstream(reply(BODY)))
    serve_all(sidecar, 5)
    wait_for_report(sidecar, 5)
    worker = sidecar.worker
    worker.suspend()
    serve_all(sidecar, 40)
    worker.kill()
    serve_all(sidecar, 40)
    eventually(lambda: len(sidecar.events("recording")) == 2)
    assert_recovers(sidecar)
    result = counts(sidecar.report())
    assert (result["matched"] + result["dropped.worker_lost"], len(result)) == (86, 2)
    assert 30 <= result["dropped.worker_lost"] <= 80


@pytest.mark.slow
def test_a_worker_that_stays_stopped_is_replaced(serve, upstream):
    sidecar = serve(upstream(), upstream())
    sidecar.worker.suspend()
    serve_all(sidecar, 5)
    eventually(lambda: len(sidecar.events("recording")) == 2, 60)
    assert_recovers(sidecar)
    assert counts(sidecar.report()) == {"dropped.worker_lost": 5, "matched": 1}


def test_a_killed_serving_process_is_replaced_behind_the_same_socket(serve, upstream):
    sidecar = serve(upstream(), upstream())
    serving = sidecar.serving
    serving.kill()
    eventually(lambda: not serving.is_running())
    assert_recovers(sidecar)


def test_no_child_outlives_the_supervisor(serve, upstream):
    sidecar = serve(upstream())
    children = [sidecar.serving, sidecar.worker]
    serve_all(sidecar, 3)
    sidecar.process.kill()

    def is_gone(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(lambda: all(map(is_gone, children)))
    assert len(sidecar.records()) == 3


def test_a_disk_that_takes_half_a_record(serve, upstream):
    sidecar = serve(upstream(reply(BODY)), upstream(reply(BODY)))
    limits = sidecar.worker.rlimit(resource.RLIMIT_FSIZE)
    sidecar.worker.rlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    serve_all(sidecar, 20)
    assert counts(wait_for_report(sidecar, 20)) == {"dropped.disk": 20}
    sidecar.worker.rlimit(resource.RLIMIT_FSIZE, limits)
    assert_recovers(sidecar)
    assert counts(sidecar.report()) == {"dropped.disk": 20, "matched": 1}
    assert len(list(sidecar.capture.glob("*.jsonl"))) == 1


def test_a_full_disk(serve, upstream, tmp_path, cleanup):
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    cleanup.callback(subprocess.run, ["umount", "--lazy", tmp_path], check=True)
    (tmp_path / "filler").write_bytes(b"x" * MB)
    sidecar = serve(upstream(), upstream(), *ADMIN, config="gate.min_compared = 1", capture=tmp_path / "capture")
    serve_all(sidecar, 1)
    eventually(lambda: sidecar.events("records_dropped") and sidecar.events("manifest_not_written"))
    assert (sidecar.admin.gate(1)["verdict"], sidecar.admin.status("/readyz")) == ("pass", 200)
    (tmp_path / "filler").unlink()
    assert_recovers(sidecar)
    assert counts(sidecar.report()) == {"dropped.disk": 1, "matched": 1}


def test_a_capture_folder_that_is_removed_is_made_again(serve, upstream):
    sidecar = serve(upstream(), upstream())
    serve_all(sidecar, 1)
    eventually(sidecar.records)
    shutil.rmtree(sidecar.capture)
    assert_recovers(sidecar)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_every_process_finishes_what_is_in_flight_and_flushes(serve, upstream, number):
    go_on = threading.Event()
    primary = upstream(lambda seen: (seen.target == "/" or go_on.wait(10)) and reply())
    sidecar = serve(primary, upstream())
    with sidecar.connect() as idle, sidecar.connect() as busy:
        idle.ask(request())
        busy.send(request("GET /slow"))
        eventually(lambda: len(primary.requests) == 2)
        for process in (sidecar.worker, sidecar.serving, sidecar.process):
            process.send_signal(number)
        assert idle.is_closed()
        go_on.set()
        assert (busy.reply().get("connection"), busy.is_closed()) == ("close", True)
    assert counts(sidecar.report()) == {"matched": 2}


@pytest.mark.slow  # ten seconds of work at a low priority, which other tests would starve
def test_sigterm_waits_for_a_worker_that_is_behind(serve, upstream):
    sidecar = serve(upstream(reply([{"email": f"user{number}@mail.test"} for number in range(200)])))
    sidecar.worker.suspend()
    serve_all(sidecar, 1500)
    assert counts(sidecar.report()) == {"skipped.no_candidate": 1500}


def test_what_a_killed_worker_had_just_written_is_not_counted_as_lost(serve, upstream, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(DIE_AFTER_WRITING)
    sidecar = serve(upstream(), env={"PYTHONPATH": str(tmp_path)})
    serve_all(sidecar, 20)
    eventually(lambda: sidecar.events("child_died"))
    report = sidecar.report()
    assert (report["counts"]["seen"], report["counts"]["skipped"] > 0) == (20, True)


def test_the_drain_has_a_deadline(serve, upstream):
    primary = upstream(script=hang)
    sidecar = serve(primary, config='proxy.drain_timeout = "300ms"')
    with sidecar.connect() as client:
        client.send(request())
        eventually(lambda: primary.requests)
        sidecar.stop()
    assert sidecar.records()[0]["error"] == "shutdown"
