"""Corrects the LCOV that c8 makes of V8's coverage in a server that handles one request after another.

After `v8.takeCoverage()`, V8 leaves out each function that has not run since, and c8 reports its lines as run. A
function that did run has an `FNDA` or a `BRDA` entry on its first line.
"""

import re
from collections.abc import Set
from pathlib import Path

from mirror.replay.code.source_text import SourceText

_JAVASCRIPT_FILE = re.compile(r".*\.[cm]?[jt]sx?")
_CALLBACK_START = re.compile(r"(?:=>|\bfunction\b.*\)) ?\{$")


def is_from_v8(file: str, listed_lines: Set[int]) -> bool:
    """Other tools list only the lines that have a statement, and c8 lists all of them."""
    return bool(_JAVASCRIPT_FILE.fullmatch(file)) and len(listed_lines) == max(listed_lines, default=0)


def function_starts(file: str) -> dict[int, int]:
    """Maps each line in a function to the first line of the innermost one. It is empty for a file that is not here."""
    try:
        text = SourceText(file, Path(file).read_text(errors="replace") if Path(file).is_file() else "")
    except OSError:
        return {}
    starts: dict[int, int] = {}
    for number, line in enumerate(text.lines):
        definition = text.definition(number)
        if (definition and definition.kind == "function") or _CALLBACK_START.search(line):
            starts |= {inner + 1: number + 1 for inner in (number, *text.body(number))}
    return starts
