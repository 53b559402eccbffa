"""Runs the proxies in turn, several times, and prints the medians as tables."""

import argparse
import contextlib
import os
import shutil
import statistics
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from bench.proxy import peers
from bench.proxy.peers import MIRROR, NGINX_MIRROR, TRAEFIK
from bench.proxy.rig import Figures, Rig, start_up
from bench.proxy.services import KINDS

_KEPT_UP = 0.05  # seconds of CPU, for each second of load, that may be left when the load ends


def _medians(runs: Mapping[str, Callable[[], Figures]], rounds: int) -> dict[str, Figures]:
    results = [{name: run() for name, run in runs.items()} for _ in range(rounds)]
    return {
        name: {key: statistics.median(each[name][key] for each in results) for key in results[0][name]} for name in runs
    }


def _table(head: str, rows: Iterable[Iterable[str]]) -> None:
    print(f"\n| {head} |\n" + "|---" * (head.count("|") + 1) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def _ratio(results: Mapping[str, Figures], name: str, key: str, unit: str = "") -> str:
    return f"{results[name][key]:,.0f}{unit} ({results[name][key] / results[NGINX_MIRROR][key]:.2f}×)"


def _share(figures: Figures) -> str:
    return f"{min(max(figures['compared'], 0), 1):.0%}" if "compared" in figures else ""


def _beside(rig: Rig, proxies: Mapping[str, Callable], rate: float, rounds: int) -> dict[str, Figures]:
    return _medians({name: partial(rig.measure, start, rate) for name, start in proxies.items()}, rounds)


def _highest_rate(rig: Rig, cpu: float, seconds: int, start: Callable = peers.mirror) -> float:
    """Down from a little over what its CPU time allows, until 99% are compared and no backlog builds up."""
    rate = 1.3e6 / cpu
    for _ in range(15):
        figures = rig.measure(start, rate)
        if figures["compared"] >= 0.99 and figures["backlog"] < _KEPT_UP * seconds:
            return figures["rate"]
        rate = 0.85 * min(rate, figures["rate"])
    return 0


def peers_table(rig: Rig, rounds: int, _seconds: int) -> None:
    full, paced = (_beside(rig, peers.installed(), rate, rounds) for rate in (0, rig.traffic.rate))
    rows = (
        (
            name,
            _ratio(full, name, "rate"),
            _share(full[name]),
            f"{each['rate']:,.0f}",
            _ratio(paced, name, "cpu", " µs"),
            _share(each),
            f"{each['mb']:.0f} MB",
        )
        for name, each in paced.items()
    )
    _table(" | saturated: requests/s | compared | paced: requests/s | CPU per request | compared | memory (PSS)", rows)
    own = paced[MIRROR]
    print("\nOf ours: serving {serving:.0f} µs, the worker {worker:.0f} µs, the rest {main:.0f} µs.".format_map(own))


def latency_table(rig: Rig, rounds: int, _seconds: int) -> None:
    rate, proxies = rig.traffic.rate, peers.installed()
    runs = {name: partial(rig.measure, start, rate, True) for name, start in proxies.items()}
    for name, fault in (("the candidate hangs", "candidate"), ("the worker is stopped", "worker")):
        runs[f"{MIRROR}, {name}"] = partial(rig.measure, peers.mirror, rate, True, fault)
    results = _medians({"": partial(rig.direct, rate)} | runs, rounds)
    direct = results.pop("")
    for each in results.values():
        each |= {f"added {key}": each[key] - direct[key] for key in ("p50", "p99")}
    rows = (
        (
            name,
            _ratio(results, name, "added p50", " µs"),
            f"{each['added p99']:,.0f} µs",
            f"{each['p99'] / results[MIRROR]['p99']:.2f}×",
        )
        for name, each in results.items()
    )
    _table(" | added p50 | added p99 | p99, over ours when healthy", rows)


def traffic_table(_rig: Rig, rounds: int, seconds: int) -> None:
    proxies = {name: start for name, start in peers.installed().items() if name in (NGINX_MIRROR, TRAEFIK, MIRROR)}

    def row(traffic) -> tuple[str, ...]:
        with contextlib.ExitStack() as stack:
            rig = Rig(traffic, seconds, stack)
            full = _beside(rig, {name: proxies[name] for name in (NGINX_MIRROR, MIRROR)}, 0, rounds)
            paced = _beside(rig, proxies, traffic.rate, rounds)
            highest = _highest_rate(rig, paced[MIRROR]["cpu"], seconds)
        other = _ratio(paced, TRAEFIK, "cpu", " µs") if TRAEFIK in paced else ""
        own = _ratio(paced, MIRROR, "cpu", " µs"), _share(paced[MIRROR]), f"{paced[MIRROR]['mb']:.0f} MB"
        return traffic.name, _ratio(full, MIRROR, "rate"), f"{traffic.rate:,}", other, *own, f"{highest:,.0f}"

    _table(
        "traffic | saturated | paced at | Traefik's CPU | our CPU | compared | memory | highest rate at 99%",
        map(row, KINDS),
    )


def sampling_table(rig: Rig, rounds: int, seconds: int) -> None:
    proxies = {f"{share:.0%}": partial(peers.mirror, sample=share) for share in (1, 0.1, 0.01)}
    paced = _beside(rig, proxies, rig.traffic.rate / 2, rounds)
    # At higher rates batches are larger and cheaper, so the search starts well above what this CPU time allows.
    highest = {name: _highest_rate(rig, paced[name]["cpu"] / 2, seconds, start) for name, start in proxies.items()}
    rows = (
        (
            name,
            f"{each['worker']:,.0f} µs ({each['worker'] / paced['100%']['worker']:.2f}×)",
            f"{highest[name]:,.0f} ({highest[name] / highest['100%']:.1f}×)",
        )
        for name, each in paced.items()
    )
    _table("both samples | the worker's CPU per request | highest rate with 99% not lost", rows)


def commands_table(rig: Rig, rounds: int, _seconds: int) -> None:
    results = _medians(
        {"replay": partial(rig.measure, peers.mirror, 2 * rig.traffic.rate, replays=True), "start": start_up}, rounds
    )
    rows = [
        (f"replay against the {name}", f"{results['replay'][key]:,.0f} compared per CPU second")
        for name, key in (("recording", "recorded"), ("baseline", "baseline"))
    ]
    rows += [
        (name, f"{results['start'][key]:.2f} s")
        for name, key in (("`mirror --help`", "help"), ("`serve`, to its first reply", "serve"))
    ]
    _table("command | measured", rows)


def main() -> None:
    tables = {
        "peers": peers_table,
        "latency": latency_table,
        "traffic": traffic_table,
        "sampling": sampling_table,
        "commands": commands_table,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--table", action="append", choices=tables, help="(default: all)")
    arguments = parser.parse_args()
    os.environ["PATH"] += ":/usr/sbin"
    if len(os.sched_getaffinity(0)) < 2 or not all(map(shutil.which, ("nginx", "wrk", "taskset", "curl"))):
        raise SystemExit("This needs two cores, and: apt-get install nginx-light wrk curl")
    with contextlib.ExitStack() as stack:
        rig = Rig(KINDS[0], arguments.seconds, stack)
        for name in arguments.table or tables:
            tables[name](rig, arguments.rounds, arguments.seconds)


if __name__ == "__main__":
    main()
