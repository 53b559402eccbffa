"""Tells from a field's name, and from what surrounds it, what kind of value it holds.

rules/names.toml has the words, and explains how they match. Every `name` here is a list of lower-case words, as
`redact.model.names.words` makes it. A name in another language is looked up by its English readings too.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

from redact import rules
from redact.engine.glossary import Glossary

# A topic says what a value's surroundings are about, such as `card` or `person`. It decides what a vague name means:
# `number` is sensitive within `card`, and not within `page`.
Topics = frozenset[str]

NO_TOPICS: Topics = frozenset()  # Caches share this one, as every empty set takes 200 bytes.
PLURAL = "many"  # the extra topic of a name in the plural

_MAX_TOPIC_LENGTH = 16  # characters
_NUMBER_WORDS = ("number", "num", "no", "nr")
_GUESSED_SECRETS = ("opaque", "long_secret")
_CHECKSUMS = frozenset({"md", "md5", "checksum", "crc"})


def suffixes(name: list[str]) -> list[str]:
    """Returns the name's last words, joined, the longest first: `["api", "key"]` gives `apikey` and `key`."""
    return ["".join(name[start:]) for start in range(len(name))]


class _TopicRule(NamedTuple):
    """Says that a name holds a kind of value where all of some topics apply."""

    topics: Topics
    kind: str
    must_be_in_name: bool  # whether the topics must come from the name's own earlier words

    @property
    def where(self) -> str:
        return f"within {'+'.join(sorted(self.topics))}"


class Vocabulary:
    """Holds names.toml and topics.toml, indexed for looking names up. Callers cache its answers, as it is slow."""

    def __init__(self) -> None:
        table = rules.read("names") | rules.read("topics")
        self.path_words = {name: frozenset(text.split()) for name, text in table["paths"].items()}
        self._word_lists = {name: frozenset(text.split()) for name, text in table.items() if isinstance(text, str)}
        self._metadata_endings = tuple(self._word_lists["about"])
        self._prefixes = self._word_lists["prefixes"]
        glossary = Glossary(self._word_lists["descriptors"])
        self._readings = glossary.readings
        self.foreign_words = glossary.words
        self._topics_by_name = _topics_by_name(table["topics"])
        self._object_topics_by_name = _topics_by_name(table["signs"])
        self._object_topic_by_kind: dict[str, str] = table["signs_by_kind"]
        self._kinds_by_name: dict[str, list[str]] = {}
        self._kind_by_ending: dict[str, str] = {}
        self._kind_by_substring: dict[str, str] = {}
        self._topic_rules: dict[str, list[_TopicRule]] = {}  # by name
        for kind, section in table["kinds"].items():
            endings = section.get("endings", "").split()
            self._kind_by_ending |= dict.fromkeys(endings, kind)
            for name in section.get("names", "").split() + endings:
                self._kinds_by_name.setdefault(name, []).append(kind)
            self._kind_by_substring |= dict.fromkeys(section.get("anywhere", "").split(), kind)
            for relation in ("within", "after"):
                for topics, names in section.get(relation, {}).items():
                    for name, topic in product(names.split(), topics.split("|")):
                        rule = _TopicRule(frozenset(topic.split("+")), kind, relation == "after")
                        self._topic_rules.setdefault(name, []).append(rule)
        self._endings = tuple(self._kind_by_ending)
        self._has_substring = re.compile("|".join(map(re.escape, self._kind_by_substring))).search

    def kinds(self, name: list[str], topics: Topics = NO_TOPICS, position: Topics = NO_TOPICS) -> dict[str, str]:
        """Returns the kinds that a value of this name may be, the likeliest first, each with the rule that says so.

        `topics` come from its parent and siblings, and `position` from the part of the message that it is in.
        """
        readings = self._readings(name)
        suspect_readings = [reading for reading in readings if not self.is_harmless(reading)]
        kinds: dict[str, str] = {}
        for reading in suspect_readings:
            for kind, rule in self._match_name(reading, topics, position):
                kinds.setdefault(kind, rule)
        if kinds or suspect_readings != readings:
            return kinds
        if "person" in topics and "transaction" not in topics and self._is_own_number(readings):
            return {"document_number": "any number within person"}
        if self.is_identifier(name) or any(map(self._is_metadata, readings)):
            return kinds
        if len(name) > 1 and not _CHECKSUMS.isdisjoint(name[1:]):  # `pdf_md5` is no key, wherever it stands.
            return kinds
        return self._match_any_name(name, topics | position)

    def topics(self, name: list[str]) -> Topics:
        """Returns what a name says about the values under it."""
        return NO_TOPICS.union(*map(self._topics_of, self._readings(name))) or NO_TOPICS

    def object_topics(self, name: list[str]) -> Topics:
        """Returns what a name says about the object that it is in: one that has `first_name` is a person."""
        topics = {self._object_topic_by_kind[kind] for kind in self.kinds(name) if kind in self._object_topic_by_kind}
        for reading in self._readings(name):
            for leading_words, suffix in self._splits(reading):
                if self._prefixes.issuperset(leading_words):
                    topics.update(self._object_topics_by_name.get(suffix, ()))
        return frozenset(topics) or NO_TOPICS

    def is_foreign(self, name: list[str]) -> bool:
        return len(self._readings(name)) > 1

    def has_telling_part(self, name: list[str]) -> bool:
        """Tells whether the name has letters that suggest a kind wherever they stand, such as `passw`."""
        return self._has_substring("".join(name)) is not None

    def is_filler(self, name: list[str]) -> bool:
        """Tells whether the name adds nothing to its parent's, as `value` does in `email.value`."""
        fillers = self._word_lists["fillers"]
        return all(word in fillers or word.isdigit() for word in name) or "".join(name) in fillers

    def is_wrapper(self, name: list[str], topics: Topics) -> bool:
        """Tells whether the name passes its parent's topics on. Under a plural, `items` and a map's ids do so too."""
        joined = "".join(name)
        is_collection = PLURAL in topics and (joined in self._word_lists["collections"] or not joined.isalpha())
        return is_collection or joined in self._word_lists["wrappers"]

    def is_cryptic(self, name: list[str]) -> bool:
        """Tells whether the name is an abbreviation that says nothing, such as `b5`."""
        last = next((word for word in reversed(name) if not word.isdigit()), "")
        return 0 < len(last) <= 3 and last not in self._word_lists["short_names"] and not self.is_identifier([last])

    def is_preference(self, cookie_name: list[str]) -> bool:
        return not self._word_lists["preferences"].isdisjoint(suffixes(cookie_name))

    def holds_parent_value(self, name: list[str]) -> bool:
        """Tells whether the name holds what its parent is named for, as `number` does in `cvn.number`."""
        return self._is_listed(name, "carriers")

    def is_part_of_fact(self, name: list[str]) -> bool:
        """Tells whether the name holds a part of the fact that its parent is named for, as in `diagnosis.code`."""
        return self._is_listed(name, "parts_of_fact")

    def is_role(self, word: str) -> bool:
        """Tells whether a word says what somebody is, and not who."""
        return word in self._word_lists["roles"] or word in self._topics_by_name

    def is_identifier(self, name: list[str]) -> bool:
        """Tells whether the name is that of an id, an amount or a version."""
        last_words = [reading[-1] for reading in self._readings(name) if reading]
        return any(word in self._word_lists["identifiers"] or word.endswith(("id", "version")) for word in last_words)

    def names_no_secret(self, name: list[str]) -> bool:
        """Tells whether a long random value under this name is no secret."""
        return self.is_identifier(name) or self.is_harmless(name) or not self._word_lists["not_keys"].isdisjoint(name)

    def _is_listed(self, name: list[str], list_name: str) -> bool:
        return any("".join(reading) in self._word_lists[list_name] for reading in self._readings(name))

    def is_harmless(self, name: list[str]) -> bool:
        is_flag = len(name) > 1 and name[0] in self._word_lists["switches"]
        harmless = self._word_lists["harmless"]
        return is_flag or any(not harmless.isdisjoint(suffixes(stem)) for stem in self._stems(name))

    def _is_own_number(self, readings: list[list[str]]) -> bool:
        """Tells whether a person's field is named like a number of their own: `badge_no`, but not `order_no`."""
        if not any(len(reading) > 1 and reading[-1] in _NUMBER_WORDS for reading in readings):
            return False
        is_about_customer = any("person" in self._topics_of(reading[:-1]) for reading in readings[1:])  # `Kundennummer`
        return not is_about_customer and all(map(self._word_lists["numbered_things"].isdisjoint, readings))

    def _is_metadata(self, name: list[str]) -> bool:
        """Tells whether the name is about a value, as `cvv_result` is."""
        return "".join(name).endswith(self._metadata_endings)

    def _match_any_name(self, name: list[str], context: Topics) -> dict[str, str]:
        """Returns the kinds that follow from the surroundings alone, except those that the name speaks against."""
        kinds = {rule.kind: f"any name {rule.where}" for rule in self._topic_rules["*"] if rule.topics <= context}
        if name and name[-1] in self._word_lists["not_address_parts"]:
            kinds.pop("address_part", None)
        if "".join(name).removesuffix("s") in self._word_lists["resources"] and "extension" not in context:
            return {"secret_unless_id" if kind in _GUESSED_SECRETS else kind: rule for kind, rule in kinds.items()}
        return kinds

    def _match_name(self, name: list[str], topics: Topics, position: Topics) -> Iterator[tuple[str, str]]:
        """Yields each kind and rule that match an English name."""
        for stem in self._stems(name):
            for leading_words, suffix in self._splits(stem):
                if suffix in self._topic_rules or suffix in self._kinds_by_name:
                    yield from self._match_suffix(leading_words, suffix, topics, position)
            if stem[-1].endswith(self._endings):
                for ending in filter(stem[-1].endswith, self._endings):
                    yield self._kind_by_ending[ending], f"ending {ending}"
        joined = "".join(name)
        if not self._has_substring(joined) or self._is_metadata(name):
            return
        for substring, kind in self._kind_by_substring.items():
            if substring in joined and not (kind == "opaque" and self.is_identifier(name)):
                yield kind, f"{substring} in the name"

    def _topics_of(self, name: list[str]) -> Topics:
        for stem in self._stems(name):
            for suffix in suffixes(stem):
                if suffix in self._topics_by_name:
                    return self._topics_by_name[suffix]
                for singular in (suffix.removesuffix("s"), suffix.removesuffix("es"), suffix.removesuffix("ies") + "y"):
                    if singular in self._topics_by_name:
                        return self._topics_by_name[singular] | {PLURAL}
        return NO_TOPICS

    def _stems(self, name: list[str]) -> Iterator[list[str]]:
        """Yields the name, and then the name without each last word that does not change what it holds."""
        while name:
            yield name
            last = name[-1]
            if not (self.is_filler([last]) or len(last) == 1 or last in _NUMBER_WORDS):
                return
            name = name[:-1]

    def _splits(self, stem: list[str]) -> Iterator[tuple[list[str], str]]:
        """Yields each way to split a name into leading words and a suffix.

        It splits between words first, and then within a name that is written as one word, such as `BILLTOZIP`.
        """
        for start, suffix in enumerate(suffixes(stem)):
            yield stem[:start], suffix
        joined = "".join(stem)
        last = stem[-1] if stem else ""
        for cut in range(2, min(len(joined) - 2, _MAX_TOPIC_LENGTH)):
            # `AVSzip` has been split into words one letter too early.
            is_missed_topic = cut == len(stem[0]) + 1 and joined[:cut] in self._topics_by_name
            if is_missed_topic or joined[:cut] in self._prefixes:
                yield [joined[:cut]], joined[cut:]
            if cut < len(last) - 2 and last[:cut] in self._topics_by_name:
                yield [last[:cut]], last[cut:]

    def _match_suffix(
        self, leading_words: list[str], suffix: str, topics: Topics, position: Topics
    ) -> Iterator[tuple[str, str]]:
        """Yields each kind and rule that match. Topics in the leading words take the place of the outer `topics`."""
        if suffix in self._topic_rules:
            leading_words = [word for word in leading_words if word not in self._prefixes]
            name_topics = self._topics_of(leading_words)
            context = position | (name_topics if leading_words else topics | {"alone"})
            is_name_of_thing = suffix in ("name", "displayname") and "thing" in context
            is_namespace = suffix == "owner" and "repository" in context
            for rule in () if is_name_of_thing or is_namespace else self._topic_rules[suffix]:
                if rule.topics <= (name_topics if rule.must_be_in_name else context):
                    yield rule.kind, f"name {suffix} {rule.where}"
        for kind in self._kinds_by_name.get(suffix, ()):
            yield kind, f"name {suffix}"


def _topics_by_name(names_by_topic: dict[str, str]) -> dict[str, Topics]:
    topics: dict[str, Topics] = {}
    for topic, names in names_by_topic.items():
        for name in names.split():
            topics[name] = topics.get(name, NO_TOPICS) | {topic}
    return topics


@cache
def vocabulary() -> Vocabulary:
    return Vocabulary()
