"""What the admin port knows. It lives in the supervisor, so that counters outlive every child."""

import time
from collections import Counter, defaultdict
from dataclasses import replace

from msgspec import msgpack

from mirror.admin.canaries import Canaries
from mirror.admin.line import Line
from mirror.admin.orders import JudgeSettings
from mirror.config.accepted import Accepted
from mirror.config.settings import Settings, keeps_labels
from mirror.process.messages import Readings
from mirror.reasons import Failure, Reason
from mirror.report.digest import Digest, Part

_MAX_DECLARED_LABELS = 1000  # routes, beside `admin.max_routes`
_OUT_OF_REACH = {("skipped", Reason.BACKED_OFF), ("failed", Failure.UNREACHABLE), ("failed", Failure.CONNECT_TIMEOUT)}


class State:
    settings: Settings

    def __init__(self) -> None:
        self.token = ""
        self.serving = 0  # processes that are at work
        self.is_alive = self.is_draining = False
        self.is_config_current = True
        self.counts: dict[tuple[str, ...], float] = defaultdict(int)
        self.gauges: list[dict[str, float]] = []  # of each child
        self.unjudged = 0
        self.canaries = Canaries(lambda: self.judge.tell(self.for_judge))
        self.judge = Line()
        self._labels: set[str] = set()
        self._untold = Counter[tuple[str, str]]()

    @property
    def for_judge(self) -> JudgeSettings:
        return replace(self._for_judge, starts=self.canaries.starts)

    def gauge(self, name: str) -> float:
        return sum(each.get(name, 0) for each in self.gauges)

    def configure(self, settings: Settings, token: str, accepted: list[Accepted], run: str, epoch: int) -> None:
        if self._labels and not keeps_labels(self.settings, settings):
            self._labels.clear()
            for key in [key for key in self.counts if key[0] == "route_exchanges"]:
                del self.counts[key]
        self.settings, self.token = settings, token
        self._for_judge = JudgeSettings(settings, accepted, run, epoch)

    def note_reload(self, is_done: bool) -> None:
        self.counts["reloads", "done" if is_done else "refused"] += 1
        self.is_config_current = is_done

    def add(self, readings: Readings) -> None:
        for key, count in readings.counts.items():
            if key[0] != "route_exchanges" or self._is_label(key[1]):
                self.counts[key] += count
        ends = {key[1:] for key in readings.counts if key[0] == "exchanges"}
        is_backed_off = bool(readings.gauges.get("backed_off"))
        has_answered = not is_backed_off and any(outcome in ("equal", "differed") for outcome, _ in ends)
        self.canaries.note_reach(is_backed_off or bool(ends & _OUT_OF_REACH), has_answered)
        if readings.evidence and not self.judge.tell(readings.evidence):
            self._untold["dropped", Reason.OVERLOAD] += sum(readings.ended.values())
        self._tell_counts()

    def count(self, outcome: str, reason: str, count: int) -> None:
        """Exchanges that ended outside the worker."""
        if count:
            self.counts["exchanges", outcome, reason] += count
            self._untold[outcome, reason] += count

    def _tell_counts(self) -> None:
        if self._untold:
            part = Part(time.time(), time.time(), unrecorded=self._untold)
            if self.judge.tell(msgpack.encode(Digest(self._for_judge.epoch, [part]))):
                self._untold.clear()

    def _is_label(self, route: str) -> bool:
        if len(self._labels) < _MAX_DECLARED_LABELS + self.settings.admin.max_routes:
            self._labels.add(route)
        return route in self._labels
