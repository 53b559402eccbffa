"""Puts the outcome of a CI job into the forms that a CI system shows: a Markdown text, and annotations."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from mirror.report.for_sharing import for_sharing
from mirror.report.formats import markdown, phrases
from mirror.report.model import Finding, Report


@dataclass(frozen=True, slots=True)
class Annotation:
    level: Literal["error", "warning"]
    title: str
    message: str
    path: str = ""  # from the repository's root; empty for one about the whole job
    line: int = 0


@dataclass(frozen=True, slots=True)
class Result:
    markdown: str
    annotations: list[Annotation]

    @classmethod
    def of_report(cls, report: Report, values: bool) -> "Result":
        return cls(markdown.render(report, values), list(_annotations(for_sharing(report))))

    @classmethod
    def without_report(cls, heading: str, why: str) -> "Result":
        """Returns the result of a job that compared nothing."""
        text = f"## mirror: {heading}\n\n**Nothing was compared:** {markdown.escape(phrases.truncate(why, 2000))}\n"
        return cls(text, [Annotation("error", f"mirror: {heading}", f"Nothing was compared: {why}")])


def _annotations(report: Report) -> Iterator[Annotation]:
    """Yields the most important first, since a CI system may show only a few."""
    if report.verdict != "pass":
        yield Annotation("error", f"mirror: {report.verdict.upper()}", report.why)
    for finding in report.findings:
        if finding.changed_lines and not finding.is_accepted:
            yield _of_finding(finding, "error" if report.verdict == "fail" else "warning")
    changed = report.replay.coverage.lines if report.replay and report.replay.coverage else None
    for file in changed.unsent if changed else ():
        for first, _ in file.lines:
            message = "Captured requests reach this line, but none of them was compared."
            yield Annotation("warning", "mirror: not compared", message, file.file, first)


def _of_finding(finding: Finding, level: Literal["error", "warning"]) -> Annotation:
    likeliest = finding.changed_lines[0]
    lines = [
        f"{phrases.title(finding)}: {phrases.exchange_count(finding)}",
        f"Routes: {phrases.list_first(phrases.routes_to_show(finding), 5)}",
        f"Changed lines that its requests reach: {phrases.changed_lines(finding)}",
        finding.repro,
    ]
    message = "\n".join(map(phrases.printable, lines))
    return Annotation(level, f"mirror: finding {finding.id}", message, likeliest.file, likeliest.line)
