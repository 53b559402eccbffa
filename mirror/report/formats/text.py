"""The report for a terminal."""

import textwrap
from collections.abc import Iterator

from mirror.report.formats import coverage, phrases
from mirror.report.formats.phrases import counted, cut, milliseconds, printable, some
from mirror.report.model import Finding, Latency, Report

_MAX_FINDINGS = 20
_MAX_ROUTES = 3
_MAX_ROWS = 10
_MAX_COMMANDS = 5
_MAX_COMMAND = 2000  # characters
_WIDTH = 100


def render(report: Report) -> str:
    return "".join(f"{printable(line)}\n" for line in _lines(report))


def _lines(report: Report) -> Iterator[str]:
    yield f"{report.verdict.upper()}: {report.why}"
    yield ""
    for name, count, parts in phrases.counts(report):
        yield f"  {name:<9}{count:>7}  {parts}".rstrip()
    yield from [""] * bool(report.replay)
    yield from (line for sentence in coverage.sentences(report.replay) for line in _wrapped(sentence))
    for finding in report.findings[:_MAX_FINDINGS]:
        yield ""
        yield from _finding(finding)
    if unexercised := phrases.unexercised(report):
        yield from ("", "Not exercised")
        yield from (f"  {cut(route)}: {why}" for route, why in unexercised[:_MAX_ROWS])
        yield from [f"  and {counted(len(unexercised) - _MAX_ROWS, 'more route')}"] * (len(unexercised) > _MAX_ROWS)
    if report.noise:
        yield from ("", "Treated as noise")
        for why, places in phrases.noise(report):
            yield from _wrapped(f"  {some(places, 10)} ({why})")
    if remarks := list(_remarks(report)):
        yield ""
        yield from (line for remark in remarks for line in _wrapped(remark))
    yield from _commands(report.findings)
    if report.summary:
        yield from ("", phrases.summary_title(report.summary))
        for paragraph in report.summary.text.splitlines():
            yield from (f"  | {line}".rstrip() for line in textwrap.wrap(paragraph, _WIDTH - 4) or [""])
    if report.timing.latency:
        yield ""
        yield from _latency(report.timing.latency)


def _remarks(report: Report) -> Iterator[str]:
    if len(report.findings) > _MAX_FINDINGS:
        yield f"{counted(len(report.findings) - _MAX_FINDINGS, 'more finding')}: see --format html or json."
    if report.unused:
        yield f"Never matched: {some(report.unused, 10)}"
    yield from phrases.remarks(report)


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(
        printable(text), _WIDTH, subsequent_indent="    ", break_on_hyphens=False, break_long_words=False
    )


def _finding(finding: Finding) -> Iterator[str]:
    accepted = f", {phrases.acceptance(finding)}" if finding.accepted else ""
    yield f"{phrases.title(finding)}: {counted(finding.count, 'exchange')}{accepted}  [{finding.id}]"
    yield f"  routes   {some(phrases.open_routes(finding), _MAX_ROUTES)}"
    if finding.accepted and finding.accepted.reason:
        yield f"  reason   {cut(finding.accepted.reason)}"
    if finding.is_accepted:
        return
    yield from _parts(finding.parts) if finding.parts else _example(finding)
    yield f"  action   {finding.action}"


def _example(finding: Finding) -> Iterator[str]:
    example = finding.examples[0]
    expected, actual = phrases.excerpts(*phrases.sides(finding, example))
    yield f"  example  {cut(example.method)} {cut(example.target)}" + (
        f", at {cut(example.at)}" if example.at and "*" in finding.place and not example.at.startswith("html:") else ""
    )
    if len(expected) + len(actual) < _WIDTH - 15:
        yield f"           {expected} -> {actual}"
    else:
        yield from (f"           {expected}", f"        -> {actual}")


def _parts(parts: list[Finding]) -> Iterator[str]:
    for part in parts[:_MAX_ROWS]:
        expected, actual = phrases.excerpts(*phrases.sides(part, part.examples[0]), 24)
        yield f"  at       {cut(part.place, 50)} ({part.count}): {expected} -> {actual}"
    if len(parts) > _MAX_ROWS:
        yield f"           and {counted(len(parts) - _MAX_ROWS, 'more place')}"


def _commands(findings: list[Finding]) -> Iterator[str]:
    """After the findings, which they would push off the first screen."""
    shown = [each for each in findings if not each.is_accepted and len(each.examples[0].curl) <= _MAX_COMMAND]
    if shown:
        yield from ("", "To reproduce, with CANDIDATE set to the candidate's URL (--format html has every command)")
    for finding in shown[:_MAX_COMMANDS]:
        yield from (f"  # {phrases.title(finding)}", f"  {finding.examples[0].curl}")


def _latency(rows: list[Latency]) -> Iterator[str]:
    shown = rows[: max(_MAX_ROWS, min(sum(row.slower for row in rows), 5 * _MAX_ROWS))]
    heading = "Latency in ms, median (p95)"
    routes = [f"  {cut(printable(row.route), 50)}" for row in shown]
    width = max(map(len, [heading, *routes]))
    yield f"{heading:<{width}}  {'count':>7}  {'old':>14}  {'candidate':>14}"
    for route, row in zip(routes, shown, strict=True):
        old, new = (f"{milliseconds(side.p50)} ({milliseconds(side.p95)})" for side in (row.expected, row.actual))
        yield f"{route:<{width}}  {row.count:>7}  {old:>14}  {new:>14}{'  SLOWER' * row.slower}"
    if len(rows) > len(shown):
        yield f"  and {counted(len(rows) - len(shown), 'more route')}"
