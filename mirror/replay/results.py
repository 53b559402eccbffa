"""Gathers a replay's results in the fold, and with `replay.dir` also in segments and a manifest."""

import contextlib
from collections.abc import Callable, Sequence

from mirror.capture.manifest import ChangedLine, Manifest, Shard, encode_manifest, write_manifest
from mirror.capture.record import format_time, unique_name
from mirror.capture.seal import Redacted
from mirror.capture.segments import SegmentWriter
from mirror.config import learned
from mirror.config.accepted import Accepted
from mirror.config.settings import Settings
from mirror.decide.facts import DifferenceKey
from mirror.pipeline.clock import Clock
from mirror.reasons import Reason
from mirror.report.fold import Fold
from mirror.report.model import Finding, Report

_MAX_LOCATED = 25  # findings whose changed lines are looked up


class Results:
    """Takes records and counts until `finish` makes the report. A disk that fails does not affect the report."""

    def __init__(
        self,
        settings: Settings,
        accepted: Sequence[Accepted],
        noise: Sequence[learned.Entry],
        clock: Clock,
        warn: Callable[[str], None],
    ) -> None:
        self._clock = clock
        self._name = unique_name()
        self.manifest = Manifest(
            run=settings.replay.run or self._name,
            command="replay",
            candidate=settings.candidate.label or str(settings.candidate.url),
            invocation=settings.invocation,
            started=format_time(self._clock.time()),
        )
        if shard := settings.replay.shard:
            self.manifest.shard = Shard(*shard, settings.candidate.label)
        self.fold = Fold(settings, accepted, noise)
        self._warn = warn
        self._folder = settings.replay.dir
        self._writer: SegmentWriter | None = None
        if self._folder:
            capture = settings.capture
            self._writer = SegmentWriter(
                self._folder, "replay", capture.segment_size, capture.segment_age, recipients=capture.encrypt_to
            )

    def begin(self, fingerprint: str, import_key: str) -> None:
        """Writes a first manifest, so that the records of a run that is killed cannot pass for a whole run."""
        self.manifest.capture = fingerprint
        if self.manifest.shard:
            self.manifest.shard.split = import_key
        self._save_manifest()

    def add(self, sealed: Redacted) -> tuple[DifferenceKey, ...]:
        """Adds a record, and returns its differences as `mirror.decide` has classified them."""
        differences = self.fold.add(sealed.record)
        self.manifest.records += 1
        self._store(sealed)
        return differences

    def store_dependency(self, sealed: Redacted) -> None:
        """Stores a record that was sent only because another needs it. `repro` reads it, and no report counts it."""
        if self._writer:
            self.manifest.dependencies.append(sealed.record.id)
            self._store(sealed)

    def _store(self, sealed: Redacted) -> None:
        if self._writer:
            _, error = self._writer.write([sealed])
            if error:
                self._warn(f"replay.dir: {error.strerror}; no more records are written, and the report is not affected")
                self._writer = None

    def skip(self, reason: Reason, count: int = 1) -> None:
        if count:
            self.manifest.count(self._clock.time(), "skipped", reason, count)
            self.fold.count("skipped", reason, count)

    def finish(self, lines_of: Callable[[Finding], list[ChangedLine]]) -> Report:
        """`lines_of` gives the changed lines that a finding's requests reach."""
        self.manifest.ended = format_time(self._clock.time())
        self.fold.add_manifest(self.manifest)
        if self._writer and (error := self._writer.close()):
            self._warn(f"replay.dir: {error.strerror}; the last records may be missing, and the report is not affected")
        with contextlib.closing(self.fold):
            report = self.fold.report()
        for finding in report.findings[:_MAX_LOCATED]:
            if lines := lines_of(finding):
                finding.changed_lines = self.manifest.finding_lines[finding.id] = lines
        self._save_manifest()
        if shard := self.manifest.shard:
            report.notes.insert(
                0, f"This is shard {shard.index} of {shard.count}. `mirror report` merges all their records."
            )
        return report

    def _save_manifest(self) -> None:
        if self._writer and self._folder:
            try:
                write_manifest(self._folder, self._name, encode_manifest(self.manifest))
            except OSError as error:
                self._warn(f"replay.dir: {error.strerror}; the manifest was not written")
