"""Folds records and manifests into a report. The same ones give the same report, in any order."""

from collections import Counter
from collections.abc import Iterator

from mirror.capture.manifest import Manifest
from mirror.capture.record import FORMAT, Record
from mirror.config.settings import CompareSettings
from mirror.reasons import CHOSEN, Reason
from mirror.report.findings import MAX_FINDINGS, Findings, keep_smallest
from mirror.report.judgement import judge
from mirror.report.model import Counts, Replay, Report, Verdict

_MAX_NOISE = 200  # places


class Fold:
    def __init__(self, settings: CompareSettings) -> None:
        self._settings = settings
        self._counts = Counter[str]()
        self._reasons = {"skipped": Counter[str](), "dropped": Counter[str]()}
        self._flipped = self._doubtful = 0
        self._omitted = Counter[str]()
        self._findings = Findings()
        self._noise = Counter[str]()
        self._manifests: list[Manifest] = []

    def add(self, record: Record) -> None:
        for message in (record.request, record.response):
            if message and message.body and message.body.omitted:
                self._omitted[message.body.omitted] += 1
        comparison = record.comparison
        if comparison is None or comparison.outcome == "skipped":
            self.count("skipped", (comparison.reason or Reason.UNREADABLE) if comparison else Reason.NO_CANDIDATE)
            return
        judgement = judge(record, comparison, self._settings)
        kinds = {each.kind for each in judgement.differences}
        self._findings.add(record, judgement.differences)
        for place in judgement.noise:
            self._noise[place] += 1
            keep_smallest(self._noise, _MAX_NOISE)
        if comparison.outcome == "failed":
            self._counts["failed"] += 1
        elif kinds - {"wording"}:
            self._counts["changed"] += 1
            self._doubtful += comparison.against == "recorded" and _is_altered(record)
            self._flipped += "decision" in kinds
        elif "status" in judgement.noise:  # beside another status, nothing else was compared
            self.count("skipped", Reason.EXCLUDED)
        elif comparison.reason:  # what was compared is alike, but not all of it was
            self.count("skipped", comparison.reason)
        else:
            self._counts["reworded" if kinds else "matched"] += 1

    def count(self, outcome: str, reason: str, count: int = 1) -> None:
        """Exchanges that have no record."""
        name = {"equal": "matched", "skipped": "skipped"}.get(outcome, "dropped")
        self._counts[name] += count
        if count and name in self._reasons:
            self._reasons[name][str(reason)] += count

    def add_manifest(self, manifest: Manifest) -> None:
        self._manifests.append(manifest)
        for outcomes in manifest.minutes.values():
            for outcome, reasons in outcomes.items():
                for reason, count in reasons.items():
                    self.count(outcome, reason, count)

    def report(self) -> Report:
        counts = Counts(seen=self._counts.total(), **self._counts)
        lost = sum(n for reasons in self._reasons.values() for reason, n in reasons.items() if reason not in CHOSEN)
        verdict, why = _verdict(counts, lost, self._reasons["skipped"][Reason.UNANSWERED])
        stops = sorted(each.stopped or "interrupted" for each in self._manifests if each.command == "replay")
        return Report(
            v=FORMAT,
            verdict=verdict,
            why=why,
            counts=counts,
            subtotals={"decisions": self._flipped},
            reasons={name: dict(sorted(reasons.items())) for name, reasons in self._reasons.items()},
            lost=lost,
            omitted=dict(sorted(self._omitted.items())),
            findings=self._findings.ranked(),
            noise=dict(sorted(self._noise.items())),
            notes=list(self._notes()),
            replay=Replay(min(stops, key=lambda stop: stop == "exhausted")) if stops else None,
            timing={"runs": sorted(each.run for each in self._manifests)},
        )

    def _notes(self) -> Iterator[str]:
        skipped = self._reasons["skipped"]
        if skipped[Reason.NOT_COMPARABLE]:
            yield (
                "Some recorded replies could not be compared in full: a body was omitted, a value became a constant, "
                "or the key or policy is not the capture's. Pass --baseline, or the capture's --key-file and --config."
            )
        if self._doubtful:
            yield (
                f"{self._doubtful} of the changed exchanges had pseudonyms in their requests, which can change a reply "
                "by themselves. --baseline tells the two apart."
            )
        if skipped[Reason.WRITE]:
            yield "Writes were not sent. If the candidate has data of its own, --allow-writes ROUTE sends them."
        if any(each.unread for each in self._manifests):
            yield "The replay stopped before it had read the whole capture; the unread records are not counted."
        if deleted := self._reasons["dropped"][Reason.DELETED]:
            yield f"The disk cap deleted the oldest {deleted} records. The verdict covers only the rest."
        if any(each.ended is None for each in self._manifests):
            yield "A run is still going, or was killed: its last moments may be missing."
        if self._findings.capped:
            yield f"Only {MAX_FINDINGS} findings are listed; the counts cover all."


def _is_altered(record: Record) -> bool:
    return any(each.place.startswith("request.") for each in record.redaction.places)


def _verdict(counts: Counts, lost: int, unanswered: int) -> tuple[Verdict, str]:
    compared = counts.matched + counts.reworded + counts.changed + counts.failed
    if counts.changed or counts.failed:
        parts = [f"{count} {name}" for count, name in ((counts.changed, "changed"), (counts.failed, "failed")) if count]
        return "fail", f"{' and '.join(parts)} of {compared} compared"
    if not compared:
        return "inconclusive", "nothing was compared"
    if unanswered:
        return "inconclusive", f"{unanswered} requests were long overdue when the replay stopped"
    if lost > compared:
        return "inconclusive", f"most of the evidence was lost: {lost} lost, {compared} compared"
    return "pass", f"no change in {compared} compared"
