"""Defines the report, format 1, as `--format json` prints it. report.schema.json says the same to other tools."""

from typing import Any

from msgspec import Struct

from mirror.capture.manifest import ChangedLine, Coverage
from mirror.decide.loss import Gap
from mirror.decide.verdict import Counts, Verdict


class Redacted(Struct, omit_defaults=True, frozen=True):
    """Says which parts of an example redaction has made up. Each has a `Mark`, which is empty if the part is real."""

    expected: str = ""
    actual: str = ""
    place: str = ""
    target: str = ""
    request: tuple[str, ...] = ()  # the first places at which the curl command sends made-up values


ALL_REAL = Redacted()  # JSON leaves a default out only if it is this very object


class Example(Struct, omit_defaults=True):
    """Shows a finding in one exchange."""

    id: str  # the record's
    method: str
    target: str
    expected: Any
    actual: Any
    curl: str  # a command that sends the request again
    at: str = ""  # where exactly, if the finding's place does not say
    redacted: Redacted = ALL_REAL


class Acceptance(Struct):
    """Says how much of a finding the user has accepted."""

    count: int  # of the finding's exchanges
    routes: list[str]  # those on which all its exchanges are accepted
    reason: str


class Scope(Struct, omit_defaults=True, frozen=True):
    """Says what changed, as far as that is steady and readable. `mirror accept` records it. An empty list means any."""

    at: list[str] = []  # the items or fields, if the finding's place covers more
    old: list[str] = []  # the values, as JSON
    new: list[str] = []


ANY_CHANGE = Scope()


class Finding(Struct, omit_defaults=True):
    """Groups the differences of one kind at one place, over all exchanges."""

    id: str
    kind: str
    place: str
    transition: str
    routes: list[str]
    count: int
    action: str  # what the reader should do about it
    examples: list[Example]
    scope: Scope = ANY_CHANGE  # of the exchanges that are not accepted, if there are any
    accepted: Acceptance | None = None
    parts: list["Finding"] = []  # the findings in pages that are listed under this one
    changed_lines: list[ChangedLine] = []  # those that its requests reach, the likeliest cause first
    # Commands that are ready to paste. `commands.py` adds them where it is known which files hold the records.
    repro: str = ""
    accept: str = ""

    @property
    def is_accepted(self) -> bool:
        return self.accepted is not None and self.accepted.count == self.count


class Pairs(Struct):
    """Counts the pairs of one version's replies to the same request, and those that varied at a place."""

    old_varied: int
    old_pairs: int
    candidate_varied: int
    candidate_pairs: int


class Noise(Struct, omit_defaults=True):
    """Names a place whose differences were excused, with the evidence."""

    place: str
    why: str  # a `NoiseReason`
    routes: list[str]
    count: int
    pairs: Pairs | None = None  # None if each exchange is its own evidence, or a rule applies
    by_other_routes: int = 0  # of `count`, the exchanges whose own route had too little evidence


class UnsettledPlace(Struct, omit_defaults=True):
    """Names a place about which there is no evidence either way."""

    place: str
    cause: str  # a `Cause`
    routes: list[str]
    count: int
    step: str = ""  # the `Step` that would settle it
    action: str = ""  # that step, in words
    ignore: list[str] = []  # if the step is a rule, the entries for `compare.ignore`
    kind: str = ""  # of the difference that the example shows
    example: Example | None = None


class Skipped(Struct, order=True):
    """Counts the exchanges on a route that were skipped for one reason."""

    reason: str
    departure: str  # how the targets departed from production, if that is the reason
    count: int


class RouteCounts(Struct):
    route: str
    counts: Counts
    skipped: list[Skipped]


class Percentiles(Struct):
    """Describes a set of durations, in milliseconds."""

    p25: float
    p50: float
    p75: float
    p95: float


class Latency(Struct):
    """Compares the durations of the old version and the candidate on one route."""

    route: str
    count: int
    expected: Percentiles
    actual: Percentiles
    slower: bool


class Timing(Struct, omit_defaults=True):
    """Holds the parts of a report that differ between two runs with the same replies."""

    runs: list[str]
    latency: list[Latency]
    candidates: list[str] = []  # their labels, or else their addresses
    since: str = ""  # when the replays ran, or when the live exchanges took place
    until: str = ""
    commands: dict[str, dict[str, str]] = {}  # only in JSON: by a finding's id, its commands with this run's paths


class Replay(Struct, omit_defaults=True):
    """Says why a replay stopped, and what it covered."""

    stopped: str
    coverage: Coverage | None = None  # None in a report of several replays


class Summary(Struct):
    """Holds what a language model wrote about the findings."""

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
    gaps: list[Gap] = []
    omitted: dict[str, int]  # bodies that were not stored, by reason
    findings: list[Finding]
    unsettled: list[UnsettledPlace] = []
    noise: list[Noise]
    unused: list[str]  # rules and accepted changes that never matched
    routes: list[RouteCounts]
    calls: dict[str, int] = {}  # production's outbound calls in the compared exchanges, by method, service and route
    notes: list[str]
    replay: Replay | None = None
    summary: Summary | None = None
    timing: Timing
