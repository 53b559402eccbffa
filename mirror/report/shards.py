"""Adds up what the shards of one replay covered."""

from collections.abc import Iterable, Sequence
from functools import reduce

from mirror.capture.manifest import ChangedLines, Coverage, Lines, Manifest, Share, listed_lines
from mirror.config.replaying import MAX_SHARDS
from mirror.report.formats.phrases import some

_Line = tuple[str, int]


def missing(indexes: set[int], count: int) -> str:
    """Shards are numbered from 0 or from 1."""
    first, present = int(0 not in indexes), {index % count for index in indexes}
    absent = [str(each) for each in range(first, first + min(count, MAX_SHARDS)) if each % count not in present]
    if len(absent) == 1:
        return f"shard {absent[0]} of {count} is missing"
    return f"shards {some(absent, 10)} of {count} are missing" if absent else ""


def coverage(runs: Sequence[Manifest]) -> Coverage | None:
    """None for several replays that are not shards of one."""
    parts, shards = [each.coverage for each in runs if each.coverage], [each.shard for each in runs if each.shard]
    if len(runs) == 1:
        return runs[0].coverage
    if not (len(runs) == len(parts) == len({each.number for each in shards}) and len({e.count for e in shards}) == 1):
        return None
    routes = [{route for each in shards for route, done in each.routes.items() if done >= least} for least in (1, 0)]
    return Coverage(
        min(each.order for each in parts),
        min(each.seed for each in parts),
        Share(sum(each.requests.covered for each in parts), sum(each.requests.total for each in parts)),
        Share(*map(len, routes)),
        _lines([each.lines for each in parts if each.lines]),
        sum(each.quiet for each in parts),
        sorted({note for each in parts for note in each.notes}),
    )


def _lines(parts: Sequence[ChangedLines]) -> ChangedLines | None:
    """A line fares as it did in its best shard."""
    if not parts:
        return None

    def in_all(lists: Iterable[list[Lines]]) -> set[_Line]:
        return reduce(set.intersection, map(_each_line, lists))

    unreached = in_all(each.unreached for each in parts)
    unsent = in_all(each.unreached + each.unsent for each in parts)
    uncovered = in_all(each.unreached + each.unsent + each.unsure for each in parts)
    total = max(each.total for each in parts)
    return ChangedLines(
        total=total,
        covered=total - len(uncovered),
        unreached=_listed(unreached),
        unsent=_listed(unsent - unreached),
        unsure=_listed(uncovered - unsent),
        untraced=sorted(set.intersection(*(set(each.untraced) for each in parts))),
        stale=sorted({name for each in parts for name in each.stale}),
        guessed=sum(each.guessed for each in parts),
    )


def _each_line(files: list[Lines]) -> set[_Line]:
    return {(each.file, line) for each in files for first, last in each.lines for line in range(first, last + 1)}


def _listed(lines: set[_Line]) -> list[Lines]:
    files: dict[str, set[int]] = {}
    for name, line in lines:
        files.setdefault(name, set()).add(line)
    return listed_lines(files)
