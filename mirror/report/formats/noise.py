"""Puts into words what was excused, how often, and on what evidence."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from mirror.decide.facts import NoiseReason
from mirror.report.formats.phrases import pluralize, truncate
from mirror.report.model import Noise, Pairs, Report

HEADING = "Treated as noise"

# In the order in which reports list them. The weakest evidence comes first, since it deserves a look.
_EXPLANATIONS: dict[str, str] = {
    NoiseReason.DOUBTED: "set aside: a write that the candidate missed, or that raced, may explain it",
    NoiseReason.OUTSIDE_REQUEST: "set aside: such calls are also made outside requests, as by a background job",
    NoiseReason.OLD_ERROR: "a rare server error of the old version, which otherwise answers as the candidate did",
    NoiseReason.VARIES: "the old version varies there too",
    NoiseReason.FRESH: "the time of each reply, or a random value that neither side repeated",
    NoiseReason.PAIRED: "each server's own token, id or time for the same thing",
    NoiseReason.SHARED: "the baseline answered as the candidate did",
    NoiseReason.FILE_TIME: "another copy of the same file",
    NoiseReason.LEARNED: "the old version differed from itself there when `mirror learn` ran",
    NoiseReason.RULE: "by compare.rules",
    NoiseReason.IGNORED: "by compare.ignore",
}


class Excuses(NamedTuple):
    """Joins the places that were excused for one reason, those with the most exchanges first."""

    explanation: str
    places: list[Noise]


def by_reason(report: Report) -> list[Excuses]:
    places: dict[str, list[Noise]] = defaultdict(list, {why: [] for why in _EXPLANATIONS})
    for row in sorted(report.noise, key=lambda row: (-row.count, row.place)):
        places[row.why].append(row)
    return [Excuses(explain(why), rows) for why, rows in places.items() if rows]


def explain(why: str) -> str:
    return _EXPLANATIONS.get(why, why)


def describe(row: Noise, show: Callable[[str], str] = truncate) -> str:
    """Returns the place, passed through `show`, with the exchanges that it excused and the counts behind that."""
    details = [pluralize(row.count, "exchange"), *evidence(row)]
    return f"{show(row.place)}: {'; '.join(details)}"


def evidence(row: Noise) -> list[str]:
    """Returns a clause for each count that the excuse rests on. There is none if each exchange is its own evidence."""
    clauses = [_describe_pairs(row.pairs)] if row.pairs else []
    if row.by_other_routes:
        clauses.append(f"{row.by_other_routes} excused by what other routes showed")
    return clauses


def _describe_pairs(pairs: Pairs) -> str:
    candidate = f"{pairs.candidate_varied} of {pairs.candidate_pairs}"
    if not pairs.old_pairs:
        return f"the candidate varied in {candidate} rechecks"
    old = f"the old version varied in {pairs.old_varied} of {pluralize(pairs.old_pairs, 'pair')}"
    return f"{old}, the candidate in {candidate}" if pairs.candidate_pairs else old
