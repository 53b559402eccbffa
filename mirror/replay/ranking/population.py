"""Holds the distinct requests of a capture, in groups whose members ranking cannot tell apart.

A *trait* is a line of text that describes a record, such as `query.page negative` (see `catalog.traits`). A
*feature* is the number of a trait, either on one route or on any route. Ranking tries to cover all features early.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import filterfalse
from operator import attrgetter
from typing import NamedTuple

from mirror.capture.route import DeclaredRoutes
from mirror.config.settings import Settings
from mirror.reasons import INTENTIONAL_REASONS
from mirror.replay.catalog.rows import RequestKind, Row
from mirror.replay.code.index import Index
from mirror.replay.ranking import weights
from mirror.replay.ranking.setup_cost import SetupCosts
from mirror.replay.ranking.weights import ROUTE_TRAIT
from mirror.report.routes import RouteMerger, operation_suffix

ANY_ROUTE = ""

_MAX_LEARNED_ROUTES = 20_000  # the merging of routes is learned from this many of the most frequent
_USUAL_SHARE = 0.99  # of a route's requests; the lack of a parameter that so many have is a trait
_MAX_ROWS_COMPARED = 30  # of a group, to find the one that needs the fewest writes before it
_MAX_OPTIONS = 24  # a place with more distinct values than this holds data, not a choice between options
_FIRST_REDIRECT_STATUS = 300
_PER_ROUTE_FACTOR = 0.05  # on each further route, a trait is worth this share of its weight


class FeatureName(NamedTuple):
    trait: str
    route: str  # or `ANY_ROUTE`


class RequestGroup:
    """Holds the requests that have the same route and features, and run the same code."""

    __slots__ = ("blocks", "cost", "feature_sets", "is_served", "next_position", "route", "rows", "unsent")

    def __init__(self, route: str, feature_sets: tuple[tuple[int, ...], ...], blocks: int, is_served: bool) -> None:
        self.is_served = is_served  # False if they were refused or redirected, or only asked for headers
        self.route = route
        self.feature_sets = feature_sets  # groups share these tuples, which saves memory and time
        self.blocks = blocks  # a bit mask of the index's blocks that the requests run
        self.rows: list[Row] = []
        self.cost = 0.0  # the mean of its rows', in seconds
        self.unsent = 0  # how many of its rows have not been sent
        self.next_position = 0  # in `rows`

    def features(self) -> Iterator[int]:
        return (feature for feature_set in self.feature_sets for feature in feature_set)


class SeenFeatures:
    """Remembers the features that have been sent. A parameter that was only refused is new to a served request."""

    def __init__(self) -> None:
        self._in_any: set[int] = set()
        self._exercised: set[int] = set()

    def add(self, group: RequestGroup, request_features: set[int]) -> None:
        features = set().union(*group.feature_sets)
        self._in_any |= features
        self._exercised |= features if group.is_served else features - request_features

    def new_in(self, group: RequestGroup) -> set[int]:
        seen = self.for_group(group)
        return set().union(*filterfalse(seen.issuperset, group.feature_sets)) - seen

    def for_group(self, group: RequestGroup) -> set[int]:
        """Returns the features that would not be new in this group."""
        return self._exercised if group.is_served else self._in_any


class Population:
    """Groups the requests that a replay may choose from, and remembers which of them have been sent."""

    def __init__(
        self, rows: Sequence[Row], settings: Settings, index: Index | None, drop_duplicates: bool = True
    ) -> None:
        """The `rows` must be in their recorded order."""
        self.random = random.Random(settings.replay.seed)
        self.feature_names: list[FeatureName] = []  # by feature
        self.guessed = 0  # how many requests the index lacks, so that a similar request's trace stands in
        self.rows = [row for row in rows if row.reason not in INTENTIONAL_REASONS]
        key_counts = Counter([row.key for row in self.rows])
        self.duplicated_keys = {key for key, count in key_counts.items() if count > 1}  # the keys that have duplicates
        del key_counts  # it has an entry for each row, and grouping needs the memory
        if drop_duplicates and self.duplicated_keys:
            self.rows = _without_duplicates(self.rows)
        self.merged_route = _route_merger(self.rows, settings)
        self.request_features: set[int] = set()  # those of parameters, headers and bodies, and not of replies
        self._features: dict[tuple[str, str], int] = {}  # by trait and route
        self._feature_sets: list[tuple[int, ...]] = []
        self._options = _find_options({row.short_values for row in self.rows})
        self._group_by_id: dict[str, RequestGroup] = {}
        self._setup_costs = SetupCosts(self.rows)
        self.groups = self._make_groups(index)
        trait_weights = weights.trait_weights({name.trait for name in self.feature_names})
        self.weights = [  # by feature
            trait_weights[trait] * (1 if route == ANY_ROUTE else _PER_ROUTE_FACTOR)
            for trait, route in self.feature_names
        ]
        self.count_groups_with = cache(self._count_groups_with)
        self.start_over(settings.replay.seed)

    def start_over(self, seed: int) -> None:
        """Counts every request as unsent."""
        self.random.seed(seed)
        self.seen = SeenFeatures()
        self._setup_costs.start_over()
        self._sent_ids: set[str] = set()
        for group in self.groups:
            group.unsent = len(group.rows)
            group.next_position = 0

    def group_of(self, row: Row) -> RequestGroup | None:
        """Returns None for a row that was left out, such as a duplicate."""
        return self._group_by_id.get(row.id)

    def feature(self, trait: str, route: str = ANY_ROUTE) -> int | None:
        return self._features.get((trait, route))

    def route_feature(self, route: str) -> int | None:
        return self.feature(ROUTE_TRAIT + route)

    def is_unsent(self, row: Row) -> bool:
        return row.id not in self._sent_ids

    def mark_sent(self, row: Row) -> RequestGroup | None:
        """Returns the row's group, or None if it has none or was sent before."""
        group = self._group_by_id.get(row.id) if self.is_unsent(row) else None
        self._sent_ids.add(row.id)
        if group:
            group.unsent -= 1
            self._setup_costs.mark_sent(row)
            self.seen.add(group, self.request_features)
        return group

    def next_row(self, group: RequestGroup) -> Row:
        """Returns an unsent row of a group that has one.

        The order is random, but each different request comes once before any is repeated with other headers. In
        traffic that writes, the row that needs the fewest unsent writes goes first.
        """
        if not group.next_position and len(group.rows) > 1:
            self.random.shuffle(group.rows)
            representatives = {row.request_hash: row for row in group.rows}
            group.rows.sort(key=lambda row: representatives[row.request_hash] is not row)
        while not self.is_unsent(group.rows[group.next_position]):
            group.next_position += 1
        if self._setup_costs.has_writes:
            rows = group.rows
            upcoming = range(group.next_position, min(group.next_position + _MAX_ROWS_COMPARED, len(rows)))
            unsent = (position for position in upcoming if self.is_unsent(rows[position]))
            cheapest = min(unsent, key=lambda position: self._setup_costs.of(rows[position]))
            rows[group.next_position], rows[cheapest] = rows[cheapest], rows[group.next_position]
        row = group.rows[group.next_position]
        group.next_position += 1
        return row

    def cost_of(self, group: RequestGroup) -> float:
        """Estimates the seconds for the group's next request, with the unsent writes that it needs."""
        if not self._setup_costs.has_writes:
            return group.cost
        upcoming = group.rows[group.next_position : group.next_position + _MAX_ROWS_COMPARED]
        return group.cost + min(map(self._setup_costs.of, filter(self.is_unsent, upcoming)), default=0)

    def groups_with(self, features: Iterable[int]) -> list[RequestGroup]:
        """Returns the groups that have any of these features, in the order of `groups`."""
        positions = {
            position for feature in features for positions in self._group_positions[feature] for position in positions
        }
        return [self.groups[position] for position in sorted(positions)]

    def _count_groups_with(self, feature: int) -> int:
        return sum(map(len, self._group_positions[feature]))

    @cached_property
    def _group_positions(self) -> list[list[list[int]]]:
        """Lists, for each feature and each feature set that holds it, the positions of the groups with that set."""
        by_feature_set: dict[int, list[int]] = defaultdict(list)
        for position, group in enumerate(self.groups):
            for feature_set in group.feature_sets:
                by_feature_set[id(feature_set)].append(position)
        by_feature: list[list[list[int]]] = [[] for _ in self.feature_names]
        for feature_set in self._feature_sets:
            for feature in feature_set:
                by_feature[feature].append(by_feature_set[id(feature_set)])
        return by_feature

    def _make_groups(self, index: Index | None) -> list[RequestGroup]:
        """Returns the groups in random order."""
        traces = [int(mask, 16) for mask in index.traces] if index else []
        feature_set = cache(self._add_feature_set)
        only_options = cache(self._only_options)
        route_traits = cache(weights.route_traits)
        with_kind = cache(weights.with_reply_kind)
        usual_places = _find_usual_places(self.rows, self.merged_route)
        by_key: dict[tuple[str, str, str, str, int | None], RequestGroup] = {}
        for row in self.rows:
            trace = None
            if index and row.reason is None:
                trace, is_guess = index.trace_of(row)
                if is_guess:
                    self.guessed += 1
            route = self.merged_route(row.route)
            options = only_options(row.short_values)
            key = (route, row.request_traits, options, row.reply_traits, trace)
            group = by_key.get(key)
            if group is None:
                feature_sets = [feature_set(route_traits(route), ANY_ROUTE)]
                for traits in (row.request_traits, options, with_kind(row.reply_traits)):
                    feature_sets += (feature_set(traits, ANY_ROUTE), feature_set(traits, route))
                if absent := usual_places[route].difference(row.request_traits.split("\n")):
                    feature_sets.append(feature_set("\n".join(f"{place} absent" for place in sorted(absent)), route))
                blocks = 0 if trace is None else traces[trace]
                group = by_key[key] = RequestGroup(route, tuple(feature_sets), blocks, _is_served(row))
            group.rows.append(row)
            group.cost += row.cost
            self._group_by_id[row.id] = group
        groups = list(by_key.values())
        for group in groups:
            group.cost /= len(group.rows)
        self.random.shuffle(groups)
        return groups

    def _only_options(self, short_values: str) -> str:
        return "\n".join(trait for trait in short_values.split("\n") if trait in self._options)

    def _add_feature_set(self, traits: str, route: str) -> tuple[int, ...]:
        """Returns the features of `traits`, which has one trait on each line, and numbers those that are new."""
        features = self._features
        keys = [(trait, route) for trait in traits.split("\n") if trait]
        for key in keys:
            if key not in features:
                name = FeatureName(*key)
                features[name] = len(self.feature_names)
                self.feature_names.append(name)
                if not name.trait.startswith(("reply.", "status ", "size ", weights.REPLY_KIND_TRAIT)):
                    self.request_features.add(features[name])
        feature_set = tuple([features[key] for key in keys])
        self._feature_sets.append(feature_set)
        return feature_set


def _is_served(row: Row) -> bool:
    return row.status < _FIRST_REDIRECT_STATUS and not row.route.startswith(("HEAD ", "OPTIONS "))


def _without_duplicates(rows: Sequence[Row]) -> list[Row]:
    """Keeps the latest of equal requests with an equal status, because its reply is most like today's.

    A write that changes state is never a duplicate, and neither is a row that cannot be sent.
    """
    latest = {row.id if row.reason or row.kind == RequestKind.CHANGE else row.key + row.status: row for row in rows}
    return list(latest.values())


def _find_options(short_values: set[str]) -> set[str]:
    """Returns the `place=value` traits of the places that have so few values that each may select other code."""
    by_place = defaultdict(list)
    for trait in {trait for traits in short_values for trait in traits.split("\n") if trait}:
        by_place[trait.partition("=")[0]].append(trait)
    return {trait for traits in by_place.values() if len(traits) <= _MAX_OPTIONS for trait in traits}


def _find_usual_places(rows: Sequence[Row], merged_route: Callable[[str], str]) -> dict[str, set[str]]:
    """Returns for each route the parameters and headers that nearly all of its requests have."""
    totals = Counter[str]()
    counts = Counter[tuple[str, str]]()
    for (own_route, traits), count in Counter(map(attrgetter("route", "request_traits"), rows)).items():
        route = merged_route(own_route)
        totals[route] += count
        for trait in traits.split("\n"):
            if trait and " " not in trait:  # It names a place, and no class of its value.
                counts[route, trait] += count
    usual_places: dict[str, set[str]] = {route: set() for route in totals}
    for (route, place), count in counts.items():
        if count >= _USUAL_SHARE * totals[route]:
            usual_places[route].add(place)
    return usual_places


def _route_merger(rows: Sequence[Row], settings: Settings) -> Callable[[str], str]:
    """Returns a function that maps a record's route to the declared or merged route that a report would show."""
    declared_routes = DeclaredRoutes(settings.compare)
    merger = RouteMerger(dict(Counter(row.route for row in rows).most_common(_MAX_LEARNED_ROUTES)))

    @cache
    def merged_route(route: str) -> str:
        method, _, path = route.partition("#")[0].partition(" ")
        declared = declared_routes.find(method, path)
        return declared + operation_suffix(route) if declared else merger.merge(route).text

    return merged_route
