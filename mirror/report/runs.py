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
        self._unlisted: dict[int, set[int]] = defaultdict(set)  # shards that only their records speak of, by count
        for (scope, _), same in tries.items():
            last = max(same, key=lambda each: (each.stopped not in (None, "interrupted"), each.started, each.source))
            self.manifests.append(last)
            self._scopes |= {(each.run, each.source): scope if each is last else None for each in same}
            if last.shard:
                self._jobs[scope].append(last)

    def scope(self, record: Record) -> str | None:
        """A name within which its id counts once. None if a later try has taken its place."""
        if (key := (record.run, record.source)) in self._scopes:
            return self._scopes[key]
        if record.shard and record.shard[1] > 0:
            self._unlisted[record.shard[1]].add(record.shard[0])
            return f"{record.shard[1]}  "
        return record.run

    def gap(self) -> str:
        """Why the shards do not add up to one replay, if so."""
        indexes = {count: set(each) for count, each in self._unlisted.items()}
        for job in self._jobs.values():
            parts = [each.shard for each in job if each.shard]
            own = {each.index for each in parts} | indexes.pop(parts[0].count, set())
            if problem := shards.missing(own, parts[0].count):
                return problem
            if len({each.split for each in parts}) > 1:
                return "the shards redacted a file with different keys, and so split it differently"
        return next(filter(None, (shards.missing(own, count) for count, own in sorted(indexes.items()))), "")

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
