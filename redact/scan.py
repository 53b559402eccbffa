"""One pass over one exchange: decides for each value whether it goes, and what replaces it."""

import re
from collections.abc import Sequence
from itertools import chain

from redact.echo import Echo, is_unambiguous
from redact.edits import Edit
from redact.formats import json, url
from redact.key import Key
from redact.messages import Replacement
from redact.nodes import Node
from redact.patterns import Patterns
from redact.places import ANY
from redact.pseudonyms import CONSTANT_KINDS, RENDERERS
from redact.tree import Elements, Known, Leaf, Malformed, Members, Tree

_MAX_LAYERS = 8  # of encodings inside each other; a value with more is replaced whole
_URL = re.compile(r"(?<![a-z0-9+.-])[a-z][a-z0-9+.-]{1,20}://[^\s<>\"]++|\A/[^\s<>\"]*+\Z")
_EMPTY = frozenset({"", "true", "false", "null", "none", "undefined", "deleted"})


class Scan:
    def __init__(self, key: Key, patterns: Patterns, echo: Echo | None = None) -> None:
        self.key = key
        self._patterns = patterns
        self._echo = echo
        self._layers = 0
        self.replacements: set[Replacement] = set()
        self.found: dict[str, str] = {}  # values to look for elsewhere, and their kinds
        self.kept: list[str] = []  # texts in which they may stand

    def tree(self, tree: Tree, node: Node) -> list[Edit]:
        if isinstance(tree, tuple):
            return self._leaf(tree, node, node.kind)
        if isinstance(tree, Members):
            return self._members(tree, node)
        if isinstance(tree, Known):
            return self._leaf(tree.leaf, node, tree.kind)
        if isinstance(tree, Elements):
            tree, node = tree.values, node.child(None)
        edits = []
        for part in tree or ():
            edits += self.tree(part, node)
        return edits

    def value(self, text: str, node: Node, kind: str | None) -> list[Edit]:
        if kind is None:
            return self.search(text, node)
        if text.strip().lower() in _EMPTY:
            return []
        return [(0, len(text), self._replace(text, node, kind, "name"))]

    def search(self, text: str, node: Node) -> list[Edit]:
        """Edits for whatever is sensitive inside a text that is not so as a whole."""
        if self._layers >= _MAX_LAYERS:
            return self.value(text, node, "secret")
        self._layers += 1
        try:
            if text.lstrip()[:1] in ("{", "["):
                try:
                    return self.tree(json.parse(text), node)
                except Malformed:
                    pass
            return self._search_text(text, node)
        finally:
            self._layers -= 1

    def _search_text(self, text: str, node: Node) -> list[Edit]:
        self.kept.append(text)
        edits: list[Edit] = []
        taken = bytearray(len(text))
        for link in _URL.finditer(text):
            taken[link.start() : link.end()] = b"\1" * len(link[0])
            inside = self.tree(list(url.parse(link[0])), node)
            edits += [(start + link.start(), end + link.start(), new) for start, end, new in inside]
        echoes = ((*hit, "echo") for hit in self._echo.find(text)) if self._echo else ()
        for start, end, kind, rule in chain(((*hit, "pattern") for hit in self._patterns.find(text)), echoes):
            if taken.find(1, start, end) < 0:
                taken[start:end] = b"\1" * (end - start)
                edits.append((start, end, self._replace(text[start:end], node, kind, rule)))
        return edits

    def _members(self, members: Members, node: Node) -> list[Edit]:
        edits = []
        for raw, start, value in zip(members.names, members.starts, members.values, strict=True):
            name = members.codec.decode(raw)
            if start >= 0 and (in_name := self.search(name, node.child(ANY))):
                edits += members.codec.lift(in_name, raw, start)
                name = ANY
            edits += self.tree(value, node.child(name))
        return edits

    def _leaf(self, leaf: Leaf, node: Node, kind: str | None) -> list[Edit]:
        raw, start, codec = leaf
        edits: Sequence[Edit] = self.value(codec.decode(raw), node, kind)
        return codec.lift(edits, raw, start) if edits else []

    def _replace(self, value: str, node: Node, kind: str, rule: str) -> str:
        if is_unambiguous(value) and (len(value) >= 12 or node.steps[0] != "cookie"):
            self.found[value] = kind
        self.replacements.add(
            Replacement(node.place, kind, "constant" if kind in CONSTANT_KINDS else "pseudonym", rule)
        )
        return RENDERERS[kind](self.key, value)
