"""Collects the terms in and around changed code, and around its callers, without running or parsing it.

The terms are clues to the requests that reach a change: the routes, parameters and fields that this code names.
"""

import heapq
import math
import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mirror.replay.code.change import Change
from mirror.replay.code.repository import Repository, find_root
from mirror.replay.code.source_text import NAME, SourceText
from mirror.replay.code.terms import Terms, add_terms, code_terms, name_terms

# How much the terms of a line count, by how it is related to the line in question.
_ENCLOSING_WEIGHT = 0.8  # it is a condition, a loop or a definition around that line, or a decorator of one
_BODY_WEIGHT = 0.7  # it is in the block or statement which that line begins
_ASSIGNMENT_WEIGHT = 0.6  # it assigns a variable that is used there
_NEIGHBOUR_WEIGHT = 0.4  # it is in the same function; this halves every `_NEIGHBOUR_HALF_LIFE` lines
_FILE_NAME_WEIGHT = 0.4
_NEIGHBOUR_HALF_LIFE = 8
# How much of a line's weight goes on to the lines that use what it is a part of.
_CALLER_DECAY = 0.8
_OUTER_DECAY = 0.6  # again for each definition further out: from a method to its class, and on to its file
_DOUBT_BESIDE_QUALIFIED = 4  # where some lines have `Orders.show`, a bare `show` counts as one of this many
_MIN_WEIGHT = 0.03  # a caller with less is not followed

_MAX_NEAR_LINES = 25  # in each direction
_MAX_FUNCTION_LINES = 400  # that are searched for assignments
_MAX_CHANGED_LINES = 20  # of one change
_MAX_CHANGED_TEXT = 4000  # characters of one change
_MAX_FILES_FOR_NAME = 30  # a name that more files have is searched for only in the file that defines it
_MAX_USES = 60  # a name that more lines use leads to no particular route
_MAX_CALLERS = 60  # that are followed from one change
_MAX_ALL_CALLERS = 20_000  # that are followed from all changes together
_MAX_MOVED_LINES = 500  # by which a line of the checkout may be away from its place in the diff
_FOLDER_MODULES = ("__init__", "index", "mod")  # such a file is imported by the name of its folder


class _Line(NamedTuple):
    text: SourceText
    number: int


def add_clues(changes: Sequence[Change], folder: Path, seconds: float) -> None:
    """Fills in each change's clues, from the checkout that `folder` is in.

    Without a checkout, they come from the diff alone. So do those of the changes for which no time is left.
    """
    started = time.monotonic()
    deadline = started + seconds
    paths = list(dict.fromkeys(change.path for change in changes))
    root = find_root(folder, paths)
    finder = _ClueFinder(Repository(root, paths, started + seconds / 2) if root else None)
    max_callers = min(_MAX_CALLERS, _MAX_ALL_CALLERS // max(len(changes), 1))
    for change in changes:
        add_terms(change.clues, _file_terms(change.path), _FILE_NAME_WEIGHT)
        for line in change.text[:_MAX_CHANGED_TEXT].split("\n"):
            add_terms(change.clues, code_terms(line), 1)
        if change.hunk and not change.is_test_or_doc and time.monotonic() < deadline:
            finder.add_surroundings(change, max_callers)


class _ClueFinder:
    def __init__(self, repository: Repository | None) -> None:
        self._repository = repository
        self._hunk_texts: dict[int, SourceText] = {}  # by the hunk's id
        self._terms_around = cache(_terms_around)
        self._callers = cache(self._find_callers)
        self._uses = cache(self._find_uses)

    def add_surroundings(self, change: Change, max_callers: int) -> None:
        """Goes from the changed lines to their callers, and on to theirs, always to the heaviest next."""
        changed_lines = self._locate(change)
        queue = [(-1.0, order, line) for order, line in enumerate(changed_lines)]
        queued = len(queue)
        visited: set[_Line] = set()
        while queue and len(visited) < len(changed_lines) + max_callers:
            negated_weight, _, line = heapq.heappop(queue)
            if line in visited:
                continue
            visited.add(line)
            add_terms(change.clues, self._terms_around(line), -negated_weight)
            for caller, share in self._callers(line):
                if -negated_weight * share >= _MIN_WEIGHT:
                    queued += 1
                    heapq.heappush(queue, (negated_weight * share, queued, caller))

    def _locate(self, change: Change) -> list[_Line]:
        """Finds the changed lines in the checkout, which may be of another commit, or else in their hunk."""
        hunk = change.hunk
        assert hunk
        numbers = change.lines[:_MAX_CHANGED_LINES]
        if id(hunk) not in self._hunk_texts:
            lines = b"\n".join([hunk.heading.strip(), *hunk.new_lines()])
            self._hunk_texts[id(hunk)] = SourceText(change.path, lines.decode(errors="replace"))
        hunk_text = self._hunk_texts[id(hunk)]
        in_hunk = [min(max(number - hunk.new_start + 1, 0), len(hunk_text.lines) - 1) for number in numbers]
        text = self._repository.text(change.path) if self._repository else None
        if text is None:
            return [_Line(hunk_text, number) for number in in_hunk]
        old_line = change.old_text.partition("\n")[0]
        shift = _shift_to(text, numbers[0] - 1, {hunk_text.lines[in_hunk[0]], old_line} - {""})
        return [_Line(text, min(number - 1 + shift, len(text.lines) - 1)) for number in numbers]

    def _find_callers(self, line: _Line) -> list[tuple[_Line, float]]:
        """Returns the lines that use the definitions around this line, each with its share of the line's weight."""
        callers = []
        share = _CALLER_DECAY
        for name in _names_around(line):
            uses = self._uses(name, line.text)
            callers += [(use, share * use_share) for use, use_share in uses]
            if uses:  # otherwise a framework calls it, and what is around it leads there
                share *= _OUTER_DECAY
        return callers

    def _find_uses(self, name: str, home: SourceText) -> list[tuple[_Line, float]]:
        """Returns the lines that use a name which `home` defines. The more there are, the less each counts."""
        paths = self._repository.paths_using(name) if self._repository else []
        texts = [home]
        if self._repository and len(paths) <= _MAX_FILES_FOR_NAME:
            texts += filter(None, (self._repository.text(path) for path in paths if path != home.path))
        uses = []
        defining_texts = {home}
        for text in texts:
            for number in text.lines_using(name)[: _MAX_USES + 1]:
                definition = text.definition(number)
                if definition and definition.name == name and definition.kind != "value":
                    defining_texts.add(text)
                elif definition or not text.lines[number].startswith(("import ", "from ", "use ", "package ")):
                    uses.append(_Line(text, number))
        if len(uses) > _MAX_USES:
            return []
        # In another file, the name may mean another definition, unless the line also names this file or its class.
        module = _module_name(home.path)
        qualified = {use for use in uses if name != module and module in NAME.findall(use.text.lines[use.number])}
        doubt = max(len(defining_texts), _DOUBT_BESIDE_QUALIFIED if qualified else 1)
        share = 1 / math.sqrt(max(len(uses), 1))
        return [(use, share if use.text is home or use in qualified else share / math.sqrt(doubt)) for use in uses]


def _shift_to(text: SourceText, number: int, wanted_lines: set[str]) -> int:
    """Returns how far from this line the nearest of the wanted lines is, or 0 if none is near."""
    for distance in range(_MAX_MOVED_LINES):
        for shift in (distance, -distance):
            if 0 <= number + shift < len(text.lines) and text.lines[number + shift] in wanted_lines:
                return shift
    return 0


def _outward(line: _Line) -> list[int]:
    """Returns the line and those that enclose it, the innermost first. A decorator lies within what it decorates."""
    text, number = line
    return list(dict.fromkeys(map(text.decorated, (number, *text.enclosing(number)))))


def _names_around(line: _Line) -> Iterator[str]:
    """Yields the names by which other code reaches a line: of its function or constant, its class and its file."""
    definitions = list(filter(None, map(line.text.definition, _outward(line))))
    for position, definition in enumerate(definitions):
        is_local = definition.kind == "value" and any(outer.kind != "type" for outer in definitions[position + 1 :])
        if not is_local and not definition.name.startswith("__"):
            yield definition.name
    yield _module_name(line.text.path)


def _module_name(path: str) -> str:
    file = PurePosixPath(path)
    stem = file.name.partition(".")[0]
    name = file.parent.name if stem in _FOLDER_MODULES else stem
    return max(NAME.findall(name), key=len, default=stem)


def _file_terms(path: str) -> Terms:
    """Returns the terms of a file's name and its folder's, which are the route's in many frameworks."""
    file = PurePosixPath(path)
    terms = dict(name_terms(file.name.partition(".")[0]))
    folder = next((part for part in reversed(file.parent.parts) if NAME.match(part)), "")  # `[id]` is a variable
    add_terms(terms, name_terms(folder), 1)
    return terms


def _terms_around(line: _Line) -> Terms:
    text, number = line
    outward = _outward(line)
    functions = [outer for outer in outward if (found := text.definition(outer)) and found.kind == "function"]
    scope = text.body(functions[0] if functions else outward[-1])
    weights: dict[int, float] = {}  # by line; each step below may raise a weight
    for near in range(max(scope.start, number - _MAX_NEAR_LINES), min(scope.stop, number + _MAX_NEAR_LINES)):
        weights[near] = _NEIGHBOUR_WEIGHT * 0.5 ** (abs(near - number) / _NEIGHBOUR_HALF_LIFE)
    used_names = {name for outer in outward if outer in scope for name in NAME.findall(text.lines[outer])}
    for earlier in range(max(scope.start, number - _MAX_FUNCTION_LINES), number):
        if (found := text.definition(earlier)) and found.name in used_names:
            weights[earlier] = _ASSIGNMENT_WEIGHT
    weights |= dict.fromkeys(text.body(number)[:_MAX_NEAR_LINES], _BODY_WEIGHT)
    for outer in outward:
        weights |= dict.fromkeys((outer, *text.decorators(outer)), _ENCLOSING_WEIGHT)
    weights[number] = 1
    terms: dict[str, float] = {}
    add_terms(terms, _file_terms(text.path), _FILE_NAME_WEIGHT)
    for related, weight in weights.items():
        add_terms(terms, code_terms(text.lines[related]), weight)
    return terms
