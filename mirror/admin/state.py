"""Holds what the admin port serves. It lives in the supervisor, so that the counters outlive every child."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable

from msgspec import msgpack

from mirror.admin.canaries import CanaryTracker
from mirror.admin.evaluator_client import EvaluatorClient
from mirror.admin.messages import EvaluatorSettings, Scope, why_evidence_is_outdated
from mirror.admin.progress import WorkerProgress
from mirror.config import learned
from mirror.config.accepted import Accepted
from mirror.config.settings import Settings, can_keep_route_labels
from mirror.process.messages import RenewConnections, SplitEvidence, Stats
from mirror.reasons import Reason
from mirror.report.batches import EvidenceBatch, TimeSlot

_MAX_DECLARED_LABELS = 1000  # labels for declared routes, on top of `admin.max_routes`


class AdminState:
    """The supervisor keeps this up to date, and the admin port reads it."""

    settings: Settings
    evaluator_settings: EvaluatorSettings
    send_to_worker: Callable[[SplitEvidence | RenewConnections], None]

    def __init__(self) -> None:
        self.token = ""
        self.serving_processes = 0  # those that are ready and responsive
        self.is_healthy = False
        self.is_draining = False
        self.refusal = ""  # why the last reload was refused, if it was
        self.counts: dict[tuple[str, ...], float] = defaultdict(int)  # by a metric's name and label values
        self.gauges: list[dict[str, float]] = []  # the latest of each child
        self.worker = WorkerProgress()
        self.canaries = CanaryTracker(time.monotonic, self._on_boundary)
        self.evaluator = EvaluatorClient(lambda: self.canaries.retention)
        self._epoch = time.monotonic()
        self._epoch_cause = ""
        self._redaction_start = 0.0
        self._run = ""
        self._route_labels: set[str] = set()
        self._unsent_counts = Counter[tuple[str, str]]()  # exchanges for the evaluator, by outcome and reason

    @property
    def is_config_current(self) -> bool:
        return not self.refusal

    def gauge(self, name: str) -> float:
        """Returns the sum of this gauge over all children."""
        return sum(gauges.get(name, 0) for gauges in self.gauges)

    def configure(
        self, settings: Settings, token: str, accepted: list[Accepted], noise: list[learned.Entry], run: str
    ) -> None:
        if self._run and (cause := self._why_reset(settings, run)):
            self._epoch_cause = cause
            self._epoch = time.monotonic()
            if settings.redact != self.settings.redact:
                self._redaction_start = self._epoch
        self._run = run
        if self._route_labels and not can_keep_route_labels(self.settings, settings):
            self._route_labels.clear()
            for key in [key for key in self.counts if key[0] == "route_exchanges"]:
                del self.counts[key]
        self.settings = settings
        self.token = token
        self.evaluator_settings = EvaluatorSettings(
            settings, accepted, run, self._epoch, noise, self._redaction_start, self._epoch_cause
        )
        self.canaries.configure(settings, self._epoch, (accepted, noise))

    async def query(self, format_name: str, scope: Scope, timeout: float) -> bytes:
        """Returns the evaluator's answer. Raises EvaluatorUnavailable."""
        self._send_counts()
        return await self.evaluator.query(
            format_name, scope, timeout, self.worker.pending, self._obstacle(), self.refusal
        )

    def count_reload(self, refusal: str) -> None:
        """Takes why the reload was refused, or an empty text if it was done."""
        self.counts["reloads", "refused" if refusal else "done"] += 1
        self.refusal = refusal

    def add_stats(self, stats: Stats) -> None:
        """Adds a child's counts to the metrics, and passes the worker's evidence batch on to the evaluator."""
        for key, count in stats.counts.items():
            if key[0] != "route_exchanges" or self._admit_route_label(key[1]):
                self.counts[key] += count
        if "outage_end" in stats.gauges:
            self.canaries.note_outage_end(stats.gauges["outage_end"])
        self.worker.note_ended(sum(stats.ended.values()))
        if stats.evidence_batch and not self.evaluator.add_batch(stats.evidence_batch):
            self._unsent_counts["dropped", Reason.OVERLOAD] += sum(stats.ended.values())
        self._send_counts()
        if "complete_until" in stats.gauges:
            self.worker.note_complete_until(stats.gauges["complete_until"])

    def count_exchanges(self, outcome: str, reason: str, count: int) -> None:
        """Counts exchanges that ended outside the worker, and so are in none of its evidence batches."""
        if count:
            self.counts["exchanges", outcome, reason] += count
            self._unsent_counts[outcome, reason] += count

    def _why_reset(self, settings: Settings, run: str) -> str:
        old, new = self.settings.candidate, settings.candidate
        if run != self._run and (old.url, old.label) != (new.url, new.label):
            return "the candidate changed"
        return why_evidence_is_outdated(self.settings, settings) or ("a new run began" if run != self._run else "")

    def _obstacle(self) -> str:
        """Returns why the evidence does not show how the candidate is doing now, if it does not."""
        now = time.monotonic()
        if self.worker.is_stalled(now):
            return f"the worker has stalled, with {self.worker.pending} still waiting to be compared"
        if overdue := int(self.gauge("overdue")):
            return f"the candidate is late with {overdue} answer{'s' if overdue > 1 else ''}"
        # Under steady overload there is always a backlog, and `max_lost` weighs that. One after a burst soon ends.
        if self.worker.pending > self.settings.candidate.concurrency and self.worker.has_traffic_paused(now):
            return f"the traffic has paused, and its last {self.worker.pending} are still waiting to be compared"
        return "the candidate keeps failing, and is only probed" if self.gauge("backed_off") else ""

    def _on_boundary(self, moment: float, is_new_canary: bool) -> None:
        if is_new_canary:
            self.send_to_worker(RenewConnections())
        self.send_to_worker(SplitEvidence(moment))

    def _send_counts(self) -> None:
        if self._unsent_counts and self.settings.admin.listen:
            now = time.monotonic()
            batch = EvidenceBatch(self._epoch, [TimeSlot(now, now, unrecorded=self._unsent_counts)])
            if self.evaluator.add_batch(msgpack.encode(batch)):
                self._unsent_counts.clear()

    def _admit_route_label(self, route: str) -> bool:
        """Tells whether the route has a label, and gives it one if there is room."""
        if len(self._route_labels) < _MAX_DECLARED_LABELS + self.settings.admin.max_routes:
            self._route_labels.add(route)
        return route in self._route_labels
