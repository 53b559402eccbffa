"""What a record's differences mean: noise, a rewording, or a change of some kind."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from mirror.capture.record import Comparison, Difference, Record
from mirror.compare import traits
from mirror.config.settings import CompareSettings
from mirror.reasons import Failure
from redact.places import Place, Steps, parse_steps
from redact.routes import segments


@dataclass(slots=True)
class Judgement:
    differences: list[Difference] = field(default_factory=list)  # each with the kind of its finding
    noise: set[str] = field(default_factory=set)


def judge(record: Record, comparison: Comparison, settings: CompareSettings) -> Judgement:
    if comparison.outcome == "failed":
        failure = "timeout" if comparison.reason in (Failure.TIMEOUT, Failure.CONNECT_TIMEOUT) else "error"
        status = record.response.status if record.response else None
        return Judgement([Difference(failure, "status", status, comparison.reason, transition=comparison.reason or "")])
    judgement = Judgement()
    for each in comparison.differences:
        if _is_named(settings.ignore, record, each):
            judgement.noise.add(each.place)
        elif kind := _kind(each, _is_named(settings.decisions, record, each), comparison.varied):
            judgement.differences.append(Difference(kind, each.place, each.expected, each.actual, [], each.transition))
        else:
            judgement.noise.add(each.place)
    # Beside a real change, a new message is most likely its consequence.
    judgement.differences = [each for each in judgement.differences if each.kind != "wording"] or judgement.differences
    return judgement


def _kind(difference: Difference, is_decision: bool, varied: list[str]) -> str | None:
    if traits.SAME_VALUE in difference.traits:
        return "format"
    if is_decision:
        return "decision"
    # `body` stands for a whole body that could not be taken apart, where noise could hide any change.
    if difference.kind == "value" and (traits.FRESH in difference.traits or difference.place in set(varied) - {"body"}):
        return None
    return "wording" if traits.MESSAGE in difference.traits else difference.kind


def _is_named(places: Sequence[Place], record: Record, difference: Difference) -> bool:
    return any(
        place.side != "request"
        and place.covers(_steps(difference.place))
        and place.applies_to(record.request.method, segments(record.request.target))
        for place in places
    )


@lru_cache(maxsize=4096)
def _steps(place: str) -> Steps:
    try:
        return parse_steps(place)
    except ValueError:  # from a newer release: no rule covers it
        return ("",)
