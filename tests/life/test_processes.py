import contextlib
import os
import threading

import psutil
import pytest

from tests.support.admin import ADMIN
from tests.support.http import reply, request
from tests.support.sidecar import counts
from tests.support.upstream import hang
from tests.support.waiting import eventually

pytestmark = pytest.mark.long


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_several_processes_serve_and_the_candidate_gets_their_writes_in_order(serve, upstream, cleanup):
    candidate = upstream()
    sidecar = serve(upstream(), candidate, "--allow-writes", "*", config="proxy.processes = 2")
    eventually(lambda: len(sidecar.events("listening")) == 2)
    processes = [psutil.Process(event["pid"]) for event in sidecar.events("listening")]
    clients = []
    for suspended in processes:  # so that each process has one of the clients
        suspended.suspend()
        eventually(lambda suspended=suspended: suspended.status() == psutil.STATUS_STOPPED)
        clients.append(cleanup.enter_context(sidecar.connect()))
        clients[-1].ask(request())
        suspended.resume()
    eventually(lambda: len(candidate.requests) == 2)
    lines = [f"PUT /steps/{number}" for number in range(200)]
    for number, line in enumerate(lines):
        assert clients[number % 2].ask(request(line, body=b"x")).status == 200
    assert counts(sidecar.report()) == {"matched": 202}
    assert candidate.lines[2:] == lines


def test_sigterm_is_unready_at_once_and_accepts_through_the_delay(serve, upstream):
    proceed = threading.Event()

    def answer(received):
        if received.target == "/slow":
            proceed.wait(20)
        return reply()

    primary = upstream(answer)
    sidecar = serve(primary, None, *ADMIN, config='proxy.drain_delay = "2s"')
    with sidecar.connect() as busy:
        busy.send(request("GET /slow"))
        eventually(lambda: primary.requests)
        sidecar.process.terminate()
        eventually(lambda: sidecar.admin.status("/readyz") == 503)
        with sidecar.connect() as late:
            assert late.ask(request()).status == 200
            assert late.is_closed()
        assert sidecar.admin.status("/healthz") == 200
        proceed.set()
        assert busy.reply().status == 200
    assert counts(sidecar.report()) == {"skipped.no_candidate": 2}


@pytest.mark.slow
def test_even_children_that_are_stopped_or_busy_do_not_outlive_the_supervisor(serve, upstream):
    primary = upstream(script=hang)
    sidecar = serve(primary, None, *ADMIN, config='proxy.drain_timeout = "5m"')
    children = psutil.Process(sidecar.process.pid).children()
    with sidecar.connect() as client:
        client.send(request())
        eventually(lambda: primary.requests)
        for child in children:
            child.suspend()
        sidecar.process.kill()
        eventually(lambda: all(map(is_gone, children)), 10)
    assert len(children) == 3


def has_in_memory(process, text):
    """Searches all of the process's writable memory."""
    with open(f"/proc/{process.pid}/mem", "rb") as memory:
        for mapping in process.memory_maps(grouped=False):
            if mapping.perms.startswith("rw"):
                start, end = (int(address, 16) for address in mapping.addr.split("-"))
                with contextlib.suppress(OSError):  # it has been unmapped since
                    memory.seek(start)
                    if text in memory.read(end - start):
                        return True
    return False


def test_the_key_is_in_neither_the_forked_serving_process_nor_its_replacement(serve, upstream, tmp_path):
    key = os.urandom(32).hex().encode()
    (tmp_path / "key").write_bytes(key)
    sidecar = serve(upstream(), None, "--key-file", tmp_path / "key", fresh=True)
    assert has_in_memory(sidecar.worker, key)
    assert sidecar.serving.cmdline() == sidecar.serving.parent().cmdline()
    assert not has_in_memory(sidecar.serving, key)
    sidecar.serving.kill()
    eventually(lambda: len(sidecar.events("listening")) == 2)
    assert sidecar.ask(request()).status == 200
    assert not has_in_memory(sidecar.serving, key)


def test_each_child_has_a_name_and_no_idle_fork_is_left(serve, upstream):
    sidecar = serve(upstream())
    names = [child.name() for child in psutil.Process(sidecar.process.pid).children()]
    assert sorted(names) == ["mirror-proxy", "mirror-worker"]
