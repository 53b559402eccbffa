"""Lists what a replay would send if it found nothing, and why."""

import contextlib
import time
from collections.abc import Callable

from msgspec import Struct

from mirror.capture.manifest import Coverage
from mirror.config import accepted
from mirror.config.settings import Settings
from mirror.replay.alarm import Interruption, OutOfTime, alarm
from mirror.replay.catalog.catalog import Catalog
from mirror.replay.loading import Given, load_plan
from mirror.replay.plan import Plan

_PRINTING_SHARE = 0.1  # of the budget


class Listed(Struct):
    id: str
    method: str
    target: str
    input: str
    why: str


class DryRun(Struct):
    v: int = 1
    requests: list[Listed] = []
    stopped: str = "budget"
    unread: bool = False
    coverage: Coverage | None = None


def dry_run(given: Given, settings: Settings, started: float, warn: Callable[[str], None]) -> DryRun:
    own, catalog, result = settings.replay, Catalog(settings), DryRun()
    deadline, interruption = started + own.seconds * (1 - _PRINTING_SHARE), Interruption()
    with contextlib.closing(catalog.shelf):
        entries = accepted.read(settings.compare.accepted)
        plan = load_plan(catalog, given, settings, entries, deadline, interruption, warn)
        if plan:
            with contextlib.suppress(OutOfTime), alarm(deadline):
                result.stopped = _list(plan, settings, deadline - time.monotonic(), result.requests)
            covered = plan.covered
            result.coverage = Coverage(
                plan.order, own.seed, covered.requests, covered.routes, covered.lines, notes=plan.notes
            )
    result.stopped = "interrupted" if interruption.has_come else result.stopped
    result.unread = not catalog.whole
    return result


def _list(plan: Plan, settings: Settings, seconds: float, listed: list[Listed]) -> str:
    """The budget is reckoned from the recorded durations, as if the targets served all in flight at once."""
    own, draws, rate = settings.replay, 0, settings.candidate.rate
    for row, source, why in (pick for pick in plan.picks() if pick.row.reason is None):
        if len(listed) == own.max_requests > 0:
            return "limit"
        if draws == own.stable_after > 0 and plan.order == "ranked" and not own.exhaustive:
            return "stable"
        if (seconds := seconds - max(row.cost / own.in_flight, rate and 1 / rate)) < 0:
            return "budget"
        with contextlib.suppress(OSError, ValueError):
            request = plan.catalog.shelf.record(row).request
            listed.append(Listed(row.id, request.method, request.target, source, why))
            plan.covered.note(row)
            draws += source == "random"
    return "exhausted"
