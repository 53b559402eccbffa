"""Renders the report for a CI server: a test for the verdict, each unsettled place, finding and clean route."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mirror.decide.findings import REWORDINGS
from mirror.report.formats import coverage, noise, phrases, unsettled
from mirror.report.formats.phrases import list_first, printable, truncate
from mirror.report.model import Example, Finding, Report, RouteCounts, UnsettledPlace

_MAX_EXCERPT = 300  # characters
_MAX_UNSETTLED = 10  # places in the verdict's test; each has a test of its own too
_VERDICT_TAGS = {"fail": "failure", "inconclusive": "error"}


def render(report: Report) -> str:
    cases = [
        _verdict_case(report),
        *(_unsettled_case(row, report) for row in report.unsettled),
        *(_finding_case(finding, report) for finding in report.findings),
        *map(_route_case, _clean_routes(report)),
    ]

    def count(tag: str) -> str:
        return str(len([case for case in cases if case.find(tag) is not None]))

    totals = {"name": "mirror", "tests": str(len(cases)), "failures": count("failure"), "errors": count("error")}
    root = Element("testsuites", totals)
    SubElement(root, "testsuite", totals, skipped=count("skipped")).extend(cases)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _verdict_case(report: Report) -> Element:
    case = _new_case("verdict", "verdict")
    if report.verdict == "pass":
        _add_text(case, "system-out", _overview(report))
    else:
        _add_text(case, _VERDICT_TAGS[report.verdict], _overview(report), type=report.verdict, message=report.why)
    return case


def _unsettled_case(row: UnsettledPlace, report: Report) -> Element:
    """Returns a test with an error, or a skipped one if the limits in the config let the run pass in spite of it."""
    case = _new_case("unsettled", f"{row.cause} at {row.place}")
    message = f"{unsettled.explain(row.cause)}: {row.action}"
    lines = [unsettled.describe(row), *unsettled.rule_lines([row])]
    if row.example:
        lines += _example(row.kind, row.example)
    if report.verdict == "pass":
        SubElement(case, "skipped", message=message)
        _add_text(case, "system-out", lines)
    else:
        _add_text(case, "error", lines, type="inconclusive", message=message)
    return case


def _finding_case(finding: Finding, report: Report) -> Element:
    """Returns a failure for a finding that fails the run, an error for an open rewording, or else a skipped test."""
    case = _new_case("findings", f"{phrases.title(finding)} [{finding.id}]")
    message = f"{phrases.exchange_count(finding)}, {finding.action}"
    if unsettled.is_open_rewording(finding, report):
        _add_text(case, "error", _details(finding), type="inconclusive", message=message)
    elif report.verdict != "fail" or finding.is_accepted or finding.kind in REWORDINGS:
        SubElement(case, "skipped", message=printable(message))
        _add_text(case, "system-out", _details(finding))
    else:
        _add_text(case, "failure", _details(finding), type=finding.kind, message=message)
    return case


def _clean_routes(report: Report) -> list[RouteCounts]:
    """Returns the routes for which no other test speaks."""
    in_doubt = {route for row in report.unsettled for route in row.routes}
    in_doubt.update(route for finding in unsettled.open_rewordings(report) for route in finding.routes)
    return [row for row in report.routes if not (row.counts.changed or row.counts.failed or row.route in in_doubt)]


def _route_case(row: RouteCounts) -> Element:
    case = _new_case("routes", row.route)
    if not row.counts.compared:
        SubElement(case, "skipped", message=printable(phrases.skip_reasons(row.skipped)))
    return case


def _new_case(group: str, name: str) -> Element:
    return Element("testcase", classname=f"mirror.{group}", name=printable(name))


def _add_text(case: Element, tag: str, lines: list[str], **attributes: str) -> None:
    element = SubElement(case, tag, {name: printable(value) for name, value in attributes.items()})
    element.text = "\n".join(map(printable, lines))


def _overview(report: Report) -> list[str]:
    lines = [report.why]
    for name, total, breakdown in phrases.count_rows(report):
        lines.append(f"{name}: {total} ({breakdown})" if breakdown else f"{name}: {total}")
    lines += [f"{unsettled.HEADING}: {unsettled.describe(row)}" for row in report.unsettled[:_MAX_UNSETTLED]]
    for explanation, rows in noise.by_reason(report):
        lines.append(f"{noise.HEADING}: {explanation}")
        lines += [f"  {noise.describe(row)}" for row in rows]
    lines += [f"Never matched: {rule}" for rule in report.unused]
    lines += coverage.sentences(report.replay)
    lines += phrases.remarks(report)
    if report.summary:
        lines.append(phrases.summary_title(report.summary))
        lines += [f"| {line}" for line in report.summary.text.splitlines()]
    return lines


def _details(finding: Finding) -> list[str]:
    lines = [f"routes: {list_first(phrases.routes_to_show(finding), 20)}"]
    if finding.parts:
        lines.append(f"places: {list_first([part.place for part in finding.parts], 20)}")
    elif finding.scope.at:
        lines.append(f"at: {list_first(finding.scope.at, 20)}")
    if finding.accepted and finding.accepted.reason:
        lines.append(f"accepted because: {finding.accepted.reason}")
    if finding.changed_lines:
        lines.append(f"changed lines reached: {phrases.changed_lines(finding)}")
    for example in finding.examples:
        lines += _example(finding.kind, example)
    if finding.repro:
        lines.append(f"reproduce: {finding.repro}")
    return lines


def _example(kind: str, example: Example) -> Iterator[str]:
    yield phrases.request_line(example, lambda line: truncate(line, _MAX_EXCERPT))
    expected, actual = phrases.example_excerpts(kind, example, _MAX_EXCERPT)
    yield f"  {expected} -> {actual}"
    if label := phrases.command_label(example):
        yield f"  # The command {label}."
    yield f"  {example.curl}"
