"""`mirror replay`."""

import argparse
import time

from mirror.capture.reader import Capture
from mirror.cli.output import report_printer, warn
from mirror.cli.settings import settings_for
from mirror.config import commands
from mirror.config.checks import check_folder, check_targets
from mirror.config.keys import find_secret
from mirror.config.settings import Settings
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
    replay = Replay(settings, redactor, warn)
    return print_report(replay.run(capture, arguments.started + _reset(settings)))


def _reset(settings: Settings) -> float:
    """The seconds that it took, which the budget does not cover."""
    started = time.monotonic()
    for table, target in (("candidate", settings.candidate), ("baseline", settings.baseline)):
        if target.url and target.reset:
            try:
                commands.run(target.reset, settings.replay.reset_timeout)
            except ValueError as error:
                raise UsageError(f"{table}.reset: {error}; nothing was sent") from None
    return time.monotonic() - started
