"""Prints the CPU time to redact one exchange: without plans, with them, with a user's pattern, and in a replay."""

import argparse
import cProfile
import gc
import pstats
import time
from collections.abc import Callable
from itertools import count

from bench.sealing.traffic import TRAFFIC, Exchange
from redact import Key, Policy, Redactor, Request, Response, Rule

_ROUND_BYTES = 200_000  # of replies
_MIN_BYTES = 500  # that a reply counts for
_WARM_UP_ROUNDS = 3
_KEY = Key(b"k" * 32)

_Job = Callable[[Request, Response], object]


def _jobs() -> dict[str, _Job]:
    plain = Redactor(_KEY)
    plain._compiler.for_request("GET", []).has_shortcuts = False
    replaying = Redactor(_KEY)
    return {
        "no plans": plain.exchange,
        "plans": Redactor(_KEY).exchange,
        "pattern": Redactor(_KEY, Policy(rules=[Rule(patterns=[r"\bEMP-\d{6}\b"])])).exchange,
        "replay": lambda request, reply: replaying.replies(request, [reply]),
    }


def _least_time(make: Callable[[int], Exchange], job: _Job, rounds: int, profile: cProfile.Profile | None) -> float:
    """Returns the seconds for one exchange. No exchange comes twice."""
    numbers = count(1)
    size = max(2, _ROUND_BYTES // max(len(make(0)[1].document.raw), _MIN_BYTES))
    times = []
    for turn in range(-_WARM_UP_ROUNDS, rounds):
        exchanges = [make(next(numbers)) for _ in range(size)]
        if profile and turn >= 0:
            profile.enable()
        began = time.process_time()
        while exchanges:
            job(*exchanges.pop())
        times.append(time.process_time() - began)
        if profile:
            profile.disable()
    return min(times[_WARM_UP_ROUNDS:]) / size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traffic", nargs="+", choices=TRAFFIC, default=list(TRAFFIC), metavar="NAME")
    parser.add_argument("--jobs", nargs="+", choices=list(_jobs()), default=list(_jobs()), metavar="NAME")
    parser.add_argument("--rounds", type=int, default=5, help="each figure is the least of these")
    parser.add_argument("--profile", metavar="ORDER", help="print a profile in this order, such as tottime")
    arguments = parser.parse_args()
    profile = cProfile.Profile() if arguments.profile else None
    gc.freeze()
    gc.set_threshold(20_000)  # as in the worker
    print(f"{'CPU µs':12}", *(f"{job:>9}" for job in arguments.jobs))
    for name in arguments.traffic:
        jobs = _jobs()
        times = [_least_time(TRAFFIC[name], jobs[job], arguments.rounds, profile) for job in arguments.jobs]
        print(f"{name:12}", *(f"{seconds * 1e6:9.0f}" for seconds in times), flush=True)
    if profile:
        pstats.Stats(profile).strip_dirs().sort_stats(arguments.profile).print_stats(60)


if __name__ == "__main__":
    main()
