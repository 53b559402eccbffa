"""Which records a replay deals with, in which order, and why."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from mirror.config.settings import Settings
from mirror.errors import UsageError
from mirror.reasons import CHOSEN, Reason
from mirror.replay.catalog import share
from mirror.replay.catalog.catalog import Catalog
from mirror.replay.catalog.rows import Kind, Row
from mirror.replay.covered import Covered
from mirror.replay.guidance import Guidance
from mirror.replay.ranking.inputs import Draws, Pick
from mirror.replay.ranking.population import Population
from mirror.replay.ranking.ranker import Ranker, inputs_for

_MAX_SESSION = 200  # records; of a longer session that writes, a request takes along only what it needs
_MAX_NEEDED = 1000  # by one request, directly or not
_IN_ORDER = (
    "The requests went in their recorded order, because a recorded reply depends on every write before it. "
    "With --baseline they can be ranked."
)
_PARTIAL = (
    "The recorded replies may depend on writes outside this shard or filter, which would show as changes. "
    "--baseline rules that out."
)
NO_REPLIES = "has no replies to compare with; pass --baseline URL, a copy of the old version"


class Plan:
    """It also gives the records that cannot be sent, where a later one needs them: the tracker must know of those."""

    def __init__(self, catalog: Catalog, settings: Settings, guidance: Guidance) -> None:
        self.notes: list[str] = []
        self.catalog = catalog
        self._settings, self._guidance = settings, guidance
        self._add_remembered()
        self._all = rows = catalog.rows()
        if guidance.wanted is not None:
            rows = [row for row in rows if row.id in guidance.wanted]
        self.fingerprint = share.fingerprint(rows)
        _check_replies(rows)
        if settings.replay.shard:
            rows = share.of_shard(rows, catalog.by_id, *settings.replay.shard)
        self.rows = rows
        self._own = None if rows is self._all else {row.id for row in rows}
        changing = {row.session for row in rows if _is_change(row)}
        self.order = self._order(bool(changing))
        if settings.baseline.url is None and self._own is not None:
            self.notes += [_PARTIAL] * any(self.is_borrowed(row) and _is_change(row) for row in self._all)
        is_distinct = self.order != "recorded" and not (settings.replay.exhaustive and guidance.repeat is None)
        self.population = Population(rows, settings, guidance.index, is_distinct)
        self.covered = Covered(self.population, guidance.changes, settings.replay.map)
        self.notes += self.covered.notes()
        self.left = Counter(map(self.standing, rows))  # of the records that nobody has counted yet
        self._given: set[str] = set()
        self._sessions: dict[str | None, list[Row]] = defaultdict(list)
        for row in rows if self.order != "recorded" and changing - {None} else ():
            if row.session and row.session in changing:
                self._sessions[row.session].append(row)

    def is_borrowed(self, row: Row) -> bool:
        """Whether it is outside the filter or the shard. It is given only where it is needed, and is never counted."""
        return self._own is not None and row.id not in self._own

    def standing(self, row: Row) -> Reason | None:
        """Why it is skipped even if there is time."""
        if row.reason in CHOSEN:
            return row.reason
        return None if self.population.profile_of(row) else Reason.DUPLICATE

    def picks(self) -> Iterator[Pick]:
        if repeat := self._guidance.repeat:
            yield from self._repeated(repeat.sent)
        elif self.order == "recorded":
            is_paced = self._settings.replay.pace and not self._settings.candidate.allow_writes
            rows = self.rows if self._own is None else self._needed(self.rows, math.inf)
            rows = sorted(rows, key=lambda row: row.ended - row.took) if is_paced else rows
            yield from (Pick(row, "recorded") for row in rows)
        else:
            yield from self._ranked()

    def _order(self, has_changes: bool) -> str:
        own = self._settings.replay
        if repeat := self._guidance.repeat:
            return repeat.coverage.order if repeat.coverage else "recorded"
        if own.wanted_order == "recorded" or not has_changes:
            return own.wanted_order
        sendable = [row for row in self.rows if row.reason is None]
        fits = 2 * sum(row.cost for row in sendable) <= own.seconds and not 0 < own.max_requests < len(sendable)
        if self._settings.baseline.url is None:
            self.notes += [_IN_ORDER] * bool(own.order or not fits)
            return "recorded"
        return "recorded" if fits and own.order is None else own.wanted_order

    def _add_remembered(self) -> None:
        """A remembered request outlives its capture. Its reply does not, so it needs a baseline."""
        is_wanted = self._settings.baseline.url and self._settings.replay.wanted_order == "ranked"
        if is_wanted and self._guidance.history and self._guidance.repeat is None:
            captured = {row.gist for row in self.catalog.by_id.values()}
            for entry, _ in self._guidance.history:
                if entry.record and entry.gist not in captured:
                    entry.gist = self.catalog.add(entry.record).gist

    def _ranked(self) -> Iterator[Pick]:
        population = self.population
        if self.order == "random":
            ranker = Ranker(population, [Draws(population, 1)])
        else:
            ranker = Ranker(population, inputs_for(population, list(self.covered.leads()), self._guidance.history))
        for pick in ranker:
            for each in self._with_company(pick):
                ranker.note_sent(each.row)
                yield each

    def _repeated(self, ids: list[str]) -> Iterator[Pick]:
        by_id = self.catalog.by_id
        if missing := sum(each not in by_id for each in ids):
            if self.catalog.whole:
                raise UsageError(f"--repeat: the capture lacks {missing} of that run's requests; name the same one")
            self.notes.append(f"{missing} of the repeated run's requests had not been read in time.")
        for row in (by_id[each] for each in ids if each in by_id):
            unsendable = [each for each in self._needed([row]) if each.reason and each is not row]
            self._given.update(each.id for each in (*unsendable, row))
            yield from (Pick(each, "repeat") for each in (*unsendable, row))

    def _with_company(self, pick: Pick) -> Iterator[Pick]:
        session = self._sessions.get(pick.row.session, ())
        own = session if 0 < len(session) <= _MAX_SESSION else [pick.row]
        for row in self._needed(own):
            self._given.add(row.id)
            is_own = own is session and row.session == pick.row.session
            yield (
                pick
                if row is pick.row
                else Pick(row, "session", f"{'beside' if is_own else 'needed by'} {pick.row.id}")
            )

    def _needed(self, rows: Iterable[Row], most: float = _MAX_NEEDED) -> list[Row]:
        """With all that they need and that has not been given, in recorded order."""
        found = [row for row in rows if row.id not in self._given]
        known = {row.id for row in found}
        for row in found:
            for name in row.needs if len(found) < most else ():
                if name not in known and name not in self._given and (needed := self.catalog.by_id.get(name)):
                    known.add(name)
                    found.append(needed)
        return sorted(found, key=lambda row: (row.ended, row.seq, row.id))


def _is_change(row: Row) -> bool:
    return row.kind == Kind.CHANGE and row.reason is None


def _check_replies(rows: list[Row]) -> None:
    if all(row.reason for row in rows) and any(row.reason == Reason.NOT_RECORDED for row in rows):
        raise UsageError(f"this traffic {NO_REPLIES}")
