"""Results go to standard output, and everything else to standard error."""

import importlib
import sys

from mirror.report.model import Report

_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}


def warn(message: str) -> None:
    print(f"mirror: warning: {message}", file=sys.stderr)


def print_report(report: Report, format_name: str) -> int:
    """Returns the exit code for its verdict."""
    text: str = importlib.import_module(f"mirror.report.{format_name}").render(report)
    sys.stdout.buffer.write(text.encode())
    return _EXIT_CODES[report.verdict]
