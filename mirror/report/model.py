"""The report, format 1, as `--format json` prints it. report.schema.json says the same to other tools."""

from typing import Any, Literal

from msgspec import Struct

from mirror.capture.manifest import Coverage

Verdict = Literal["pass", "fail", "inconclusive"]

REWORDINGS = frozenset({"wording", "markup"})


class Counts(Struct):
    seen: int = 0
    matched: int = 0
    reworded: int = 0
    changed: int = 0
    failed: int = 0
    skipped: int = 0
    dropped: int = 0

    @property
    def compared(self) -> int:
        return self.matched + self.reworded + self.changed + self.failed


class Example(Struct, omit_defaults=True):
    id: str
    method: str
    target: str
    expected: Any
    actual: Any
    curl: str
    at: str = ""


class Acceptance(Struct):
    count: int  # of the finding's exchanges
    routes: list[str]
    reason: str


class Finding(Struct, omit_defaults=True):
    id: str
    kind: str
    place: str
    transition: str
    routes: list[str]
    count: int
    action: str
    examples: list[Example]
    accepted: Acceptance | None = None
    parts: list["Finding"] = []

    @property
    def is_accepted(self) -> bool:
        return self.accepted is not None and self.accepted.count == self.count


class Noise(Struct):
    place: str
    why: str
    routes: list[str]
    count: int


class Skipped(Struct, order=True):
    reason: str
    departure: str  # how the targets departed from production, if that is the reason
    count: int


class RouteCounts(Struct):
    route: str
    counts: Counts
    skipped: list[Skipped]


class Spread(Struct):
    """Percentiles, in milliseconds."""

    p25: float
    p50: float
    p75: float
    p95: float


class Latency(Struct):
    route: str
    count: int
    expected: Spread
    actual: Spread
    slower: bool


class Timing(Struct):
    runs: list[str]
    latency: list[Latency]


class Replay(Struct, omit_defaults=True):
    stopped: str
    coverage: Coverage | None = None  # unless the report is of several replays


class Summary(Struct):
    model: str
    text: str


class Report(Struct, omit_defaults=True, kw_only=True):
    v: int
    verdict: Verdict
    why: str
    counts: Counts
    subtotals: dict[str, int]
    reasons: dict[str, dict[str, int]]  # of `skipped` and `dropped`
    lost: int
    omitted: dict[str, int]  # bodies that were not stored, by reason
    findings: list[Finding]
    noise: list[Noise]
    unused: list[str]  # rules and accepted changes that never matched
    routes: list[RouteCounts]
    notes: list[str]
    replay: Replay | None = None
    summary: Summary | None = None
    timing: Timing
