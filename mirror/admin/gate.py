"""Works out the gate's verdict: the report's verdict under the gate's thresholds, and then the gate's own checks.

A pass needs all of a canary's evidence to pass, so that no fault ages out. It also needs the recent evidence to pass by
itself, so that old matches do not stand in for new ones.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import msgspec

from mirror.admin.messages import EvaluatorSettings, GateAnswer, GateResult, Query, Span
from mirror.admin.window import Window
from mirror.admin.window_report import RouteLatency, WindowReport
from mirror.capture.record import format_time
from mirror.config.admin import GateSettings
from mirror.config.settings import CompareSettings, Settings
from mirror.decide import verdict
from mirror.decide.loss import Gap
from mirror.decide.verdict import Verdict
from mirror.report.formats import phrases
from mirror.report.latency import percentiles

# How many exchanges a route needs before its median latency counts, and before its 95th percentile does.
_MIN_FOR_MEDIAN = 20
_MIN_FOR_TAIL = 100
_MAX_ROUTES_NAMED = 5


class SlowRoute(NamedTuple):
    """Says by what measure the candidate is over `gate.max_latency_ratio` on a route."""

    route: str  # empty for all the routes that are too rare to judge alone
    exchanges: int
    measure: str
    old_ms: float
    candidate_ms: float


def thresholds(settings: Settings) -> CompareSettings:
    """Returns the `[compare]` settings, with each threshold that `[gate]` sets in place of theirs."""
    names = ("max_changed", "max_failed", "max_lost", "min_compared")
    overrides = {name: getattr(settings.gate, name) for name in names}
    return replace(settings.compare, **{name: value for name, value in overrides.items() if value is not None})


def evaluate(
    fold: Callable[[Span, float], WindowReport], window: Window, config: EvaluatorSettings, query: Query, now: float
) -> GateAnswer:
    """Returns the verdict on the query's scope, with the counts of all the evidence in it.

    `fold` reports on a span, with the noise that the evidence since some time shows.
    """
    scope = query.scope
    whole = fold(Span(scope.since), scope.since)

    def judge(span: Span) -> GateResult:
        return _judge(fold(span, scope.since), config, query.pending)

    result = _judge(whole, config, query.pending)
    result.since = format_time(scope.since + whole.wall_offset)
    result.blocked = result.blocked or bool(query.obstacle)
    if scope.failed:
        earlier = judge(scope.failed)
        # What is unsettled may be a change whose details the window had no room for.
        if earlier.verdict == "fail" or (earlier.verdict != "pass" and earlier.weighed["unsettled"]):
            if result.verdict != "fail":
                result.verdict = earlier.verdict
                result.why = f"earlier in this canary, {earlier.why}"
            return GateAnswer(result, scope.failed)
    if result.verdict == "fail":
        return GateAnswer(result, Span(whole.slices[0].first, now))

    recent_span = Span(max(scope.recent, config.epoch))
    recent_slices = window.slices_in(recent_span)
    if len(recent_slices) < len(whole.slices):
        recent = judge(recent_span)
        result.weighed["compared"] = recent.weighed["compared"]
        result.required_routes = recent.required_routes
        result.blocked = result.blocked or recent.blocked
        if recent.verdict == "fail" or (recent.verdict != "pass" and result.verdict == "pass"):
            result.verdict = recent.verdict
            result.why = f"since {format_time(recent_span.start + whole.wall_offset)}, {recent.why}"
        if recent.verdict == "fail":
            return GateAnswer(result, Span(recent_slices[0].first, now))

    obstacle = query.obstacle
    if scope.may_be_merged and judge(Span(window.start_of_slice_at(scope.since))).verdict == "fail":
        obstacle = "too many canaries were named, and faults at this one's start cannot be told from earlier ones"
    if result.verdict == "pass" and obstacle:
        result.verdict = "inconclusive"
        result.why = obstacle
    return GateAnswer(result)


def _judge(evidence: WindowReport, config: EvaluatorSettings, pending: int) -> GateResult:
    """Returns the verdict on one span, with the counts that it rests on."""
    settings = config.settings
    report = evidence.report
    limits = thresholds(settings)
    skipped = report.reasons["skipped"]
    faults = verdict.count_faults(report.counts, evidence.unaccepted, skipped, limits)
    # Matching a server error of the primary shows nothing about the candidate.
    meaningful = max(0, report.counts.compared - evidence.server_errors)
    unsettled = evidence.unaccepted["unsettled"] + evidence.unaccepted["partly_reworded"]
    if not limits.fail_on_reworded:
        unsettled += evidence.unaccepted["reworded"]
    gaps = _public_gaps(evidence, config, pending)
    result = GateResult(
        *verdict.decide_verdict(
            report.counts, evidence.unaccepted, report.lost, skipped, limits, table="gate", gaps=gaps
        ),
        run=config.run,
        counts=report.counts,
        reasons=report.reasons,
        weighed={"compared": meaningful, **faults._asdict(), "unsettled": unsettled, "lost": report.lost},
        findings=sum(not finding.is_accepted for finding in report.findings),
        slow_routes=len(slow_routes(evidence, settings.gate)),
        required_routes={route.text: evidence.required[route.text] for route in settings.gate.required_routes},
        blocked=bool(gaps),
    )
    if result.verdict != "fail":
        objection = _find_objection(result, evidence, config, pending)
        if objection:
            result.verdict, result.why = objection
    if result.verdict == "inconclusive" and report.unsettled:
        result.why += f"; the report says how to settle {phrases.pluralize(len(report.unsettled), 'place')}"
    return result


def _public_gaps(evidence: WindowReport, config: EvaluatorSettings, pending: int) -> list[Gap]:
    """Returns what was mostly lost."""
    gaps = evidence.losses.gaps(thresholds(config.settings).max_lost, pending)
    if _may_name_routes(evidence, config):
        return gaps
    return [msgspec.structs.replace(gap, route="a route") if gap.route else gap for gap in gaps]


def _may_name_routes(evidence: WindowReport, config: EvaluatorSettings) -> bool:
    """The gate needs no token, so it names routes only where the metrics may."""
    is_redacted = all(time_slice.first >= config.redaction_start for time_slice in evidence.slices)
    return bool(config.settings.admin.max_routes) and is_redacted


def _find_objection(
    result: GateResult, evidence: WindowReport, config: EvaluatorSettings, pending: int
) -> tuple[Verdict, str] | None:
    """Returns the verdict and explanation of the first of the gate's own checks that the evidence does not meet."""
    settings = config.settings
    limits = settings.gate
    compared = result.counts.compared
    if settings.candidate.url is None:
        return "inconclusive", "no candidate is attached"
    if result.slow_routes and compared >= limits.min_compared:
        routes = phrases.pluralize(result.slow_routes, "route")
        if _may_name_routes(evidence, config):
            named = list(map(_describe_slow, slow_routes(evidence, limits)))
            routes += f": {phrases.list_first(named, _MAX_ROUTES_NAMED, str)}"
        return "fail", f"the candidate takes over {limits.max_latency_ratio:g} times as long on {routes}"
    if result.verdict != "pass":
        return None
    if result.weighed["compared"] < limits.min_compared:
        return "inconclusive", f"production had a server error on {evidence.server_errors} of the {compared} compared"
    missing = [route for route, count in result.required_routes.items() if count < limits.min_per_route]
    if missing:
        return (
            "inconclusive",
            f"too little was compared on the required {phrases.list_first(missing, _MAX_ROUTES_NAMED)}",
        )
    unseen = result.weighed["lost"] + pending
    if pending > compared and unseen / (unseen + compared) > thresholds(settings).max_lost:
        return "inconclusive", f"{pending} are still waiting to be compared, and only {compared} were"
    return None


def slow_routes(evidence: WindowReport, settings: GateSettings) -> list[SlowRoute]:
    """Returns the routes on which the candidate is too slow, the one that it delays most first."""
    if not settings.max_latency_ratio:
        return []
    rare_routes = RouteLatency()
    latencies = {"": rare_routes}
    for route, latency in evidence.latencies.items():
        if latency.candidate.total() >= _MIN_FOR_MEDIAN:
            latencies[route] = latency
        else:
            rare_routes.old.update(latency.old)
            rare_routes.candidate.update(latency.candidate)
    slow = [row for route, latency in latencies.items() if (row := _judge_latency(route, latency, settings))]
    return sorted(slow, key=lambda row: (row.old_ms - row.candidate_ms, row.route))


def _judge_latency(route: str, latency: RouteLatency, settings: GateSettings) -> SlowRoute | None:
    count = latency.candidate.total()
    if count < _MIN_FOR_MEDIAN:
        return None
    old = percentiles(latency.old)
    new = percentiles(latency.candidate)
    measures = [("median", old.p50, new.p50)]
    if count >= _MIN_FOR_TAIL:
        measures.append(("95th percentile", old.p95, new.p95))
    for measure, old_ms, new_ms in measures:
        if new_ms > settings.max_latency_ratio * old_ms and new_ms - old_ms >= 1000 * settings.latency_margin:
            return SlowRoute(route, count, measure, old_ms, new_ms)
    return None


def _describe_slow(slow: SlowRoute) -> str:
    route = phrases.truncate(slow.route) or "the rarer routes together"
    old, new = map(phrases.milliseconds, (slow.old_ms, slow.candidate_ms))
    return f"{route} ({slow.measure} {new} ms against {old})"
