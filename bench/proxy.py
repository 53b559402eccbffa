"""`mirror serve` beside nginx, with and without its `mirror`. Needs Linux, two cores, nginx and wrk."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from bench import servers

PROXIES = {
    "nginx, no mirror": (servers.nginx, False),
    "nginx `mirror`": (servers.nginx, True),
    "`mirror serve`": (servers.mirror, True),
}
REFERENCE = "nginx `mirror`"
CONNECTIONS = 32
LOADS = {"saturated": 0, "paced": 31}  # each connection's mean pause in milliseconds: about 1,000 requests a second


def measure(name: str, pause: int, seconds: int, cores: list[int], primary: int, candidate: int) -> dict[str, float]:
    start, mirrors = PROXIES[name]
    port = servers.free_port()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        with start(folder, port, cores[1], primary, candidate if mirrors else None) as proxy:
            processes = [proxy, *proxy.children()]
            before = _cpu(processes)
            script = Path(__file__).with_name("requests.lua")
            wrk = ["taskset", "-c", cores[0], "wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "-s", script]
            output = _output(*wrk, f"http://127.0.0.1:{port}", "--", pause)
            time.sleep(0.5)  # for the copies that are under way
            cpu, memory = _cpu(processes) - before, sum(process.memory_full_info().pss for process in processes)
        load = json.loads(output.splitlines()[-1])
        if load["errors"]:
            raise SystemExit(f"{name}: clients saw {load['errors']} errors")
        result = {"rate": load["requests"] / load["seconds"], "cpu": cpu / load["requests"] * 1e6, "mb": memory / 1e6}
        if start is servers.mirror:
            report = _output(sys.executable, "-m", "mirror", "report", folder / "capture", "--format", "json")
            counts = json.loads(report)["counts"]
            result["compared"] = counts["matched"] / counts["seen"]
        return result | {"p50": load["p50"], "p99": load["p99"]}


def _cpu(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _output(*command: object) -> str:
    return subprocess.run([*map(str, command)], stdout=subprocess.PIPE, text=True, timeout=600).stdout


def show(load: str, runs: dict[str, list[dict[str, float]]]) -> None:
    medians = {
        name: {key: statistics.median(run[key] for run in each) for key in each[0]} for name, each in runs.items()
    }
    print(f"\n| {load} | requests/s | CPU per request | p50 | p99 | memory (PSS) | compared and captured |")
    print("|---" * 7 + "|")
    for name, row in medians.items():
        rate, cpu = (row[key] / medians[REFERENCE][key] for key in ("rate", "cpu"))
        compared = f"{row['compared']:.0%}" if "compared" in row else "none"
        print(
            f"| {name} | {row['rate']:,.0f} ({rate:.2f}×) | {row['cpu']:.0f} µs ({cpu:.2f}×) "
            f"| {row['p50']:,.0f} µs | {row['p99']:,.0f} µs | {row['mb']:.0f} MB | {compared} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    os.environ["PATH"] += ":/usr/sbin"
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2 or not all(map(shutil.which, ("nginx", "wrk", "taskset"))):
        raise SystemExit("This needs two cores, and: apt-get install nginx-light wrk")
    primary, candidate = servers.free_port(), servers.free_port()
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.service(Path(folder), primary, cores[0]),
        servers.service(Path(folder), candidate, cores[0]),
    ):
        for load, pause in LOADS.items():
            runs: dict[str, list[dict[str, float]]] = {name: [] for name in PROXIES}
            for name in list(PROXIES) * arguments.rounds:
                runs[name].append(measure(name, pause, arguments.seconds, cores, primary, candidate))
            show(load, runs)


if __name__ == "__main__":
    main()
