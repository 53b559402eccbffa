"""Defines the orders that are compared. All go through the product's plan, which adds what each pick depends on."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bench.ranking.study import Case, Study
from mirror.replay.history import WeightedEntry
from mirror.replay.ranking.inputs import Pick

DEFAULT = "index, diff and history"


@dataclass
class Trial:
    """Holds one case, with the history and the seed that every strategy gets for it."""

    study: Study
    case: Case
    history: Sequence[WeightedEntry]
    seed: int


def _ranked(trial: Trial, *inputs: str) -> Iterator[Pick]:
    has_index = "index" in inputs
    changes = trial.case.indexed_changes if has_index else trial.case.changes
    history = trial.history if "history" in inputs else ()
    return trial.study.plan(trial.seed, has_index, changes if "diff" in inputs else None, history).picks()


def _round_robin(trial: Trial) -> Iterator[Pick]:
    plan = trial.study.plan(trial.seed)
    population = plan.population
    routes = defaultdict(list)
    for row in population.random.sample(population.rows, len(population.rows)):
        routes[population.merged_route(row.route)].append(row)
    turns = population.random.sample(list(routes.values()), len(routes))
    rows = (row for turn in itertools.zip_longest(*turns) for row in turn if row)
    return (pick for row in rows for pick in plan.with_dependencies(Pick(row, "route")))


def _random(trial: Trial) -> Iterator[Pick]:
    plan = trial.study.plan(trial.seed)
    rows = plan.population.random.sample(plan.population.rows, len(plan.population.rows))
    return (pick for row in rows for pick in plan.with_dependencies(Pick(row, "random")))


def _ranked_by(*inputs: str) -> Callable[[Trial], Iterator[Pick]]:
    return lambda trial: _ranked(trial, *inputs)


STRATEGIES = {
    DEFAULT: _ranked_by("diff", "index", "history"),
    "index and diff": _ranked_by("diff", "index"),
    "diff and history": _ranked_by("diff", "history"),
    "diff": _ranked_by("diff"),
    "diversity alone": _ranked_by(),
    "round-robin by route": _round_robin,
    "random": _random,
}
