"""Compares ranking strategies: on real applications, or on your own past runs."""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

from bench.ranking import tables
from bench.ranking.study import DIFF, Study
from bench.ranking.truth import APPLICATIONS, prepare
from bench.ranking.truth.applications import Workspace
from mirror.config.load import RawSetting, load
from mirror.errors import UsageError

# A replay ranks writes only if it has a baseline. Nothing is sent to this one.
_BASELINE = RawSetting("baseline.url", "http://127.0.0.1:8002", "the benchmark")
_SETTINGS = [_BASELINE, RawSetting("candidate.allow_writes", ["*"], "the benchmark")]


def _run_on_applications(arguments: argparse.Namespace) -> None:
    for name in arguments.only or APPLICATIONS:
        prepare(name, arguments.work, arguments.detected)
        workspace = Workspace(name, arguments.work)
        study = Study(workspace.capture, workspace.index, load(None, {}, _SETTINGS))
        study.add_truth(workspace)
        outcomes = Counter(json.loads(path.read_text())["outcome"] for path in workspace.changes.glob("*.json"))
        print(f"## {name} ({workspace.application.role})\n\nChanges drawn: {dict(outcomes)}.")
        _print(study)


def _run_on_past_runs(arguments: argparse.Namespace) -> None:
    study = Study(arguments.capture, arguments.index, load(arguments.config, {}, [_BASELINE]))
    for folder in arguments.runs:
        study.add_run(folder)
    if not study.cases:
        raise UsageError("none of these runs has a finding on a request of that capture")
    _print(study)


def _print(study: Study) -> None:
    for line in tables.lines(study):
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.ranking", description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("applications", help="install Kinto and Datasette, draw changes, and compare")
    command.add_argument(
        "work", type=Path, help="a folder; what is there is kept, and several processes share the work"
    )
    command.add_argument("--detected", type=int, default=200, help="changes with findings, for each (default: 200)")
    command.add_argument("--only", choices=APPLICATIONS, action="append")
    command.set_defaults(run=_run_on_applications)
    command = commands.add_parser("runs", help="compare on runs of `mirror replay --exhaustive --dir RUN`")
    command.add_argument("capture", type=Path)
    command.add_argument("runs", metavar="RUN", type=Path, nargs="+", help=f"oldest first; RUN/{DIFF} is its diff")
    command.add_argument("--index", type=Path)
    command.add_argument("--config", type=Path)
    command.set_defaults(run=_run_on_past_runs)
    arguments = parser.parse_args()
    try:
        arguments.run(arguments)
    except UsageError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
