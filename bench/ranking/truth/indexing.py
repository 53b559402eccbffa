"""Runs `mirror index` on the unchanged application, and times it beside a plain replay."""

import json
import subprocess
import sys
import time

from bench.ranking.truth.applications import Home, write_whole
from bench.ranking.truth.hosting import ROOT, serving


def make_index(home: Home) -> None:
    if home.indexing.exists():
        return
    with serving(home.name, home.folder.parent, traced=True) as url:
        indexing = _timed("index", home.capture, "--baseline", url, "--out", home.index)
    with serving(home.name, home.folder.parent) as first, serving(home.name, home.folder.parent) as second:
        flags = ["--baseline", first, "--candidate", second, "--exhaustive", "--order", "random", "--concurrency", 1]
        flags += ["--max-requests", len(json.loads(home.requests.read_text()))]
        replaying = _timed("replay", home.capture, *flags)
    write_whole(home.indexing, json.dumps({"index": indexing, "replay": replaying, "bytes": home.index.stat().st_size}))


def _timed(*arguments: object) -> float:
    started = time.monotonic()
    result = subprocess.run(
        [sys.executable, "-m", "mirror", *map(str, arguments)], cwd=ROOT, capture_output=True, text=True
    )
    if result.returncode == 2:
        raise RuntimeError(result.stderr)
    return time.monotonic() - started
