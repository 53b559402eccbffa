"""Chooses which of a capture's runs count, and adds up the shards of a replay.

A manifest may be in a capture twice, and a replay or one of its shards may have been attempted more than once.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce

from mirror.capture.manifest import (
    MAX_MISSING_ROUTES,
    ChangedLines,
    Coverage,
    Lines,
    Manifest,
    Share,
    encode_manifest,
    to_line_ranges,
)
from mirror.capture.record import Record
from mirror.config.replay import MAX_SHARDS
from mirror.report.formats.phrases import list_first

_Writer = tuple[str, str]  # the run and the source that a manifest and its records share
_Line = tuple[str, int]  # a file and a line number


class Runs:
    """Keeps the last attempt at each run or shard, and checks that the records which were read add up to them."""

    def __init__(self, manifests: Iterable[Manifest]) -> None:
        self.manifests: list[Manifest] = []  # those that count
        self._superseded = 0  # the attempts that do not
        self._scopes: dict[_Writer, str | None] = {}
        self._shards_by_job: dict[str, list[Manifest]] = defaultdict(list)
        self._records_read = Counter[_Writer]()
        self._dependencies: set[tuple[_Writer, str]] = set()  # with each record's id
        self._has_shard_without_manifest = False
        for (scope, _), attempts in _group_attempts(_newest_copies(manifests)).items():
            last = max(attempts, key=_finished_and_latest)
            self.manifests.append(last)
            self._dependencies.update(((last.run, last.source), record_id) for record_id in last.dependencies)
            self._superseded += len(attempts) - 1
            for attempt in attempts:
                self._scopes[attempt.run, attempt.source] = scope if attempt is last else None
            if last.shard:
                self._shards_by_job[scope].append(last)

    def count_record(self, record: Record) -> str | None:
        """Notes that the record was read, and returns the scope within which its id counts once.

        Returns None for a record of an attempt that a later one has replaced, or one that only another needed.
        """
        writer = (record.run, record.source)
        if self._dependencies and (writer, record.id) in self._dependencies:
            return None
        if writer in self._scopes:
            self._records_read[writer] += 1
            return self._scopes[writer]
        if record.shard is not None:
            self._has_shard_without_manifest = True
        return record.run

    def rewind(self) -> None:
        """Forgets the records that were read, before the capture is read again."""
        self._records_read.clear()

    def why_incomplete(self) -> str:
        """Returns why the records that were read do not add up to their replays, or an empty string if they do."""
        if self._has_shard_without_manifest:
            return "a shard's manifest is missing, so it may not have ended; name folders, and not segments"
        for job in self._shards_by_job.values():
            shards = [manifest.shard for manifest in job if manifest.shard]
            if missing := _describe_missing_shards({shard.index for shard in shards}, shards[0].count):
                return missing
            if len({shard.split for shard in shards}) > 1:
                return "the shards redacted a file with different keys, and so split it differently"
        unread = sum(
            max(0, manifest.records - self._records_read[manifest.run, manifest.source]) for manifest in self.manifests
        )
        return f"{unread} of the records that a replay made are missing" if unread else ""

    def notes(self) -> list[str]:
        notes = []
        if self._superseded:
            notes.append(f"{self._superseded} earlier or unfinished tries of the same replay or shard are left out.")
        captures = ({shard.capture for shard in job if shard.capture} for job in self._shards_by_job.values())
        if any(len(read_by_job) > 1 for read_by_job in captures):
            notes.append("The shards read different records: the capture grew between them, or was not read in time.")
        return notes


def _newest_copies(manifests: Iterable[Manifest]) -> list[Manifest]:
    copies: dict[_Writer, list[Manifest]] = defaultdict(list)
    for manifest in manifests:
        copies[manifest.run, manifest.source].append(manifest)
    return [max(copies[writer], key=_freshness) for writer in sorted(copies)]


def _freshness(manifest: Manifest) -> tuple[str, tuple[float, bool], int, int, bytes]:
    """Returns a sort key for the copies of one manifest. Its bytes break a tie, so that order does not matter."""
    exchanges = sum(sum(reasons.values()) for outcomes in manifest.minutes.values() for reasons in outcomes.values())
    heartbeat = (manifest.heartbeat.time, not manifest.heartbeat.valid_for) if manifest.heartbeat else (0, False)
    return manifest.ended or "", heartbeat, exchanges, -manifest.only_in_store, encode_manifest(manifest)


def _group_attempts(manifests: list[Manifest]) -> dict[tuple[str, object], list[Manifest]]:
    """Groups the attempts at the same work: by job and shard number, or else by run and capture.

    Shards that share a run's name are one job. So are all those that each have a name of their own.
    """
    named_shards = {(manifest.run, manifest.shard.number) for manifest in manifests if manifest.shard}
    shards_per_name = Counter(run for run, _ in named_shards)
    attempts: dict[tuple[str, object], list[Manifest]] = defaultdict(list)
    for manifest in manifests:
        if shard := manifest.shard:
            shared_name = manifest.run if shards_per_name[manifest.run] > 1 else ""
            attempts[f"{shard.count} {shard.label} {shared_name}", shard.number].append(manifest)
        else:
            attempts[manifest.run, manifest.capture].append(manifest)
    return attempts


def _finished_and_latest(attempt: Manifest) -> tuple[bool, str, str]:
    return attempt.stopped not in (None, "interrupted"), attempt.started, attempt.source


def _describe_missing_shards(indexes: set[int], count: int) -> str:
    """Names the shards that are not among `indexes`, which a user may number from 0 or from 1."""
    first = 0 if 0 in indexes else 1
    present = {index % count for index in indexes}
    missing = [str(index) for index in range(first, first + min(count, MAX_SHARDS)) if index % count not in present]
    if len(missing) == 1:
        return f"shard {missing[0]} of {count} is missing"
    return f"shards {list_first(missing, 10)} of {count} are missing" if missing else ""


def merge_coverage(replays: Sequence[Manifest]) -> Coverage | None:
    """Returns what a replay or its shards covered, or None for several replays that are not shards of one."""
    if len(replays) == 1:
        return replays[0].coverage
    parts = [replay.coverage for replay in replays if replay.coverage]
    shards = [replay.shard for replay in replays if replay.shard]
    are_distinct_shards = len(replays) == len(parts) == len({shard.number for shard in shards})
    if not are_distinct_shards or len({shard.count for shard in shards}) != 1:
        return None
    routes = {route for shard in shards for route in shard.routes}
    covered_routes = {route for shard in shards for route, compared in shard.routes.items() if compared}
    return Coverage(
        min(part.order for part in parts),
        min(part.seed for part in parts),
        Share(sum(part.requests.covered for part in parts), sum(part.requests.total for part in parts)),
        Share(len(covered_routes), len(routes)),
        _merge_changed_lines([part.lines for part in parts if part.lines]),
        sum(part.quiet for part in parts),
        sorted({note for part in parts for note in part.notes}),
        sorted(routes - covered_routes)[:MAX_MISSING_ROUTES],
    )


def _merge_changed_lines(parts: Sequence[ChangedLines]) -> ChangedLines | None:
    """Counts each line as it did in the shard that got furthest with it."""
    if not parts:
        return None
    unreached = _common_lines(part.unreached for part in parts)
    unsent = _common_lines(part.unreached + part.unsent for part in parts)
    uncovered = _common_lines(part.unreached + part.unsent + part.unsure for part in parts)
    total = max(part.total for part in parts)
    return ChangedLines(
        total=total,
        covered=total - len(uncovered),
        unreached=_to_ranges(unreached),
        unsent=_to_ranges(unsent - unreached),
        unsure=_to_ranges(uncovered - unsent),
        untraced=sorted(set.intersection(*(set(part.untraced) for part in parts))),
        stale=sorted({name for part in parts for name in part.stale}),
        guessed=sum(part.guessed for part in parts),
        is_indexed=all(part.is_indexed for part in parts),
    )


def _common_lines(by_shard: Iterable[list[Lines]]) -> set[_Line]:
    return reduce(set.intersection, map(_from_ranges, by_shard))


def _from_ranges(files: list[Lines]) -> set[_Line]:
    return {(ranges.file, line) for ranges in files for first, last in ranges.lines for line in range(first, last + 1)}


def _to_ranges(lines: set[_Line]) -> list[Lines]:
    by_file: dict[str, set[int]] = defaultdict(set)
    for file, line in lines:
        by_file[file].add(line)
    return to_line_ranges(by_file)
