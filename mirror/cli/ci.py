"""`mirror ci` replays a capture against a pull request and its base, and publishes the result."""

import argparse
import os
import signal
import sys
import time
from dataclasses import replace

from msgspec import structs

from mirror.capture.reader import Capture
from mirror.ci import job, repository
from mirror.ci.comment import Comment, NoComment
from mirror.ci.result import Annotation, Result
from mirror.ci.systems import RUN_FOLDER, CiSystem, detect
from mirror.cli import replay
from mirror.cli.filters import filter_for
from mirror.cli.flags import FLAGS
from mirror.cli.output import EXIT_CODES, report_printer, warn
from mirror.cli.settings import settings_for
from mirror.config.settings import Settings
from mirror.errors import UsageError
from mirror.report.model import Report

_TOKEN = "MIRROR_CI_TOKEN"
_OWN_INDEX_FLAGS = ("baseline", "budget", "max-requests", "wait")  # the replay's values are not meant for indexing


class _NoCapture(Exception):
    """Says why there is nothing to replay."""


def run(arguments: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a cancelled job stops its servers
    system = detect(os.environ)
    publisher = _Publisher(system, arguments.name, os.environ.pop(_TOKEN, "").strip())  # No child may get the token.
    try:
        with system.plain_log():
            settings = settings_for(arguments, warn)
            is_encrypted = _check_capture(arguments)
            settings = _with_run_folder(settings, is_encrypted)
            report, code = _replay(arguments, settings, system)
    except _NoCapture as missing:
        why = "; ".join(filter(None, [f"there is no capture to replay: {missing}", system.why_no_secrets]))
        print(f"INCONCLUSIVE: {why}")
        publisher.publish(Result.without_report("INCONCLUSIVE", why))
        return EXIT_CODES["inconclusive"]
    except Exception as error:  # An earlier commit's result must not stay in the comment.
        why = str(error) if isinstance(error, UsageError) else "the job's log has the error"
        publisher.publish(Result.without_report("the replay did not run", why))
        raise
    if not (report.replay and report.replay.stopped == "interrupted"):
        has_records = report.findings and settings.replay.dir and settings.replay.dir.parent == RUN_FOLDER
        advice = system.download_advice(arguments.artifact) if has_records else ""
        publisher.publish(Result.of_report(report, arguments.values), advice)
    return code


def _check_capture(arguments: argparse.Namespace) -> bool:
    """Checks that there is a capture before anything is started, and tells whether it is encrypted."""
    wanted = filter_for(arguments)
    try:
        capture = Capture(arguments.paths, warn, wanted.since, wanted.until)
    except UsageError as error:
        raise _NoCapture(error) from None
    if not capture.segments:
        raise _NoCapture("the paths hold no records")
    return bool(capture.encrypted)


def _with_run_folder(settings: Settings, is_encrypted: bool) -> Settings:
    if settings.replay.dir:
        return settings
    if is_encrypted and not settings.capture.encrypt_to:
        warn("the capture is encrypted, so the run's records are not written; pass --encrypt-to RECIPIENT to keep them")
        return settings
    folder = RUN_FOLDER / time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    return replace(settings, replay=replace(settings.replay, dir=folder))


def _replay(arguments: argparse.Namespace, settings: Settings, system: CiSystem) -> tuple[Report, int]:
    if not (settings.ci.start or settings.candidate.url):
        raise UsageError("ci.start is not set; pass --start COMMAND, or --candidate URL if the versions run already")
    if settings.ci.base:
        base = repository.merge_base(settings.ci.base)
    elif system.target:
        base = repository.base_of_pull_request(system.target, system.head)
    else:
        raise UsageError("ci.base is not set; pass --base BRANCH, the branch that the change goes into")
    print_report = report_printer(arguments)
    reports = []

    def on_report(report: Report) -> int:
        if system.head:
            _move_lines_to(system.head, report)
        reports.append(report)
        return print_report(report)

    with job.prepared(settings, base, _index_arguments(arguments), warn) as prepared:
        arguments.started = time.monotonic()
        code = replay.run_with(arguments, prepared, on_report)
    return reports[0], code


def _index_arguments(arguments: argparse.Namespace) -> list[str]:
    words = [f"--config={arguments.config}"] if arguments.config else []
    for flag in FLAGS["index"]:
        value = getattr(arguments, flag.name)
        if value and flag.name not in _OWN_INDEX_FLAGS:
            words += [f"--{flag.name}={item}" for item in (value if flag.repeatable else [value])]
    return [*words, "--", *map(str, arguments.paths)]


def _move_lines_to(head: str, report: Report) -> None:
    """Numbers the changed lines as the pull request shows them."""
    line_in_head = repository.line_numbers_in(head)
    for finding in report.findings:
        finding.changed_lines = [
            structs.replace(changed, line=line_in_head(changed.file, changed.line)) for changed in finding.changed_lines
        ]
    if lines := report.replay and report.replay.coverage and report.replay.coverage.lines:
        for file in (*lines.unreached, *lines.unsent, *lines.unsure):
            file.lines = [(line_in_head(file.file, first), line_in_head(file.file, last)) for first, last in file.lines]


class _Publisher:
    """Shows a result in every way that the CI system has. A failure to do so does not change the exit code."""

    def __init__(self, system: CiSystem, name: str, token: str) -> None:
        self._system = system
        self._name = name
        self._token = token

    def publish(self, result: Result, advice: str = "") -> None:
        system = self._system
        text = "\n".join(filter(None, [result.markdown, advice and advice + "\n", system.footer(self._name)]))
        annotations = result.annotations
        try:
            self._comment(text)
        except NoComment as failure:
            why = f"{failure}; {system.token_advice}" if failure.status in (401, 403, 404) else str(failure)
            warn(f"no comment was written: {why}")
            annotations = [Annotation("warning", "mirror: no comment was written", why), *annotations]
        try:
            system.show(text, annotations)
        except OSError as error:
            warn(f"{error.filename} was not written: {error.strerror}")
        sys.stdout.flush()

    def _comment(self, text: str) -> None:
        system = self._system
        if system.endpoints is None:
            return
        if not self._token:
            raise NoComment(f"{_TOKEN} is not set")
        Comment(system.endpoints, self._token, f"{system.job}/{self._name}").write(text, system.head)
