"""The orders that are compared. The ranked ones are the product's own code, with inputs left out."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from bench.ranking.study import Case, Study
from mirror.replay.code import patch
from mirror.replay.code.changes import Changes
from mirror.replay.covered import Covered
from mirror.replay.history import Entry
from mirror.replay.ranking.inputs import Pick
from mirror.replay.ranking.population import Population
from mirror.replay.ranking.ranker import Ranker, inputs_for

DEFAULT = "ranked: diff, index, history and diversity"


@dataclass
class Trial:
    study: Study
    case: Case
    history: Sequence[tuple[Entry, float]]
    seed: int

    def population(self, has_index: bool) -> Population:
        settings = replace(self.study.settings, replay=replace(self.study.settings.replay, seed=self.seed))
        return Population(self.study.rows, settings, self.study.index if has_index else None)


def _ranked(trial: Trial, *inputs: str) -> Iterator[Pick]:
    population, leads = trial.population("index" in inputs), []
    if "diff" in inputs and trial.case.diff:
        changes = Changes(patch.read(trial.case.diff), trial.study.index if "index" in inputs else None)
        leads = list(Covered(population, changes, trial.study.settings.replay.map).leads())
    history = trial.history if "history" in inputs else ()
    ranker = Ranker(population, inputs_for(population, leads, history, "diversity" in inputs))
    for pick in ranker:
        ranker.note_sent(pick.row)
        yield pick


def _round_robin(trial: Trial) -> Iterator[Pick]:
    population, routes = trial.population(False), defaultdict(list)
    for row in population.random.sample(population.rows, len(population.rows)):
        routes[population.route_of(row.route)].append(row)
    turns = population.random.sample(list(routes.values()), len(routes))
    return (Pick(row, "route") for turn in itertools.zip_longest(*turns) for row in turn if row)


def _with(*inputs: str) -> Callable[[Trial], Iterator[Pick]]:
    return lambda trial: _ranked(trial, *inputs)


STRATEGIES = {
    DEFAULT: _with("diff", "index", "history", "diversity"),
    "without history": _with("diff", "index", "diversity"),
    "diff and index alone": _with("diff", "index"),
    "diversity and index alone": _with("diversity", "index"),
    "no index: diff's words and diversity": _with("diff", "diversity"),
    "no index: diff's words alone": _with("diff"),
    "no index: diversity alone": _with("diversity"),
    "no index: history alone": _with("history"),
    "round-robin by route": _round_robin,
    "random": _with(),
}
