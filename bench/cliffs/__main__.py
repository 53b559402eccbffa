"""Times every phase on wide objects, long arrays and deep pages, equal and differing, at one and ten times the size.

Growth is the time at the full size over that at a tenth: about 10 is linear. The ratio is differing over equal.
Stall is the longest turn of the event loop, with heavy work in forks as in `serve`.
"""

import argparse
import cProfile
import gc
import pstats

from bench.cliffs.bodies import SHAPES, Shape
from bench.cliffs.phases import PHASES, Timing, time_exchange
from bench.cliffs.stalls import PLACES, longest_stall

_WARM_UP_SIZE = 3000  # bytes
_COLUMNS = ("Body", "Replies", *PHASES, "total", "Growth", "Ratio", "Stall", "Verdict")


def _least(shape: Shape, expected: bytes, actual: bytes, rounds: int) -> Timing:
    return min((time_exchange(shape, expected, actual) for _ in range(rounds)), key=lambda timing: timing.total)


def _print_row(name: str, *cells: str) -> None:
    print(f"{name:18}", *(f"{cell:>9}" for cell in cells), flush=True)


def _measure(shape: Shape, size: int, rounds: int, place: str, encoding: str) -> None:
    time_exchange(shape, *shape.bodies(_WARM_UP_SIZE))
    small, large = shape.bodies(size // 10), shape.bodies(size)
    totals = []
    for version, replies in enumerate(("equal", "differing")):
        tenth = _least(shape, small[0], small[version], rounds)
        whole = _least(shape, large[0], large[version], rounds)
        totals.append(whole.total)
        times = [f"{1000 * seconds:.0f}" for seconds in (*(whole.phases[name] for name in PHASES), whole.total)]
        ratios = f"{whole.total / tenth.total:.1f}", f"{whole.total / totals[0]:.1f}"
        stall = min(longest_stall(shape, (large[0], large[version]), place, encoding) for _ in range(rounds))
        _print_row(shape.name, replies, *times, *ratios, f"{1000 * stall:.0f}", whole.verdict)


def _profile(shape: Shape, size: int, is_equal: bool) -> None:
    time_exchange(shape, *shape.bodies(_WARM_UP_SIZE))
    expected, actual = shape.bodies(size)
    with cProfile.Profile() as profile:
        time_exchange(shape, expected, expected if is_equal else actual)
    pstats.Stats(profile).strip_dirs().sort_stats("cumtime").print_stats(45)


def main() -> None:
    shapes = {shape.name: shape for shape in SHAPES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bodies", nargs="+", choices=shapes, default=list(shapes), metavar="NAME")
    parser.add_argument("--size", type=int, default=800, help="of a body, in KB")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the least of these")
    parser.add_argument("--place", choices=PLACES, default="reply", help="of the body, for the stall")
    parser.add_argument("--encoding", choices=("gzip", "br", "zstd"), default="", help="of the body, for the stall")
    parser.add_argument("--profile", choices=("equal", "differing"), help="print a profile in place of the times")
    arguments = parser.parse_args()
    gc.freeze()
    gc.set_threshold(20_000)  # as in the worker
    if not arguments.profile:
        print(f"CPU ms for one exchange of {arguments.size} KB")
        _print_row(*_COLUMNS)
    for name in arguments.bodies:
        if arguments.profile:
            _profile(shapes[name], 1000 * arguments.size, arguments.profile == "equal")
        else:
            _measure(shapes[name], 1000 * arguments.size, arguments.rounds, arguments.place, arguments.encoding)


if __name__ == "__main__":
    main()
