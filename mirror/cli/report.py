"""`mirror report`."""

import argparse

from mirror.capture.reader import Capture
from mirror.cli.output import print_report, warn
from mirror.cli.settings import settings_for
from mirror.reasons import Reason
from mirror.report.fold import Fold


def run(arguments: argparse.Namespace) -> int:
    fold = Fold(settings_for(arguments, warn).compare)
    capture = Capture(arguments.paths, warn)
    for manifest in capture.manifests():
        fold.add_manifest(manifest)
    for record, _ in capture.records():
        fold.add(record)
    fold.count("skipped", Reason.UNREADABLE, capture.unreadable)
    return print_report(fold.report(), arguments.format)
