"""Merges routes that differ only in a name: `/users/ann` and `/users/bob` are `/users/{name}`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median_low
from typing import NamedTuple

OTHER = "(other routes)"

# Distinct literals after one prefix, from which they are a variable.
_LIKELY = 12  # after a plural noun, beside an id, or where they look like slugs
_USUAL = 30
_AT_THE_TOP = 200  # where a service lists its resources
_FREQUENT = 0.05  # the share from which a literal stays, if it also stands out from its siblings
_TOP = re.compile(r"|api|rest|admin|internal|v\d.*")
_SLUG = re.compile(r".*[\d%@].*|.*[-_].*[-_].*")
_EXTENSION = re.compile(r".+?(\.(?:html?|json|xml|csv|txt|pdf|js|css|png|jpe?g|gif|svg|webp|woff2?|map))", re.DOTALL)
_RESERVED = re.compile(
    r"|me|self|current|new|create|add|edit|delete|search|all|list|count|export|import|batch|bulk|latest|status|stats"
    r"|settings|login|logout|health|_.*|-"
)

Path = list[str]


class Merged(NamedTuple):
    text: str
    fixed: frozenset[int] = frozenset()  # its segments that are known to be no variable


@dataclass(slots=True)
class _Node:
    is_variable: bool = False
    children: dict[str, "_Node"] = field(default_factory=dict)


class Merger:
    def __init__(self, counts: Mapping[str, int]) -> None:
        self._root = _learn([(split(route)[1], count) for route, count in counts.items()], 0, "")

    def merge(self, route: str) -> Merged:
        method, path = split(route)
        node, fixed = self._root, set()
        for at, segment in enumerate(path):
            if is_placeholder(segment):
                pass
            elif _RESERVED.fullmatch(segment) or (node.is_variable and segment in node.children):
                fixed.add(at)
            elif node.is_variable:
                path[at] = _variable(segment)
            node = node.children.get(path[at], _LEAF)
        return Merged(f"{method} {'/'.join(path)}{operation(route)}", frozenset(fixed))


def split(route: str) -> tuple[str, Path]:
    method, _, path = route.partition("#")[0].partition(" ")
    return method, path.split("/", 32)


def operation(route: str) -> str:
    """With its `#`, or empty."""
    return "".join(route.partition("#")[1:])


def is_placeholder(segment: str) -> bool:
    return segment.startswith("{")


def _variable(segment: str) -> str:
    return "{name}" + (match[1] if (match := _EXTENSION.fullmatch(segment)) else "")


def _learn(paths: list[tuple[Path, int]], depth: int, parent: str) -> _Node:
    if len(paths) < _LIKELY:
        return _LEAF
    groups: dict[str, list[tuple[Path, int]]] = defaultdict(list)
    for path, count in paths:
        if depth < len(path):
            groups[path[depth]].append((path, count))
    counts = {name: sum(count for _, count in group) for name, group in groups.items()}
    literals = [name for name in groups if not is_placeholder(name) and not _RESERVED.fullmatch(name)]
    is_variable = len(literals) >= _threshold(parent, literals, any(map(is_placeholder, groups)))
    if is_variable:
        frequent = max(_FREQUENT * sum(counts.values()), 5 * median_low(counts[name] for name in literals))
        for name in literals:
            if counts[name] < frequent or _SLUG.fullmatch(name):
                groups[_variable(name)] += groups.pop(name)
    return _Node(is_variable, {name: _learn(group, depth + 1, name) for name, group in groups.items()})


def _threshold(parent: str, literals: list[str], has_id: bool) -> int:
    if _TOP.fullmatch(parent):
        return _AT_THE_TOP
    is_plural = parent.endswith("s") and not _RESERVED.fullmatch(parent)
    are_slugs = 2 * sum(bool(_SLUG.fullmatch(name)) for name in literals) > len(literals)
    return _LIKELY if is_plural or has_id or are_slugs else _USUAL


_LEAF = _Node()
