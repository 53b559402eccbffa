"""Tells from a name, and from what surrounds it, what kind of value it holds. rules/names.toml has the words."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache

from redact import rules

Topics = frozenset[str]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_MAX_WORDS = 8  # only a name's last words say what it holds
_MAX_NAME = 200  # characters


def words(name: str) -> list[str]:
    name = name[-_MAX_NAME:]
    plain = (
        name
        if name.isascii()
        else unicodedata.normalize("NFKD", name.replace("ß", "ss")).encode("ascii", "ignore").decode()
    )
    return [word.lower() for word in _WORD.findall(plain)][-_MAX_WORDS:]


def tails(name: list[str]) -> list[str]:
    """`["api", "key"]` gives `apikey` and `key`."""
    return ["".join(name[at:]) for at in range(len(name))]


def _inverted(table: dict[str, str]) -> dict[str, Topics]:
    result: dict[str, Topics] = {}
    for topic, names in table.items():
        for name in names.split():
            result[name] = result.get(name, frozenset()) | {topic}
    return result


class Vocabulary:
    def __init__(self) -> None:
        table = rules.read("names")
        self._fillers, self._prefixes, self._wrappers, self._switches, self._harmless, self._identifiers = (
            frozenset(table[key].split())
            for key in ("fillers", "prefixes", "wrappers", "switches", "harmless", "identifiers")
        )
        self.secret_after = frozenset(table["paths"]["secret_after"].split())
        self._topics, self._signs = _inverted(table["topics"]), _inverted(table["signs"])
        self._names: dict[str, str] = {}
        self._endings: dict[str, str] = {}
        self._within: dict[str, list[tuple[str, str]]] = {}
        for kind, rule in table["kinds"].items():
            self._endings |= dict.fromkeys(rule.get("endings", "").split(), kind)
            self._names |= dict.fromkeys(f"{rule.get('names', '')} {rule.get('endings', '')}".split(), kind)
            for topic, names in rule.get("within", {}).items():
                for name in names.split():
                    self._within.setdefault(name, []).append((topic, kind))

    def kinds(self, name: list[str], topics: Topics, position: Topics) -> dict[str, str]:
        """The kinds that a value of this name may be, the likeliest first, each with the rule that says so."""
        found: dict[str, str] = {}
        if len(name) > 1 and name[0] in self._switches:
            return found
        for stem in self._stems(name):
            for at, tail in enumerate(tails(stem)):
                if tail in self._harmless:
                    return found
                before = [word for word in stem[:at] if word not in self._prefixes]
                around = position | (self.topics(before) if before else topics | {"alone"})
                for topic, kind in self._within.get(tail, ()):
                    if topic in around:
                        found.setdefault(kind, f"name {tail} within {topic}")
                if tail in self._names:
                    found.setdefault(self._names[tail], f"name {tail}")
            for kind, rule in self._glued(stem[-1]):
                found.setdefault(kind, rule)
        if not found and not self.is_identifier(name):
            found = {kind: f"any name within {topic}" for topic, kind in self._within["*"] if topic in topics}
        return found

    def topics(self, name: list[str]) -> Topics:
        """What a name says about the values under it."""
        for stem in self._stems(name):
            for tail in tails(stem):
                for singular in (tail, tail.removesuffix("s"), tail.removesuffix("es"), tail.removesuffix("ies") + "y"):
                    if singular in self._topics:
                        return self._topics[singular]
        return frozenset()

    def signs(self, siblings: Iterable[list[str]]) -> Topics:
        bare = ("".join(word for word in name if word not in self._prefixes) for name in siblings)
        return frozenset(topic for name in bare for topic in self._signs.get(name, ()))

    def is_filler(self, name: list[str]) -> bool:
        return all(word in self._fillers or word.isdigit() for word in name) or "".join(name) in self._fillers

    def is_wrapper(self, name: list[str]) -> bool:
        return "".join(name) in self._wrappers

    def is_identifier(self, name: list[str]) -> bool:
        return bool(name) and (name[-1] in self._identifiers or name[-1].endswith(("id", "version")))

    def _glued(self, word: str) -> Iterator[tuple[str, str]]:
        """Names written as one word: `userpassword`, `BILLTOZIP`."""
        if word.endswith(tuple(self._harmless)):
            return
        for at in range(1, len(word) - 1):
            head, tail = word[:at], word[at:]
            if tail in self._endings:
                yield self._endings[tail], f"ending {tail}"
            elif at > 1 and len(tail) > 2 and (head in self._topics or head in self._prefixes):
                if tail in self._names:
                    yield self._names[tail], f"name {tail}"
                for topic, kind in self._within.get(tail, ()):
                    if topic in self._topics.get(head, ()):
                        yield kind, f"name {tail} within {topic}"

    def _stems(self, name: list[str]) -> Iterator[list[str]]:
        while name:
            yield name
            name = name[:-1] if self.is_filler(name[-1:]) else []


@cache
def vocabulary() -> Vocabulary:
    return Vocabulary()
