"""Declares the commands and their own arguments, and builds the parser."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from mirror.cli.flags import FLAGS, Flag
from mirror.errors import UsageError

FORMATS = ("text", "json", "markdown", "junit", "html")
_FILTERS = {
    "since": ("TIME", "only records from this time on, such as 2026-12-25T10:00Z, or newer than an age, such as 2h"),
    "until": ("TIME", "only records before this time, or older than this age"),
    "route": ("ROUTE", "only this route, such as 'GET /orders/{id}' or '/api/*'"),
    "status": ("STATUS", "only this status from production: 404, 5xx, 400-403, or none for no reply"),
    "outcome": (
        "OUTCOME",
        "as recorded (equal, differed, failed, skipped) or as reported (matched, reworded, changed)",
    ),
    "finding": ("FINDING_ID", "only the exchanges that show this finding"),
}
_COMMANDS = {
    "demo": "show mirroring, a report and a replay on a small example service",
    "serve": "run a proxy in front of production that captures traffic and mirrors it to a candidate",
    "report": "report on the comparisons in a capture",
    "replay": "send a capture's most informative requests to a candidate within a budget, and report",
    "ci": "start a pull request and its base, replay a capture against both, and comment on the pull request",
    "repro": "send the fewest requests that show one finding, and say whether it is still there",
    "import": "make a redacted capture of HAR, GoReplay files, access logs or request logs",
    "export": "write a capture as HAR, a GoReplay file, curl commands or a request log",
    "inspect": "show what a capture holds, or one record",
    "index": "learn which code each request of a capture runs, for `replay --diff`",
    "remember": "add the request behind an incident to a history, for `replay --history`",
    "accept": "record that findings are intended, so that they stop failing the verdict",
    "learn": "write the noise of a run of production's version against itself to a file that later runs read",
    "redact": "redact a file or standard input: JSON, JSONL, CSV, XML, HTML or text",
    "check": "check the settings, without connecting or listening",
    "keygen": "make a key for pseudonyms",
    "ca": "make or renew the private CA for outbound HTTPS calls, and print the variables that make clients trust it",
}


class _Parser(argparse.ArgumentParser):
    """Reports a usage error in one line, and not after the whole usage text."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


class _Version(argparse.Action):
    """Looks the version up only when it is asked for, because importing `importlib.metadata` is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print("mirror", version("traffic-mirror"))
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    description = "Will this new version answer real traffic the way production does?"
    parser = _Parser(prog="mirror", description=description, allow_abbrev=False)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands = {
        name: subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for name, summary in _COMMANDS.items()
    }
    for name, flags in FLAGS.items():
        for flag in flags:
            _add_flag(commands[name], flag)
        commands[name].add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings")
    for name in ("report", "replay", "ci", "index", "export", "inspect", "learn"):
        kinds = "a capture's folder, one of its files, or s3://BUCKET/PREFIX"
        if name in ("replay", "ci"):
            kinds += "; or any file that `import` reads"
        commands[name].add_argument("paths", nargs="+", type=Path, metavar="PATH", help=kinds)
    for name in ("report", "replay", "ci", "export", "inspect", "learn"):
        _add_filters(commands[name])
    _add_converting_arguments(commands)
    _add_replay_arguments(commands["replay"], commands["index"], commands["remember"])
    for name in ("report", "replay", "ci"):
        commands[name].add_argument(
            "--format", choices=FORMATS, default="text", help="the output's format (default: text)"
        )
        commands[name].add_argument(
            "--values", action="store_true", help="include values and curl commands in a Markdown report"
        )
        commands[name].epilog = "Exits 0 on pass, 1 on fail, 3 on inconclusive and 2 on a usage error."
    commands["report"].add_argument(
        "--summarize", action="store_true", help="send the redacted findings to a model, and print its summary"
    )
    commands["keygen"].add_argument(
        "--key-file", type=Path, metavar="FILE", help="write the key here, not to standard output"
    )
    for name in ("accept", "repro"):
        commands[name].add_argument(
            "--chdir", type=Path, metavar="DIR", help="run in this folder, where the config's relative paths start"
        )
    _add_ci_arguments(commands["ci"])
    _add_accept_arguments(commands["accept"])
    _add_repro_arguments(commands["repro"])
    _add_learn_arguments(commands["learn"])
    _add_redact_arguments(commands["redact"])
    return parser


def _add_flag(command: argparse.ArgumentParser, flag: Flag) -> None:
    option = f"--{flag.name}"
    if flag.metavar:
        action = "append" if flag.repeatable else "store"
        command.add_argument(option, dest=flag.name, action=action, metavar=flag.metavar, help=flag.help)
    else:  # Unlike `store_true`, this leaves None if the flag is absent, so that it overrides no setting.
        command.add_argument(option, dest=flag.name, action="store_const", const=True, help=flag.help)


def _add_ci_arguments(ci: argparse.ArgumentParser) -> None:
    ci.add_argument("--name", default="", help="tells two replays of one job apart; each has its own comment")
    ci.add_argument(
        "--artifact", default="", metavar="NAME", help="the GitHub artifact that will hold mirror-run, for the comment"
    )
    ci.set_defaults(dry_run=False, repeat=None)  # the flags of `replay` that it lacks


def _add_accept_arguments(accept: argparse.ArgumentParser) -> None:
    accept.add_argument("ids", nargs="*", metavar="FINDING_ID", help="a finding's id, as a report shows it")
    accept.add_argument(
        "--from",
        dest="sources",
        action="append",
        required=True,
        type=Path,
        metavar="PATH",
        help="a capture, or a report saved as NAME.json; repeatable",
    )
    accept.add_argument("--reason", default="", metavar="TEXT", help="why the change is intended")
    accept.add_argument("--any-value", action="store_true", help="also accept other items and values at its place")
    accept.add_argument(
        "--prune", action="store_true", help="remove the entries that did not match although their routes were compared"
    )


def _add_repro_arguments(repro: argparse.ArgumentParser) -> None:
    repro.epilog = "Exits 1 while the finding shows, 0 once it is fixed, 3 if it was not exercised, 2 on a usage error."
    repro.add_argument("finding", metavar="FINDING_ID", help="a finding's id, as a report shows it")
    repro.add_argument(
        "--from",
        dest="paths",
        action="append",
        required=True,
        type=Path,
        metavar="PATH",
        help="a live capture, a replay's --dir, or what --save wrote; repeatable",
    )
    repro.add_argument(
        "--record", action="append", metavar="RECORD_ID", help="send this record, as after a replay without --dir"
    )
    repro.add_argument("--all-writes", action="store_true", help="first send every earlier write that is allowed")
    repro.add_argument("--save", type=Path, metavar="DIR", help="write the requests here, as a regression test")


def _add_learn_arguments(learn: argparse.ArgumentParser) -> None:
    learn.add_argument("--output", type=Path, metavar="FILE", help="the file to write (default: the --learned file)")
    learn.add_argument(
        "--replace", action="store_true", help="keep only what this run shows (default: add to the file)"
    )


def _add_redact_arguments(redact: argparse.ArgumentParser) -> None:
    redact.add_argument("file", nargs="?", default="-", metavar="FILE", help="the input (default: standard input)")
    redact.add_argument("--explain", action="store_true", help="print which rule fired where, instead of the text")
    redact.add_argument("--kept", action="store_true", help="explain, and also say why each other value stays readable")
    redact.add_argument(
        "--route", default="", metavar="'METHOD /PATH'", help="apply the rules as for a body on this route"
    )
    redact.add_argument(
        "--type",
        default="",
        metavar="MEDIA_TYPE",
        help="the input's format (default: detected from its name and content)",
    )


def _add_filters(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group(
        "filters", "A record must match every filter given. Repeat a filter to allow several values."
    )
    for name, (metavar, text) in _FILTERS.items():
        group.add_argument(f"--{name}", action="append", metavar=metavar, help=text)


def _add_converting_arguments(commands: dict[str, _Parser]) -> None:
    commands["import"].add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="a file to import, which may be compressed; - is standard input",
    )
    commands["import"].add_argument(
        "--dry-run", action="store_true", help="show how each file is read and its first requests, and write nothing"
    )
    for name in ("import", "replay", "ci", "repro"):
        commands[name].add_argument(
            "--host", action="append", help="take only the requests to this host, or to all with '*'; repeatable"
        )
    for name in ("import", "inspect"):
        commands[name].add_argument(
            "--format", choices=("text", "json"), default="text", help="the output's format (default: text)"
        )
    commands["inspect"].add_argument("--id", metavar="RECORD_ID", help="print this record, as JSON")
    commands["export"].add_argument(
        "--format",
        choices=("har", "gor", "curl", "requests"),
        required=True,
        help="HAR, GoReplay, curl commands or a request log",
    )
    commands["export"].add_argument(
        "--candidate",
        metavar="URL",
        help="where the curl commands send (default: $CANDIDATE in the shell that runs them)",
    )


def _add_replay_arguments(
    replay: argparse.ArgumentParser, index: argparse.ArgumentParser, remember: argparse.ArgumentParser
) -> None:
    replay.add_argument("--dry-run", action="store_true", help="list what would be sent, and why")
    replay.add_argument(
        "--repeat",
        type=Path,
        metavar="DIR",
        help="repeat an earlier replay that wrote to this --dir: the same requests in the same order",
    )
    index.add_argument("--out", required=True, type=Path, metavar="FILE", help="where the index is written")
    index.add_argument(
        "--lcov",
        action="append",
        type=Path,
        metavar="PATH",
        help="take the coverage from this LCOV file, or folder of them, and not from the middleware; repeatable",
    )
    remember.add_argument("request", metavar="REQUEST", help="'GET /orders/42?expand=items', or a record's id")
    remember.add_argument(
        "--from", dest="sources", action="append", type=Path, metavar="PATH", help="the capture that has the record"
    )
    remember.add_argument(
        "--header", action="append", metavar="'NAME: VALUE'", help="a header of the request; repeatable"
    )
    remember.add_argument("--data", default="", metavar="BODY", help="the request's body")
    remember.add_argument("--note", default="", metavar="TEXT", help="which incident it was")
