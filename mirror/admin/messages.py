"""Defines what the supervisor sends the evaluator, besides the evidence batches, and what the gate answers.

All times are by the monotonic clock, which the processes of one machine share.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct, field

from mirror.config import learned
from mirror.config.accepted import Accepted
from mirror.config.settings import Settings
from mirror.decide.verdict import Counts, Verdict

# What a query can ask for, besides a report in one of its formats.
GATE = "gate"
PAGE = "page"
CHECKPOINT = "checkpoint"

_MIN_RETENTION = 3600.0  # seconds


class Span(NamedTuple):
    """A stretch of time, without its end."""

    start: float
    end: float = math.inf


@dataclass(frozen=True, slots=True, repr=False)
class EvaluatorSettings:
    """Is sent to the evaluator at its start, and at each reload."""

    settings: Settings
    accepted: list[Accepted]
    run: str
    epoch: float  # when the run or the rules last changed; earlier evidence can prevent a pass, but not earn one
    noise: Sequence[learned.Entry] = ()
    redaction_start: float = 0  # when `[redact]` last changed; earlier evidence may hold what must not be shown
    epoch_cause: str = ""  # what changed at the epoch, unless that is the sidecar's start


@dataclass(frozen=True, slots=True)
class Retention:
    """Says which evidence the canaries need."""

    boundaries: tuple[float, ...] = ()  # sorted; evidence from before one of these times is kept apart from the rest
    kept: tuple[Span, ...] = ()  # evidence from these spans is kept however old it is
    candidate_start: float = -math.inf  # other evidence from before this time is about another candidate


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """Gives a new evaluator what an earlier one answered to a query for `CHECKPOINT`."""

    content: bytes


@dataclass(frozen=True, slots=True)
class Scope:
    """Says which evidence a verdict rests on."""

    since: float = 0  # all evidence from this time on must pass together
    recent: float = 0  # the evidence from this time on must also pass by itself
    failed: Span | None = None  # the evidence on which this canary has failed before
    may_be_merged: bool = False  # `since` has not always been a boundary
    needs_latest: bool = False  # a report that was folded before the last batch came is not reused


@dataclass(frozen=True, slots=True)
class Query:
    """Asks the evaluator about the evidence in a scope."""

    number: int
    format: str  # `GATE`, `PAGE`, `CHECKPOINT` or a report's format
    scope: Scope
    deadline: float  # nobody waits for the answer after this time
    pending: int = 0  # exchanges that have been relayed, and are not evidence yet
    obstacle: str = ""  # why the evidence does not show how the candidate is doing now
    refusal: str = ""  # why the last reload was refused, if it was


class GateResult(Struct):
    """The JSON that `/gate` returns. It is served without a token, so it holds counts and no traffic."""

    verdict: Verdict
    why: str
    run: str = ""
    since: str | None = None
    counts: Counts = field(default_factory=Counts)
    reasons: dict[str, dict[str, int]] = {}
    weighed: dict[str, int] = {}  # compared, asked, changed, failed, unsettled and lost, as the thresholds count them
    findings: int = 0  # those that are not accepted
    slow_routes: int = 0
    required_routes: dict[str, int] = {}  # how many exchanges were compared on each
    blocked: bool = False  # there is a gap in this sidecar's evidence that other sidecars' evidence cannot fill


class GateAnswer(Struct):
    """The evaluator's answer to a query for `GATE`."""

    result: GateResult
    failed: Span | None = None  # the evidence that the canary must go on answering for


def retention_time(settings: Settings) -> float:
    """Returns the seconds for which evidence is kept, and for which a canary goes on after it was last asked about."""
    return max(_MIN_RETENTION, settings.gate.window)


def why_evidence_is_outdated(before: Settings, after: Settings) -> str:
    """Names the change that keeps evidence from before it from earning a pass, or returns an empty text.

    The evidence holds places but not all values, so the only change that it can follow is a further ignored place.
    """
    if before.redact != after.redact:  # its examples would go on showing what is now to be redacted
        return "the redaction policy changed"
    old = before.compare
    new = after.compare
    for name in ("decisions", "rules", "routes", "openapi"):
        if getattr(old, name) != getattr(new, name):
            return f"compare.{name} changed"
    if not set(old.ignore) <= set(new.ignore):
        return "a place was taken out of compare.ignore"
    if any(place.steps[0] == "html" or place.filters for place in set(new.ignore) - set(old.ignore)):
        return "compare.ignore has a new place in a page, or one with a filter"
    return ""
