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

from bench.ranking.truth.applications import Workspace, write_atomically
from bench.ranking.truth.hosting import ROOT, serving
from bench.ranking.truth.traffic.sampling import Visit
from mirror.capture.reader import Capture

_MAX_UNWRITTEN = 500  # requests by which the sender may be ahead of the capture


def make_capture(workspace: Workspace) -> None:
    if workspace.capture.exists():
        return
    visits = workspace.application.traffic()
    draft, key, log = (workspace.folder / name for name in ("capture.draft", "pseudonyms.key", "mirror.log"))
    shutil.rmtree(draft, ignore_errors=True)
    key.touch(mode=0o600)
    key.write_text(hashlib.sha256(workspace.name.encode()).hexdigest())  # the same pseudonyms on every machine
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with serving(workspace.name, workspace.folder.parent) as url, log.open("wb") as file:
        flags = ["--listen", address, "--primary", url, "--dir", str(draft), "--key-file", str(key)]
        with subprocess.Popen([sys.executable, "-m", "mirror", "serve", *flags], cwd=ROOT, stderr=file) as proxy:
            try:
                while not all(word in log.read_text() for word in ("listening", "recording")):
                    if proxy.poll() is not None:
                        raise RuntimeError(f"mirror serve did not start; see {log}")
                    time.sleep(0.1)
                _send(address, visits, _Progress(workspace))
            finally:
                proxy.terminate()
    count = sum(1 for _ in Capture([draft], print).records())
    if count != len(visits):
        raise RuntimeError(f"{count} of {len(visits)} requests were captured; see {log}")
    draft.rename(workspace.capture)


class _Progress:
    """Counts the written records. The sender waits for them, as copies are dropped under overload."""

    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.folder / "capture.draft"
        self._count = 0
        self._offsets: dict[str, int] = {}  # how far each segment has been read

    def wait_for(self, count: int) -> None:
        deadline = time.monotonic() + 120
        while self._count < count and time.monotonic() < deadline:
            time.sleep(0.05)
            for path in self._folder.glob("*.jsonl"):
                with path.open("rb") as file:
                    file.seek(self._offsets.get(path.name, 0))
                    self._count += file.read().count(b"\n")
                    self._offsets[path.name] = file.tell()


def _send(address: str, visits: list[Visit], progress: _Progress) -> None:
    with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        for number, visit in enumerate(visits):
            progress.wait_for(number - _MAX_UNWRITTEN)
            connection.request(visit.method, visit.target, visit.body.encode() or None, dict(visit.headers))
            try:
                connection.getresponse().read()
            except http.client.IncompleteRead:
                connection.close()
    progress.wait_for(len(visits))


def list_requests(workspace: Workspace) -> None:
    if workspace.requests.exists():
        return
    records = [record for record, _ in Capture([workspace.capture], print).records()]
    records.sort(key=lambda record: record.seq)
    if workspace.application.has_writes:  # as they were sent, since the records hold no passwords
        visits = workspace.application.traffic()
        requests = [[record.id, *visit] for record, visit in zip(records, visits, strict=True)]
    else:
        first_ids: dict[Visit, str] = {}
        for record in records:
            request = Visit(record.request.method, record.request.target, tuple(map(tuple, record.request.headers)))
            first_ids.setdefault(request, record.id)
        requests = [[record_id, *request] for request, record_id in first_ids.items()]
        random.Random(workspace.name).shuffle(requests)
    write_atomically(workspace.requests, json.dumps(requests))
