"""The verdict, and the sentence that leads the report."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from mirror.config.settings import CompareSettings
from mirror.reasons import OF_STATE, Reason
from mirror.report.model import Counts, Verdict


class Faults(NamedTuple):
    """What counts against the candidate, and out of how many."""

    changed: int
    failed: int
    asked: int


def faults(counts: Counts, open_: Counter[str], skipped: Mapping[str, int], settings: CompareSettings) -> Faults:
    """What was held back from a failing candidate counts as failed, or backing off would hide an outage."""
    changed = open_["changed"] + open_["reworded"] * settings.fail_on_reworded
    held_back = skipped.get(Reason.BACKED_OFF, 0) if open_["failed"] or open_["unavailable"] else 0
    return Faults(changed, open_["failed"] + held_back, counts.compared + held_back)


def decide(
    counts: Counts,
    open_: Counter[str],
    lost: int,
    skipped: Mapping[str, int],
    settings: CompareSettings,
    is_interrupted: bool = False,
    table: str = "compare",
) -> tuple[Verdict, str]:
    """`open_` counts what is not accepted: `changed`, `failed`, `reworded`, `flipped` and `unavailable`."""
    compared = counts.compared
    failing = ["changed", "failed", *(["reworded"] if settings.fail_on_reworded else [])]
    numbers = _listed([(open_[name], name) for name in failing])
    flipped = f" ({open_['flipped']} flipped a decision)" if open_["flipped"] else ""
    accepted = counts.changed + counts.failed - open_["changed"] - open_["failed"]
    reworded = counts.reworded - (open_["reworded"] if settings.fail_on_reworded else 0)
    apart = _listed([(accepted, "accepted"), (reworded, "reworded")])
    apart = apart and f"; {apart} apart"
    changed, failed, asked = faults(counts, open_, skipped, settings)
    if asked > compared:
        apart += f"; {asked - compared} more held back while the candidate kept failing"
    asked = max(asked, settings.min_compared)  # one fault in the first few is not yet a share
    if changed / asked > settings.max_changed or failed / asked > settings.max_failed:
        return "fail", f"{numbers} of {compared} compared{flipped}{apart}"
    if not compared:
        return "inconclusive", "nothing was compared"
    if compared < settings.min_compared:
        return "inconclusive", f"only {compared} compared, and {table}.min_compared is {settings.min_compared}"
    if unanswered := skipped.get(Reason.UNANSWERED):
        return "inconclusive", f"{unanswered} overdue or turned away when the replay stopped"
    if is_interrupted:
        return "inconclusive", f"the replay was interrupted after {compared} compared"
    if lost / (lost + compared) > settings.max_lost:
        idle = skipped.get(Reason.NOT_EXERCISED, 0) + skipped.get(Reason.NO_BEGINNING, 0)
        if 2 * idle > lost:
            return "inconclusive", f"{idle} requests were not exercised, and only {compared} compared"
        return "inconclusive", f"too much of the evidence was lost: {lost} lost, {compared} compared"
    if idle := sum(skipped.get(reason, 0) for reason in OF_STATE):
        apart += f"; {idle} not exercised"
    if numbers:
        return "pass", f"{numbers} of {compared} compared{flipped}, within the limits{apart}"
    return "pass", f"no {'new ' * bool(accepted)}change in {compared} compared{apart}"


def _listed(parts: list[tuple[int, str]]) -> str:
    return " and ".join(f"{count} {name}" for count, name in parts if count)
