"""Shares the time between ranking's inputs."""

from collections.abc import Iterable, Iterator, Sequence

from mirror.replay.catalog.rows import Row
from mirror.replay.history import Entry
from mirror.replay.ranking.history_leads import same_requests, similar_requests
from mirror.replay.ranking.inputs import Diversity, Draws, Input, Lead, Leads, Pick
from mirror.replay.ranking.population import Population

_DIFF, _DIVERSITY, _HISTORY = 0.6, 0.3, 0.1


class Ranker:
    """Whoever takes a pick tells it of every request that is then sent, the picked one included."""

    def __init__(self, population: Population, inputs: Iterable[Input]) -> None:
        self._population = population
        self._spent = dict.fromkeys(inputs, 0.0)  # seconds, over its share
        self._draws: Input | None = None
        self._last: Input | None = None

    def __iter__(self) -> Iterator[Pick]:
        """Random draws begin once every input is settled, and get as much time as all of those."""
        spent = self._spent
        while True:
            if self._draws is None and all(each.is_settled for each in spent):
                self._draws = Draws(self._population, sum(each.share for each in spent) or 1)
                spent[self._draws] = min(spent.values(), default=0)
            if not spent:
                return
            self._last = due = min(spent, key=spent.__getitem__)
            if pick := due.pick():
                yield pick
            else:
                del spent[due]

    def note_sent(self, row: Row) -> None:
        if self._last:
            self._spent[self._last] += row.cost / self._last.share
        if profile := self._population.note_sent(row):
            for each in self._spent:
                each.note(profile)


def inputs_for(
    population: Population, leads: Sequence[Lead], history: Sequence[tuple[Entry, float]], has_diversity: bool = True
) -> list[Input]:
    """`history` has each entry's weight, the heaviest first."""
    inputs: list[Input] = []
    if leads:
        inputs.append(Leads("diff", population, _DIFF, leads))
    if history:
        similar = (lead for entry, weight in history for lead in similar_requests(entry, weight, population))
        same = same_requests([entry for entry, _ in history], population)
        inputs.append(Leads("history", population, _HISTORY * min(1, history[0][1]), similar, same))
    return inputs + [Diversity(population, _DIVERSITY)] * has_diversity
