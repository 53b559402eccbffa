"""The distinct requests of a capture, in groups that ranking cannot tell apart."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property

from mirror.capture.route import DeclaredRoutes
from mirror.config.settings import Settings
from mirror.reasons import CHOSEN
from mirror.replay.catalog.rows import Kind, Row
from mirror.replay.code.index import Index
from mirror.report.routes import Merger, operation

_MAX_LEARNED = 20_000  # routes from which merging is learned
_MAX_OPTIONS = 24  # values at a place, past which they are data
_ROUTE = "route "
# What a trait is worth when it is first sent. On each further route it is worth `_AGAIN` of that.
_WEIGHTS = {"route": 3.0, "status": 3.0, "query": 2.0, "form": 2.0, "path": 1.0, "reply": 0.3, "size": 0.5}
_OPTION = 1.0
_AGAIN = 0.2


class Profile:
    __slots__ = ("cost", "left", "parts", "route", "rows", "taken", "trace")

    def __init__(self, route: str, parts: tuple[tuple[int, ...], ...], trace: int) -> None:
        self.route = route
        self.parts = parts  # its features, in tuples that profiles share
        self.trace = trace  # a mask of the blocks that it runs
        self.rows: list[Row] = []
        self.cost = 0.0
        self.left = self.taken = 0

    def features(self) -> Iterator[int]:
        return (feature for part in self.parts for feature in part)


class Population:
    def __init__(self, rows: Sequence[Row], settings: Settings, index: Index | None, is_distinct: bool = True) -> None:
        """`rows` are in their recorded order. Unless `is_distinct`, duplicates stay."""
        self.random = random.Random(settings.replay.seed)
        self.names: list[tuple[str, str]] = []  # of each feature: its trait, and its route unless it is on any
        self.weights: list[float] = []
        self.guessed = 0  # requests that the index lacks
        self.rows = [row for row in rows if row.reason not in CHOSEN]
        self.repeated = {key for key, count in Counter([row.key for row in self.rows]).items() if count > 1}
        self.rows = _distinct(self.rows) if is_distinct and self.repeated else self.rows
        self.route_of = _merging(self.rows, settings)
        self._features: dict[tuple[str, str], int] = {}
        self._options = _options({row.words for row in self.rows})
        self._profile_of: dict[str, Profile] = {}
        self._sent: set[str] = set()
        self.profiles = self._group(index)
        self.count = cache(self._count)

    def profile_of(self, row: Row) -> Profile | None:
        return self._profile_of.get(row.id)

    def feature(self, trait: str, route: str = "") -> int | None:
        return self._features.get((trait, route))

    def route_feature(self, route: str) -> int | None:
        return self.feature(_ROUTE + route)

    def is_left(self, row: Row) -> bool:
        return row.id not in self._sent

    def note_sent(self, row: Row) -> Profile | None:
        profile = self._profile_of.get(row.id) if self.is_left(row) else None
        self._sent.add(row.id)
        if profile:
            profile.left -= 1
        return profile

    def next_of(self, profile: Profile) -> Row:
        """For a profile that has some left. Each target comes once before any comes from another client."""
        if not profile.taken and len(profile.rows) > 1:
            self.random.shuffle(profile.rows)
            first = {row.gist: row for row in profile.rows}
            profile.rows.sort(key=lambda row: first[row.gist] is not row)
        while not self.is_left(profile.rows[profile.taken]):
            profile.taken += 1
        profile.taken += 1
        return profile.rows[profile.taken - 1]

    def having(self, features: Iterable[int]) -> list[Profile]:
        """The profiles with any of these, in their order."""
        places = {at for feature in features for holders in self._holders[feature] for at in holders}
        return [self.profiles[at] for at in sorted(places)]

    def _count(self, feature: int) -> int:
        """Of the profiles that have it."""
        return sum(map(len, self._holders[feature]))

    @cached_property
    def _holders(self) -> list[list[list[int]]]:
        """For each feature, and each part that has it, the places of that part's profiles."""
        by_part: dict[int, list[int]] = defaultdict(list)
        for at, profile in enumerate(self.profiles):
            for part in profile.parts:
                by_part[id(part)].append(at)
        holders: list[list[list[int]]] = [[] for _ in self.names]
        for part in self._parts:
            for feature in part:
                holders[feature].append(by_part[id(part)])
        return holders

    def _group(self, index: Index | None) -> list[Profile]:
        traces = [int(each, 16) for each in index.traces] if index else []
        self._parts: list[tuple[int, ...]] = []
        part_of = cache(self._part)
        words_of = cache(lambda words: "\n".join(each for each in words.split("\n") if each in self._options))
        profiles: dict[tuple[str, str, str, str, int | None], Profile] = {}
        for row in self.rows:
            trace = None
            if index and row.reason is None:
                trace, is_guess = index.trace_of(row)
                self.guessed += is_guess
            key = (route := self.route_of(row.route), row.shape, words_of(row.words), row.reply, trace)
            if (profile := profiles.get(key)) is None:
                parts = (
                    part_of(_ROUTE + route, ""),
                    *[part_of(text, scope) for text in key[1:4] for scope in ("", route)],
                )
                profile = profiles[key] = Profile(route, parts, 0 if trace is None else traces[trace])
            profile.rows.append(row)
            profile.cost += row.cost
            self._profile_of[row.id] = profile
        result = list(profiles.values())
        for profile in result:
            profile.left = len(profile.rows)
            profile.cost /= profile.left
        self.random.shuffle(result)
        return result

    def _part(self, traits: str, route: str) -> tuple[int, ...]:
        features = self._features
        keys = [(trait, route) for trait in traits.split("\n") if trait]
        for key in keys:
            if key not in features:
                features[key] = len(self.names)
                self.names.append(key)
                self.weights.append(_weight(key[0]) * (_AGAIN if route else 1))
        self._parts.append(tuple([features[key] for key in keys]))
        return self._parts[-1]


def _weight(trait: str) -> float:
    if trait.startswith(_ROUTE):
        return _WEIGHTS["route"]
    place, _, value_class = trait.partition(" ")
    if "=" in place:
        return _OPTION
    side = place.partition(".")[0].partition("[")[0]
    weight = _WEIGHTS.get(side, 1.0)
    return weight / 2 if value_class and side in ("query", "form") else weight


def _distinct(rows: Sequence[Row]) -> list[Row]:
    """Of duplicates the latest, whose reply is most like today's."""
    latest = {row.id if row.reason or row.kind == Kind.CHANGE else row.key + row.status: row for row in rows}
    return list(latest.values())


def _options(all_words: set[str]) -> set[str]:
    by_place = defaultdict(list)
    for word in {word for words in all_words for word in words.split("\n") if word}:
        by_place[word.partition("=")[0]].append(word)
    return {word for words in by_place.values() if len(words) <= _MAX_OPTIONS for word in words}


def _merging(rows: Sequence[Row], settings: Settings) -> Callable[[str], str]:
    declared = DeclaredRoutes(settings.compare)
    merger = Merger(dict(Counter(row.route for row in rows).most_common(_MAX_LEARNED)))

    @cache
    def merged(route: str) -> str:
        method, _, path = route.partition("#")[0].partition(" ")
        found = declared.find(method, path)
        return found + operation(route) if found else merger.merge(route).text

    return merged
