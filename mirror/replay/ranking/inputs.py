"""The interface of ranking's inputs, and the kinds that there are."""

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from mirror.replay.catalog.rows import Row
from mirror.replay.ranking.novelty import Novelty
from mirror.replay.ranking.population import Population, Profile

_MAX_LEADS = 2000  # the heaviest
_MAX_CAUGHT_UP = 200  # of the requests that were sent since a lead's last turn
_ENOUGH = 50  # requests for a lead, after which it no longer keeps a run from being stable
_FADING = 2  # the power of the number of its requests that divides a lead's weight


class Pick(NamedTuple):
    row: Row
    input: str
    why: str = ""


class Input(Protocol):
    share: float  # of the time

    def pick(self) -> Pick | None:
        """A request that has not been sent, or None when it has no more."""

    def note(self, profile: Profile) -> None:
        """For each request that is sent, whichever input picked it."""

    @property
    def is_settled(self) -> bool:
        """Whether it has had all that it knows a reason for."""


class Diversity:
    def __init__(self, population: Population, share: float) -> None:
        self.share = share
        self._population = population
        self._novelty = Novelty(population, population.profiles)

    def pick(self) -> Pick | None:
        if (profile := self._novelty.best()) is None:
            return None
        why = "another of its kind" if self._novelty.rounds else "first with " + self._novelty.news(profile)
        return Pick(self._population.next_of(profile), "diversity", why)

    def note(self, profile: Profile) -> None:
        self._novelty.note(profile)

    @property
    def is_settled(self) -> bool:
        return self._novelty.rounds > 0


class Draws:
    """Uniformly random among the distinct requests that are left."""

    is_settled = True

    def __init__(self, population: Population, share: float) -> None:
        self.share = share
        self._population = population
        self._rows = list(population.rows)

    def pick(self) -> Pick | None:
        rows = self._rows
        while rows:
            at = self._population.random.randrange(len(rows))
            rows[at], rows[-1] = rows[-1], rows[at]
            if self._population.is_left(row := rows.pop()):
                return Pick(row, "random")
        return None

    def note(self, profile: Profile) -> None:
        """A draw depends on no other."""


@dataclass(slots=True, eq=False)
class Lead:
    """A reason to send the requests that run one of these blocks, or that have one of these features."""

    why: str
    weight: float
    blocks: int = 0
    features: frozenset[int] = frozenset()
    focus: int = 0  # blocks in which a new path counts most
    must: bool = False  # be followed before a run is stable
    sent: int = 0
    caught_up: int = 0
    novelty: Novelty | None = None
    noted: list[Profile] = field(default_factory=list)  # until it has a novelty

    def has(self, profile: Profile) -> bool:
        if not self.features:
            return bool(profile.trace & self.blocks)
        return not all(map(self.features.isdisjoint, profile.parts))


class Leads:
    """Follows the heaviest lead. Each request that serves a lead makes it lighter."""

    def __init__(
        self, name: str, population: Population, share: float, leads: Iterable[Lead], first: Sequence[Pick] = ()
    ) -> None:
        self.share = share
        self._name = name
        self._population = population
        self._first = list(reversed(first))
        self._sent: list[Profile] = []
        joined = sorted(_joined(leads), key=lambda lead: (not lead.must, -lead.weight))[:_MAX_LEADS]
        self._heap = sorted((-lead.weight, at, lead) for at, lead in enumerate(joined))
        self._open = {lead for lead in joined if lead.must}

    def pick(self) -> Pick | None:
        while self._first:
            if self._population.is_left((pick := self._first.pop()).row):
                return pick
        while self._heap:
            _, at, lead = self._heap[0]
            if self._catch_up(lead):
                heapq.heapreplace(self._heap, (-lead.weight / (1 + lead.sent) ** _FADING, at, lead))
                continue
            novelty = lead.novelty or self._start(lead)
            profile = novelty.best()
            if profile is None or novelty.rounds:
                self._open.discard(lead)
            if profile:
                return Pick(self._population.next_of(profile), self._name, lead.why)
            heapq.heappop(self._heap)
        return None

    def note(self, profile: Profile) -> None:
        self._sent.append(profile)

    @property
    def is_settled(self) -> bool:
        if self._open:
            self._catch_up(min(self._open, key=lambda lead: (lead.caught_up, lead.why, lead.blocks, lead.weight)))
        return not self._first and not self._open

    def _catch_up(self, lead: Lead) -> bool:
        served = list(filter(lead.has, self._sent[max(lead.caught_up, len(self._sent) - _MAX_CAUGHT_UP) :]))
        lead.caught_up = len(self._sent)
        lead.sent += len(served)
        if lead.sent >= _ENOUGH:
            self._open.discard(lead)
        if lead.novelty is None:
            lead.noted = (lead.noted + served)[-_MAX_CAUGHT_UP:]
        else:
            for profile in served:
                lead.novelty.note(profile)
        return bool(served)

    def _start(self, lead: Lead) -> Novelty:
        population = self._population
        profiles = population.having(lead.features) if lead.features else list(filter(lead.has, population.profiles))
        lead.novelty = Novelty(population, profiles, lead.focus)
        for profile in lead.noted:
            lead.novelty.note(profile)
        return lead.novelty


def _joined(leads: Iterable[Lead]) -> list[Lead]:
    """Leads to the same requests are one, under the heaviest's name."""
    joined: dict[tuple[int, frozenset[int]], Lead] = {}
    for lead in sorted(leads, key=lambda lead: -lead.weight):
        if (lead.blocks or lead.features) and (
            known := joined.setdefault((lead.blocks, lead.features), lead)
        ) is not lead:
            known.weight = math.hypot(known.weight, lead.weight)  # a rename in nine statements is not nine changes
            known.focus |= lead.focus
            known.must |= lead.must
    return list(joined.values())
