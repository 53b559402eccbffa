"""Draws the random values and requests from which the applications' traffic is made."""

import random
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode

T = TypeVar("T")
Pairs = list[tuple[str, object]]

DISTINCT = 3100  # requests
TOTAL = 8000
ODD = ("", "0", "-1", "abc", "999999999999999999999", "1.5", "é", "null", " ", "a,b", "%", "it's", "x" * 80)
_AGENTS = ("Mozilla/5.0 (X11; Linux x86_64) Firefox/128.0", "python-requests/2.32", "curl/8.5")


class Visit(NamedTuple):
    method: str
    target: str
    headers: tuple[tuple[str, str], ...]
    body: str = ""


def zipf(rng: random.Random, ranked: Sequence[T], exponent: float = 1.1) -> T:
    return rng.choices(ranked, [rank**-exponent for rank in range(1, len(ranked) + 1)])[0]


def draw_value(rng: random.Random, ranked: Sequence[object]) -> object:
    """Draws one of the `ranked` values, and now and then an odd one."""
    return zipf(rng, ODD) if rng.random() < 0.04 else zipf(rng, ranked)


def make_visit(rng: random.Random, path: str, query: Pairs, headers: Iterable[tuple[str, str]] = ()) -> Visit:
    method = rng.choices(("GET", "HEAD", "OPTIONS"), (96, 3, 1))[0]
    common = (("Host", "data.example.test"), ("User-Agent", zipf(rng, _AGENTS, 2.5)), ("Accept", "*/*"))
    target = f"{path}?{urlencode(query, safe=',*')}" if query else path
    return Visit(method, target, tuple(dict((*common, *headers)).items()))


def traffic(visit: Callable[[random.Random], Visit], seed: str) -> list[Visit]:
    """Draws requests until enough are distinct, adds repeats of them, and shuffles all."""
    rng = random.Random(f"traffic {seed}")
    drawn = []
    seen = set()
    while len(seen) < DISTINCT:
        drawn.append(visit(rng))
        seen.add(drawn[-1])
    drawn += rng.choices(drawn, k=max(0, TOTAL - len(drawn)))
    rng.shuffle(drawn)
    return drawn
