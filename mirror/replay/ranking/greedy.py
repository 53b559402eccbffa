"""Chooses the group of requests that adds the most new features and code, for its cost, to what has been sent."""

import heapq
from collections.abc import Iterable

from mirror.replay.ranking.population import Population, RequestGroup, SeenFeatures
from mirror.replay.ranking.weights import ROUTE_SHAPE_TRAIT, describe

_BLOCK_WEIGHT = 2.0  # what a block of code is worth, on the scale of the features' weights
_FOCUS_WEIGHT = 60.0  # what a block in the changed function is worth on top of that
_UNSERVED_FACTOR = 0.3  # for a request's own features if it was not served, as their code probably did not run
_FIRST_IN_REPLAY_BONUS = 3.0  # times its weight, for a feature that no other input has sent either
_COST_EXPONENT = 0.5  # the gain is divided by this power of the cost, as a slow request often runs more code
_WIDE_WINDOW = 3000  # groups that are weighed in each of the first rounds
_WIDE_ROUNDS = 2
_NARROW_WINDOW = 100  # groups that are weighed in each later round
_MAX_RECOMPUTED = 400  # gains that are computed again for one pick
_ALL_BLOCKS = -1  # a mask with every bit set


class GreedyCover:
    """Solves weighted set cover greedily, in rounds: when no group adds anything new, all counts as new again.

    A round weighs only a window of the groups, which bounds the time of a pick. The next round takes the next window.
    """

    def __init__(self, population: Population, groups: list[RequestGroup], focus: int = 0) -> None:
        """`focus` is a mask of the blocks that count most."""
        self.finished_rounds = 0
        self._population = population
        self._groups = groups
        self._focus = focus
        self._window_start = 0  # the position in `_groups` at which the next window begins
        self._seen = SeenFeatures()
        self._unseen_blocks = _ALL_BLOCKS
        self._heap: list[tuple[float, int, RequestGroup]] | None = None  # of negated gain, position and group

    def mark_sent(self, group: RequestGroup) -> None:
        self._seen.add(group, self._population.request_features)
        self._unseen_blocks &= ~group.blocks

    def best_group(self) -> RequestGroup | None:
        """Returns None once every request of the groups has been sent."""
        if self._heap is None:
            self._start_round(_small_cover(self._groups) if len(self._groups) > _WIDE_WINDOW else [])
        group = self._pop_best()
        if group is None:
            self.finished_rounds += 1
            self._seen = SeenFeatures()
            self._unseen_blocks = _ALL_BLOCKS
            self._start_round([])
            group = self._pop_best()
        return group

    def describe_gain(self, group: RequestGroup) -> str:
        """Names the most valuable things that the group adds, for a dry run to print."""
        population = self._population
        heaviest_first = sorted(self._seen.new_in(group), key=lambda feature: (-population.weights[feature], feature))
        traits = dict.fromkeys(population.feature_names[feature].trait for feature in heaviest_first)
        gains = [describe(trait) for trait in traits if not trait.startswith(ROUTE_SHAPE_TRAIT)][:2]
        if group.blocks & self._unseen_blocks:
            gains.append("other code")
        return ", ".join(gains)

    def _start_round(self, extra_groups: list[RequestGroup]) -> None:
        size = _WIDE_WINDOW if self.finished_rounds < _WIDE_ROUNDS else _NARROW_WINDOW
        # The first window is empty if the rest of the list has been sent. The second then starts from the top.
        window = self._next_window(size) or self._next_window(size)
        groups = dict.fromkeys(extra_groups + window)
        self._heap = [(-self._gain(group), position, group) for position, group in enumerate(groups)]
        heapq.heapify(self._heap)

    def _next_window(self, size: int) -> list[RequestGroup]:
        window: list[RequestGroup] = []
        while self._window_start < len(self._groups) and len(window) < size:
            group = self._groups[self._window_start]
            if group.unsent:
                window.append(group)
            self._window_start += 1
        if self._window_start == len(self._groups):
            self._groups = [group for group in self._groups if group.unsent]
            self._window_start = 0
        return window

    def _pop_best(self) -> RequestGroup | None:
        """Gains only fall within a round, so one that still leads after it is computed again is the best."""
        heap = self._heap or []
        best = None
        recomputed = 0
        while heap:
            if best and (best <= heap[0] or recomputed >= _MAX_RECOMPUTED):
                break
            _, position, group = heapq.heappop(heap)
            recomputed += 1
            gain = self._gain(group) if group.unsent else 0
            if not gain:
                continue
            entry = (-gain, position, group)
            if best:
                heapq.heappush(heap, max(best, entry))
                best = min(best, entry)
            else:
                best = entry
        return best[2] if best else None

    def _gain(self, group: RequestGroup) -> float:
        new_features = self._seen.new_in(group)
        gain = self._worth(new_features, group)
        gain += _FIRST_IN_REPLAY_BONUS * self._worth(new_features - self._population.seen.for_group(group), group)
        new_blocks = group.blocks & self._unseen_blocks
        if new_blocks:
            gain += _BLOCK_WEIGHT * new_blocks.bit_count() + _FOCUS_WEIGHT * (new_blocks & self._focus).bit_count()
        return float(gain / self._population.cost_of(group) ** _COST_EXPONENT)

    def _worth(self, features: set[int], group: RequestGroup) -> float:
        weight_of = self._population.weights.__getitem__
        if group.is_served:
            return sum(map(weight_of, features))
        own_features = features & self._population.request_features
        return sum(map(weight_of, features - own_features)) + _UNSERVED_FACTOR * sum(map(weight_of, own_features))


def _small_cover(groups: Iterable[RequestGroup]) -> list[RequestGroup]:
    """Returns a few groups that have every feature and block between them, so that a window misses no rare one."""
    seen_set_ids: set[int] = set()
    seen_features: set[int] = set()
    seen_blocks = 0
    cover = []
    for group in groups:
        if not group.unsent:
            continue
        new_blocks = group.blocks & ~seen_blocks
        if not new_blocks and seen_set_ids.issuperset(map(id, group.feature_sets)):
            continue
        seen_set_ids.update(map(id, group.feature_sets))
        count_before = len(seen_features)
        seen_features.update(*group.feature_sets)
        if new_blocks or len(seen_features) > count_before:
            seen_blocks |= group.blocks
            cover.append(group)
    return cover
