"""Skips a comparison that shows a target's state, and not its code."""

import re

from mirror.capture.answers import Answers, When
from mirror.capture.record import Comparison, Difference
from mirror.compare import traits
from mirror.compare.difference import Aspect

_OF_LISTS = re.compile(
    r"(?i)\[\*\]\Z|total|count|pages|last.?page|next|more|cursor|size\Z|length|header\.link|content-range"
)


def with_doubt(comparison: Comparison, asked: object) -> Comparison:
    if not isinstance(asked, Answers) or asked.doubt is None or comparison.outcome == "failed":
        return comparison
    reason, when, departure = asked.doubt
    unexplained = [each for each in comparison.differences if not traits.EXPLAINED.intersection(each.traits)]
    if when == When.OTHER_MEMBERS:
        unexplained = [each for each in unexplained if _is_of_members(each)]
    if unexplained or when in (When.ALWAYS, When.ALIKE):
        comparison.reason, comparison.departure = reason, departure
        if when != When.ALIKE or not comparison.differences:
            comparison.outcome = "skipped"
    return comparison


def _is_of_members(difference: Difference) -> bool:
    """Of a list's elements, or of what counts and pages them."""
    is_of_list = _OF_LISTS.search(difference.place) and "[*]." not in difference.place
    return difference.aspect in (Aspect.MEMBERS, Aspect.LENGTH, Aspect.ORDER) or bool(is_of_list)
