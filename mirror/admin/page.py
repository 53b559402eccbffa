"""The live page: the report's page under the gate's verdict, with the match rate over time. It renews itself."""

import base64
import hashlib
import time
from collections import Counter
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

import msgspec

from mirror.admin.orders import Gate
from mirror.admin.view import View
from mirror.config.settings import Settings
from mirror.reasons import CHOSEN
from mirror.report.formats import html

_BARS = 60
_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800)  # seconds to a bar
_STACKED = ("failed", "changed", "reworded", "matched", "lost")
_SCRIPT = files(__package__).joinpath("live.js").read_text("utf-8")
_POLICY = (
    f"; script-src 'sha256-{base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()}'; connect-src 'self'"
)
_TEMPLATE = html.extension(files(__package__).joinpath("live.html").read_text("utf-8"))


class Bar(NamedTuple):
    clock: str
    counts: dict[str, float]

    @property
    def total(self) -> float:
        return sum(self.counts.values())

    @property
    def rate(self) -> float | None:
        """The share of the compared exchanges that matched."""
        compared = self.total - self.counts["lost"]
        return self.counts["matched"] / compared if compared > 1e-9 else None


def render(view: View, gate: Gate, settings: Settings) -> str:
    now = time.time()
    step = next(each for each in _STEPS if each * _BARS >= now - view.since or each == _STEPS[-1])
    bars = _bars(view, (now // step + 1 - _BARS) * step, step)
    rates = [bar.rate for bar in bars if bar.rate is not None]
    return html.render(
        msgspec.structs.replace(view.report, verdict=gate.verdict, why=gate.why),
        _TEMPLATE,
        candidate=settings.candidate.label or str(settings.candidate.url or ""),
        now=_clock(now),
        since=_clock(view.since),
        bars=bars,
        step=step,
        tallest=max(1, *(bar.total for bar in bars)),
        floor=next(floor for floor in (0.99, 0.9, 0.5, 0) if floor <= min(rates, default=0)),
        script=_SCRIPT,
        policy=_POLICY,
    )


def _bars(view: View, start: float, step: int) -> list[Bar]:
    bars = [Bar(_clock(start + at * step), dict.fromkeys(_STACKED, 0.0)) for at in range(_BARS)]
    for each in view.slices:
        counts = Counter[str]()
        for traits, cohort in each.cohorts.items():
            judged = view.judged.get(traits, "")  # the slice may have grown since the fold
            counts["lost" if judged == "skipped" and traits.reason not in CHOSEN else judged] += cohort.count
        counts["lost"] += sum(count for (_, reason), count in each.unrecorded.items() if reason not in CHOSEN)
        for at, share in _spread((each.first - start) / step, (each.last - start) / step):
            for name in _STACKED:
                bars[at].counts[name] += share * counts[name]
    return bars


def _spread(first: float, last: float) -> Iterator[tuple[int, float]]:
    """The bars that a slice covers, each with its share of it."""
    for at in range(max(0, int(first)), min(_BARS, int(last) + 1) if last >= 0 else 0):
        yield at, (min(last, at + 1) - max(first, at)) / (last - first) if last > first else 1


def _clock(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.gmtime(moment))
