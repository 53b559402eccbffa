"""How much of the requests, the routes and the changed lines a replay has compared."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from mirror.capture.manifest import MAX_FILES, ChangedLines, Share, listed_lines
from mirror.config.replaying import FileMap
from mirror.replay.catalog.rows import Row
from mirror.replay.code.changes import Changes
from mirror.replay.code.reach import union
from mirror.replay.ranking.diff_leads import DiffLeads
from mirror.replay.ranking.inputs import Lead
from mirror.replay.ranking.population import Population
from mirror.report.formats.phrases import some

_MAX_ROUTES = 20_000  # that a shard names


class Covered:
    def __init__(self, population: Population, changes: Changes | None, maps: Sequence[FileMap]) -> None:
        self._population, self._changes = population, changes
        self._reachable = union({profile.trace for profile in population.profiles})
        self._leads = DiffLeads(population, maps, self._reachable)
        self._all_routes = {profile.route for profile in population.profiles}
        self._mapped = {each.path: self._leads.mapped_routes(each.path) for each in changes.all} if changes else {}
        self._routes: set[str] = set()
        self._requests = self._blocks = 0

    def leads(self) -> Iterator[Lead]:
        return (lead for change in (self._changes.all if self._changes else ()) for lead in self._leads.of(change))

    def notes(self) -> Iterator[str]:
        if paths := sorted(path for path, routes in self._mapped.items() if routes == []):
            yield f"No replayable request is on the routes that replay.map gives for {some(paths, 3)}."

    def note(self, row: Row) -> None:
        if profile := self._population.profile_of(row):
            self._requests += 1
            self._routes.add(profile.route)
            self._blocks |= profile.trace

    @property
    def requests(self) -> Share:
        return Share(self._requests, len(self._population.rows))

    @property
    def routes(self) -> Share:
        return Share(len(self._routes), len(self._all_routes))

    @property
    def each_route(self) -> dict[str, bool]:
        return {route: route in self._routes for route in sorted(self._all_routes)[:_MAX_ROUTES]}

    @property
    def lines(self) -> ChangedLines | None:
        if self._changes is None:
            return None
        covered, unsure, unsent, unreached = (defaultdict[str, set[int]](set) for _ in range(4))
        untraced = set()
        for change in self._changes.all:
            path, is_traced = change.path, self._leads.is_traced(change)
            routes, reach = (None, change.reach) if is_traced else (self._mapped[path], 0)
            if not change.lines or (routes is None and not is_traced):
                untraced.update([path] * (not change.is_aside and routes is None))
            elif reach & self._blocks or not self._routes.isdisjoint(routes or ()):
                covered[path].update(change.lines)
                unsure[path].update(change.branched.intersection(change.lines) if is_traced else ())
            else:
                (unsent if routes or reach & self._reachable else unreached)[path].update(change.lines)
        # A removal is placed on the line after it, which may have changed too. The worse one counts.
        kinds = (covered, unsure, unsent, unreached)
        for better, worse in itertools.combinations(kinds, 2):
            for path, lines in better.items():
                lines -= worse[path]
        sizes = [sum(map(len, each.values())) for each in kinds]
        return ChangedLines(
            total=sum(sizes),
            covered=sizes[0],
            unreached=listed_lines(unreached),
            unsent=listed_lines(unsent),
            unsure=listed_lines(unsure),
            untraced=sorted(untraced)[:MAX_FILES],
            stale=sorted(self._changes.stale)[:MAX_FILES],
            guessed=self._population.guessed,
        )
