"""`mirror report` prints a report on the comparisons in a capture."""

import argparse
import os

from mirror.capture.running import wait_until_written
from mirror.cli.filters import filter_for, open_capture
from mirror.cli.output import report_printer, warn
from mirror.cli.settings import SUMMARY_KEY, settings_for
from mirror.config import accepted, learned
from mirror.config.settings import Settings
from mirror.report.commands import add_commands
from mirror.report.model import Report


def run(arguments: argparse.Namespace) -> int:
    settings = settings_for(arguments, warn)
    noise = learned.read(settings.compare.learned, settings.compare.decisions)
    wait_until_written(arguments.paths, filter_for(arguments).until)
    capture = open_capture(arguments, settings, noise)
    report = capture.report(accepted.read(settings.compare.accepted))
    add_commands(report, settings, arguments.paths, capture.manifests)
    if arguments.summarize:
        _add_summary(report, settings)
    return report_printer(arguments)(report)


def _add_summary(report: Report, settings: Settings) -> None:
    from mirror.report.summary import NoSummary, summarize

    try:
        report.summary = summarize(report, settings.summary, os.environ.get(SUMMARY_KEY, "").strip())
    except NoSummary as failure:
        warn(f"no summary: {failure}")
