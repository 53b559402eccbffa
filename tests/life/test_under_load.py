"""Tests reloads, restarts and kills under wrk, which counts every broken connection and every error status."""

import contextlib
import re
import signal
import socket
import subprocess
import time

import psutil
import pytest

from bench import servers
from bench.proxy import services
from tests.support.activation import activated
from tests.support.admin import ADMIN
from tests.support.http import request
from tests.support.sidecar import mirror_json
from tests.support.waiting import ProcessClock, eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]  # on a busy machine, the worker gets little of a core


@pytest.fixture
def service(tmp_path, cleanup):
    def start():
        port = servers.free_port()
        cleanup.enter_context(services.service(tmp_path, port, min(psutil.Process().cpu_affinity())))
        return f"http://127.0.0.1:{port}"

    return start


@contextlib.contextmanager
def load(url, *headers):
    """Runs wrk against the URL. Yields a list, to which the number of requests is added at the end."""
    command = ["wrk", "-t1", "-c16", "-d900s", "--timeout", "20s", *(f"-H{header}" for header in headers), url]
    sent = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        try:
            yield sent
        finally:
            wrk.send_signal(signal.SIGINT)
        output = wrk.communicate(timeout=30)[0]
    assert not re.search("Socket errors|Non-2xx", output), output
    sent.append(int(re.search(r"(\d+) requests in", output)[1]))
    assert sent[0] > 1000


@pytest.mark.parametrize("processes", [1, 2])
def test_reloads_lose_no_request_and_no_count(serve, service, processes):
    # With a short queue, the worker has little left to do at the end, and more copies are dropped and must be counted.
    proxy = f'proxy.processes = {processes}\nproxy.queue_limit = "3MiB"\n'
    sidecar = serve(service(), None, *ADMIN, config=proxy)
    candidate = service()
    attached = f'[candidate]\nurl = "{candidate}"\n'
    clock = ProcessClock(sidecar.worker)
    with load(sidecar.url) as sent:
        for config in [attached, attached + "sample = 0.5", "not toml", attached + 'label = "b"', ""] * 2:
            sidecar.reload(proxy + config)
            clock.sleep(0.3)
    metric = sidecar.admin.metric
    eventually(lambda: sent[0] <= metric("requests_total") == metric("exchanges_total"), 60, clock)
    served = metric("requests_total")
    report = sidecar.report()
    assert (report["counts"]["seen"], report["counts"]["failed"], report["counts"]["matched"] > 0) == (served, 0, True)


@pytest.mark.parametrize("headers", [[], ["Connection: close"]], ids=["kept", "closed"])
def test_restarts_behind_an_inherited_socket_lose_no_request(serve, service, cleanup, tmp_path, headers):
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1024))
    primary = service()
    candidate = service()
    sidecar = serve(primary, candidate, capture=tmp_path / "capture", **activated(proxy=listener))
    with load(sidecar.url, *headers) as sent:
        for _ in range(3):
            time.sleep(1.5)
            sidecar.stop()
            sidecar = serve(primary, candidate, capture=tmp_path / "capture", **activated(proxy=listener))
        time.sleep(1)
    assert 0 <= sidecar.report()["counts"]["seen"] - sent[0] <= 16


def test_killing_everything_loses_at_most_the_last_second_and_the_capture_opens(serve, service):
    sidecar = serve(service(), service(), *ADMIN)
    clock = ProcessClock(sidecar.worker)
    ended = []
    everything = [psutil.Process(sidecar.process.pid), *psutil.Process(sidecar.process.pid).children()]
    with sidecar.connect() as client:
        for number in range(1000):
            client.ask(request(f"GET /orders/{number}"))
            ended.append(clock())
            clock.sleep(0.003)
    for process in everything:
        process.kill()
    psutil.wait_procs(everything[1:], 5)
    kept = {record["request"]["target"] for record in sidecar.records()}
    assert kept >= {f"/orders/{number}" for number, moment in enumerate(ended) if moment < ended[-1] - 1}
    assert mirror_json("report", sidecar.capture)["counts"]["matched"] == len(kept) > 500
