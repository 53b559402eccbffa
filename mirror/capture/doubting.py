"""Sets aside the differences that may show a target's state, and not its code."""

import re

from mirror.capture.answers import Answers, When
from mirror.capture.record import Comparison, Difference
from mirror.compare import traits
from mirror.compare.difference import Aspect

_PAGING = re.compile(r"(?i)total|count|pages|last.?page|next|more|cursor|size\Z|length|header\.link|content-range")
_STOCK = re.compile(r"(?i)stock|inventory|available|remaining|sold")
_TOTALS = re.compile(
    r"(?i)total|count|sum(?!mary)|balance|average|avg|rating|score|quantity|likes|votes|views|\bnum|updated|modified"
)


def with_doubt(comparison: Comparison, asked: object) -> Comparison:
    if not isinstance(asked, Answers) or asked.doubt is None or comparison.outcome == "failed":
        return comparison
    reason, when, departure = asked.doubt
    if when in (When.ALWAYS, When.ALIKE):
        comparison.reason, comparison.departure = reason, departure
        if when == When.ALWAYS or not comparison.differences:
            comparison.outcome = "skipped"
        return comparison
    unexplained = [each for each in comparison.differences if not traits.EXPLAINED.intersection(each.traits)]
    if any(_of_members(each) & when for each in unexplained):
        when |= When.PAGING | When.TOTALS | (When(0) if When.KEYED in when else When.ELEMENTS)
    if doubted := [each for each in unexplained if when & (When.DIFFERENT | (_of_members(each) or _of_value(each)))]:
        comparison.reason = reason
        for each in doubted:
            each.traits = [*each.traits, traits.DOUBTED]
        if len(doubted) == len(unexplained):
            comparison.outcome = "skipped"
    return comparison


def _of_members(difference: Difference) -> When:
    """The doubts that cover it, if a list has other elements or another order."""
    place, aspect = difference.place, difference.aspect
    inner = When.ELEMENTS if place.count("[*]") > 1 else When(0)
    if aspect in (Aspect.MEMBERS, Aspect.ORDER) or (aspect == Aspect.VALUE and place.endswith("[*]")):
        return When.ORDER | inner
    is_emptied = aspect == Aspect.PRESENCE and place.endswith(("[*]", ".*"))
    return When.LENGTH | inner if aspect == Aspect.LENGTH or is_emptied else When(0)


def _of_value(difference: Difference) -> When:
    place, when = difference.place, When(0)
    is_listed = "*" in place or place.startswith(("html:", "xml:", "csv.", "body"))
    name = place.rpartition(".")[2]
    when |= When.ELEMENTS if is_listed else when
    when |= When.PAGING if "*" not in place and _PAGING.search(place) else when
    when |= When.STOCK | When.TOTALS if _STOCK.search(name) else when
    return when | When.TOTALS if _TOTALS.search(name) else when
