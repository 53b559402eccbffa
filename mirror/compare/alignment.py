"""Aligns two sequences of keys in near-linear time, by the keys that each has once (patience diff)."""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

Pair = tuple[int, int]

_MAX_ROUNDS = 6  # of anchoring; each costs a pass
_SMALL = 10_000  # pairs of keys, up to which a stretch with no anchor is searched in full
_MAX_EDITS = 100  # that are looked for in a longer one
_REACH = 20  # elements, among which a changed one's counterpart is looked for


def in_order(before: Sequence[Hashable], after: Sequence[Hashable]) -> list[Pair]:
    """Pairs of equal keys that keep their order."""
    pairs: list[Pair] = []
    stretches = [(0, len(before), 0, len(after), 0)]
    while stretches:
        start, end, other_start, other_end, rounds = stretches.pop()
        while start < end and other_start < other_end and before[start] == after[other_start]:
            pairs.append((start, other_start))
            start, other_start = start + 1, other_start + 1
        while start < end and other_start < other_end and before[end - 1] == after[other_end - 1]:
            end, other_end = end - 1, other_end - 1
            pairs.append((end, other_end))
        if start == end or other_start == other_end:
            continue
        old, new = before[start:end], after[other_start:other_end]
        anchors = rising(_unique(old, new)) if rounds < _MAX_ROUNDS else []
        pairs += [(start + i, other_start + j) for i, j in anchors or _unanchored(old, new)]
        for left, right in gaps(anchors, len(old), len(new)) if anchors else ():
            stretches.append(
                (start + left.start, start + left.stop, other_start + right.start, other_start + right.stop, rounds + 1)
            )
    return sorted(pairs)


def moved(before: Sequence[Hashable], after: Sequence[Hashable], pairs: Sequence[Pair]) -> list[Pair]:
    """Pairs of equal keys among those that `pairs` leaves over."""
    left, right = unpaired(pairs, len(before), len(after))
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for j in right:
        waiting[after[j]].append(j)
    return [(i, waiting[before[i]].popleft()) for i in left if waiting.get(before[i])]


def alike(pairs: Sequence[Pair], size: int, other_size: int, likeness: Callable[[int, int], float]) -> list[Pair]:
    """Pairs for what is left over and stands between the same neighbours. A negative likeness forbids a pair."""
    left_over, right_over = map(set, unpaired(pairs, size, other_size))
    found: list[Pair] = []
    for old, new in gaps(rising(sorted(pairs)), size, other_size):
        left, right = [i for i in old if i in left_over], [j for j in new if j in right_over]
        if len(left) <= len(right):
            found += _best(left, right, likeness)
        else:
            found += [(i, j) for j, i in _best(right, left, lambda j, i: likeness(i, j))]
    return found


def unpaired(pairs: Sequence[Pair], size: int, other_size: int) -> tuple[list[int], list[int]]:
    left, right = {i for i, _ in pairs}, {j for _, j in pairs}
    return [i for i in range(size) if i not in left], [j for j in range(other_size) if j not in right]


def gaps(pairs: Sequence[Pair], size: int, other_size: int) -> Iterator[tuple[range, range]]:
    """What lies between pairs that are in order."""
    start = other_start = 0
    for i, j in (*pairs, (size, other_size)):
        if start < i or other_start < j:
            yield range(start, i), range(other_start, j)
        start, other_start = i + 1, j + 1


def rising(pairs: Sequence[Pair]) -> list[Pair]:
    """The most of these sorted pairs that are in order on the other side too."""
    tails: list[int] = []
    ends: list[int] = []
    previous = []
    for at, (_, j) in enumerate(pairs):
        length = bisect_left(tails, j)
        previous.append(ends[length - 1] if length else -1)
        tails[length : length + 1], ends[length : length + 1] = [j], [at]
    chain, at = [], ends[-1] if ends else -1
    while at >= 0:
        chain.append(pairs[at])
        at = previous[at]
    return chain[::-1]


def _unique(before: Sequence[Hashable], after: Sequence[Hashable]) -> list[Pair]:
    old, new = Counter(before), Counter(after)
    places = {key: j for j, key in enumerate(after) if new[key] == 1}
    return [(i, places[key]) for i, key in enumerate(before) if old[key] == 1 and key in places]


def _unanchored(before: Sequence[Hashable], after: Sequence[Hashable]) -> list[Pair]:
    straight = [(at, at) for at, (old, new) in enumerate(zip(before, after, strict=False)) if old == new]
    if len(before) * len(after) > _SMALL:
        return max(straight, _few_edits(before, after), key=len)
    blocks = SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
    return max(straight, [(i + at, j + at) for i, j, size in blocks for at in range(size)], key=len)


def _few_edits(before: Sequence[Hashable], after: Sequence[Hashable]) -> list[Pair]:
    """Myers's search for the fewest insertions and deletions. Empty if that takes many, or takes long."""
    furthest: dict[int, tuple[int, Any]] = {1: (0, None)}  # by diagonal: how far, and the runs that led there
    work = 10 * (len(before) + len(after)) + _SMALL
    for edits in range(_MAX_EDITS):
        for diagonal in range(-edits, edits + 1, 2):
            (below, _), (above, _) = (furthest.get(diagonal + side, (-2, None)) for side in (-1, 1))
            start = at = max(below + 1, above)
            while at < len(before) and 0 <= at - diagonal < len(after) and before[at] == after[at - diagonal]:
                at += 1
            runs = (start, at, diagonal, furthest[diagonal + (1 if above > below else -1)][1])
            furthest[diagonal] = at, runs
            if at >= len(before) and at - diagonal >= len(after):
                return _along(runs)
            if (work := work - (at - start)) < 0:
                return []
    return []


def _along(runs: Any) -> list[Pair]:
    pairs: list[Pair] = []
    while runs:
        start, end, diagonal, runs = runs
        pairs += [(at, at - diagonal) for at in range(start, end)]
    return sorted(pairs)


def _best(few: list[int], many: list[int], likeness: Callable[[int, int], float]) -> Iterator[Pair]:
    start = 0
    for done, i in enumerate(few):
        window = range(start, min(len(many) - len(few) + done, start + _REACH) + 1)
        score, at = max((likeness(i, many[at]), -at) for at in window)
        if score >= 0:
            yield i, many[-at]
            start = 1 - at
