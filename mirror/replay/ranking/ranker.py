"""Shares a replay's time between ranking's inputs, and so makes one order of their picks."""

from collections.abc import Iterable, Iterator, Sequence

from mirror.replay.catalog.rows import Row
from mirror.replay.history import WeightedEntry
from mirror.replay.ranking.hints import Hint, history_hints
from mirror.replay.ranking.inputs import DiversityInput, HintInput, Pick, RandomInput, RankingInput
from mirror.replay.ranking.population import Population

_DIFF_SHARE = 0.7
_CLUES_SHARE = 0.2  # for a diff that neither an index nor a map ties to any request
_DIVERSITY_SHARE = 0.2
_HISTORY_SHARE = 0.1


class Ranker:
    """Yields picks, always from the input that has used the least of its share of the time.

    The caller must call `mark_sent` for every request that it then sends, including the picked one.
    """

    def __init__(self, population: Population, inputs: Iterable[RankingInput]) -> None:
        self._population = population
        self._time_used = dict.fromkeys(inputs, 0.0)  # seconds, divided by the input's share
        self._has_added_random = False
        self._current_input: RankingInput | None = None

    def __iter__(self) -> Iterator[Pick]:
        """Random picks begin once every input is settled, and get as much time as all other inputs together."""
        time_used = self._time_used
        while True:
            if not self._has_added_random and all(source.is_settled for source in time_used):
                share = sum(source.share for source in time_used) or 1
                time_used[RandomInput(self._population, share)] = min(time_used.values(), default=0)
                self._has_added_random = True
            if not time_used:
                return
            self._current_input = min(time_used, key=time_used.__getitem__)
            if pick := self._current_input.pick():
                yield pick
            else:
                del time_used[self._current_input]

    def mark_sent(self, row: Row) -> None:
        if self._current_input:
            self._time_used[self._current_input] += row.cost / self._current_input.share
        if group := self._population.mark_sent(row):
            for source in self._time_used:
                source.mark_sent(group)


def make_inputs(
    population: Population, diff_hints: Sequence[Hint], history: Sequence[WeightedEntry]
) -> list[RankingInput]:
    """Returns the inputs of a ranked replay. The `history` must have its heaviest entry first."""
    inputs: list[RankingInput] = []
    if diff_hints:
        is_located = any(hint.blocks or (hint.is_required and hint.features) for hint in diff_hints)
        inputs.append(HintInput("diff", population, _DIFF_SHARE if is_located else _CLUES_SHARE, diff_hints))
    if history:
        inputs.append(_history_input(population, history))
    inputs.append(DiversityInput(population, _DIVERSITY_SHARE))
    return inputs


def _history_input(population: Population, history: Sequence[WeightedEntry]) -> HintInput:
    """Returns an input that picks the remembered requests themselves, and then others like them."""
    remembered_hashes = {entry.gist for entry, _ in history}
    rows = {row.request_hash: row for row in population.rows if row.request_hash in remembered_hashes}
    same_requests = [Pick(rows[entry.gist], "history", entry.why) for entry, _ in history if entry.gist in rows]
    hints = (hint for entry, weight in history for hint in history_hints(entry, weight, population))
    share = _HISTORY_SHARE * min(1, history[0].weight)
    return HintInput("history", population, share, hints, same_requests)
