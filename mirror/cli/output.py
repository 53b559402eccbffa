"""Results go to standard output, and everything else to standard error."""

import argparse
import importlib
import sys
from collections.abc import Callable
from functools import partial

from mirror.report.model import Report

_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}


def warn(message: str) -> None:
    print(f"mirror: warning: {message}", file=sys.stderr)


def report_printer(arguments: argparse.Namespace) -> Callable[[Report], int]:
    """Loads the format now, so that a replay's budget covers that. The printer returns the exit code."""
    render = importlib.import_module(f"mirror.report.formats.{arguments.format}").render
    if arguments.format == "markdown":
        render = partial(render, values=arguments.values)

    def print_report(report: Report) -> int:
        sys.stdout.buffer.write(render(report).encode())
        return _EXIT_CODES[report.verdict]

    return print_report
