"""Folds records and manifests into a report. The same ones give the same report, in any order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from mirror.capture.manifest import Manifest
from mirror.capture.record import FORMAT, Difference, Record
from mirror.capture.route import DeclaredRoutes
from mirror.config.accepted import Accepted
from mirror.config.settings import Settings
from mirror.reasons import Reason
from mirror.report import noise, verdict
from mirror.report.acceptances import Acceptances
from mirror.report.cohorts import Cohort, Cohorts, Traits
from mirror.report.evidence import Evidence, Site
from mirror.report.findings import MAX_FINDINGS, Findings, NoisyPlaces, whole_of
from mirror.report.judgement import Cause, Judgement, Shown, identity, judge
from mirror.report.marks import Mark, Marker
from mirror.report.model import REWORDINGS, Replay, Report, Timing
from mirror.report.route_table import MAX_LISTED, RouteTable, Traffic
from mirror.report.routes import Merged, operation
from mirror.report.totals import Totals

_SECONDS_PER_PART = 60e-6  # that `report` takes for a cohort or a mark, with room for a slow machine


class Fold:
    def __init__(self, settings: Settings, accepted: Sequence[Accepted] = ()) -> None:
        self._settings = settings
        self._accepted = accepted
        self._declared = DeclaredRoutes(settings.compare)
        self._marker = Marker(settings.compare)
        self._cohorts = Cohorts()
        self._traffic = Traffic()
        self._unrecorded = Counter[tuple[str, str]]()
        self._omitted = Counter[str]()
        self._manifests: list[Manifest] = []

    def add(self, record: Record) -> tuple[Mark, ...]:
        """Gives its differences, as they stand before noise is learned."""
        for message in (record.request, record.response):
            if message and message.body and message.body.omitted:
                self._omitted[message.body.omitted] += 1
        traits, marks = self._describe(record)
        self._traffic.add(traits.route)
        self._cohorts.add(traits, record, marks)
        return traits.marks

    def _describe(self, record: Record) -> tuple[Traits, dict[Mark, Difference]]:
        request, comparison = record.request, record.comparison
        declared = self._declared.find(request.method, request.target)
        route = declared + operation(record.route) if declared else record.route
        if comparison is None or comparison.outcome == "skipped":
            reason = (comparison.reason or Reason.UNREADABLE) if comparison else Reason.NO_CANDIDATE
            return Traits(route, bool(declared), "skipped", reason, comparison.departure if comparison else ""), {}
        marks = self._marker.marks(record, comparison)
        is_altered = bool(marks) and comparison.against == "recorded" and _is_altered(record)
        how = comparison.outcome, comparison.reason or "", comparison.departure, is_altered
        pairs = tuple(sorted(comparison.varied.items()))
        return Traits(route, bool(declared), *how, tuple(sorted(marks)), pairs, tuple(comparison.paired)), marks

    def count(self, outcome: str, reason: str, count: int = 1) -> None:
        """Exchanges that have no record."""
        self._unrecorded[{"equal": "matched", "skipped": "skipped"}.get(outcome, "dropped"), reason] += count

    def add_manifest(self, manifest: Manifest) -> None:
        self._manifests.append(manifest)
        for outcomes in manifest.minutes.values():
            for outcome, reasons in outcomes.items():
                for reason, count in reasons.items():
                    self.count(outcome, reason, count)

    @property
    def seconds_to_report(self) -> float:
        return self._cohorts.work * _SECONDS_PER_PART

    def report(self) -> Report:
        """In three passes: routes, then the evidence of noise on each, then what is left of each exchange."""
        table, learned = self._learn()
        draft = _Draft(self._settings, self._accepted, table)
        for cohort in self._cohorts:
            route = table.route_of(cohort.traits)
            draft.add(route, cohort, judge(route.text, cohort.traits, learned))
        for (outcome, reason), count in self._unrecorded.items():
            draft.totals.add(outcome, reason, count)
        return draft.finish(self._manifests, self._omitted, self._marker.unused())

    def findings_of(self, records: Iterable[Record]) -> Iterator[tuple[Record, set[str]]]:
        """For records that were added: the ids of the findings that each one is a part of, rewordings aside."""
        table, learned = self._learn()
        for record in records:
            traits = self._describe(record)[0]
            causes = judge(table.route_of(traits).text, traits, learned).causes
            yield record, {identity(cause) for cause in causes if cause.kind not in REWORDINGS}

    def _learn(self) -> tuple[RouteTable, dict[tuple[str, Site], noise.Learned]]:
        table, evidence = RouteTable(self._cohorts, self._traffic), Evidence()
        for cohort in self._cohorts:
            evidence.add(table.route_of(cohort.traits).text, cohort.traits, cohort.count)
        return table, noise.learn(evidence)

    def close(self) -> None:
        self._cohorts.close()


class _Draft:
    def __init__(self, settings: Settings, accepted: Sequence[Accepted], table: RouteTable) -> None:
        self.totals = Totals()
        self._settings = settings
        self._table = table
        self._acceptances = Acceptances(accepted)
        self._findings = Findings(settings.proxy.marker_header if settings.candidate.marker else "")
        self._noise = NoisyPlaces()

    def add(self, route: Merged, cohort: Cohort, judgement: Judgement) -> None:
        totals, count = self.totals, cohort.count
        totals.add(judgement.outcome, judgement.reason, count)
        self._table.add(route.text, judgement, cohort)
        for place, why in judgement.noise:
            self._noise.add(place, why, route.text, count)
        open_kinds = set()
        wholes: dict[Cause, tuple[Shown, str | None]] = {}
        for cause, at in judgement.causes.items():
            whole = None if identity(cause) in self._acceptances else whole_of(cause)
            reason = self._acceptances.reason(identity(whole or cause), cohort.traits.route, route)
            self._findings.add(cause, route.text, cohort, at, reason, whole)
            if whole:
                wholes[whole] = at, reason
            if reason is None:
                open_kinds.add(cause.kind)
        for whole, (at, reason) in wholes.items():
            self._findings.add(whole, route.text, cohort, at, reason)
        totals.flipped += count * any(cause.kind == "decision" for cause in judgement.causes)
        if open_kinds:
            totals.open.update({judgement.outcome: count, "flipped": count * ("decision" in open_kinds)})
            totals.doubtful += count * (cohort.traits.is_altered and judgement.outcome == "changed")

    def finish(self, manifests: list[Manifest], omitted: Counter[str], unused: list[str]) -> Report:
        totals, routes = self.totals, self._table.rows()
        is_interrupted = any((each.command, each.stopped) == ("replay", "interrupted") for each in manifests)
        decided, why = verdict.decide(
            totals.counts, totals.open, totals.lost, totals.reasons["skipped"], self._settings.compare, is_interrupted
        )
        notes = list(totals.notes(manifests))
        findings = self._findings.ranked()
        if not self._settings.redact.readable_html and any(each.place.startswith("html:") for each in findings):
            notes.append("A page's words are stored as pseudonyms, unless redact.readable_html is set.")
        if self._findings.is_capped:
            notes.append(f"Only {MAX_FINDINGS} findings are listed; the counts cover all.")
        if len(routes) > MAX_LISTED:
            notes.append(f"Only {MAX_LISTED} routes are listed; compare.routes or --openapi can group them.")
        return Report(
            v=FORMAT,
            verdict=decided,
            why=why,
            counts=totals.counts,
            subtotals=totals.subtotals,
            reasons=totals.reasons,
            lost=totals.lost,
            omitted=dict(sorted(omitted.items())),
            findings=findings,
            noise=self._noise.listed(),
            unused=unused + self._acceptances.unused() if totals.counts.compared else [],
            routes=routes[:MAX_LISTED],
            notes=notes,
            replay=_replay([each for each in manifests if each.command == "replay"]),
            timing=Timing(sorted(each.run for each in manifests), self._table.latency()),
        )


def _replay(runs: list[Manifest]) -> Replay | None:
    stops = sorted(each.stopped or "interrupted" for each in runs)
    if not stops:
        return None
    return Replay(min(stops, key=lambda stop: stop == "exhausted"), runs[0].coverage if len(runs) == 1 else None)


def _is_altered(record: Record) -> bool:
    """A credential's pseudonym is replaced or refused, and so changes no reply unnoticed."""
    return any(each.place.startswith("request.") and each.kind != "secret" for each in record.redaction.places)
