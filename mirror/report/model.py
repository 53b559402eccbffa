"""The report, format 1, as `--format json` prints it."""

from typing import Any, Literal

from msgspec import Struct

Verdict = Literal["pass", "fail", "inconclusive"]


class Counts(Struct):
    seen: int = 0
    matched: int = 0
    reworded: int = 0
    changed: int = 0
    failed: int = 0
    skipped: int = 0
    dropped: int = 0


class Example(Struct):
    id: str
    method: str
    target: str
    expected: Any
    actual: Any


class Finding(Struct):
    id: str
    kind: str
    place: str
    transition: str
    routes: list[str]
    count: int
    action: str
    examples: list[Example]


class Replay(Struct):
    stopped: str


class Report(Struct, omit_defaults=True, kw_only=True):
    v: int
    verdict: Verdict
    why: str
    counts: Counts
    subtotals: dict[str, int]  # of `changed`
    reasons: dict[str, dict[str, int]]  # of `skipped` and `dropped`
    lost: int
    omitted: dict[str, int]  # bodies that were not stored, by reason
    findings: list[Finding]
    noise: dict[str, int]  # place: exchanges
    notes: list[str]
    replay: Replay | None = None
    timing: dict[str, list[str]]
