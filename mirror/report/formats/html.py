"""The report as one page that needs no other file, and runs no script."""

import math
import re
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

import jinja2

from mirror.compare import alignment
from mirror.report.formats import coverage, phrases
from mirror.report.model import REWORDINGS, Example, Finding, Latency, Report

_MAX_PLOTTED = 25  # routes
_PLOT_WIDTH = 600
_WORDS = re.compile(r"\w+(?:\.\d+)?|\s+|.")

Marked = list[tuple[str, bool]]  # pieces of a text, and whether the other side lacks each


class _Axis(NamedTuple):
    """Milliseconds on a logarithmic scale, in whole powers of ten."""

    low: int
    high: int

    def x(self, milliseconds: float) -> float:
        return round((math.log10(milliseconds) - self.low) / (self.high - self.low) * _PLOT_WIDTH, 1)

    def ticks(self) -> Iterator[tuple[float, str]]:
        for power in range(self.low, self.high + 1):
            yield self.x(10.0**power), f"{10.0**power:g} ms" if power < 3 else f"{10 ** (power - 3)} s"


def render(report: Report, template: jinja2.Template | None = None, **more: object) -> str:
    plotted = report.timing.latency[:_MAX_PLOTTED]
    axis = _axis(plotted) if plotted else None
    return (template or _TEMPLATE).render(report=report, plotted=plotted, axis=axis, **more) + "\n"


def extension(source: str) -> jinja2.Template:
    """For a template that extends `page`."""
    return _environment.from_string(source, {"page": _TEMPLATE})


def _axis(rows: list[Latency]) -> _Axis:
    spreads = [side for row in rows for side in (row.expected, row.actual)]
    low = math.floor(math.log10(min(each.p25 for each in spreads)))
    return _Axis(low, max(low + 1, math.ceil(math.log10(max(each.p95 for each in spreads)))))


def _side_by_side(finding: Finding, example: Example) -> list[Marked]:
    texts = ("\n".join(map(phrases.printable, side.split("\n"))) for side in phrases.sides(finding, example, 2))
    words = [_WORDS.findall(text) for text in texts]
    pairs = alignment.in_order(*words)
    sides = []
    for at, own in enumerate(words):
        same = {pair[at] for pair in pairs}
        pieces: Marked = []
        for number, word in enumerate(own):
            if pieces and pieces[-1][1] == (number not in same):
                word = pieces.pop()[0] + word
            pieces.append((word, number not in same))
        sides.append(pieces)
    return sides


def _severity(finding: Finding) -> str:
    return "quiet" if finding.is_accepted or finding.kind in REWORDINGS else "fail"


_environment = jinja2.Environment(
    autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
)
_environment.filters |= {"text": phrases.printable, "cut": phrases.cut, "ms": phrases.milliseconds}
_environment.globals |= {"phrases": phrases, "coverage": coverage, "side_by_side": _side_by_side, "severity": _severity}
_TEMPLATE = _environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
