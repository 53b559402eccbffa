"""Matches `compare.ignore`, `compare.rules` and `compare.decisions` against a record's differences.

The record may have been written before the setting was, so a new rule needs no new traffic.
"""

from functools import cached_property

from mirror.capture.record import BASELINE, Comparison, Difference, Record
from mirror.compare.difference import Aspect, RawDifference
from mirror.compare.options import CompareOptions, names_in
from mirror.compare.replies import Reply, compare
from mirror.compare.rules import Rule, ignore_trait
from mirror.config.settings import CompareSettings
from mirror.decide.facts import NoiseReason
from mirror.decide.places import applies_to_reply, matching_places, parse_place, steps_of
from redact.model.headers import header
from redact.model.places import CALL, Place

# By the root of a place, a word in the media types of the bodies that have such places.
_MEDIA_TYPE_WORDS = {"body": "", "$": "json", "form": "form", "csv": "csv", "xml": "xml", "html": "html"}


class UserRules:
    """Holds the user's settings for a whole run, and remembers which of them some record has needed."""

    def __init__(self, settings: CompareSettings) -> None:
        self.settings = settings
        self.used: set[str] = set()  # the labels of ignored places and rules
        self.unseen_decisions = {place: _field_name(place) for place in settings.decisions}
        # The places that select items by a key.
        self.ignored_items = [place for place in settings.ignore if place.filters]
        self.decided_items = [place for place in settings.decisions if place.filters]

    def look_for_decisions(self, record: Record) -> None:
        """Notes the decisions that this reply names. One that never flips is fine, but one in no reply is a typo."""
        reply = record.response
        if reply is None:
            return
        body = reply.body.text if reply.body else None
        text = (body or "") + str(reply.headers).lower()
        if record.outbound:
            text += str([call.request for call in record.outbound])
        for place, name in list(self.unseen_decisions.items()):
            if name in text and applies_to_reply(place, record.request):
                del self.unseen_decisions[place]

    def ignores_body(self, record: Record) -> bool:
        """Whether `compare.ignore` covers the whole body on the record's route."""
        places = [
            place
            for place in self.settings.ignore
            if place.steps == ("body",) and applies_to_reply(place, record.request)
        ]
        self.used.update(map(ignore_label, places))
        return bool(places)

    def unused(self) -> list[str]:
        """Returns a label for each setting that no record has needed."""
        labels = [*map(ignore_label, self.settings.ignore), *(rule.text for rule in self.settings.rules)]
        unused = [label for label in labels if label not in self.used]
        return unused + [f"decision {place.text}" for place in self.unseen_decisions]


class RuleMatcher:
    """Applies the user's settings to one record. Every setting that matches is noted as used."""

    def __init__(self, user_rules: UserRules, record: Record, comparison: Comparison) -> None:
        self._user_rules = user_rules
        self._record = record
        self._comparison = comparison
        self._rules = tuple(rule for rule in user_rules.settings.rules if applies_to_reply(rule.place, record.request))
        self._ignored_items = [place for place in user_rules.ignored_items if applies_to_reply(place, record.request)]
        self._decided_items = [place for place in user_rules.decided_items if applies_to_reply(place, record.request)]

    def user_excuse(self, difference: Difference) -> NoiseReason | None:
        """Returns which of the user's settings excuses the difference, if any does."""
        if self._is_ignored(difference):
            return NoiseReason.IGNORED
        return NoiseReason.RULE if self._meets_rule(difference) else None

    def may_excuse_part_of_body(self) -> bool:
        """Whether a setting is about some place in this kind of body, and so may excuse a difference anywhere in it."""
        record = self._record
        content_type = header(record.response.headers, "content-type").lower() if record.response else ""
        places = [place for place in self._user_rules.settings.ignore if applies_to_reply(place, record.request)]
        places += [rule.place for rule in self._rules]
        roots = [root for root, word in _MEDIA_TYPE_WORDS.items() if word in content_type]
        return any(place.steps[0] in roots for place in places)

    def _is_ignored(self, difference: Difference) -> bool:
        places = matching_places(self._user_rules.settings.ignore, self._record, difference)
        places += [
            place
            for place in self._ignored_items
            if ignore_trait(place) in difference.traits or self._all_have(ignore_trait(place), place, difference)
        ]
        self._user_rules.used.update(map(ignore_label, places))
        return bool(places)

    def is_decision(self, difference: Difference) -> bool:
        places = matching_places(self._user_rules.settings.decisions, self._record, difference)
        places += [
            place
            for place in self._decided_items
            if any(ignore_trait(place) in raw.traits for raw in self._found_again(place, difference))
        ]
        for place in places:
            self._user_rules.unseen_decisions.pop(place, None)
        return bool(places)

    def _meets_rule(self, difference: Difference) -> bool:
        if not self._rules:
            return False
        # A `key` rule is in use where it paired the elements, even if they then differ.
        pairing = [rule for rule in self._rules if rule.key and rule.covers(steps_of(difference))]
        excusing = self._rules_that_excuse(difference)
        self._user_rules.used.update(rule.text for rule in pairing + excusing)
        return bool(excusing)

    def _rules_that_excuse(self, difference: Difference) -> list[Rule]:
        if difference.aspect == Aspect.ORDER:
            return [rule for rule in self._rules if rule.unordered and self._names_array(rule, difference)]
        met_by_raw_values = [rule for rule in self._rules if rule.trait in difference.traits]
        if met_by_raw_values or difference.kind in ("status", "type") or difference.aspect == Aspect.UNLISTED:
            return met_by_raw_values
        return [rule for rule in self._rules if not rule.unordered and self._is_met_by_stored_values(rule, difference)]

    def _names_array(self, rule: Rule, difference: Difference) -> bool:
        if rule.place.filters:
            return rule.trait in difference.traits or self._all_have(rule.trait, rule.place, difference)
        return rule.names_array(steps_of(difference))

    def _is_met_by_stored_values(self, rule: Rule, difference: Difference) -> bool:
        """Tries a pattern or a tolerance that was not configured when the record was made."""
        if not rule.may_cover(steps_of(difference)) or self._is_hidden_by_redaction(rule, difference):
            return False
        is_line_or_element = difference.place == "body" or difference.place.endswith("[*]")
        if difference.kind in ("added", "removed") and not is_line_or_element:
            return False
        expected = "" if difference.expected is None else difference.expected
        actual = "" if difference.actual is None else difference.actual
        if not _is_excerpt(expected) and not _is_excerpt(actual):
            if str(expected) == str(actual) or not rule.excuses(expected, actual):
                return False
            if difference.count == 1 and not rule.place.filters:
                return True
        # The difference stands for several values, or shows only a part of one. Only the whole replies can tell.
        return self._all_have(rule.trait, rule.place, difference)

    def _all_have(self, trait: str, place: Place, difference: Difference) -> bool:
        """Whether all that the difference stands for gets the trait of a setting at `place` in the stored replies."""
        similar = self._found_again(place, difference)
        are_all_found = sum(raw.count for raw in similar) >= difference.count
        return are_all_found and all(trait in raw.traits for raw in similar)

    def _found_again(self, place: Place, difference: Difference) -> list[RawDifference]:
        if place.filters and not place.without_filters().covers(steps_of(difference)):
            return []
        return [raw for raw in self._compared_again if raw.place == difference.place and raw.kind == difference.kind]

    def _is_hidden_by_redaction(self, rule: Rule, difference: Difference) -> bool:
        """Returns whether the stored values say too little: a pseudonym has no distance, and a constant no text."""
        steps = steps_of(difference)
        if steps[0] == CALL:
            return any(difference.redacted.get(side, True) for side in ("expected", "actual"))
        for replacement in self._record.redaction.places:
            if not replacement.place.startswith("response.") or (rule.pattern and replacement.how == "pseudonym"):
                continue
            redacted = parse_place(replacement.place.removeprefix("response."))
            if steps[0] == redacted[0] == "html" or Place("", None, None, redacted).covers(steps):
                return True
        return False

    @cached_property
    def _compared_again(self) -> list[RawDifference]:
        """The differences between the stored replies, under today's rules."""
        record = self._record
        replies = self._comparison.replies
        expected = replies.get(BASELINE) if self._comparison.against == "baseline" else record.response
        if expected is None or "candidate" not in replies:
            return []
        hosts = (header(record.request.headers, "host"), record.origin or "")
        options = CompareOptions(self._rules, hosts=hosts, ignored=(*self._ignored_items, *self._decided_items))
        try:
            return compare(Reply.stored(expected, 0, options), Reply.stored(replies["candidate"], 0, options))
        except ValueError:  # a body that cannot be decoded
            return []


def ignore_label(place: Place) -> str:
    """Returns how a report names an entry of `compare.ignore`."""
    return f"ignore {place.text}"


def _is_excerpt(value: object) -> bool:
    return isinstance(value, str) and (value.startswith("…") or value.endswith("…"))


def _field_name(place: Place) -> str:
    """Returns the longest name in the place's last step, which any reply that has the place must hold."""
    last_step = place.without_filters().steps[1:][-1:]
    names = names_in([Place("", None, None, last_step)]) - {"*"}
    return max(sorted(names), key=len, default="").lstrip("@")
