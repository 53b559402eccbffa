"""Finds a diff's files and lines in an index, which may have been made some commits before."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator

from mirror.middleware.outline import blob_id, line_digest
from mirror.replay.code.index import Index, Source
from mirror.replay.code.patch import FileDiff, Hunk

_MAX_REPEATS = 50  # of a line in a file, past which it says nothing of where a hunk is
_REACH = 30  # lines, by which a part of a hunk may have moved against the rest


class Names:
    """The index's names may be relative to another folder than the diff's."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._by_last: dict[str, list[str]] = defaultdict(list)
        for name in index.sources:
            self._by_last[name.rpartition("/")[2]].append(name)

    def find(self, file: FileDiff) -> str | None:
        if file.old is None or file.old in self._index.sources:
            return file.old
        path = "/" + file.old
        alike = self._by_last.get(path.rpartition("/")[2], ())
        names = [name for name in alike if path.endswith("/" + name.lstrip("/")) or name.endswith(path)]
        # `tests/app.py` is not the index's `app.py`, so the lines must agree too.
        scored = sorted(
            ((_agreement(file, self._index.sources[name]), len(name), name) for name in names), reverse=True
        )
        return scored[0][2] if scored and scored[0][0] >= 0.5 else None


def _agreement(file: FileDiff, source: Source) -> float:
    known = set(source.digests)
    lines = [line for hunk in file.hunks for line in hunk.side(b"-") if line.strip()]
    return sum(line_digest(line) in known for line in lines) / len(lines) if lines and known else 0.5


class Alignment:
    """Gives the indexed line for each old line of a hunk."""

    def __init__(self, source: Source) -> None:
        self.has_moved = False
        self._digests = source.digests
        self._places: dict[int, list[int]] = defaultdict(list)
        for number, digest in enumerate(source.digests, 1):
            self._places[digest].append(number)
        self._shift = 0
        self._lines: dict[int, int] | None = None  # unless the index has the whole hunk

    def move_to(self, hunk: Hunk) -> bool:
        """Whether the index has anything of it."""
        digests = [line_digest(line) for line in hunk.side(b"-")]
        self._lines = None
        at = hunk.old_start - 1 + self._shift
        if not self._digests or (at >= 0 and self._digests[at : at + len(digests)] == digests):
            return True
        self.has_moved, self._lines = True, {}
        votes: dict[int, float] = defaultdict(float)
        for number, digest in enumerate(digests, hunk.old_start):
            if digest and len(places := self._places.get(digest, ())) <= _MAX_REPEATS:
                for place in places:
                    votes[place - number] += 1 / len(places)
        if not votes:
            return False
        self._shift = max(votes, key=lambda shift: (round(votes[shift], 6), -abs(shift - self._shift)))
        for number, digest in enumerate(digests, hunk.old_start):
            wanted = number + self._shift
            near = [place for place in self._places.get(digest, ())[:_MAX_REPEATS] if abs(place - wanted) <= _REACH]
            if digest and near:
                self._lines[number] = min(near, key=lambda place: abs(place - wanted))
        return True

    def knows(self, old: int) -> bool:
        return self._lines is None or old in self._lines

    def line(self, old: int) -> int:
        """A line that the index lacks stands where the nearest known one before it suggests."""
        lines = self._lines or {}
        known = next((number for number in range(old, old - _REACH, -1) if number in lines), None)
        return old + self._shift if known is None else lines[known] + min(old - known, 1)


def outdated(index: Index, touched: Iterable[str]) -> Iterator[str]:
    """Indexed files that the diff leaves alone, and that differ in the working directory."""
    for name in index.sources.keys() - set(touched):
        if (blob := index.sources[name].blob) and os.path.isfile(name):
            try:
                with open(name, "rb") as file:
                    yield from [name] * (blob_id(file.read()) != blob)
            except OSError:
                continue
