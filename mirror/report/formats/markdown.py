"""Renders the report for a pull request's comment. Text from traffic is set as code, so it makes no link or mention."""

import re
from collections.abc import Iterable, Iterator

from mirror.report.for_sharing import for_sharing
from mirror.report.formats import coverage, noise, phrases, unsettled
from mirror.report.formats.phrases import list_first, pluralize, printable, truncate
from mirror.report.model import Finding, Latency, Report, Summary, UnsettledPlace

# GitHub refuses a comment of over 65,536 characters, so each section has its share of that.
_COVERAGE_BYTES = 8_000
_UNSETTLED_BYTES = 8_000
_FINDINGS_BYTES = 20_000
_REMARKS_BYTES = 9_000
_SUMMARY_BYTES = 12_000
_LATENCY_BYTES = 6_000
_SEPARATOR_BYTES = 5  # the most that goes between two blocks: line ends and an indent

_MAX_FINDINGS = 25
_MAX_COMMAND_LENGTH = 2000
_MAX_UNSETTLED = 8  # places with the same cause and step
_MAX_NOISE = 8  # places with the same reason
_MAX_UNEXERCISED = 10  # routes
_MAX_LATENCY_ROWS = 15


def render(report: Report, values: bool = False) -> str:
    """Values from bodies are shown only with `values`. So are the curl commands, which hold requests' bodies."""
    report = for_sharing(report)
    findings = list(_findings(report.findings, values))
    questions = _take_bytes(_UNSETTLED_BYTES, _questions(report, values))
    blocks = [
        f"## mirror: {report.verdict.upper()}",
        f"**{report.why}**",
        *_counts(report),
        *_take_bytes(_COVERAGE_BYTES, coverage.sentences(report.replay, code)),
        *(findings + questions if report.verdict == "fail" else questions + findings),  # the verdict's cause leads
        *_take_bytes(_REMARKS_BYTES, _remarks(report)),
    ]
    if report.summary:
        blocks += _summary(report.summary)
    if report.timing.latency:
        blocks += ["### Latency", _latency(report.timing.latency)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _take_bytes(budget: int, blocks: Iterable[str]) -> list[str]:
    """Returns as many of the first blocks as fit into the budget."""
    kept = []
    for block in blocks:
        budget -= len(block.encode()) + _SEPARATOR_BYTES
        if budget < 0:
            break
        kept.append(block)
    return kept


def _counts(report: Report) -> Iterator[str]:
    rows = list(phrases.count_rows(report))
    table = [[row.name for row in rows], ["--:"] * len(rows), [str(row.total) for row in rows]]
    yield "\n".join(map(_table_row, table))
    yield "\n".join(f"- {row.name}: {escape(truncate(row.breakdown, 500))}" for row in rows if row.breakdown)


def _findings(findings: list[Finding], values: bool) -> Iterator[str]:
    items = _take_bytes(_FINDINGS_BYTES, (_finding(finding, values) for finding in findings[:_MAX_FINDINGS]))
    if items:
        yield "### Findings"
        yield "\n".join(items)
    if len(findings) > len(items):
        yield f"{pluralize(len(findings) - len(items), 'more finding')}: see `--format html` or `json`."


def _finding(finding: Finding, values: bool) -> str:
    after_kind = phrases.title(finding, code).removeprefix(finding.kind)
    lines = [
        f"- **{escape(truncate(finding.kind))}**{after_kind}: {phrases.exchange_count(finding)} (`{finding.id}`)",
        f"Routes: {list_first(phrases.routes_to_show(finding), 5, code)}",
    ]
    if finding.parts:
        lines.append(f"Places: {list_first([part.place for part in finding.parts], 12, code)}")
    elif finding.scope.at:
        heading = "Not accepted at" if finding.accepted and not finding.is_accepted else "At"
        lines.append(f"{heading}: {list_first(finding.scope.at, 12, code)}")
    if finding.accepted and finding.accepted.reason:
        lines.append(f"Accepted because: {code(finding.accepted.reason)}")
    if not finding.is_accepted:
        example = finding.examples[0]
        lines.append(f"Example: {phrases.request_line(example, code)}")
        if values:
            lines.append(" → ".join(phrases.example_excerpts(finding.kind, example, show=code)))
        if values and len(example.curl) <= _MAX_COMMAND_LENGTH:
            command = code(example.curl, _MAX_COMMAND_LENGTH)
            lines.append(phrases.with_label(command, phrases.command_label(example, code)))
        if finding.changed_lines:
            lines.append(f"Changed lines reached: {phrases.changed_lines(finding, code)}")
        lines.append(f"Action: {finding.action}")
        if finding.repro:
            lines.append(f"Reproduce: {code(finding.repro, len(finding.repro))}")
        if finding.accept:
            lines.append(f"If it is intended: {code(finding.accept, len(finding.accept))}")
    return "\n  - ".join(lines)


def _questions(report: Report, values: bool) -> Iterator[str]:
    questions = unsettled.questions(report)
    rewordings = unsettled.open_rewordings(report)
    if questions or rewordings:
        yield f"### {unsettled.HEADING}"
    if rewordings:
        yield f"{unsettled.describe_rewordings(rewordings)}. **Action:** `{unsettled.accept_command(rewordings)}`"
    for question in questions:
        yield f"{question.cause}. **Action:** {question.action}."
        items = [_unsettled_place(row, values) for row in question.places[:_MAX_UNSETTLED]]
        if len(question.places) > _MAX_UNSETTLED:
            items.append(f"- and {pluralize(len(question.places) - _MAX_UNSETTLED, 'more place')}")
        yield "\n".join(items)
        if rule := unsettled.rule_lines(question.places):
            yield "\n".join(["```toml", *rule, "```"])  # no line of it can begin with a backtick


def _unsettled_place(row: UnsettledPlace, values: bool) -> str:
    item = f"- {unsettled.describe(row, code)}"
    if values and row.example:
        item += "\n  - " + " → ".join(phrases.example_excerpts(row.kind, row.example, show=code))
    return item


def _remarks(report: Report) -> Iterator[str]:
    yield from map(escape, phrases.remarks(report))
    if report.unused:
        yield f"Never matched: {list_first(report.unused, 10, code)}"
    if routes := phrases.unexercised_routes(report):
        yield "### Not exercised"
        yield "\n".join(f"- {code(route)}: {escape(truncate(why, 200))}" for route, why in routes[:_MAX_UNEXERCISED])
    if report.noise:
        yield f"### {noise.HEADING}"
    for explanation, rows in noise.by_reason(report):
        lines = [f"- {explanation}", *(noise.describe(row, code) for row in rows[:_MAX_NOISE])]
        if len(rows) > _MAX_NOISE:
            lines.append(f"and {pluralize(len(rows) - _MAX_NOISE, 'more place')}")
        yield "\n  - ".join(lines)


def _summary(summary: Summary) -> Iterator[str]:
    """Yields the model's text as an indented code block, since it may repeat text from traffic."""
    yield f"### {escape(phrases.summary_title(summary))}"
    lines = _take_bytes(_SUMMARY_BYTES, map(printable, summary.text.splitlines()))
    yield "\n".join(f"    {line}" for line in lines)


def _latency(rows: list[Latency]) -> str:
    table = [["Route", "Count", "Old, ms: median (p95)", "Candidate", ""], ["---", "--:", "--:", "--:", "---"]]
    for row in rows[:_MAX_LATENCY_ROWS]:
        route = code(row.route.replace("|", "%7C"))  # a bar ends a cell even inside code
        old = phrases.median_and_p95(row.expected)
        new = phrases.median_and_p95(row.actual)
        table.append([route, str(row.count), old, new, "**slower**" if row.slower else ""])
    return "\n".join(_take_bytes(_LATENCY_BYTES, map(_table_row, table)))


def _table_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def code(text: str, width: int = 120) -> str:
    """Returns a code span, fenced by more backticks than any run of them in the text."""
    content = truncate(printable(text), width)
    if content and "`" not in content:
        return f"`{content}`"
    longest_run = max(map(len, re.findall("`+", content)), default=0)
    fence = "`" * (longest_run + 1)
    return f"{fence} {content} {fence}"


def escape(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&~|$]", r"\\\g<0>", printable(text))
