"""The commands and their flags."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from mirror.errors import UsageError

FORMATS = ("text", "json", "markdown", "junit", "html")


@dataclass(frozen=True, slots=True)
class Flag:
    """A flag that stands for a setting. Its variable is `MIRROR_` and its name."""

    name: str
    setting: str
    metavar: str  # empty for a switch
    help: str
    repeatable: bool = False

    @property
    def variable(self) -> str:
        return "MIRROR_" + self.name.upper().replace("-", "_")


_KEY_FILE = Flag("key-file", "redact.key_file", "FILE", "the key for pseudonyms (default: one in your state folder)")
_JUDGING = (
    Flag("openapi", "compare.openapi", "FILE", "take the routes from this OpenAPI file"),
    Flag("accepted", "compare.accepted", "FILE", "the accepted changes (default: mirror-accepted.toml)"),
)
_SUMMARY = (
    Flag("summary-url", "summary.url", "URL", "for --summarize: an OpenAI-compatible endpoint, such as http://HOST/v1"),
    Flag("summary-model", "summary.model", "NAME", "for --summarize: the model to ask for"),
)
_TARGETS = (
    Flag("candidate", "candidate.url", "URL", "the new version"),
    Flag("baseline", "baseline.url", "URL", "a copy of the old version that may be asked freely"),
    Flag(
        "allow-writes", "candidate.allow_writes", "ROUTE", "send writes on this route too; '*' is all; repeatable", True
    ),
    _KEY_FILE,
    *_JUDGING,
)
_DIR = Flag("dir", "capture.dir", "DIR", "where records are written (default: captures)")
_SERVING = (
    Flag("listen", "proxy.listen", "HOST:PORT", "where clients connect, or unix:PATH (default: 127.0.0.1:8080)"),
    Flag("primary", "primary.url", "URL", "production: its reply goes to the client"),
    _DIR,
    Flag("store", "capture.store", "URL", "ship closed segments to s3://BUCKET/PREFIX too"),
    Flag("admin", "admin.listen", "HOST:PORT", "serve probes, metrics, the gate and a live page here (default: off)"),
    *_TARGETS,
)
_WAIT = Flag("wait", "replay.wait", "DURATION", "first wait this long for the targets to come up")
_HISTORY = Flag("history", "replay.history", "FILE", "requests that showed findings before; each replay updates it")
_MAX_REQUESTS = Flag("max-requests", "replay.max_requests", "N", "send at most this many")
_REPLAY = (
    *_TARGETS,
    Flag("budget", "replay.budget", "DURATION", "a hard limit on the whole run (default: 90s)"),
    _MAX_REQUESTS,
    Flag("diff", "replay.diff", "PATCH", "the change, as a unified diff; - is standard input"),
    Flag("index", "replay.index", "FILE", "which code each request runs, from `mirror index`"),
    _HISTORY,
    Flag("order", "replay.order", "ORDER", "ranked, recorded or random (default: ranked)"),
    Flag("pace", "replay.pace", "SPEED", "keep the recorded order and pace: 1 is as recorded, 10 is ten times as fast"),
    Flag("exhaustive", "replay.exhaustive", "", "brute force: every record, and no budget unless one is set"),
    Flag("shard", "replay.shard", "I/N", "send only the Ith of N parts; count from 1 or from 0"),
    Flag("seed", "replay.seed", "N", "for the random choices (default: 0)"),
    Flag("concurrency", "replay.concurrency", "N", "requests in flight at once (default: 8; with --pace, 256)"),
    Flag("rate", "candidate.rate", "N", "requests a second at most (default: no limit)"),
    _WAIT,
    Flag("dir", "replay.dir", "DIR", "write the replay's records here, or to s3:// (default: write none)"),
    Flag("run", "replay.run", "NAME", "the run's name in its records (default: a new one)"),
)
_INDEX = (
    *_TARGETS[1:3],
    Flag("budget", "replay.budget", "DURATION", "stop sending after this long; rare requests go first"),
    _MAX_REQUESTS,
    _WAIT,
)
FLAGS = {
    "serve": _SERVING,
    "check": _SERVING,
    "replay": _REPLAY,
    "index": _INDEX,
    "remember": (_HISTORY, _KEY_FILE),
    "report": (*_JUDGING, *_SUMMARY),
    "accept": _JUDGING,
    "import": (_DIR, _KEY_FILE),
    "export": _JUDGING[:1],
    "inspect": _JUDGING[:1],
    "redact": (_KEY_FILE,),
}
_FILTERS = {
    "since": ("TIME", "from this time, such as 2026-12-25T10:00Z, or this age, such as 2h"),
    "until": ("TIME", "before this time or age"),
    "route": ("ROUTE", "such as 'GET /orders/{id}' or '/api/*'"),
    "status": ("STATUS", "production's: 404, 5xx, 400-403 or none"),
    "outcome": ("OUTCOME", "equal, differed, failed or skipped; or as a report judges: matched, reworded or changed"),
    "finding": ("FINDING_ID", "the exchanges that show this finding"),
}
_COMMANDS = {
    "demo": "see the whole loop on a small shop service",
    "serve": "stand in front of production: relay, mirror, compare and capture",
    "report": "report on the comparisons in a capture",
    "replay": "send a capture's most informative requests to a candidate within a budget, and report",
    "import": "make a redacted capture of HAR, GoReplay files, access logs or request logs",
    "export": "write a capture as HAR, a GoReplay file, curl commands or a request log",
    "inspect": "show what a capture holds, or one record",
    "index": "learn which code each request of a capture runs, for `replay --diff`",
    "remember": "add the request behind an incident to a history, for `replay --history`",
    "accept": "record that findings are intended, so that they stop failing the verdict",
    "redact": "redact a file or standard input: JSON, JSONL, CSV, XML, HTML or text",
    "check": "check the settings, without connecting or listening",
    "keygen": "make a key for pseudonyms",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


class _Version(argparse.Action):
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
            how: dict[str, Any] = {"action": "append" if flag.repeatable else "store", "metavar": flag.metavar}
            how = how if flag.metavar else {"action": "store_const", "const": True}
            commands[name].add_argument(f"--{flag.name}", dest=flag.name, help=flag.help, **how)
        commands[name].add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings")
    for name in ("report", "replay", "index", "export", "inspect"):
        kinds = "a capture's folder, a segment or s3://BUCKET/PREFIX" + "; or a file for `import`" * (name == "replay")
        commands[name].add_argument("paths", nargs="+", type=Path, metavar="PATH", help=kinds)
    for name in ("report", "replay", "export", "inspect"):
        _add_filters(commands[name])
    _add_converting_arguments(commands)
    _add_replay_arguments(commands["replay"], commands["index"], commands["remember"])
    for name in ("report", "replay"):
        commands[name].add_argument("--format", choices=FORMATS, default="text", help="(default: text)")
        commands[name].add_argument("--values", action="store_true", help="show values and commands in Markdown too")
        commands[name].epilog = "Exits 0 on pass, 1 on fail, 3 on inconclusive and 2 on a bad call."
    commands["report"].add_argument(
        "--summarize", action="store_true", help="send the redacted findings to a model, and print its summary"
    )
    accept = commands["accept"]
    accept.add_argument("ids", nargs="+", metavar="FINDING_ID", help="as a report shows it")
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
    commands["keygen"].add_argument(
        "--key-file", type=Path, metavar="FILE", help="write it here, not to standard output"
    )
    redact = commands["redact"]
    redact.add_argument("file", nargs="?", default="-", metavar="FILE", help="(default: standard input)")
    redact.add_argument("--explain", action="store_true", help="print which rule fired where, instead of the text")
    redact.add_argument(
        "--route", default="", metavar="'METHOD /PATH'", help="apply the rules as for a body on this route"
    )
    redact.add_argument(
        "--type", default="", metavar="MEDIA_TYPE", help="(default: told from the name and the content)"
    )
    return parser


def _add_filters(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("filters", "A record must meet each one that is given, by any of its values.")
    for name, (metavar, text) in _FILTERS.items():
        group.add_argument(f"--{name}", action="append", metavar=metavar, help=text)


def _add_converting_arguments(commands: dict[str, _Parser]) -> None:
    commands["import"].add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="compressed or not; - is standard input"
    )
    for name in ("import", "replay"):
        commands[name].add_argument(
            "--host", action="append", help="of a file with several hosts, take this one; '*' is all; repeatable"
        )
    for name in ("import", "inspect"):
        commands[name].add_argument("--format", choices=("text", "json"), default="text", help="(default: text)")
    commands["inspect"].add_argument("--id", metavar="RECORD_ID", help="print this record, as JSON")
    commands["export"].add_argument("--format", choices=("har", "gor", "curl", "requests"), required=True)
    commands["export"].add_argument(
        "--candidate", metavar="URL", help="where curl sends (default: $CANDIDATE, when it runs)"
    )


def _add_replay_arguments(
    replay: argparse.ArgumentParser, index: argparse.ArgumentParser, remember: argparse.ArgumentParser
) -> None:
    replay.add_argument("--dry-run", action="store_true", help="list what would be sent, and why")
    replay.add_argument(
        "--repeat", type=Path, metavar="DIR", help="send what the run with this --dir sent, in its order"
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
    remember.add_argument("--header", action="append", metavar="'NAME: VALUE'", help="repeatable")
    remember.add_argument("--data", default="", metavar="BODY", help="the request's body")
    remember.add_argument("--note", default="", metavar="TEXT", help="which incident it was")
