"""Finds out with coverage.py which requests run each line, so that brute force can skip those that miss a fault."""

import json
import pickle
import subprocess
from typing import Any

from bench.ranking.truth.applications import Workspace, write_atomically
from bench.ranking.truth.hosting import hosted

_START_UP = ""  # coverage.py's name for what runs before the first request


def cover(workspace: Workspace) -> None:
    """Stores the lines and templates that the traffic runs, which is where faults are put, and who runs each line.

    A line may affect requests that do not run it if it also runs at start-up, or if the requests that run it depend
    on their order, as when it fills a cache. Such a line gets None in place of its requests.
    """
    if workspace.reached.exists():
        return
    forward, templates, libraries = _trace(workspace, 1)
    backward = forward if workspace.application.has_writes else _trace(workspace, -1)[0]
    requests_by_line: dict[tuple[str, int], frozenset[str] | None] = {}
    shared: dict[frozenset[str], frozenset[str]] = {}  # many lines have equal sets
    for path, lines in forward.items():
        for line, contexts in lines.items():
            ids = frozenset(contexts)
            is_known = _START_UP not in ids and ids == set(backward[path].get(line, ()))
            requests_by_line[path, line] = shared.setdefault(ids, ids) if is_known else None
    reached = {path: sorted(line for line in lines if lines[line] != [_START_UP]) for path, lines in forward.items()}
    write_atomically(workspace.requests_by_line, pickle.dumps(requests_by_line))
    write_atomically(workspace.libraries, json.dumps(libraries))
    write_atomically(workspace.reached, json.dumps({"lines": reached, "templates": templates}))


def _trace(workspace: Workspace, step: int) -> Any:
    requests = workspace.folder / "traced.json"
    requests.write_text(json.dumps(workspace.read_requests(step)))
    with hosted(
        workspace, workspace.source, "cover", requests, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        return pickle.loads(process.communicate()[0])


class Reach:
    """Tells which requests a fault can affect."""

    def __init__(self, workspace: Workspace) -> None:
        self._has_writes = workspace.application.has_writes
        self._requests_by_line = pickle.loads(workspace.requests_by_line.read_bytes())

    def requests(self, fault: dict[str, Any]) -> set[str] | None:
        """Returns the ids of the requests that run the faulty statement, or None if any request may be affected."""
        if self._has_writes or fault["place"] != "statement":
            return None
        first, last = fault["statement"]
        sets = [self._requests_by_line.get((fault["path"], line), ()) for line in range(first, last + 1)]
        return None if None in sets else set().union(*sets)
