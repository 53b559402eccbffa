"""Finds the earlier requests that a request depends on: its login, and the writes that made or changed what it reads.

A record's `needs` name the replies that issued its tokens and ids. The other writes are inferred from `subjects.py`.
That can miss one, so `lacks_writes` tells which requests are sent without every write before them.
"""

import contextlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice

from mirror.capture.requests import recorded_answer, restore_request
from mirror.replay.catalog.catalog import Catalog
from mirror.replay.catalog.rows import RequestKind, Row
from mirror.replay.catalog.subjects import Ending, Wanted, wanted_by

MAX_DEPENDENCIES = 1000  # of one request, direct or not
_MAX_ALIKE = 20  # the latest writes that are taken for one subject, or for one route in a session
_MAX_BEFORE_ENDING = 200  # the latest requests that are sent before the logout or the delete that would break them
_MAX_ADMINS = 3  # sessions that may update one route for it to count as a setting of all users
_ANY_OBJECT = -1


def recorded_order(row: Row) -> tuple[float, int, str]:
    return row.ended, row.seq, row.id


class Dependencies:
    """Indexes the writes among some rows, and remembers which rows have been picked."""

    def __init__(self, catalog: Catalog, rows: Sequence[Row]) -> None:
        """`rows` are in recorded order. Only their writes are inferred, but `needs` may lead to any in the catalog."""
        self.picked_ids: set[str] = set()
        self.writes = [row for row in rows if row.written]
        self._catalog = catalog
        self._rows = rows
        self._first_unpicked = 0  # in `writes`

    def lacks_writes(self, row: Row) -> bool:
        """Tells whether any write before this row has not been picked."""
        writes = self.writes
        while self._first_unpicked < len(writes) and writes[self._first_unpicked].id in self.picked_ids:
            self._first_unpicked += 1
        return self._first_unpicked < len(writes) and recorded_order(writes[self._first_unpicked]) < recorded_order(row)

    def with_needs(self, row: Row) -> list[Row]:
        """Returns the row and those that issued its tokens and ids, in recorded order, without any picked before."""
        result = {row.id: row}
        pending = [row]
        while pending and len(result) < MAX_DEPENDENCIES:
            for needed in self._issuers(pending.pop(), result):
                result[needed.id] = needed
                pending.append(needed)
        return sorted(result.values(), key=recorded_order)

    def with_dependencies(self, row: Row, is_due: Callable[[Row], bool] = lambda _: False) -> list[Row]:
        """Returns the row and all that must be sent before it, in recorded order, without any that was picked before.

        That includes the earlier rows which a logout or a delete among them would break, if they are still `is_due`.
        """
        result = {row.id: row}
        # The flag is False for what is taken only because it is in the same session. If that rule applied to those as
        # well, it would take the whole session.
        pending = [(row, True)]
        read_changes: set[int] = set()  # the subjects of the writes that the row may show, if it is a read
        for current, searches_session in pending:  # the list grows as dependencies are followed
            found = [(needed, searches_session) for needed in self._issuers(current, result)]
            if self.writes and (wanted := self._wanted_by(current)):
                subjects = wanted.origins | wanted.changes if current is row else wanted.origins
                found += [(write, searches_session) for write in self._writes_on(subjects, current)]
                if current is row and not wanted.has_object:
                    found += [(write, False) for write in self._shared_settings(row)]
                if current is row and not row.written:
                    read_changes = wanted.changes
                elif current.written and not read_changes.isdisjoint(current.written.subjects):
                    # A project's total counts its tasks, which are changed under paths of their own.
                    found += [(write, False) for write in self._writes_on(wanted.to_created, row)]
                if searches_session and (current is row or current.written):
                    found += [(write, False) for write in self._writes_in_session(current, wanted)]
            found += [(earlier, True) for earlier in self._broken_by(current) if is_due(earlier)]
            for needed, flag in found:
                if needed.id not in result and needed.id not in self.picked_ids and len(result) < MAX_DEPENDENCIES:
                    result[needed.id] = needed
                    pending.append((needed, flag))
        return sorted(result.values(), key=recorded_order)

    def _issuers(self, row: Row, known_ids: Container[str]) -> list[Row]:
        new_ids = (needed for needed in row.needs if needed not in known_ids and needed not in self.picked_ids)
        return list(filter(None, map(self._catalog.by_id.get, new_ids)))

    def _wanted_by(self, row: Row) -> Wanted | None:
        """Returns None for a record that cannot be read, which is counted when it is sent."""
        with contextlib.suppress(OSError, ValueError):
            record = self._catalog.reader.record(row)
            is_write = row.kind == RequestKind.CHANGE
            return wanted_by(restore_request(record.request), recorded_answer(record).reply, is_write)
        return None

    def _writes_on(self, subjects: Iterable[int], row: Row) -> Iterator[Row]:
        collection = _first_collection(row)
        for subject in sorted(subjects):
            for other_collection, writes_by_object in self._writes_by_subject.get(subject, {}).items():
                # The 1 of `/shops/7/orders/1` is not that of `/shops/8/orders/1`.
                key = row.object if other_collection == collection else _ANY_OBJECT
                yield from _latest_before(writes_by_object.get(key, []), row)

    def _writes_in_session(self, row: Row, wanted: Wanted) -> Iterator[Row]:
        """Yields the user's own writes that may bear on the row although no id says so, as on a cart or on settings."""
        for writes in self._writes_by_session.get(row.session or "", {}).values():
            for write in _latest_before(writes, row):
                assert write.written
                is_sibling = not wanted.siblings.isdisjoint(write.written.subjects)
                is_about_another_object = is_sibling or (write.written.has_object and wanted.has_object)
                if not is_about_another_object or not wanted.nearby.isdisjoint(write.written.subjects):
                    yield write

    def _shared_settings(self, row: Row) -> Iterator[Row]:
        """Yields the last update on each route that names no object, as that of a tax rate or a feature flag."""
        for updates in self._updates_by_route.values():
            if end := bisect_left(updates, recorded_order(row), key=recorded_order):
                yield updates[end - 1]

    def _broken_by(self, row: Row) -> list[Row]:
        if row.written is None or row.written.ends == Ending.NOTHING or row.reason:
            return []
        key = row.session if row.written.ends == Ending.SESSION else row.object
        rows = self._rows_by_ended_thing.get(key, []) if key else []
        end = bisect_left(rows, recorded_order(row), key=recorded_order)
        return rows[max(0, end - _MAX_BEFORE_ENDING) : end]

    @cached_property
    def _writes_by_subject(self) -> dict[int, dict[str | None, dict[int, list[Row]]]]:
        """Has each subject's writes by the collection and the object that they are nested in, or under None."""
        by_subject: dict[int, dict[str | None, dict[int, list[Row]]]] = defaultdict(dict)
        for write in self.writes:
            assert write.written
            collection = _first_collection(write) if "}/" in write.route else None
            for subject in write.written.subjects:
                by_object = by_subject[subject].setdefault(collection, {})
                by_object.setdefault(_ANY_OBJECT, []).append(write)
                if collection:
                    by_object.setdefault(write.object, []).append(write)
        return by_subject

    @cached_property
    def _writes_by_session(self) -> dict[str, dict[str, list[Row]]]:
        """Has the writes of each session by their route."""
        by_session: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
        for write in self.writes:
            if write.session:
                by_session[write.session][write.route].append(write)
        return by_session

    @cached_property
    def _updates_by_route(self) -> dict[str, list[Row]]:
        """Has the PUTs and PATCHes that name no object, unless so many sessions send them that each has its own."""
        by_route: dict[str, list[Row]] = defaultdict(list)
        for write in self.writes:
            if write.written and not write.written.has_object and write.route.startswith(("PUT ", "PATCH ")):
                by_route[write.route].append(write)
        shared = (item for item in by_route.items() if len({write.session for write in item[1]}) <= _MAX_ADMINS)
        return dict(islice(shared, _MAX_ALIKE))

    @cached_property
    def _rows_by_ended_thing(self) -> dict[str | int | None, list[Row]]:
        """Has the rows of each session that a write ends, and of each object that a write deletes."""
        endings = [(write, write.written.ends) for write in self.writes if write.written and write.written.ends]
        by_thing: dict[str | int | None, list[Row]] = {
            write.session if ends == Ending.SESSION else write.object: [] for write, ends in endings
        }
        for row in self._rows:
            for key in (row.session, row.object):
                if key in by_thing:
                    by_thing[key].append(row)
        return by_thing


def _first_collection(row: Row) -> str:
    """Returns the route's path before its first variable, or an empty text if it has none."""
    collection, brace, _ = row.route.partition(" ")[2].partition("{")
    return collection if brace else ""


def _latest_before(writes: list[Row], row: Row) -> Iterator[Row]:
    """Yields the latest of the writes that came before the row. Of several PUTs to one path, it yields the last."""
    end = bisect_left(writes, recorded_order(row), key=recorded_order)
    replaced: set[tuple[int, ...]] = set()
    for write in reversed(writes[max(0, end - _MAX_ALIKE) : end]):
        assert write.written
        if write.written.subjects not in replaced:
            yield write
        if write.written.replaces:
            replaced.add(write.written.subjects)
