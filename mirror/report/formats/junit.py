"""The report for a CI server: a test for the verdict, one for each finding, and one for each clean route."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mirror.report.formats import coverage, phrases
from mirror.report.formats.phrases import counted, cut, printable, some
from mirror.report.model import REWORDINGS, Finding, Report


def render(report: Report) -> str:
    suite = Element("testsuite", name="mirror")
    problem = {"pass": "", "fail": "failure", "inconclusive": "error"}[report.verdict]
    _case(suite, "verdict", "verdict", problem, report.verdict, report.why, _overview(report))
    for finding in report.findings:
        is_harmless = report.verdict != "fail" or finding.is_accepted or finding.kind in REWORDINGS
        message = ", ".join(
            filter(None, [counted(finding.count, "exchange"), phrases.acceptance(finding), finding.action])
        )
        name = f"{phrases.title(finding)} [{finding.id}]"
        _case(
            suite, "findings", name, "skipped" if is_harmless else "failure", finding.kind, message, _details(finding)
        )
    for row in report.routes:
        if not (row.counts.changed or row.counts.failed):
            _case(
                suite,
                "routes",
                row.route,
                "" if row.counts.compared else "skipped",
                "",
                phrases.skipped(row.skipped),
                [],
            )
    totals = {"tests": str(len(suite))}
    for name, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        totals[name] = str(len(suite.findall(f"testcase/{tag}")))
    suite.attrib |= totals
    root = Element("testsuites", {"name": "mirror"} | {name: totals[name] for name in ("tests", "failures", "errors")})
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _case(suite: Element, group: str, name: str, problem: str, kind: str, message: str, lines: list[str]) -> None:
    case = SubElement(suite, "testcase", classname=f"mirror.{group}", name=printable(name))
    text = "\n".join(map(printable, lines))
    if problem in ("failure", "error"):
        SubElement(case, problem, type=printable(kind), message=printable(message)).text = text
        return
    if problem:
        SubElement(case, problem, message=printable(message))
    if text:
        SubElement(case, "system-out").text = text


def _overview(report: Report) -> list[str]:
    lines = [
        report.why,
        *(f"{name}: {count}" + (parts and f" ({parts})") for name, count, parts in phrases.counts(report)),
    ]
    lines += [f"Treated as noise: {some(places, 50)} ({why})" for why, places in phrases.noise(report)]
    lines += [f"Never matched: {rule}" for rule in report.unused]
    lines += [*coverage.sentences(report.replay), *phrases.remarks(report)]
    if report.summary:
        lines += [phrases.summary_title(report.summary), *(f"| {line}" for line in report.summary.text.splitlines())]
    return lines


def _details(finding: Finding) -> list[str]:
    lines = [f"routes: {some(phrases.open_routes(finding), 20)}"]
    if finding.parts:
        lines.append(f"places: {some([part.place for part in finding.parts], 20)}")
    if finding.accepted and finding.accepted.reason:
        lines.append(f"accepted because: {finding.accepted.reason}")
    for example in finding.examples:
        expected, actual = phrases.excerpts(*phrases.sides(finding, example), 300)
        lines += [f"{example.method} {cut(example.target, 300)}", f"  {expected} -> {actual}", f"  {example.curl}"]
    return lines
