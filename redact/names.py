"""Tells from a name, and from what surrounds it, what kind of value it holds."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

ALONE = "alone"  # the topic of a name with no word before it
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_MAX_WORDS = 8  # only a name's last words say what it holds


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name[-200:])][-_MAX_WORDS:]


class Vocabulary:
    """Names match by their last words: `access_token` is a token, `token_type` and `total_tokens` are not."""

    def __init__(self, rules: Mapping[str, Any]) -> None:
        self._fillers = frozenset(rules["fillers"])
        self._harmless = frozenset(rules["harmless"])
        self._topics: dict[str, set[str]] = {}
        self._names: dict[str, str] = {}
        self._endings: dict[str, str] = {}
        self._within: dict[str, dict[str, str]] = {}
        for topic, names in rules["topics"].items():
            for name in names:
                self._topics.setdefault(name, set()).add(topic)
        for kind, rule in rules["kinds"].items():
            self._endings |= dict.fromkeys(rule.get("endings", ()), kind)
            self._names |= dict.fromkeys([*rule.get("names", ()), *rule.get("endings", ())], kind)
            for topic, names in rule.get("within", {}).items():
                for name in names:
                    self._within.setdefault(name, {})[topic] = kind

    def kind(self, name: list[str], topics: frozenset[str]) -> str | None:
        for stem in self._stems(name):
            for at in range(len(stem)):
                tail = "".join(stem[at:])
                if tail in self._harmless:
                    return None
                if tail in self._names:
                    return self._names[tail]
                around = self.topics(stem[:at]) if at else topics | {ALONE}
                for topic, kind in self._within.get(tail, {}).items():
                    if topic in around:
                        return kind
            for ending, kind in self._endings.items():
                if stem[-1].endswith(ending):
                    return kind
        return None

    def topics(self, name: list[str]) -> frozenset[str]:
        """What a name says about the values under it."""
        tails = ("".join(stem[at:]) for stem in self._stems(name) for at in range(len(stem)))
        return frozenset(next((self._topics[tail] for tail in tails if tail in self._topics), ()))

    def is_filler(self, name: list[str]) -> bool:
        return all(word in self._fillers or word.isdigit() for word in name)

    def _stems(self, name: list[str]) -> Iterator[list[str]]:
        while name:
            yield name
            name = name[:-1] if self.is_filler(name[-1:]) else []
