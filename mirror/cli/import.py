"""`mirror import` makes a redacted capture of other tools' files."""

import argparse
import shlex
from pathlib import Path

from mirror.capture.shipping import local_folder
from mirror.cli.foreign_files import describe_summary, import_files, preview_files
from mirror.cli.output import print_json, warn
from mirror.cli.settings import settings_for
from mirror.config.checks import check_folder
from mirror.config.keys import default_key_file, find_secret, key_warnings
from mirror.config.locations import display_path
from mirror.config.settings import Settings
from mirror.convert.entry import from_wire
from mirror.convert.importer import PREVIEW_ENTRIES
from mirror.convert.summary import Summary
from mirror.errors import UsageError
from mirror.report.formats.phrases import printable, truncate
from redact import Key, RedactedRequest, Redactor

_MAX_SHOWN = 200  # characters of a target, header or body, in a dry run


def run(arguments: argparse.Namespace) -> int:
    settings = settings_for(arguments, warn)
    summaries = (_preview if arguments.dry_run else _import)(arguments.files, arguments.host or [], settings)
    totals = {name: sum(getattr(summary, name) for summary in summaries) for name in ("read", "imported", "skipped")}
    if arguments.format == "json":
        print_json({"v": 1, **totals, "files": summaries})
    else:
        for summary in summaries:
            print(describe_summary(summary), *map(_describe_request, summary.requests or ()), sep="\n")
    if not totals["imported"]:
        raise UsageError("nothing would be imported" if arguments.dry_run else "nothing was imported")
    if arguments.format == "text" and arguments.dry_run:
        print(f"\nA dry run reads up to {PREVIEW_ENTRIES:,} entries of a file. Nothing was written.")
    elif arguments.format == "text":
        baseline = "" if any(summary.with_reply for summary in summaries) else " --baseline URL"
        print(f"Next: mirror replay {shlex.quote(display_path(settings.capture.dir))} --candidate URL{baseline}")
    return 0


def _import(files: list[Path], hosts: list[str], settings: Settings) -> list[Summary]:
    key_file = settings.redact.key_file
    with local_folder(settings.capture.dir) as local:
        check_folder("capture.dir", local)
        redactor = Redactor(Key(find_secret(key_file, local)), settings.redact.policy)
        for warning in key_warnings(key_file, local):
            warn(warning)
        summaries, _ = import_files(files, hosts, local, settings, redactor)
    return summaries


def _preview(files: list[Path], hosts: list[str], settings: Settings) -> list[Summary]:
    """Uses a throwaway key where an import would make the default one."""
    has_key = settings.redact.key_file or default_key_file().exists()
    secret = find_secret(settings.redact.key_file) if has_key else Key.new_secret()
    return preview_files(files, hosts, settings, Redactor(Key(secret), settings.redact.policy))


def _describe_request(request: RedactedRequest) -> str:
    lines = [f"{request.method} {request.target}", *(f"{name}: {value}" for name, value in request.headers)]
    lines = list(map(from_wire, lines))
    if body := request.body:
        lines.append(body.text or f"(a body that is {body.omitted or 'binary'})".replace("_", " "))
    return "".join(f"\n  {printable(truncate(line, _MAX_SHOWN))}" for line in lines)
