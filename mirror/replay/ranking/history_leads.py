"""What history says of which requests to send: those that showed a finding before, and others like them."""

import math
from collections.abc import Iterator, Sequence

from mirror.replay.history import Entry
from mirror.replay.ranking.inputs import Lead, Pick
from mirror.replay.ranking.population import Population

_MAX_TRAITS = 3  # of an entry, the rarest


def same_requests(entries: Sequence[Entry], population: Population) -> list[Pick]:
    wanted = {entry.gist for entry in entries}
    rows = {row.gist: row for row in population.rows if row.gist in wanted}
    return [Pick(rows[entry.gist], "history", entry.why) for entry in entries if entry.gist in rows]


def similar_requests(entry: Entry, weight: float, population: Population) -> Iterator[Lead]:
    route = population.route_of(entry.route)
    on_route = (population.feature(trait, route) for trait in entry.traits)
    features = [each for each in (population.route_feature(route), *on_route) if each is not None]
    rarest = sorted(features, key=lambda each: (population.count(each), each))[:_MAX_TRAITS]
    for feature in rarest:
        rarity = math.log(1 + len(population.profiles) / population.count(feature))
        why = f"like one that {entry.why}: {population.names[feature][0]}"
        yield Lead(why, weight * rarity, features=frozenset({feature}))
