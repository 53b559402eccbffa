"""What is known about a place before its value is seen. Decisions are remembered, as names recur."""

import re

from redact.edits import encodable
from redact.names import Vocabulary, words
from redact.places import Steps, format_steps

_MAX_NODES = 20_000  # remembered; then all are forgotten, and learned again
_MAX_NAME = 200  # characters of a remembered name
_PATH_IN_NAME = re.compile(r"[\[\].:$/]+")


class Outline:
    """All places seen so far."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.size = 0
        self._roots: dict[tuple[str, str], Node] = {}

    def root(self, side: str, name: str) -> "Node":
        if self.size > _MAX_NODES:
            self._roots, self.size = {}, 0
        node = self._roots.get((side, name))
        if node is None:
            node = self._roots[side, name] = Node(self, side, (name,), None, frozenset())
        return node


class Node:
    __slots__ = ("_children", "_outline", "kind", "side", "steps", "topics")

    def __init__(self, outline: Outline, side: str, steps: Steps, kind: str | None, topics: frozenset[str]) -> None:
        self._outline = outline
        self._children: dict[str | None, Node] = {}
        self.side, self.steps, self.kind, self.topics = side, steps, kind, topics

    @property
    def place(self) -> str:
        return encodable(f"{self.side}.{format_steps(self.steps)}")

    def child(self, name: str | None) -> "Node":
        """The place of a member, or with None of an array's elements."""
        node = self._children.get(name)
        if node is None:
            node = Node(self._outline, self.side, (*self.steps, name), *self._classify(name))
            if len(name or "") <= _MAX_NAME and self._outline.size <= _MAX_NODES:
                self._children[name] = node
                self._outline.size += 1
        return node

    def _classify(self, name: str | None) -> tuple[str | None, frozenset[str]]:
        vocabulary, kind, topics = self._outline.vocabulary, self.kind, self.topics
        if self.steps == ("cookie",):
            return "secret", topics
        for part in _PATH_IN_NAME.split(name or ""):  # `card[number]` is two names
            if not vocabulary.is_filler(own := words(part)):
                kind, topics = vocabulary.kind(own, topics), vocabulary.topics(own)
        if kind is None and self.steps == ("header",) and (name or "").endswith("-key"):
            kind = None if name in ("idempotency-key", "x-idempotency-key", "sec-websocket-key") else "secret"
        return kind, topics
