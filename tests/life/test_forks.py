"""Work in a fork keeps to its limits, holds nothing of its parent's open, and does not outlive it."""

import asyncio
import contextlib
import os
import socket
import time

import psutil
import pytest
import uvloop

from mirror import crash
from mirror.process import fork_pool
from mirror.process.fork import OverLimit
from mirror.process.fork_pool import ForkPool, Limits
from redact import Request
from tests.support.http import reply, request
from tests.support.records import captured, write_capture
from tests.support.sidecar import counts, mirror_json
from tests.support.waiting import eventually


def run(work, **limits):
    return with_pool(lambda pool: pool.run(work), **limits)


def with_pool(use, **limits):
    with contextlib.closing(ForkPool(Limits(**limits))) as pool:
        return uvloop.run(use(pool))


def pid_and(argument):
    return os.getpid(), argument


def spin():
    while True:
        pass


def test_a_large_result_comes_back_and_the_process_is_gone():
    pid, data = run(lambda: (os.getpid(), b"x" * 300_000))
    assert len(data) == 300_000
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize(
    ("work", "limits", "name"),
    [
        (lambda: bytearray(200_000_000), {"memory": 20_000_000}, "memory"),
        (lambda: time.sleep(60), {"seconds": 0.02}, "time"),
        (spin, {"cpu_seconds": 0.01}, "time"),
    ],
)
def test_work_past_a_limit_is_given_up(work, limits, name):
    with pytest.raises(OverLimit, match=name):
        run(work, **limits)


def test_an_error_comes_back_without_its_message():
    with pytest.raises(crash.ChildError) as raised:
        run(lambda: int("ann@mail.test"))
    assert crash.describe(raised.value)["error"] == "ValueError"
    assert "ann@" not in repr(raised.value)


def test_a_fork_does_not_hold_its_parent_s_sockets_open():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert run(lambda: os.path.samestat(os.fstat(theirs.fileno()), os.stat(os.devnull)))


@pytest.mark.parametrize(("cores", "spare", "has_started"), [(2, 2**32, True), (1, 2**32, False), (2, 2**29, False)])
def test_work_starts_beside_other_work_only_with_a_core_and_memory_to_spare(cores, spare, has_started, monkeypatch):
    monkeypatch.setattr(fork_pool, "usable_cores", lambda: cores)
    monkeypatch.setattr(fork_pool, "spare_memory", lambda _group, promised: spare - promised)

    async def main(pool):
        first = asyncio.create_task(pool.run(lambda: time.sleep(60)))
        [second] = await asyncio.gather(pool.run(lambda: True), return_exceptions=True)
        first.cancel()
        await asyncio.wait([first])
        return second

    result = with_pool(main, wait=0.01)
    assert result is True if has_started else str(result) == "queue"


def test_a_process_is_used_again_for_its_function_and_ends_when_idle():
    async def main(pool):
        pid, _ = await pool.apply(pid_and, b"")
        assert await pool.apply(pid_and, b"x" * 500_000) == (pid, b"x" * 500_000)
        async with asyncio.timeout(20):
            while psutil.pid_exists(pid):  # noqa: ASYNC110  nothing signals its end
                await asyncio.sleep(0.005)

    with_pool(main, idle=0.01)


def test_an_idle_process_makes_way_for_other_work(monkeypatch):
    monkeypatch.setattr(fork_pool, "usable_cores", lambda: 1)

    async def main(pool):
        pid, _ = await pool.apply(pid_and, None)
        return await pool.run(lambda: psutil.pid_exists(pid))

    assert with_pool(main, idle=600, wait=20) is False


@pytest.mark.long
def test_a_stalled_fork_holds_nothing_up_and_dies_with_the_worker(serve, upstream):
    large = reply([{"email": f"user{number}@mail.test"} for number in range(25_000)])
    servers = [upstream(lambda received: large if received.target == "/large" else reply()) for _ in range(2)]
    sidecar = serve(*servers)
    worker = sidecar.worker
    assert sidecar.ask(request("GET /large")).status == 200
    [fork] = eventually(worker.children)
    eventually(lambda: fork.cpu_times().user > 0.05)  # By then it has asked to die with its parent.
    fork.suspend()
    assert sidecar.ask(request("GET /small")).status == 200
    assert [record["request"]["target"] for record in eventually(sidecar.records)] == ["/small"]
    worker.kill()
    eventually(lambda: not fork.is_running() or fork.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.long
def test_a_replay_compares_large_replies_in_forks(upstream, tmp_path):
    def body(price):
        return {"items": [{"id": number, "price": price} for number in range(12_000)]}

    records = [captured(Request("GET", f"/list/{name}"), body(1)) for name in ("same", "other")]
    candidate = upstream(lambda received: reply(body(1 if received.target == "/list/same" else 2)))
    report = mirror_json("replay", *write_capture(tmp_path, records), "--candidate", candidate.url)
    assert (counts(report), report["verdict"]) == ({"matched": 1, "changed": 1}, "fail")


@pytest.mark.long
def test_a_replay_s_budget_ends_a_fork_that_never_would(upstream, tmp_path):
    patch = "import mirror.pipeline.conclusion as c, time\nc.Conclusion._finish = lambda *_: time.sleep(600)"
    (tmp_path / "sitecustomize.py").write_text(patch)
    records = [captured(Request("GET", "/large"), {"sizes": [1] * 100_000}), captured(Request("GET", "/small"), {})]
    arguments = (*write_capture(tmp_path, records), "--candidate", upstream(reply({})).url, "--budget", "6s")
    report = mirror_json("replay", *arguments, env={"PYTHONPATH": str(tmp_path)})
    assert (counts(report), report["replay"]["stopped"]) == ({"matched": 1, "skipped.budget": 1}, "budget")
