"""`mirror replay`."""

import argparse
import os
import sys
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from mirror.capture.reader import Capture
from mirror.cli.output import report_printer, warn
from mirror.cli.settings import settings_for
from mirror.config.checks import check_folder, check_targets
from mirror.config.keys import find_secret
from mirror.config.settings import Settings
from mirror.errors import UsageError
from mirror.replay.dry_run import DryRun, dry_run
from mirror.replay.guidance import run_to_repeat
from mirror.replay.readiness import prepare
from mirror.replay.run import Replay
from mirror.report.formats import coverage
from mirror.report.formats.phrases import counted, cut, printable
from redact import Key, Redactor

_KEPT: list[object] = []


def run(arguments: argparse.Namespace) -> int:
    settings = settings_for(arguments, warn)
    _check(settings, arguments)
    repeat = arguments.repeat and run_to_repeat(arguments.repeat, warn)
    if repeat:  # its own records have the requests that came from a history
        settings = replace(settings, replay=replace(settings.replay, exhaustive=True))
        arguments.paths += [arguments.repeat] * arguments.repeat.is_dir()
    capture = Capture(arguments.paths, warn)
    if arguments.dry_run:
        _print_dry_run(dry_run(capture, settings, arguments.started, repeat, warn), arguments.format)
        return 0
    for warning in check_targets(settings):
        warn(warning)
    redactor = Redactor(Key(find_secret(settings.redact.key_file, settings.replay.dir)), settings.redact.policy)
    print_report = report_printer(arguments)
    replay = Replay(settings, redactor, warn)
    _KEPT.append(replay)  # freeing a million rows would take a part of the budget
    code = print_report(replay.run(capture, arguments.started + prepare(settings), repeat))
    if replay.has_lost_baseline:
        sys.stdout.flush()
        raise UsageError(f"the baseline at {settings.baseline.url} went away during the run; start it again")
    return code


def _check(settings: Settings, arguments: argparse.Namespace) -> None:
    own = settings.replay
    if settings.candidate.url is None and not arguments.dry_run:
        raise UsageError("candidate.url is not set; pass --candidate URL")
    if arguments.dry_run and arguments.format not in ("text", "json"):
        raise UsageError("--dry-run has the formats text and json")
    if own.pace and own.wanted_order != "recorded":
        raise UsageError(f"--pace needs the recorded order, not --order {own.order}")
    if own.dir:
        check_folder("replay.dir", own.dir)
    for name, path in (("diff", own.diff), ("index", own.index)):
        if path and str(path) != "-" and not os.path.exists(path):
            raise UsageError(f"--{name}: {path} does not exist or cannot be reached")


def _print_dry_run(result: DryRun, form: str) -> None:
    if form == "json":
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(result)) + b"\n")
    else:
        sys.stdout.write("".join(printable(line) + "\n" for line in _lines(result)))


def _lines(result: DryRun) -> Iterator[str]:
    names = [f"{each.method} {each.target}" for each in result.requests]
    width = min(60, max(map(len, names), default=0))
    for number, (name, each) in enumerate(zip(names, result.requests, strict=True), 1):
        yield f"{number:>5}  {cut(name, 200):<{width}}  {each.input}" + (each.why and f": {each.why}")
    yield from [""] * bool(names)
    sent = counted(len(names), "request")
    yield f"Nothing was sent. If it found nothing, a replay would stop ({result.stopped}) after about {sent}."
    yield from ["The budget ended before the whole capture was read."] * result.unread
    if result.coverage:
        yield f"It would cover {coverage.shares(result.coverage)}."
        yield from coverage.remarks(result.coverage)
