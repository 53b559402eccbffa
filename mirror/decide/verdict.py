"""Turns the decisions about a run's exchanges into its verdict, and into the sentence that leads the report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from mirror.config.settings import CompareSettings
from mirror.decide.decision import DecidedFinding, Decision, count_unaccepted
from mirror.decide.loss import Gap
from mirror.reasons import INTENTIONAL_REASONS, WRONG_STATE_REASONS, Reason

Verdict = Literal["pass", "fail", "inconclusive"]

_UNAVAILABLE = ("502", "503", "504")
_MAX_GAPS_NAMED = 3


class Counts(Struct):
    """Counts exchanges by their outcome. `seen` is the sum of the others."""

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


class Totals:
    """Adds up how a run's exchanges ended, in the terms that the verdict needs."""

    def __init__(self) -> None:
        self._outcomes = Counter[str]()
        self._reasons = {"skipped": Counter[str](), "dropped": Counter[str]()}
        self._flipped = 0  # exchanges that flipped a decision, accepted or not
        # The exchanges with a finding that is not accepted, by outcome. Among them, `flipped` counts those that
        # flipped a decision, and `unavailable` those in which the candidate answered 502, 503 or 504.
        # `unsettled` counts the other exchanges that hold a pass back, for want of evidence either way.
        self.unaccepted = Counter[str]()

    def add(self, outcome: str, reason: str, count: int) -> None:
        """Adds exchanges that have no findings."""
        self._outcomes[outcome] += count
        if count and outcome in self._reasons:
            self._reasons[outcome][str(reason)] += count

    def add_decided(self, decision: Decision, findings: Sequence[DecidedFinding], count: int) -> None:
        """Adds `count` exchanges that were decided alike."""
        self.add(decision.outcome, decision.reason, count)
        if any(key.kind == "decision" for key in decision.findings):
            self._flipped += count
        unaccepted = count_unaccepted(findings, count)
        is_unsettled = decision.unsettled or decision.reason == Reason.NO_EVIDENCE
        if decision.outcome == "skipped":
            if is_unsettled:
                self.unaccepted["unsettled"] += count
            else:  # a rewording in an exchange of which only a part was compared
                self.unaccepted["partly_reworded"] += unaccepted
            return
        if is_unsettled:
            self.unaccepted["unsettled"] += count - unaccepted
        self.unaccepted[decision.outcome] += unaccepted
        decisions = [finding for finding in findings if finding.key.kind == "decision"]
        self.unaccepted["flipped"] += count_unaccepted(decisions, count)
        if any(key.kind == "status" and key.transition.endswith(_UNAVAILABLE) for key in decision.findings):
            self.unaccepted["unavailable"] += unaccepted

    @property
    def counts(self) -> Counts:
        return Counts(seen=self._outcomes.total(), **self._outcomes)

    @property
    def subtotals(self) -> dict[str, int]:
        return {
            "decisions": self._flipped,
            "accepted": self._outcomes["changed"] - self.unaccepted["changed"],
            "accepted_failures": self._outcomes["failed"] - self.unaccepted["failed"],
        }

    @property
    def reasons(self) -> dict[str, dict[str, int]]:
        """The exchanges that were skipped and those that were dropped, each by reason."""
        return {outcome: dict(sorted(reasons.items())) for outcome, reasons in self._reasons.items()}

    @property
    def lost(self) -> int:
        """The exchanges that went uncompared without the user's having chosen that."""
        uncompared = self._reasons["skipped"] + self._reasons["dropped"]
        return sum(count for reason, count in uncompared.items() if reason not in INTENTIONAL_REASONS)


class Faults(NamedTuple):
    """Says how many exchanges count against the candidate, and out of how many."""

    changed: int
    failed: int
    asked: int  # compared, or held back from a failing candidate; the gate's answer has this name


def count_faults(
    counts: Counts, unaccepted: Counter[str], skipped: Mapping[str, int], settings: CompareSettings
) -> Faults:
    """Counts what was held back from a failing candidate as failed, since backing off must not hide an outage."""
    changed = unaccepted["changed"]
    if settings.fail_on_reworded:
        changed += unaccepted["reworded"]
    is_failing = unaccepted["failed"] or unaccepted["unavailable"]
    held_back = skipped.get(Reason.BACKED_OFF, 0) if is_failing else 0
    return Faults(changed, unaccepted["failed"] + held_back, counts.compared + held_back)


def decide_verdict(
    counts: Counts,
    unaccepted: Counter[str],
    lost: int,
    skipped: Mapping[str, int],
    settings: CompareSettings,
    is_interrupted: bool = False,
    table: str = "compare",
    gaps: Sequence[Gap] = (),
) -> tuple[Verdict, str]:
    """Returns the verdict and the sentence that explains it.

    The first four arguments come from `Totals`. `table` is the part of the config that the thresholds come from.
    `gaps` come from `Losses`.
    """
    compared = counts.compared
    changed, failed, asked = count_faults(counts, unaccepted, skipped, settings)
    accepted = counts.changed + counts.failed - unaccepted["changed"] - unaccepted["failed"]
    failing_rewordings = unaccepted["reworded"] if settings.fail_on_reworded else 0

    failing = _join_counts(changed=unaccepted["changed"], failed=unaccepted["failed"], reworded=failing_rewordings)
    headline = f"{failing} of {compared} compared"
    if unaccepted["flipped"]:
        headline += f" ({unaccepted['flipped']} flipped a decision)"
    asides = []
    if apart := _join_counts(accepted=accepted, reworded=counts.reworded - failing_rewordings):
        asides.append(f"{apart} apart")
    if asked > compared:
        asides.append(f"{asked - compared} more held back while the candidate kept failing")

    out_of = max(asked, settings.min_compared)  # one fault among the first few exchanges is not yet a share
    if changed / out_of > settings.max_changed or failed / out_of > settings.max_failed:
        return "fail", "; ".join([headline, *asides])
    # What may be a change is tolerated only as far as a change would be.
    unsettled = unaccepted["unsettled"]
    rewordings = unaccepted["reworded"] + unaccepted["partly_reworded"] - failing_rewordings
    if (changed + unsettled + rewordings) / max(out_of, asked + unsettled) > settings.max_changed:
        return "inconclusive", _describe_open_questions(unsettled, rewordings, compared)
    why = _why_inconclusive(compared, lost, skipped, settings, is_interrupted, table)
    # A route that holds all that was compared says no more than the totals do.
    named = [gap for gap in gaps if not why or (gap.route and gap.compared < compared)]
    if why or named:
        return "inconclusive", "; ".join(filter(None, [why, _describe_gaps(named)]))

    if not_exercised := sum(skipped.get(reason, 0) for reason in WRONG_STATE_REASONS):
        asides.append(f"{not_exercised} not exercised")
    if failing:
        headline += ", within the limits"
    elif accepted:
        headline = f"no new change in {compared} compared"
    else:
        headline = f"no change in {compared} compared"
    return "pass", "; ".join([headline, *asides])


def _describe_open_questions(unsettled: int, rewordings: int, compared: int) -> str:
    clauses = []
    if unsettled:
        clauses.append(f"{unsettled} without evidence either way")
    if rewordings:
        clauses.append(f"{rewordings} reworded and not accepted")
    return f"{', '.join(clauses)}; {compared} compared"


def _describe_gaps(gaps: Sequence[Gap]) -> str:
    names = ", ".join(map(str, gaps[:_MAX_GAPS_NAMED]))
    if len(gaps) > _MAX_GAPS_NAMED:
        names += f" and {len(gaps) - _MAX_GAPS_NAMED} more"
    return f"too much was lost of {names}" if gaps else ""


def _why_inconclusive(
    compared: int, lost: int, skipped: Mapping[str, int], settings: CompareSettings, is_interrupted: bool, table: str
) -> str | None:
    """Returns why the evidence is too weak for a pass, or None if it is enough."""
    if not compared:
        return "nothing was compared"
    if compared < settings.min_compared:
        return f"only {compared} compared, and {table}.min_compared is {settings.min_compared}"
    if unanswered := skipped.get(Reason.UNANSWERED):
        return f"{unanswered} overdue or turned away when the run stopped"
    if is_interrupted:
        return f"the replay was interrupted after {compared} compared"
    if lost / (lost + compared) <= settings.max_lost:
        return None
    not_exercised = skipped.get(Reason.NOT_EXERCISED, 0) + skipped.get(Reason.NO_BEGINNING, 0)
    if 2 * not_exercised > lost:
        return f"{not_exercised} requests were not exercised, and only {compared} compared"
    return f"too much of the evidence was lost: {lost} lost, {compared} compared"


def _join_counts(**counts: int) -> str:
    """Returns a phrase such as `2 changed and 1 failed`, without the counts that are zero."""
    return " and ".join(f"{count} {name}" for name, count in counts.items() if count)
