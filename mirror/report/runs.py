"""Which of a capture's runs count. A manifest may be there twice, and a shard may have been tried again."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from mirror.capture.manifest import Manifest, encode_manifest
from mirror.capture.record import Record
from mirror.report import shards


class Runs:
    def __init__(self, manifests: Iterable[Manifest]) -> None:
        copies = defaultdict(list)
        for each in manifests:
            copies[each.run, each.source].append(each)
        distinct = [max(same, key=_freshness) for _, same in sorted(copies.items())]
        # Shards that share a run's name are one job. So are all those that have a name each.
        named = Counter(run for run, _ in {(each.run, each.shard.number) for each in distinct if each.shard})
        tries: dict[tuple[str, object], list[Manifest]] = defaultdict(list)
        for each in distinct:
            if shard := each.shard:
                job = f"{shard.count} {shard.label} {each.run if named[each.run] > 1 else ''}"
                tries[job, shard.number].append(each)
            else:
                tries[each.run, each.capture].append(each)
        self.manifests: list[Manifest] = []
        self.repeated = len(distinct) - len(tries)
        self._scopes: dict[tuple[str, str], str | None] = {}
        self._jobs: dict[str, list[Manifest]] = defaultdict(list)
        self._read = Counter[tuple[str, str]]()
        self._has_unlisted = False  # a shard that only its records speak of
        for (scope, _), same in tries.items():
            last = max(same, key=lambda each: (each.stopped not in (None, "interrupted"), each.started, each.source))
            self.manifests.append(last)
            self._scopes |= {(each.run, each.source): scope if each is last else None for each in same}
            if last.shard:
                self._jobs[scope].append(last)

    def scope(self, record: Record) -> str | None:
        """A name within which its id counts once. None if a later try has taken its place."""
        if (key := (record.run, record.source)) in self._scopes:
            self._read[key] += 1
            return self._scopes[key]
        self._has_unlisted |= record.shard is not None
        return record.run

    def rewind(self) -> None:
        self._read.clear()

    def gap(self) -> str:
        """Why the records that were read do not add up to their replays, if so."""
        if self._has_unlisted:
            return "a shard's manifest is missing, so it may not have ended; name folders, and not segments"
        for job in self._jobs.values():
            parts = [each.shard for each in job if each.shard]
            if problem := shards.missing({each.index for each in parts}, parts[0].count):
                return problem
            if len({each.split for each in parts}) > 1:
                return "the shards redacted a file with different keys, and so split it differently"
        lacking = sum(max(0, each.records - self._read[each.run, each.source]) for each in self.manifests)
        return f"{lacking} of the records that a replay made are missing" if lacking else ""

    def notes(self) -> list[str]:
        notes = [f"{self.repeated} earlier or unfinished tries of the same replay or shard are left out."]
        notes *= bool(self.repeated)
        if any(len({each.capture for each in job if each.capture}) > 1 for job in self._jobs.values()):
            notes.append("The shards read different records: the capture grew between them, or was not read in time.")
        return notes


def _freshness(manifest: Manifest) -> tuple[str, int, int, bytes]:
    counted = sum(
        count for outcomes in manifest.minutes.values() for each in outcomes.values() for count in each.values()
    )
    return manifest.ended or "", counted, -manifest.only_in_store, encode_manifest(manifest)
