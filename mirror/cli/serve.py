"""`mirror serve`."""

import argparse

import uvloop

from mirror import crash
from mirror.cli.settings import settings_for
from mirror.config.checks import check_serving
from mirror.config.keys import find_secret, key_warnings
from mirror.log import open_log
from mirror.supervisor.supervisor import Supervisor


def run(arguments: argparse.Namespace) -> int:
    warnings: list[str] = []
    settings = settings_for(arguments, warnings.append)
    warnings += [*check_serving(settings), *key_warnings(settings.redact.key_file, settings.capture.dir)]
    secret = find_secret(settings.redact.key_file, settings.capture.dir)
    log = open_log(settings.log.level, settings.log.format)
    crash.guard_process(log.error)
    uvloop.run(Supervisor(settings, secret, log).run(warnings))
    return 0
