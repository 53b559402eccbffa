"""Takes one measurement of a proxy. wrk and the services run on the first core, and all of the proxy on the second."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from bench import servers
from bench.proxy import peers
from bench.proxy.services import Traffic, service

_CONNECTIONS = 32
_ROLES = {"mirror-proxy": "serving", "mirror-worker": "worker", "mirror-judge": "evaluator"}
_IDLE_CPU = 0.02  # seconds of CPU over two readings, up to which a proxy counts as idle
_MAX_READINGS = 200
Figures = dict[str, float]  # measured values, by their name


class _Services(NamedTuple):
    primary_port: int
    candidate_port: int
    candidate: psutil.Process


class Rig:
    """Measures proxies on one kind of traffic. Each measurement has its own primary and candidate, on new ports."""

    def __init__(self, traffic: Traffic, seconds: int) -> None:
        self.traffic = traffic
        self._seconds = seconds
        self._load_core, self._proxy_core = two_cores()

    def measure_without_proxy(self, rate: float) -> Figures:
        with self._services() as (_, services):
            return self._run_wrk(services.primary_port, rate, self._seconds)

    def measure(self, start: Callable, rate: float, worker_apart: bool = False, pause: str = "") -> Figures:
        """Starts a proxy, warms it up, and measures it at this rate. A rate of 0 saturates it.

        `worker_apart` moves our worker to the first core. `pause` names a process to suspend during the load:
        "candidate" or "worker".
        CPU figures are in microseconds per request: "cpu" is the total, and each role has its own.
        """
        is_ours = getattr(start, "func", start) is peers.mirror  # `start` may be a `partial`
        flags = ("--allow-writes", "*") if is_ours and self.traffic.method != "GET" else ()
        with self._services() as (folder, services):
            port = servers.free_port()
            with start(folder, port, self._proxy_core, services.primary_port, services.candidate_port, *flags) as proxy:
                wait_until_idle(proxy)
                warm_up_requests = self._run_wrk(port, self.traffic.rate / 2, 1)["requests"]
                wait_until_idle(proxy)
                processes = {role_of(process): process for process in (proxy, *proxy.children())}
                if is_ours and worker_apart:
                    for thread in processes["worker"].threads():
                        os.sched_setaffinity(thread.id, [self._load_core])
                before = {role: cpu_seconds(process) for role, process in processes.items()}
                with _paused({"candidate": services.candidate, "worker": processes.get("worker")}.get(pause)):
                    figures = self._run_wrk(port, rate, self._seconds)
                memory = {f"{role} mb": process.memory_full_info().pss / 1e6 for role, process in processes.items()}
                if rate:  # the work that is left belongs to the job
                    wait_until_idle(proxy)
                spent = {
                    role: (cpu_seconds(process) - before[role]) / figures["requests"] * 1e6
                    for role, process in processes.items()
                }
            figures |= spent | memory | {"cpu": sum(spent.values()), "mb": sum(memory.values())}
            if is_ours and not worker_apart:
                compared = _count_compared(folder / "capture") - warm_up_requests
                figures["compared"] = compared / figures["requests"]
        return figures

    @contextlib.contextmanager
    def _services(self) -> Iterator[tuple[Path, _Services]]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            primary_port = servers.free_port()
            with service(folder, primary_port, self._load_core, self.traffic):
                candidate_port = servers.free_port()
                with service(folder, candidate_port, self._load_core, self.traffic, is_candidate=True) as candidate:
                    yield folder, _Services(primary_port, candidate_port, candidate)

    def _run_wrk(self, port: int, rate: float, seconds: int) -> Figures:
        pause_ms = max(1000 * _CONNECTIONS / rate - 1, 0.1) if rate else 0
        command = ["taskset", "-c", self._load_core, "wrk", "-t1", f"-c{_CONNECTIONS}", f"-d{seconds}"]
        command += ["--timeout", "10s", "-s", Path(__file__).with_name("requests.lua"), f"http://127.0.0.1:{port}"]
        pauses = "random" if self.traffic.is_spread_out else "fixed"
        load = json.loads(_output(*command, "--", self.traffic.method, pause_ms, pauses).splitlines()[-1])
        if load["errors"]:
            raise SystemExit(f"clients saw {load['errors']} errors")
        return load | {"rate": load["requests"] / load["seconds"]}


def measure_commands() -> Figures:
    """Returns the seconds that `mirror --help` and `mirror demo` take, and `mirror serve` until its first reply."""
    figures = {}
    for name, argument in (("help", "--help"), ("demo", "demo")):
        began = time.monotonic()
        subprocess.run([sys.executable, "-m", "mirror", argument], stdout=subprocess.DEVNULL, check=True)
        figures[name] = time.monotonic() - began
    core = min(os.sched_getaffinity(0))
    primary = servers.free_port()
    port = servers.free_port()
    with tempfile.TemporaryDirectory() as folder, service(Path(folder), primary, core):
        began = time.monotonic()
        with peers.mirror(Path(folder), port, core, primary, servers.free_port()):
            _output("curl", "--silent", "--noproxy", "*", f"http://127.0.0.1:{port}")
            return figures | {"serve": time.monotonic() - began}


def two_cores() -> list[int]:
    """Returns the core for the load and the services, and the one for the proxy."""
    return sorted(os.sched_getaffinity(0))[:2]


def role_of(process: psutil.Process) -> str:
    return _ROLES.get(process.name(), "supervisor")


def cpu_seconds(process: psutil.Process) -> float:
    """Returns the CPU time of all the process's threads. `schedstat` has it in nanoseconds, not in clock ticks."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat")) / 1e9


def wait_until_idle(proxy: psutil.Process) -> None:
    readings = []
    while len(readings) < _MAX_READINGS and (len(readings) < 3 or readings[-1] - readings[-3] > _IDLE_CPU):
        readings.append(sum(map(cpu_seconds, (proxy, *proxy.children()))))
        time.sleep(0.15)


@contextlib.contextmanager
def _paused(process: psutil.Process | None) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if process:
            process.suspend()
            stack.callback(process.resume)
        yield


def read_report(capture: Path) -> dict:
    return json.loads(_output(sys.executable, "-m", "mirror", "report", capture, "--format", "json"))


def _count_compared(capture: Path) -> int:
    """Counts the compared exchanges in the capture's report. Those sampled out count, as none was lost."""
    report = read_report(capture)
    left_out = report["reasons"]["skipped"].get("sampled_out", 0)
    return left_out + sum(report["counts"][name] for name in ("matched", "reworded", "changed"))


def _output(*command: object) -> str:
    return subprocess.run([*map(str, command)], stdout=subprocess.PIPE, text=True, timeout=600).stdout
