"""Renders the report as JSON, for programs."""

import msgspec
from msgspec.structs import replace

from mirror.capture.record import encode
from mirror.report.commands import general_repro, with_parts
from mirror.report.model import Finding, Report


def render(report: Report) -> str:
    """The same replies give the same JSON apart from `timing`, so commands with paths and addresses go there."""
    commands = {
        finding.id: {name: text for name, text in (("repro", finding.repro), ("accept", finding.accept)) if text}
        for finding in with_parts(report.findings)
        if finding.repro
    }
    findings = list(map(_without_paths, report.findings))
    report = replace(report, findings=findings, timing=replace(report.timing, commands=commands))
    return msgspec.json.format(encode(report), indent=2).decode() + "\n"


def _without_paths(finding: Finding) -> Finding:
    return replace(finding, repro=general_repro(finding), accept="", parts=list(map(_without_paths, finding.parts)))
