"""Greedy choice: the profile that adds the most, for its cost, to what has been sent."""

import heapq
from collections.abc import Iterable

from mirror.replay.ranking.population import Population, Profile

_BLOCK = 2.0  # what a block of code is worth, against a feature's weight
_FOCUSED = 60.0  # and on top of that, one in the changed function
_COST = 0.5  # the power of the cost that divides the gain: a slow request is often one that runs more code
_WIDE, _NARROW = 3000, 100  # profiles that are weighed in each of the first rounds, and in the later ones
_WIDE_ROUNDS = 2
_MAX_STALE = 400  # gains that are computed again for one pick


class Novelty:
    """In rounds: when nothing new is left to add, all counts as new again."""

    def __init__(self, population: Population, profiles: list[Profile], focus: int = 0) -> None:
        self.rounds = 0  # that have ended
        self._population = population
        self._profiles = profiles
        self._focus = focus
        self._next = 0
        self._seen: set[int] = set()
        self._unseen = -1  # blocks
        self._heap: list[tuple[float, int, Profile]] | None = None

    def note(self, profile: Profile) -> None:
        self._seen.update(*profile.parts)
        self._unseen &= ~profile.trace

    def best(self) -> Profile | None:
        if self._heap is None:
            self._begin(_covering(self._profiles) if len(self._profiles) > _WIDE else [])
        if (profile := self._pop()) is None:
            self.rounds += 1
            self._seen, self._unseen = set(), -1
            self._begin([])
            profile = self._pop()
        return profile

    def news(self, profile: Profile) -> str:
        """What it adds, in words."""
        population = self._population
        new = (each for each in profile.features() if each not in self._seen)
        best = heapq.nsmallest(4, new, key=lambda each: (-population.weights[each], each))
        traits = list(dict.fromkeys(population.names[each][0] for each in best))[:2]
        return ", ".join(traits + ["other code"] * bool(profile.trace & self._unseen))

    def _begin(self, window: list[Profile]) -> None:
        size = _WIDE if self.rounds < _WIDE_ROUNDS else _NARROW
        further: list[Profile] = []
        for _ in range(2):
            while self._next < len(self._profiles) and len(further) < size:
                further += [self._profiles[self._next]] * bool(self._profiles[self._next].left)
                self._next += 1
            if self._next == len(self._profiles):
                self._profiles, self._next = [each for each in self._profiles if each.left], 0
            if further:
                break
        self._heap = [(-self._gain(each), at, each) for at, each in enumerate(dict.fromkeys(window + further))]
        heapq.heapify(self._heap)

    def _pop(self) -> Profile | None:
        """Gains only fall within a round, so one that is still the best when computed again is the best."""
        heap, best, tries = self._heap or [], None, 0
        while heap and not (best and (best <= heap[0] or tries >= _MAX_STALE)):
            _, at, profile = heapq.heappop(heap)
            tries += 1
            if profile.left and (gain := self._gain(profile)):
                entry = (-gain, at, profile)
                if best:
                    heapq.heappush(heap, max(best, entry))
                best = min(best, entry) if best else entry
        return best[2] if best else None

    def _gain(self, profile: Profile) -> float:
        weights, seen, blocks = self._population.weights, self._seen, profile.trace & self._unseen
        gain = sum(
            [weights[each] for part in profile.parts if not seen.issuperset(part) for each in part if each not in seen]
        )
        if blocks:
            gain += _BLOCK * blocks.bit_count() + _FOCUSED * (blocks & self._focus).bit_count()
        return float(gain / profile.cost**_COST)


def _covering(profiles: Iterable[Profile]) -> list[Profile]:
    """Few profiles that have every feature and block between them, so that a window misses no rare one."""
    parts: set[int] = set()
    seen: set[int] = set()
    blocks, result = 0, []
    for profile in profiles:
        if not profile.left or (parts.issuperset(map(id, profile.parts)) and not profile.trace & ~blocks):
            continue
        parts.update(map(id, profile.parts))
        before = len(seen)
        seen.update(*profile.parts)
        if len(seen) > before or profile.trace & ~blocks:
            blocks |= profile.trace
            result.append(profile)
    return result
