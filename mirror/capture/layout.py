"""What a segment's name says, where it goes in a store, and the mark that it has gone there."""

import re
from datetime import datetime
from pathlib import Path

SEGMENT = re.compile(r"(?P<command>serve|replay|import)-(?P<opened>\d{8}T\d{6}Z)-[0-9a-f]{12}-\d{6,}\.jsonl")
_SLACK = 86400  # seconds, for long streams and for clocks that differ


def is_by_serve(name: str) -> bool:
    return bool((match := SEGMENT.fullmatch(name)) and match["command"] == "serve")


def key_of(name: str) -> str:
    """Query engines read every file in a partition, so manifests stand apart."""
    if match := SEGMENT.fullmatch(name):
        return f"records/date={datetime.fromisoformat(match['opened']):%Y-%m-%d}/{name}.gz"
    return f"manifests/{name}"


def may_hold(name: str, modified: float, since: float | None, until: float | None) -> bool:
    """Only what `serve` writes is as old as its records."""
    match = SEGMENT.fullmatch(name.removesuffix(".gz"))
    if match is None or match["command"] != "serve":
        return True
    is_late = until is not None and datetime.fromisoformat(match["opened"]).timestamp() > until + _SLACK
    return not is_late and (since is None or modified >= since - _SLACK)


def mark_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.shipped")
