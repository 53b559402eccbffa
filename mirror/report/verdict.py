"""The verdict, and the sentence that leads the report."""

from collections import Counter
from collections.abc import Mapping

from mirror.config.settings import CompareSettings
from mirror.reasons import OF_STATE, Reason
from mirror.report.model import Counts, Verdict


def decide(
    counts: Counts,
    open_: Counter[str],
    lost: int,
    skipped: Mapping[str, int],
    settings: CompareSettings,
    is_interrupted: bool,
) -> tuple[Verdict, str]:
    """`open_` counts what is not accepted: `changed`, `failed`, `reworded`, and `flipped` decisions."""
    compared = counts.compared
    failing = ["changed", "failed", *(["reworded"] if settings.fail_on_reworded else [])]
    numbers = _listed([(open_[name], name) for name in failing])
    flipped = f" ({open_['flipped']} flipped a decision)" if open_["flipped"] else ""
    accepted = counts.changed + counts.failed - open_["changed"] - open_["failed"]
    reworded = counts.reworded - (open_["reworded"] if settings.fail_on_reworded else 0)
    apart = _listed([(accepted, "accepted"), (reworded, "reworded")])
    apart = apart and f"; {apart} apart"
    changed = sum(open_[name] for name in failing) - open_["failed"]
    if compared and (changed / compared > settings.max_changed or open_["failed"] / compared > settings.max_failed):
        return "fail", f"{numbers} of {compared} compared{flipped}{apart}"
    if not compared:
        return "inconclusive", "nothing was compared"
    if compared < settings.min_compared:
        return "inconclusive", f"only {compared} compared, and compare.min_compared is {settings.min_compared}"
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
