"""Turns a diff and a history into hints, each of which is a weighted reason to send certain requests early."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from mirror.config.replay import FileMap
from mirror.replay.code.change import Change
from mirror.replay.history import Entry
from mirror.replay.ranking.population import Population, RequestGroup
from mirror.replay.ranking.vocabulary import Vocabulary
from redact.model.routes import segments

# The weight of a hint, by how closely its requests are tied to the change.
_STATEMENT_WEIGHT = 1.0
_FUNCTION_WEIGHT = 0.1
_FILE_WEIGHT = 0.02
_CLUES_WEIGHT = 0.15  # shared by the clues of a change
_RENAME_FACTOR = 0.15  # for all hints of a change that only renames
_TEST_OR_DOC_FACTOR = 0.1  # for the clues of a change to tests or docs

_MAX_CLUES = 8  # of one change
_MAX_CLUE_SHARE = 0.9  # of the request groups; a term that more of them have tells nothing
_MAX_RARITY = 4.0  # the logarithm of a term's share, beyond which a rarer term is no better a clue
_CLUE_EXPONENT = 2  # of a clue's weight, so that one close clue counts more than several distant ones
_MAX_CLUE_CERTAINTY = 0.9
_MIN_TOTAL_SCORE = 0.5  # clues whose scores add up to less get only a part of the weight
_MAX_HISTORY_FEATURES = 3  # of one history entry, the rarest
_NO_ROUTE_STATUSES = (404, 405)


@dataclass(slots=True, eq=False)
class Hint:
    """Gives a reason to send the requests that run one of its `blocks`, or that have one of its `features`."""

    why: str
    weight: float
    blocks: int = 0
    features: frozenset[int] = frozenset()
    focus: int = 0  # a mask of the blocks in which a new path through the code counts most
    is_required: bool = False  # whether it must be followed before the run can stop as stable

    def matches(self, group: RequestGroup) -> bool:
        if not self.features:
            return bool(group.blocks & self.blocks)
        return not all(map(self.features.isdisjoint, group.feature_sets))


def merge_hints(hints: Iterable[Hint]) -> list[Hint]:
    """Joins the hints that point at the same requests into the heaviest of them, and drops those that point at none."""
    merged: dict[tuple[int, frozenset[int]], Hint] = {}
    for hint in sorted(hints, key=lambda hint: -hint.weight):
        if not (hint.blocks or hint.features):
            continue
        heaviest = merged.setdefault((hint.blocks, hint.features), hint)
        if heaviest is not hint:
            # The weights are not simply added, because a rename in nine statements is not nine changes.
            heaviest.weight = math.hypot(heaviest.weight, hint.weight)
            heaviest.focus |= hint.focus
            heaviest.is_required |= hint.is_required
    return list(merged.values())


def history_hints(entry: Entry, weight: float, population: Population) -> Iterator[Hint]:
    """Points at the requests that share the rarest features of a request that showed a finding before."""
    route = population.merged_route(entry.route)
    entry_features = [population.route_feature(route), *(population.feature(trait, route) for trait in entry.traits)]
    known_features = [feature for feature in entry_features if feature is not None]
    known_features.sort(key=lambda feature: (population.count_groups_with(feature), feature))
    for feature in known_features[:_MAX_HISTORY_FEATURES]:
        rarity = math.log(1 + len(population.groups) / population.count_groups_with(feature))
        why = f"like one that {entry.why}: {population.feature_names[feature].trait}"
        yield Hint(why, weight * rarity, features=frozenset({feature}))


class _Clue(NamedTuple):
    score: float  # up to 1
    term: str
    features: frozenset[int]


class DiffHints:
    """Finds the requests that a change concerns: by the index, by the user's `replay.map`, or else by its clues."""

    def __init__(self, population: Population, maps: Sequence[FileMap], reachable_blocks: int) -> None:
        """`reachable_blocks` is a mask of the blocks that some request of the population runs."""
        self._population = population
        self._maps = maps
        self._reachable_blocks = reachable_blocks
        self.mapped_routes = cache(self._mapped_routes)
        self._best_clues = cache(self._find_best_clues)

    def for_change(self, change: Change) -> list[Hint]:
        hints = list(self._hints(change))
        if change.is_rename:
            for hint in hints:
                hint.weight *= _RENAME_FACTOR
        return hints

    def probably_reaches(self, change: Change, group: RequestGroup) -> float:
        """Rates from 0 to 1 how surely the group's requests reach the change. Only the index or a map can give 1."""
        if any(hint.is_required and hint.matches(group) for hint in self._hints(change)):
            return 1
        if self._is_located(change) or change.is_test_or_doc or self.mapped_routes(change.path) is not None:
            return 0
        features = set(group.features())
        scores = [clue.score for clue in self._best_clues(change) if not clue.features.isdisjoint(features)]
        return min(1 - math.prod(1 - score for score in scores), _MAX_CLUE_CERTAINTY)

    def _hints(self, change: Change) -> Iterator[Hint]:
        location = f"{change.path}:{change.lines[0]}" if change.lines else change.path
        blocks = change.blocks & self._reachable_blocks
        nearby_blocks = change.nearby_blocks & self._reachable_blocks
        file_blocks = change.file_blocks & self._reachable_blocks
        is_located = self._is_located(change)
        nearby_weight = _FUNCTION_WEIGHT if is_located else _STATEMENT_WEIGHT
        yield Hint(f"runs {location}", _STATEMENT_WEIGHT, blocks, focus=nearby_blocks, is_required=True)
        yield Hint(f"runs code near {location}", nearby_weight, nearby_blocks, focus=nearby_blocks)
        yield Hint(f"runs {change.path}", _FILE_WEIGHT, file_blocks, focus=file_blocks)
        routes = self.mapped_routes(change.path)
        if routes is not None:
            for route in routes:
                features = frozenset({self._population.route_feature(route) or 0})
                weight = _STATEMENT_WEIGHT / len(routes)
                yield Hint(f"mapped to {change.path}", weight, features=features, is_required=True)
        elif not is_located:
            clues = self._best_clues(change)
            weight = _CLUES_WEIGHT / max(sum(clue.score for clue in clues), _MIN_TOTAL_SCORE)
            if change.is_test_or_doc:
                weight *= _TEST_OR_DOC_FACTOR
            for score, term, features in clues:
                yield Hint(f'has "{term}", which leads to {location}', weight * score, features=features)

    def _is_located(self, change: Change) -> bool:
        return bool(change.blocks & self._reachable_blocks) or self.is_traced(change)

    def is_traced(self, change: Change) -> bool:
        """Tells whether the index knows which requests reach the change.

        It cannot know that for a new route which may take over requests that got 404 or 405 before.
        """
        if change.route_segments and not change.blocks:
            return change.is_traced and not any(map(change.route_segments.issubset, self._unserved_routes))
        return change.is_traced

    @cached_property
    def _unserved_routes(self) -> list[list[str]]:
        routes = {row.route for row in self._population.rows if row.status in _NO_ROUTE_STATUSES}
        return [route.split("/") for route in routes]

    def _mapped_routes(self, path: str) -> list[str] | None:
        """Returns the replayable routes that `replay.map` gives for a file, or None if no map names the file."""
        maps = [file_map for file_map in self._maps if file_map.covers(path)]
        if not maps:
            return None
        patterns = [pattern for file_map in maps for pattern in file_map.routes]
        mapped = set()
        for route in {row.route for row in self._population.rows if row.reason is None}:
            method, _, template = route.partition("#")[0].partition(" ")
            if any(pattern.matches(method, segments(template)) for pattern in patterns):
                mapped.add(self._population.merged_route(route))
        return sorted(mapped)

    def _find_best_clues(self, change: Change) -> list[_Clue]:
        """Returns the clues that are nearest to the change and rarest in the capture, the best first."""
        clues: dict[frozenset[int], _Clue] = {}
        for term, weight in change.clues.items():
            meaning = self._vocabulary.meaning(term)
            if meaning and meaning.share < _MAX_CLUE_SHARE:
                rarity = min(-math.log(meaning.share), _MAX_RARITY) / _MAX_RARITY
                clue = _Clue((weight * meaning.strength) ** _CLUE_EXPONENT * rarity, term, meaning.features)
                clues[clue.features] = max(clue, clues.get(clue.features, clue))
        return heapq.nlargest(_MAX_CLUES, clues.values())

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self._population)
