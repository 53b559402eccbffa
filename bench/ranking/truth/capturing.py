"""Sends the traffic through `mirror serve`, and lists the capture's distinct requests."""

import contextlib
import hashlib
import http.client
import json
import random
import shutil
import socket
import subprocess
import sys
import time

from bench.ranking.truth.applications import Home, write_whole
from bench.ranking.truth.hosting import ROOT, serving
from bench.ranking.truth.traffic.drawing import Visit, traffic
from mirror.capture.reader import Capture


def record(home: Home) -> None:
    if home.capture.exists():
        return
    visits = traffic(home.application.visit, home.name)
    draft, key, log = (home.folder / name for name in ("capture.draft", "pseudonyms.key", "mirror.log"))
    shutil.rmtree(draft, ignore_errors=True)
    key.touch(mode=0o600)
    key.write_text(hashlib.sha256(home.name.encode()).hexdigest())  # the same pseudonyms on every machine
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with serving(home.name, home.folder.parent) as url, log.open("wb") as file:
        flags = ["--listen", address, "--primary", url, "--dir", str(draft), "--key-file", str(key)]
        with subprocess.Popen([sys.executable, "-m", "mirror", "serve", *flags], cwd=ROOT, stderr=file) as proxy:
            try:
                while not all(word in log.read_text() for word in ("listening", "recording")):
                    if proxy.poll() is not None:
                        raise RuntimeError(f"mirror serve did not start; see {log}")
                    time.sleep(0.1)
                _send(address, visits, _Progress(home))
            finally:
                proxy.terminate()
    if (count := sum(1 for _ in Capture([draft], print).records())) != len(visits):
        raise RuntimeError(f"{count} of {len(visits)} requests were captured; see {log}")
    draft.rename(home.capture)


class _Progress:
    """How many records are written. The sender waits for them, as copies are dropped under overload."""

    def __init__(self, home: Home) -> None:
        self._folder, self._count = home.folder / "capture.draft", 0
        self._read: dict[str, int] = {}

    def wait_for(self, count: int) -> None:
        deadline = time.monotonic() + 120
        while self._count < count and time.monotonic() < deadline:
            time.sleep(0.05)
            for path in self._folder.glob("*.jsonl"):
                with path.open("rb") as file:
                    file.seek(self._read.get(path.name, 0))
                    self._count += file.read().count(b"\n")
                    self._read[path.name] = file.tell()


def _send(address: str, visits: list[Visit], progress: _Progress) -> None:
    with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        for number, visit in enumerate(visits):
            progress.wait_for(number - 500)
            connection.request(visit.method, visit.target, headers=dict(visit.headers))
            try:
                connection.getresponse().read()
            except http.client.IncompleteRead:
                connection.close()
    progress.wait_for(len(visits))


def list_requests(home: Home) -> None:
    if home.requests.exists():
        return
    firsts: dict[Visit, str] = {}
    same = {}
    for each in sorted((each for each, _ in Capture([home.capture], print).records()), key=lambda each: each.seq):
        request = Visit(each.request.method, each.request.target, tuple(map(tuple, each.request.headers)))
        same[each.id] = firsts.setdefault(request, each.id)
    requests = [[name, *request] for request, name in firsts.items()]
    random.Random(home.name).shuffle(requests)
    write_whole(home.same, json.dumps(same))
    write_whole(home.requests, json.dumps(requests))
