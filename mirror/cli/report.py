"""`mirror report`."""

import argparse
import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from mirror.capture.reader import Capture
from mirror.cli.output import report_printer, warn
from mirror.cli.settings import SUMMARY_KEY, settings_for
from mirror.config import accepted
from mirror.config.settings import Settings
from mirror.reasons import Reason
from mirror.report.fold import Fold
from mirror.report.model import Report


def run(arguments: argparse.Namespace) -> int:
    settings = settings_for(arguments, warn)
    report = fold_captures(arguments.paths, settings, accepted.read(settings.compare.accepted))
    if arguments.summarize:
        _add_summary(report, settings)
    return report_printer(arguments)(report)


def fold_captures(paths: Sequence[Path], settings: Settings, entries: Sequence[accepted.Accepted]) -> Report:
    capture = Capture(paths, warn)
    with contextlib.closing(Fold(settings, entries)) as fold:
        for manifest in capture.manifests():
            fold.add_manifest(manifest)
        for record, _ in capture.records():
            fold.add(record)
        fold.count("skipped", Reason.UNREADABLE, capture.unreadable)
        return fold.report()


def _add_summary(report: Report, settings: Settings) -> None:
    from mirror.report.summary import NoSummary, summarize

    try:
        report.summary = summarize(report, settings.summary, os.environ.get(SUMMARY_KEY, "").strip())
    except NoSummary as failure:
        warn(f"no summary: {failure}")
