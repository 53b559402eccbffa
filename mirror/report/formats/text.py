"""Renders the report for a terminal."""

import textwrap
from collections.abc import Iterable, Iterator

from mirror.report.formats import coverage, noise, phrases, unsettled
from mirror.report.formats.phrases import list_first, pluralize, printable, truncate
from mirror.report.gaps import EXCLUDE_LINE
from mirror.report.held_methods import READS_LINE
from mirror.report.model import Example, Finding, Report, Summary, UnsettledPlace

_MAX_FINDINGS = 20
_MAX_ROUTES = 3  # of a finding
_MAX_ROWS = 10  # of a list or a table
_MAX_SLOWER_ROWS = 50  # the latency table grows to this, to show the routes on which the candidate is slower
_MAX_UNSETTLED = 6  # places with the same cause and step
_MAX_NOISE = 5  # places with the same reason
_MAX_COMMANDS = 5
_MAX_COMMAND_LENGTH = 2000
_WIDTH = 100
_VALUE_INDENT = 11
_MAX_VALUES_ON_ONE_LINE = _WIDTH - 15  # what the indent and the arrow leave


def render(report: Report) -> str:
    findings = list(map(_finding, report.findings[:_MAX_FINDINGS]))
    questions = _questions(report)
    sections: list[Iterable[str]] = [
        [f"{report.verdict.upper()}: {report.why}"],
        [f"  {row.name:<9}{row.total:>7}  {row.breakdown}".rstrip() for row in phrases.count_rows(report)],
        _wrap(coverage.sentences(report.replay)),
        *([*findings, questions] if report.verdict == "fail" else [questions, *findings]),  # the verdict's cause leads
        _unexercised(report),
        _noise(report),
        _wrap(_remarks(report)),
        _commands(report.findings),
        _summary(report.summary),
        _latency(report),
    ]
    texts = ("".join(f"{printable(line)}\n" for line in section) for section in sections)
    return "\n".join(filter(None, texts))


def _wrap(paragraphs: Iterable[str], indent: int = 4) -> Iterator[str]:
    for paragraph in paragraphs:
        prose, key, value = printable(paragraph).partition(READS_LINE if READS_LINE in paragraph else EXCLUDE_LINE)
        yield from textwrap.wrap(
            prose, _WIDTH, subsequent_indent=" " * indent, break_on_hyphens=False, break_long_words=False
        )
        if key:  # a line of TOML, which wrapping would break
            yield " " * indent + key + value


def _finding(finding: Finding) -> Iterator[str]:
    yield f"{phrases.title(finding)}: {phrases.exchange_count(finding)}  [{finding.id}]"
    yield f"  routes   {list_first(phrases.routes_to_show(finding), _MAX_ROUTES)}"
    if finding.accepted and finding.accepted.reason:
        yield f"  reason   {truncate(finding.accepted.reason)}"
    if finding.is_accepted:
        return
    if finding.accepted and (limits := phrases.scope_limits(finding.scope)):
        yield f"  open     not accepted {limits}"
    elif finding.scope.at and not finding.parts:
        yield f"  at       {list_first(finding.scope.at, _MAX_ROUTES)}"
    yield from _parts(finding.parts) if finding.parts else _example(finding)
    if finding.changed_lines:
        yield f"  reaches  {phrases.changed_lines(finding)}"
    yield f"  action   {finding.action}"
    if finding.repro:
        yield f"  repro    {finding.repro}"


def _example(finding: Finding) -> Iterator[str]:
    example = finding.examples[0]
    line = f"  example  {phrases.request_line(example)}"
    if example.at and "*" in finding.place and not example.at.startswith("html:"):
        line += f", at {truncate(example.at)}"
    yield line
    yield from _values(finding.kind, example)


def _values(kind: str, example: Example) -> Iterator[str]:
    expected, actual = phrases.example_excerpts(kind, example)
    if len(expected) + len(actual) < _MAX_VALUES_ON_ONE_LINE:
        yield f"           {expected} -> {actual}"
    else:
        yield f"           {expected}"
        yield f"        -> {actual}"


def _parts(parts: list[Finding]) -> Iterator[str]:
    for part in parts[:_MAX_ROWS]:
        expected, actual = phrases.example_excerpts(part.kind, part.examples[0], width=24)
        yield f"  at       {truncate(part.place, 50)} ({part.count}): {expected} -> {actual}"
    if len(parts) > _MAX_ROWS:
        yield f"           and {pluralize(len(parts) - _MAX_ROWS, 'more place')}"


def _questions(report: Report) -> Iterator[str]:
    questions = unsettled.questions(report)
    rewordings = unsettled.open_rewordings(report)
    if questions or rewordings:
        yield unsettled.HEADING
    for index, question in enumerate(questions):
        if index:
            yield ""
        yield f"  {question.cause}."
        for row in question.places[:_MAX_UNSETTLED]:
            yield from _unsettled_place(row)
        if len(question.places) > _MAX_UNSETTLED:
            yield f"           and {pluralize(len(question.places) - _MAX_UNSETTLED, 'more place')}: see --format html"
        yield from _wrap([f"  action   {question.action}"], _VALUE_INDENT)
        yield from (f"           {line}" for line in unsettled.rule_lines(question.places))
    if questions and rewordings:
        yield ""
    if rewordings:
        yield f"  {unsettled.describe_rewordings(rewordings)}, below."
        yield f"  action   {unsettled.accept_command(rewordings)}"


def _unsettled_place(row: UnsettledPlace) -> Iterator[str]:
    yield f"  at       {unsettled.describe(row)}"
    if row.example:
        yield from _values(row.kind, row.example)


def _unexercised(report: Report) -> Iterator[str]:
    routes = phrases.unexercised_routes(report)
    if routes:
        yield "Not exercised"
    for route, why in routes[:_MAX_ROWS]:
        yield f"  {truncate(route)}: {why}"
    if len(routes) > _MAX_ROWS:
        yield f"  and {pluralize(len(routes) - _MAX_ROWS, 'more route')}"


def _noise(report: Report) -> Iterator[str]:
    if report.noise:
        yield noise.HEADING
    for explanation, rows in noise.by_reason(report):
        yield f"  {explanation}"
        yield from _wrap((f"    {noise.describe(row)}" for row in rows[:_MAX_NOISE]), indent=8)
        if len(rows) > _MAX_NOISE:
            yield f"    and {pluralize(len(rows) - _MAX_NOISE, 'more place')}: see --format html"


def _remarks(report: Report) -> Iterator[str]:
    if len(report.findings) > _MAX_FINDINGS:
        yield f"{pluralize(len(report.findings) - _MAX_FINDINGS, 'more finding')}: see --format html or json."
    if report.unused:
        yield f"Never matched: {list_first(report.unused, 10)}"
    yield from phrases.remarks(report)


def _commands(findings: list[Finding]) -> Iterator[str]:
    """Yields the curl commands. They stand apart from the findings, which they would push off the first screen."""
    unaccepted = [finding for finding in findings if not finding.is_accepted]
    reproducible = [finding for finding in unaccepted if len(finding.examples[0].curl) <= _MAX_COMMAND_LENGTH]
    if reproducible:
        yield "To send one request alone, with CANDIDATE set to the candidate's URL (--format html has every command)"
    for finding in reproducible[:_MAX_COMMANDS]:
        yield f"  # {phrases.title(finding)}"
        if label := phrases.command_label(finding.examples[0]):
            yield f"  # It {label}."
        yield f"  {finding.examples[0].curl}"


def _summary(summary: Summary | None) -> Iterator[str]:
    if summary is None:
        return
    yield phrases.summary_title(summary)
    margin = "  | "
    for paragraph in summary.text.splitlines():
        for line in textwrap.wrap(paragraph, _WIDTH - len(margin)) or [""]:
            yield (margin + line).rstrip()


def _latency(report: Report) -> Iterator[str]:
    all_rows = report.timing.latency
    if not all_rows:
        return
    slower_rows = [row for row in all_rows if row.slower][:_MAX_SLOWER_ROWS]
    rows = all_rows[: max(_MAX_ROWS, len(slower_rows))]
    heading = "Latency in ms, median (p95)"
    routes = [f"  {truncate(printable(row.route), 50)}" for row in rows]
    width = max(map(len, [heading, *routes]))
    yield f"{heading:<{width}}  {'count':>7}  {'old':>14}  {'candidate':>14}"
    for route, row in zip(routes, rows, strict=True):
        old = phrases.median_and_p95(row.expected)
        new = phrases.median_and_p95(row.actual)
        flag = "  SLOWER" if row.slower else ""
        yield f"{route:<{width}}  {row.count:>7}  {old:>14}  {new:>14}{flag}"
    if len(all_rows) > len(rows):
        yield f"  and {pluralize(len(all_rows) - len(rows), 'more route')}"
