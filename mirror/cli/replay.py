"""`mirror replay`."""

import argparse

from mirror.capture.reader import Capture
from mirror.cli.output import report_printer, warn
from mirror.cli.settings import settings_for
from mirror.config.checks import check_folder, check_targets
from mirror.config.keys import find_secret
from mirror.errors import UsageError
from mirror.replay.run import Replay
from redact import Key, Redactor


def run(arguments: argparse.Namespace) -> int:
    settings = settings_for(arguments, warn)
    if settings.candidate.url is None:
        raise UsageError("candidate.url is not set; pass --candidate URL")
    if settings.replay.dir:
        check_folder("replay.dir", settings.replay.dir)
    capture = Capture(arguments.paths, warn)
    for warning in check_targets(settings):
        warn(warning)
    redactor = Redactor(Key(find_secret(settings.redact.key_file, settings.replay.dir)), settings.redact.policy)
    print_report = report_printer(arguments)
    return print_report(Replay(settings, redactor, warn).run(capture, arguments.started))
