"""Prints results to standard output, and warnings to standard error."""

import argparse
import importlib
import sys
from collections.abc import Callable
from functools import partial

import msgspec

from mirror.report.model import Report

EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}


def warn(message: str) -> None:
    print(f"mirror: warning: {message}", file=sys.stderr)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def report_printer(arguments: argparse.Namespace) -> Callable[[Report], int]:
    """Returns a function that prints a report and returns the exit code for its verdict.

    The format's module is imported now, so that this does not take time after a replay's budget has ended.
    """
    render = importlib.import_module(f"mirror.report.formats.{arguments.format}").render
    if arguments.format == "markdown":
        render = partial(render, values=arguments.values)

    def print_report(report: Report) -> int:
        sys.stdout.buffer.write(render(report).encode())
        return EXIT_CODES[report.verdict]

    return print_report
