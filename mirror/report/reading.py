"""A capture as the commands read it: each record once, and only those that the filter takes."""

import contextlib
import hashlib
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mirror.capture.filter import Filter
from mirror.capture.reader import Capture
from mirror.capture.record import Record
from mirror.config.accepted import Accepted
from mirror.config.settings import Settings
from mirror.errors import UsageError
from mirror.reasons import CHOSEN, Reason
from mirror.report.fold import Fold
from mirror.report.model import Report
from mirror.report.runs import Runs

_SEEN_IN_MEMORY = 16 * 1024  # kibibytes; more goes to a nameless temporary file


class Reading:
    def __init__(self, capture: Capture, wanted: Filter, settings: Settings) -> None:
        self.runs = Runs(capture.manifests())
        self.doubles = 0  # records that came a second time
        self.capture, self._wanted, self._settings = capture, wanted, settings

    def records(self, newest_first: bool = False) -> Iterator[tuple[Record, bytes]]:
        """Each with its line."""
        with self._test() as takes:
            yield from (each for each in self._in_time(newest_first) if takes(each[0]))

    def unrecorded(self) -> Counter[tuple[str, str]]:
        """By outcome and reason, in the minutes that the filter touches."""
        counts = Counter[tuple[str, str]]()
        for manifest in self.runs.manifests:
            for minute, outcomes in manifest.minutes.items():
                with contextlib.suppress(ValueError):
                    if manifest.command != "serve" or self._wanted.covers(minute, 60):
                        counts.update({(how, why): n for how, each in outcomes.items() for why, n in each.items()})
        return counts

    def report(self, accepted: Sequence[Accepted]) -> Report:
        """Noise is learned from all the records of the time, so that a filter turns none of it into a finding."""
        with contextlib.closing(Fold(self._settings, accepted)) as fold, self._test() as takes:
            read = 0
            for record, _ in self._in_time(newest_first=True):
                read += 1
                (fold.add if takes(record) else fold.learn_from)(record)
            for manifest in self.runs.manifests:
                fold.add_manifest(manifest)
            unrecorded = self.unrecorded() + Counter({("skipped", str(Reason.UNREADABLE)): self.capture.unreadable})
            notes, gap = self.runs.notes(), self.runs.gap()
            notes += [f"{self.doubles} records came twice, and count once."] * bool(self.doubles)
            is_about_replays = any(each.command != "serve" for each in self.runs.manifests)
            if self._wanted.is_by_content or (self._wanted and is_about_replays):
                lost = sum(count for (_, reason), count in unrecorded.items() if reason not in CHOSEN)
                notes += [f"The filter leaves out {unrecorded.total()} exchanges that have no record."] * bool(
                    unrecorded
                )
                is_weak = lost > self._settings.compare.max_lost * (lost + read)
            else:
                is_weak = False
                for (outcome, reason), count in unrecorded.items():
                    fold.count(outcome, reason, count)
            report = fold.report()
        report.notes[:0] = notes
        if gap:
            report.verdict, report.why = "inconclusive", f"{gap}; so far, {report.why}"
        elif is_weak and report.verdict == "pass":
            report.verdict, report.why = "inconclusive", f"too much of the evidence was lost: {lost} have no record"
        return report

    def _in_time(self, newest_first: bool) -> Iterator[tuple[Record, bytes]]:
        self.doubles = 0
        self.runs.rewind()
        with _first_sights() as is_new:
            for record, line in self.capture.records(newest_first):
                if (scope := self.runs.scope(record)) is not None and self._wanted.covers(record.time):
                    if is_new(f"{scope}\n{record.id}"):
                        yield record, line
                    else:
                        self.doubles += 1

    @contextlib.contextmanager
    def _test(self) -> Iterator[Callable[[Record], bool]]:
        wanted = self._wanted
        if not wanted.needs_judging:
            yield wanted.takes
            return
        if any(isinstance(each, Path) and not each.is_file() for each in self.capture.segments):
            raise UsageError("--finding and a judged --outcome read the capture twice; name files, not a pipe")
        with contextlib.closing(Fold(self._settings)) as fold:
            for record, _ in self._in_time(newest_first=True):
                fold.add(record)
            judge = fold.judge()
            if unknown := sorted(set(wanted.findings) - judge.all_findings()):
                raise UsageError(
                    f"--finding: these records have no finding {unknown[0]}; name those of the run that found it "
                    "(for a replay, its --dir), with the same settings"
                )
            yield lambda record: wanted.takes(record, *judge.of(record))


@contextlib.contextmanager
def _first_sights() -> Iterator[Callable[[str], bool]]:
    def is_new(name: str) -> bool:
        digest = hashlib.blake2b(name.encode(errors="replace"), digest_size=8).digest()
        return bool(
            cursor.execute("insert or ignore into seen values (?)", (int.from_bytes(digest, signed=True),)).rowcount
        )

    with contextlib.closing(sqlite3.connect("")) as database:
        cursor = database.executescript(
            f"pragma journal_mode = off; pragma cache_size = -{_SEEN_IN_MEMORY};"
            "create table seen (id integer primary key)"
        )
        try:
            yield is_new
        except sqlite3.OperationalError:
            raise UsageError("cannot keep the records' ids in TMPDIR; set it to a larger disk") from None
