"""What the supervisor tells the judge, beside the digests that it passes on, and what the gate answers."""

from dataclasses import dataclass

from msgspec import Struct, field

from mirror.config.accepted import Accepted
from mirror.config.settings import Settings
from mirror.report.model import Counts, Verdict

GATE, PAGE = "gate", "page"


@dataclass(frozen=True, slots=True, repr=False)
class JudgeSettings:
    settings: Settings
    accepted: list[Accepted]
    run: str
    epoch: int  # evidence of another is thrown away
    starts: tuple[float, ...] = ()  # of canaries: evidence from both sides of one stays apart


@dataclass(frozen=True, slots=True)
class Question:
    number: int
    wanted: str  # `GATE`, `PAGE` or a report's format
    since: float
    deadline: float
    unjudged: int  # exchanges that have been relayed, and are not evidence yet
    overdue: int  # asks that the candidate is late with


class Gate(Struct):
    """It is given without a token, so it holds counts and no traffic."""

    verdict: Verdict
    why: str
    run: str = ""
    since: str | None = None
    counts: Counts = field(default_factory=Counts)
    reasons: dict[str, dict[str, int]] = {}
    weighed: dict[str, int] = {}  # compared, asked, changed, failed and lost, as the thresholds take them
    findings: int = 0  # that are not accepted
    slow_routes: int = 0
    required_routes: dict[str, int] = {}  # how many were compared on each


def keeps_evidence(before: Settings, after: Settings) -> bool:
    """Whether what was added up under the old rules can be judged under the new. It holds places, but no values."""
    if before.redact != after.redact:  # its examples would go on showing what is to be redacted
        return False
    old, new = before.compare, after.compare
    added, is_kept = set(new.ignore) - set(old.ignore), set(old.ignore) <= set(new.ignore)
    others = [(each.decisions, each.rules, each.routes, each.openapi) for each in (old, new)]
    return is_kept and others[0] == others[1] and not any(place.steps[0] == "html" for place in added)
