"""Lists the applications of the benchmark, and the files that are made for each."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.ranking.truth.traffic import datasette, kinto, kinto_accounts
from bench.ranking.truth.traffic.sampling import Visit, traffic
from mirror.config.files import replace_file


@dataclass(frozen=True)
class Application:
    package: str
    role: str  # whether ranking was tuned on it
    requirements: tuple[str, ...]
    traffic: Callable[[], list[Visit]]
    has_writes: bool = False  # then brute force sends every request, in the recorded order


_KINTO = ("kinto==26.5.0", "pyramid==2.1", "colander==2.0", "webob==1.8.11", "waitress==3.0.2", "coverage==7.18.0")
_DATASETTE = ("datasette==0.65.1", "jinja2==3.1.6", "httpx==0.29.0", "uvicorn==0.58.0", "coverage==7.18.0")
APPLICATIONS = {
    "kinto": Application("kinto", "tuning", _KINTO, lambda: traffic(kinto.visit, "kinto")),
    "kinto_accounts": Application("kinto", "tuning", _KINTO, kinto_accounts.traffic, has_writes=True),
    "datasette": Application("datasette", "held out", _DATASETTE, lambda: traffic(datasette.visit, "datasette")),
}


class Workspace:
    """Names the files in one application's part of the work folder."""

    def __init__(self, app: str, work: Path) -> None:
        self.application = APPLICATIONS[app]
        self.name = app
        self.folder = work.resolve() / app
        self.python = self.folder / "venv/bin/python"
        self.source = self.folder / "source"  # a git repository with the unchanged package
        self.data = self.folder / "data"
        self.capture = self.folder / "capture"
        self.changes = self.folder / "changes"
        self.requests = self.folder / "requests.json"  # those to send, in the order of every brute force
        self.replies = self.folder / "replies.pickle"
        self.costs = self.folder / "costs.json"
        self.reached = self.folder / "reached.json"  # the lines and templates that the traffic runs
        self.requests_by_line = self.folder / "requests_by_line.pickle"
        self.libraries = self.folder / "libraries.json"  # the modules that it imports, other than its own
        self.index = self.folder / "index.json.gz"
        self.harmless_check = self.folder / "carriers.json"  # written once harmless edits have proved harmless

    def read_requests(self, step: int = 1) -> list[list[Any]]:
        """Returns each request's id, method, target, headers and body. A step of -1 reverses any but writes."""
        return json.loads(self.requests.read_text())[:: 1 if self.application.has_writes else step]


def write_atomically(path: Path, content: bytes | str) -> None:
    replace_file(path, content.encode() if isinstance(content, str) else content)
