"""Finds the exchanges of a capture in which a finding showed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mirror.capture.record import Difference, Record
from mirror.decide.findings import FindingKey, finding_id, parent_of
from mirror.errors import UsageError
from mirror.report.filtered_capture import FilteredCapture
from mirror.report.fold import DecidedRecord, DecisionLookup, Fold

_MAX_PER_ROUTE = 20  # exchanges among which the one with the fewest dependencies is chosen
_MAX_ROUTES = 1000


class Sighting(NamedTuple):
    """Holds one exchange as it was when the finding showed in it."""

    record: Record
    difference: Difference | None  # None if only the request was stored
    finding_ids: frozenset[str] = frozenset()  # all that it showed


class Source(NamedTuple):
    key: FindingKey | None  # None if no stored record shows the finding, since its id is only a hash
    sightings: list[list[Sighting]]  # by route


def find_difference(decided: DecidedRecord, wanted_id: str) -> tuple[FindingKey, Difference] | None:
    """Returns the finding with this id and a difference that shows it, if the exchange has one."""
    for key in decided.decision.findings:
        for named in filter(None, (key, parent_of(key))):
            if finding_id(named) == wanted_id:
                return named, decided.difference_of(key)
    return None


def read_source(capture: FilteredCapture, fold: Fold, wanted_id: str, record_ids: Sequence[str]) -> Source:
    """Adds the capture to the fold, whose evidence of noise also serves to judge new replies, and finds the finding.

    The records with `record_ids`, or else those that a saved regression test names, are taken whatever they show.
    """
    key = None
    for saved in (manifest.finding for manifest in capture.manifests):
        if saved and finding_id(saved_key := FindingKey(saved.kind, saved.place, saved.transition)) == wanted_id:
            key = saved_key
            record_ids = record_ids or saved.records
    fold.add_outside_calls(calls for manifest in capture.manifests for calls in manifest.outside_calls)
    for record, _ in capture.records():
        fold.add(record)
    decisions = fold.decisions()
    by_route = defaultdict[str, list[Sighting]](list)
    for record, _ in capture.records():
        if record_ids and record.id not in record_ids:
            continue
        route, found_key, sighting = _examine(record, decisions, wanted_id)
        has_room = len(by_route[route]) < _MAX_PER_ROUTE if route in by_route else len(by_route) < _MAX_ROUTES
        if (found_key or record_ids) and has_room:
            key = key or found_key
            by_route[route].append(sighting)
    if by_route:
        return Source(key, [by_route[route] for route in sorted(by_route)])
    if record_ids:
        raise UsageError(f"--record: these files have no record {record_ids[0]}; copy the command from the report")
    raise UsageError(
        f"these records have no finding {wanted_id}; name those of the run that found it (for a replay, its --dir), "
        "with the same settings"
    )


def _examine(record: Record, decisions: DecisionLookup, wanted_id: str) -> tuple[str, FindingKey | None, Sighting]:
    decided = decisions.decide(record)
    key, difference = find_difference(decided, wanted_id) or (None, None)
    return decided.route, key, Sighting(record, difference, frozenset(map(finding_id, decided.decision.findings)))
