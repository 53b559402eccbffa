"""Reads a capture as the commands do: each record once, and only those that the user's filter takes."""

import contextlib
import hashlib
import math
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mirror.capture.filter import Filter
from mirror.capture.manifest import Manifest
from mirror.capture.reader import Capture
from mirror.capture.record import Record, parse_time
from mirror.config import learned
from mirror.config.accepted import Accepted
from mirror.config.settings import Settings
from mirror.errors import UsageError
from mirror.outside_calls import OutsideCalls
from mirror.reasons import INTENTIONAL_REASONS, Reason
from mirror.report.fold import Fold
from mirror.report.model import Report
from mirror.report.routes import split_route
from mirror.report.runs import Runs
from mirror.report.unaccounted import counts_by_minute, find_unaccounted
from mirror.route_counts import RouteCount
from redact.model.routes import segments

_ID_CACHE_KIBIBYTES = 16 * 1024  # more ids than fit in here go to a nameless temporary file


class FilteredCapture:
    """Gives the records of a capture that pass a filter, or the report on them."""

    def __init__(
        self, capture: Capture, record_filter: Filter, settings: Settings, noise: Sequence[learned.Entry] = ()
    ) -> None:
        self.capture = capture
        self._filter = record_filter
        self._settings = settings
        self._noise = noise
        self._manifests_read_at = time.time()  # their heartbeats may run out while the records are read
        self._runs = Runs(capture.manifests())
        self._duplicates = 0  # records that came a second time in the last pass

    @property
    def manifests(self) -> list[Manifest]:
        """Those of the runs that count."""
        return self._runs.manifests

    def records(self, newest_first: bool = False) -> Iterator[tuple[Record, bytes]]:
        """Yields each record that passes the filter, with its line."""
        with self._predicate() as passes:
            for record, line in self._records_in_time_range(newest_first):
                if passes(record):
                    yield record, line

    def unrecorded(self) -> Counter[tuple[str, str]]:
        """Counts the exchanges that have no record by outcome and reason, in the minutes that the filter touches."""
        counts = Counter[tuple[str, str]]()
        for manifest in self._runs.manifests:
            # A replay's minutes say when it ran, and not when its traffic was recorded.
            period = self._filter if manifest.command == "serve" else Filter()
            for _, outcome, reason, count in counts_by_minute(manifest, period):
                counts[outcome, reason] += count
        return counts

    def report(self, accepted: Sequence[Accepted]) -> Report:
        """Returns the report on the records that pass the filter.

        Noise is learned from all the records in the time range, so that a filter turns none of it into a finding.
        """
        with contextlib.closing(Fold(self._settings, accepted, self._noise)) as fold, self._predicate() as passes:
            live = {manifest.run: manifest for manifest in self._runs.manifests if manifest.command == "serve"}
            runs_read = set()
            oldest = math.inf
            records_read = 0
            times: list[str] = []  # of the first and the last record that is counted
            for record, _ in self._records_in_time_range(newest_first=True):
                records_read += 1
                if record.run in live:
                    runs_read.add(record.run)
                    oldest = min(oldest, parse_time(record.time))
                if passes(record):
                    fold.add(record, is_live=record.run in live)
                    times = [min([*times, record.time]), max([*times, record.time])]
                else:
                    fold.learn_from(record)
            for manifest in self._runs.manifests:
                fold.add_manifest(manifest)
                fold.add_outside_calls(_outside_calls(manifest, self._filter))
            period = self._filter
            if runs_read and any(manifest.deleted_segments for manifest in live.values()):
                # What was lost among the deleted records has nothing left to be weighed against.
                period = replace(period, since=oldest)
            for manifest in live.values():
                for entry in _route_counts(manifest, period):
                    fold.count_on_route(entry)
            unrecorded = self.unrecorded() + Counter({("skipped", str(Reason.UNREADABLE)): self.capture.unreadable})
            left_out = Counter[tuple[str, str]]()
            if self._can_filter_unrecorded():
                for (outcome, reason), count in unrecorded.items():
                    fold.count(outcome, reason, count)
            else:
                left_out = unrecorded
            report = fold.report()
        if times and not report.replay:  # A replay's records have the times of the traffic that it replayed.
            report.timing.since, report.timing.until = times
        self._add_caveats(report, left_out, records_read)
        for manifest in live.values():
            for why, advice in find_unaccounted(manifest, period, runs_read, self._manifests_read_at):
                report.notes.insert(0, f"{why[0].upper()}{why[1:]}. {advice}")
                if report.verdict == "pass":
                    report.verdict = "inconclusive"
                    report.why = f"{why}; so far, {report.why}"
        return report

    def _can_filter_unrecorded(self) -> bool:
        """Returns whether the filter can select exchanges without a record. At most their minute is known."""
        if self._filter.is_by_content:
            return False
        return not self._filter or all(manifest.command == "serve" for manifest in self._runs.manifests)

    def _add_caveats(self, report: Report, left_out: Counter[tuple[str, str]], records_read: int) -> None:
        """Adds what the fold cannot know: that records are missing or came twice, or that the filter hides losses."""
        notes = self._runs.notes()
        if self._duplicates:
            notes.append(f"{self._duplicates} records came twice, and count once.")
        if left_out:
            notes.append(f"The filter leaves out {left_out.total()} exchanges that have no record.")
        report.notes = notes + report.notes

        lost = sum(count for (_, reason), count in left_out.items() if reason not in INTENTIONAL_REASONS)
        if incomplete := self._runs.why_incomplete():
            report.verdict = "inconclusive"
            report.why = f"{incomplete}; so far, {report.why}"
        elif report.verdict == "pass" and lost > self._settings.compare.max_lost * (lost + records_read):
            report.verdict = "inconclusive"
            report.why = f"too much of the evidence was lost: {lost} have no record"

    def _records_in_time_range(self, newest_first: bool) -> Iterator[tuple[Record, bytes]]:
        """Yields each record in the filter's time range once, leaving out those of superseded attempts."""
        self._duplicates = 0
        self._runs.rewind()
        with _duplicate_detector() as is_new:
            for record, line in self.capture.records(newest_first):
                scope = self._runs.count_record(record)
                if scope is None or not self._filter.covers_time(record.time):
                    continue
                if is_new(f"{scope}\n{record.id}"):
                    yield record, line
                else:
                    self._duplicates += 1

    @contextlib.contextmanager
    def _predicate(self) -> Iterator[Callable[[Record], bool]]:
        """Gives the filter as a function. One that asks for findings or outcomes needs a fold of the capture first."""
        if not self._filter.needs_report:
            yield self._filter.accepts
            return
        if any(isinstance(segment, Path) and not segment.is_file() for segment in self.capture.segments):
            raise UsageError("--finding and a judged --outcome read the capture twice; name files, not a pipe")
        with contextlib.closing(Fold(self._settings, noise=self._noise)) as fold:
            for record, _ in self._records_in_time_range(newest_first=True):
                fold.add(record)
            decisions = fold.decisions()
            if unknown := sorted(set(self._filter.findings) - decisions.all_finding_ids()):
                raise UsageError(
                    f"--finding: these records have no finding {unknown[0]}; name those of the run that found it "
                    "(for a replay, its --dir), with the same settings"
                )
            yield lambda record: self._filter.accepts(record, *decisions.result_for(record))


def _outside_calls(manifest: Manifest, wanted: Filter) -> Iterator[OutsideCalls]:
    """Yields the old version's, which are only evidence, and the candidate's if the filter takes their time."""
    for calls in manifest.outside_calls:
        is_in_time = (wanted.since or 0) <= calls.last and calls.first < (wanted.until or math.inf)
        if calls.server != "candidate" or is_in_time:
            yield calls


def _route_counts(manifest: Manifest, wanted: Filter) -> Iterator[RouteCount]:
    """Yields the counts that the filter takes. It can select them by time and by route, and by nothing else."""
    if wanted.statuses or wanted.outcomes or wanted.findings:
        return
    entries = manifest.routes
    if not entries:  # as in an older release's manifest
        entries = [
            RouteCount(start, start, "", outcome, reason, count)
            for start, outcome, reason, count in counts_by_minute(manifest, wanted)
            if outcome == "equal" or reason not in INTENTIONAL_REASONS
        ]
    for entry in entries:
        method, path = split_route(entry.route)
        is_on_route = not wanted.routes or any(
            route.matches(method, segments("/".join(path))) for route in wanted.routes
        )
        if is_on_route and (wanted.since or 0) <= entry.last and entry.first < (wanted.until or math.inf):
            yield entry


@contextlib.contextmanager
def _duplicate_detector() -> Iterator[Callable[[str], bool]]:
    """Gives a function that returns whether it sees a name for the first time. SQLite keeps its memory bounded."""

    def is_new(name: str) -> bool:
        digest = hashlib.blake2b(name.encode(errors="replace"), digest_size=8).digest()
        cursor.execute("insert or ignore into seen values (?)", (int.from_bytes(digest, signed=True),))
        return cursor.rowcount > 0

    with contextlib.closing(sqlite3.connect("")) as database:
        cursor = database.executescript(
            f"pragma journal_mode = off; pragma cache_size = -{_ID_CACHE_KIBIBYTES};"
            "create table seen (id integer primary key)"
        )
        try:
            yield is_new
        except sqlite3.OperationalError:
            raise UsageError("cannot keep the records' ids in TMPDIR; set it to a larger disk") from None
