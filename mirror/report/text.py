"""The report for a terminal."""

import textwrap
from collections.abc import Iterator
from typing import Any

import msgspec

from mirror.capture.record import encode
from mirror.reasons import CHOSEN
from mirror.report.model import Example, Finding, Report

_MAX_FINDINGS = 20
_MAX_ROUTES = 3
_WIDTH = 100


def render(report: Report) -> str:
    return "".join(f"{printable(line)}\n" for line in _lines(report))


def _lines(report: Report) -> Iterator[str]:
    yield f"{report.verdict.upper()}: {report.why}"
    yield ""
    for name, count in msgspec.structs.asdict(report.counts).items():
        yield f"  {name:<9}{count:>7}  {_breakdown(report, name)}".rstrip()
    for finding in report.findings[:_MAX_FINDINGS]:
        yield ""
        yield from _finding(finding)
    remarks = list(report.notes)
    if len(report.findings) > _MAX_FINDINGS:
        remarks.insert(0, f"{len(report.findings) - _MAX_FINDINGS} more findings are in --format json.")
    if report.noise:
        remarks.append(f"Treated as noise: {_some(list(report.noise), 10)}")
    if report.omitted:
        remarks.append(
            "Bodies not stored: " + ", ".join(f"{count} {reason}" for reason, count in report.omitted.items())
        )
    if report.replay:
        remarks.append(f"The replay stopped: {report.replay.stopped}.")
    if remarks:
        yield ""
    for remark in remarks:
        yield from textwrap.wrap(remark, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _breakdown(report: Report, name: str) -> str:
    if name == "changed" and report.subtotals["decisions"]:
        return f"{report.subtotals['decisions']} flipped a decision"
    reasons = report.reasons.get(name, {}).items()
    return ", ".join(f"{count} {reason}" + ("" if reason in CHOSEN else " (lost)") for reason, count in reasons)


def _finding(finding: Finding) -> Iterator[str]:
    place = "" if finding.place == "status" else f" at {_cut(finding.place)}"
    change = f", {finding.transition}" if finding.transition not in ("", finding.kind) else ""
    exchanges = "exchange" if finding.count == 1 else "exchanges"
    yield f"{finding.kind}{place}{change}: {finding.count} {exchanges}  [{finding.id}]"
    yield f"  routes   {_some(finding.routes, _MAX_ROUTES)}"
    for example in finding.examples[:1]:
        yield f"  example  {example.method} {_cut(example.target)}"
        yield f"           {_change(finding, example)}"
    yield f"  action   {finding.action}"


def _change(finding: Finding, example: Example) -> str:
    if finding.place == "body":
        return f"see the replies in record {example.id}"
    expected = "(absent)" if finding.kind == "added" else _value(example.expected)
    actual = "(absent)" if finding.kind == "removed" else _value(example.actual)
    return f"{expected} -> {actual}"


def _value(value: Any) -> str:
    return _cut(encode(value).decode())


def _cut(text: str) -> str:
    return text if len(text) <= _WIDTH else text[: _WIDTH - 3] + "..."


def _some(items: list[str], limit: int) -> str:
    return ", ".join(map(_cut, items[:limit])) + (" and more" if len(items) > limit else "")


def printable(line: str) -> str:
    """Text from traffic must not move the cursor, or start a line of its own."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in line)
