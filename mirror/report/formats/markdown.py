"""The report for a pull request's comment. Whatever comes from traffic is code, so it makes no link or mention."""

import re
from collections.abc import Iterable, Iterator

from mirror.report.formats import coverage, phrases
from mirror.report.formats.phrases import counted, cut, milliseconds, printable, some
from mirror.report.model import Finding, Latency, Report

# In bytes. GitHub refuses a comment of over 65,536 characters.
_COVERAGE_SIZE = 8_000
_FINDINGS_SIZE = 26_000
_REMARKS_SIZE = 10_000
_SUMMARY_SIZE = 12_000
_LATENCY_SIZE = 6_000
_MAX_FINDINGS = 25
_MAX_COMMAND = 2000
_MAX_LATENCIES = 15


def render(report: Report, values: bool = False) -> str:
    """Values from bodies, and the commands, which hold requests' bodies, are there only with `values`."""
    counts = list(phrases.counts(report))
    table = [[name for name, _, _ in counts], ["--:"] * len(counts), [str(count) for _, count, _ in counts]]
    blocks = [f"## mirror: {report.verdict.upper()}", f"**{report.why}**", "\n".join(map(_row, table))]
    blocks.append("\n".join(f"- {name}: {_plain(cut(parts, 500))}" for name, _, parts in counts if parts))
    blocks += _within(_COVERAGE_SIZE, coverage.sentences(report.replay, _code))
    findings = _within(_FINDINGS_SIZE, (_finding(each, values) for each in report.findings[:_MAX_FINDINGS]))
    blocks += ["### Findings", "\n".join(findings)] if findings else []
    if left := len(report.findings) - len(findings):
        blocks.append(f"{counted(left, 'more finding')}: see `--format html` or `json`.")
    blocks += _within(_REMARKS_SIZE, _remarks(report))
    if report.summary:
        lines = _within(_SUMMARY_SIZE, map(printable, report.summary.text.splitlines()))
        blocks += [f"### {_plain(phrases.summary_title(report.summary))}", "\n".join(f"    {line}" for line in lines)]
    if report.timing.latency:
        blocks += ["### Latency", _latency(report.timing.latency)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _within(size: int, blocks: Iterable[str]) -> list[str]:
    kept = []
    for block in blocks:
        if (size := size - len(block.encode()) - 5) < 0:
            break
        kept.append(block)
    return kept


def _finding(finding: Finding, values: bool) -> str:
    accepted = f", {phrases.acceptance(finding)}" if finding.accepted else ""
    lines = [f"Routes: {some(phrases.open_routes(finding), 5, _code)}"]
    if finding.parts:
        lines.append(f"Places: {some([part.place for part in finding.parts], 12, _code)}")
    if finding.accepted and finding.accepted.reason:
        lines.append(f"Accepted because: {_code(finding.accepted.reason)}")
    if not finding.is_accepted:
        example = finding.examples[0]
        lines.append(f"Example: {_code(f'{example.method} {example.target}')}")
        if values:
            lines.append(" → ".join(map(_code, phrases.excerpts(*phrases.sides(finding, example)))))
            lines += [_code(example.curl, _MAX_COMMAND)] * (len(example.curl) <= _MAX_COMMAND)
        lines.append(f"Action: {finding.action}")
    rest = phrases.title(finding, _code).removeprefix(finding.kind)
    head = f"- **{_plain(cut(finding.kind))}**{rest}: {counted(finding.count, 'exchange')}{accepted} (`{finding.id}`)"
    return "\n  - ".join([head, *lines])


def _remarks(report: Report) -> Iterator[str]:
    yield from map(_plain, phrases.remarks(report))
    if report.unused:
        yield f"Never matched: {some(report.unused, 10, _code)}"
    if unexercised := phrases.unexercised(report):
        yield "### Not exercised"
        yield "\n".join(f"- {_code(route)}: {_plain(cut(why, 200))}" for route, why in unexercised[:10])
    if report.noise:
        yield "### Treated as noise"
        yield from (f"- {some(places, 8, _code)} ({why})" for why, places in phrases.noise(report))


def _latency(rows: list[Latency]) -> str:
    lines = [
        _row(["Route", "Count", "Old, ms: median (p95)", "Candidate", ""]),
        _row(["---", "--:", "--:", "--:", "---"]),
    ]
    for row in rows[:_MAX_LATENCIES]:
        old, new = (f"{milliseconds(side.p50)} ({milliseconds(side.p95)})" for side in (row.expected, row.actual))
        route = _code(row.route.replace("|", "%7C"))  # a bar ends a cell even inside code
        lines.append(_row([route, str(row.count), old, new, "**slower**" * row.slower]))
    return "\n".join(_within(_LATENCY_SIZE, lines))


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _code(text: str, width: int = 120) -> str:
    shown = cut(printable(text), width)
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    return f"{fence} {shown} {fence}" if len(fence) > 1 or not shown else f"`{shown}`"


def _plain(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&~|$]", r"\\\g<0>", printable(text))
