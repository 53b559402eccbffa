"""Tracks how many of the requests, the routes and the changed lines a replay has compared."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from mirror.capture.manifest import MAX_FILES, MAX_MISSING_ROUTES, ChangedLines, Share, to_line_ranges
from mirror.config.replay import FileMap
from mirror.replay.catalog.rows import Row
from mirror.replay.code.change import Change
from mirror.replay.code.changes import Changes
from mirror.replay.code.index import Index
from mirror.replay.code.lookup import union
from mirror.replay.finding_lines import FindingLines
from mirror.replay.ranking.hints import DiffHints, Hint
from mirror.replay.ranking.population import Population, RequestGroup
from mirror.report.formats.phrases import list_first
from redact.model.routes import segments

_MAX_ROUTES = 20_000  # that a shard's manifest names
_DRAWS_PER_GAP = 20  # requests that a ranked replay may send for each missing route or trace that it gets to
_BUDGET_MARGIN = 1.5
_BUDGET_FACTOR = 4  # for a replay that got too short a way to measure its speed

_LinesByPath = defaultdict[str, set[int]]


class CoverageTracker:
    """Is told of each request that was compared, and gives the coverage that the report shows."""

    def __init__(
        self, population: Population, changes: Changes | None, maps: Sequence[FileMap], index: Index | None = None
    ) -> None:
        self._index = index
        self._population = population
        self._changes = changes
        self._all_routes = {group.route for group in population.groups}
        self._reachable_blocks = union({group.blocks for group in population.groups})
        self._hints = DiffHints(population, maps, self._reachable_blocks)
        changed_paths = {change.path for change in changes.all} if changes else set()
        self._mapped_routes = {path: self._hints.mapped_routes(path) for path in changed_paths}
        self._compared_requests = 0
        self._compared_routes: set[str] = set()
        self._compared_blocks = 0
        self._compared_groups: dict[RequestGroup, None] = {}
        self._maps = maps
        self._held_blocks = 0  # that writes run which are not allowed
        self._held_paths: set[str] = set()  # the changed files that a map gives such writes for
        self._turned_away_routes: set[str] = set()  # with a request that neither the index nor this replay has served

    def diff_hints(self) -> list[Hint]:
        """Returns the hints that lead ranking to the changed lines."""
        if self._changes is None:
            return []
        return [hint for change in self._changes.all for hint in self._hints.for_change(change)]

    def notes(self) -> Iterator[str]:
        paths = sorted(path for path, routes in self._mapped_routes.items() if routes == [])
        if paths:
            yield f"No replayable request is on the routes that replay.map gives for {list_first(paths, 3)}."

    def add_held_writes(self, rows: Sequence[Row]) -> None:
        """Takes the writes that are not allowed. The lines that they reach are reached, and will not be compared."""
        if self._changes is None:
            return
        if index := self._index:
            traces = {trace for trace, _ in map(index.trace_of, rows) if trace is not None}
            self._held_blocks = union({int(index.traces[trace], 16) for trace in traces})
        routes = [route.partition("#")[0].split(" ", 1) for route in {row.route for row in rows}]
        for file_map in self._maps:
            if any(pattern.matches(method, segments(path)) for pattern in file_map.routes for method, path in routes):
                self._held_paths.update(filter(file_map.covers, self._mapped_routes))

    def add_compared(self, row: Row) -> None:
        """Counts a request that was sent and compared."""
        if group := self._population.group_of(row):
            self._compared_requests += 1
            self._compared_routes.add(group.route)
            self._compared_blocks |= group.blocks
            self._compared_groups[group] = None

    def add_turned_away(self, row: Row) -> None:
        """Takes a request that was not exercised. Unless the index has it, it may take any branch on its route."""
        group = self._population.group_of(row)
        if group and self._index and row.key not in self._index.requests:
            self._turned_away_routes.add(group.route)

    def finding_lines(self) -> FindingLines:
        changes = self._changes.all if self._changes else []
        return FindingLines(changes, list(self._compared_groups), self._reaches, self._hints.probably_reaches)

    def _reaches(self, change: Change, group: RequestGroup) -> bool:
        return bool(group.blocks & change.blocks) or group.route in (self._mapped_routes[change.path] or ())

    @property
    def requests(self) -> Share:
        return Share(self._compared_requests, len(self._population.rows))

    @property
    def routes(self) -> Share:
        return Share(len(self._compared_routes), len(self._all_routes))

    @property
    def missing_routes(self) -> list[str]:
        return sorted(self._all_routes - self._compared_routes)[:MAX_MISSING_ROUTES]

    def budget_needed(self, budget: float, is_ranked: bool) -> int:
        """Estimates the seconds in which a replay as fast as this one would get to all routes and changed lines."""
        if not self._compared_requests:
            return larger_budget(budget)
        changed_blocks = union({change.blocks for change in self._changes.all}) if self._changes else 0
        costs: dict[object, float] = {}  # of the slowest request that each gap may need
        for group in self._population.groups:
            missing_blocks = group.blocks & changed_blocks & ~self._compared_blocks
            if gap := (group.route if group.route not in self._compared_routes else missing_blocks):
                costs[gap] = max(group.cost, costs.get(gap, 0))
        requests = len(self._population.rows)
        if is_ranked:
            requests = min(requests, self._compared_requests + _DRAWS_PER_GAP * len(costs))
        return math.ceil(_BUDGET_MARGIN * (budget * requests / self._compared_requests + sum(costs.values())))

    @property
    def compared_by_route(self) -> dict[str, bool]:
        """Tells for each route whether it was compared, so that the coverage of shards can be merged."""
        return {route: route in self._compared_routes for route in sorted(self._all_routes)[:_MAX_ROUTES]}

    @property
    def lines(self) -> ChangedLines | None:
        """Sorts the diff's lines by whether a compared request ran them. It is None without a diff."""
        if self._changes is None:
            return None
        covered = _LinesByPath(set)
        unsure = _LinesByPath(set)  # reached, but under a new condition
        unsent = _LinesByPath(set)  # run only by requests that were not compared
        unreached = _LinesByPath(set)  # run by no request of the capture
        untraced_paths = set()
        groups = self._population.groups
        turned_away_blocks = union({group.blocks for group in groups if group.route in self._turned_away_routes})
        for change in self._changes.all:
            path = change.path
            is_held = path in self._held_paths
            is_traced = self._hints.is_traced(change)
            blocks = change.blocks if is_traced else 0
            routes = None if is_traced else self._mapped_routes[path]
            is_run = blocks & (self._reachable_blocks | self._held_blocks) or change.nearby_blocks & turned_away_blocks
            if not change.lines or (routes is None and not is_traced):
                if routes is None and not change.is_test_or_doc:
                    untraced_paths.add(path)
            elif blocks & self._compared_blocks or not self._compared_routes.isdisjoint(routes or ()):
                covered[path].update(change.lines)
                if is_traced:
                    unsure[path].update(change.conditional_lines.intersection(change.lines))
            elif routes or is_run or (routes == [] and is_held):
                unsent[path].update(change.lines)
            else:
                unreached[path].update(change.lines)
        # A removal is placed on the line after it, which may have changed too. The worse outcome counts.
        best_to_worst = (covered, unsure, unsent, unreached)
        for better, worse in itertools.combinations(best_to_worst, 2):
            for path, lines in better.items():
                lines -= worse[path]
        return ChangedLines(
            total=sum(map(_count_lines, best_to_worst)),
            covered=_count_lines(covered),
            unreached=to_line_ranges(unreached),
            unsent=to_line_ranges(unsent),
            unsure=to_line_ranges(unsure),
            untraced=sorted(untraced_paths)[:MAX_FILES],
            stale=sorted(self._changes.stale_paths)[:MAX_FILES],
            guessed=self._population.guessed,
            is_indexed=self._index is not None,
        )


def larger_budget(budget: float) -> int:
    """Returns the next budget to try, where too little was done for an estimate."""
    return math.ceil(_BUDGET_FACTOR * budget)


def _count_lines(lines_by_path: _LinesByPath) -> int:
    return sum(map(len, lines_by_path.values()))
