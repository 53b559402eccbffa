"""Applies the user's settings to evidence that the worker added up before a reload brought them in."""

from collections.abc import Sequence

from msgspec.structs import replace

from mirror.compare import selectors
from mirror.compare.difference import Aspect
from mirror.compare.rules import Rule
from mirror.config.settings import CompareSettings
from mirror.decide.decision import apply_later_ignores
from mirror.decide.facts import DifferenceKey, ExchangeFacts, NoiseReason
from mirror.decide.places import parse_place
from mirror.report.groups import Sample, SampleValues, decode_values
from mirror.report.marks import Mark
from mirror.report.routes import split_route
from redact.model.places import Place, Steps


class LaterRules:
    """A group has a route's template in place of a path. A setting matches it only if it matches every such path."""

    def __init__(self, settings: CompareSettings) -> None:
        self.used: set[str] = set()  # the labels of the ignored places that covered a difference
        self._settings = settings

    def apply_ignores(self, facts: ExchangeFacts) -> ExchangeFacts:
        """Returns the facts with their differences at ignored places marked so."""
        if not (self._settings.ignore and facts.differences) or facts.outcome == "failed":
            return facts
        differences, used = apply_later_ignores(facts.differences, self._settings.ignore, *_method_and_path(facts))
        self.used.update(used)
        return replace(facts, differences=differences)

    def apply_to_samples(self, facts: ExchangeFacts, samples: Sequence[Sample]) -> ExchangeFacts:
        """Returns the facts with each difference excused whose samples all meet a rule or lie in an ignored element.

        Samples cannot vouch for their whole group, so this is only for evidence that cannot earn a pass.
        """
        if not samples or facts.outcome == "failed":
            return facts
        differences = list(facts.differences)
        for index, key in enumerate(differences):
            if not key.noise and all(self._excuses(facts, key, sample, index) for sample in samples):
                differences[index] = replace(key, noise=NoiseReason.RULE)
        return replace(facts, differences=tuple(differences))

    def _excuses(self, facts: ExchangeFacts, key: DifferenceKey, sample: Sample, index: int) -> bool:
        values = decode_values(sample.values[index])
        if key.place.startswith("$"):
            items = [item if item.startswith("$") else key.place for item, _, _ in sample.changes[index]]
            return all(self._excuses_at(facts, key, parse_place(item), values) for item in items or [key.place])
        is_html = key.place.startswith("html:")
        steps = selectors.steps(values.at.removeprefix("html:")) if is_html else parse_place(key.place)
        return self._excuses_at(facts, key, steps, values)

    def _excuses_at(self, facts: ExchangeFacts, key: DifferenceKey, steps: Steps, values: SampleValues) -> bool:
        if any(_is_on_route(place, facts) and place.covers(steps) for place in self._settings.ignore):
            return True
        rules = [rule for rule in self._settings.rules if _is_on_route(rule.place, facts)]
        return any(_meets(rule, key, steps, values) for rule in rules)


def _meets(rule: Rule, key: DifferenceKey, steps: Steps, values: SampleValues) -> bool:
    if key.aspect == Aspect.ORDER:
        return rule.unordered and rule.names_array(steps)
    if key.kind in ("status", "type") or not rule.covers(steps):
        return False
    # A pseudonym keeps the shape that a pattern looks at, but no distance. Other replacements keep neither.
    telling = (Mark.NONE, Mark.PSEUDONYM) if rule.pattern else (Mark.NONE,)
    if any(marks.expected not in telling or marks.actual not in telling for marks in values.marks.values()):
        return False
    return all(rule.excuses(*pair) for pair in [(values.expected, values.actual), *values.by_position.values()])


def _is_on_route(place: Place, facts: ExchangeFacts) -> bool:
    return place.side != "request" and place.applies_to(*_method_and_path(facts))


def _method_and_path(facts: ExchangeFacts) -> tuple[str, list[str]]:
    method, path = split_route(facts.route)
    return method, [part for part in path if part]
