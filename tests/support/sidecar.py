"""Runs the `mirror` command in processes of its own."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from urllib.parse import urlsplit

import psutil

from tests.support.admin import Admin
from tests.support.forkserver import ForkedCommand
from tests.support.http import Peer
from tests.support.waiting import ProcessClock, eventually

MIRROR = [sys.executable, "-m", "mirror"]
_READ_AT_START = ("PYTHON", "LC_", "LANG")  # prefixes of the variables that only a new interpreter reads


def mirror(*arguments, env=None, cwd=None, fresh=False, **options):
    """Runs one command to its end, and returns what `subprocess.run` does.

    The command is forked from tests/support/forkserver.py. It runs as `python -m mirror` with `fresh`, with any further
    option of `subprocess.run`, or with a variable that only a new interpreter reads.
    """
    arguments = [str(argument) for argument in arguments]
    environment = os.environ | (env or {})
    if fresh or options or _needs_new_interpreter(env):
        command = [*MIRROR, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=60, env=environment, cwd=cwd, **options)
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        process = ForkedCommand(arguments, cwd or ".", environment, stdout, stderr)
        try:
            process.wait(60)
        finally:
            process.kill()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout.read(), stderr.read())


def _needs_new_interpreter(env):
    return any(name.startswith(_READ_AT_START) for name in env or {})


def mirror_json(*arguments, **options):
    """Runs a command that prints a report, checks its exit code and its totals, and returns the report."""
    result = mirror(*arguments, "--format", "json", **options)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == {"pass": 0, "fail": 1, "inconclusive": 3}[report["verdict"]]
    assert 2 * report["counts"]["seen"] == sum(report["counts"].values())
    return report


def without_context(report):
    """Returns a report without what depends on where and when it was made: its commands and its period."""
    return report | {"timing": report["timing"] | {"commands": {}, "since": "", "until": ""}}


def repro_command(report):
    """Returns the complete command for a report's first finding."""
    return report["timing"]["commands"][report["findings"][0]["id"]]["repro"]


def counts(report):
    """Returns a report's counts that are not zero, with `skipped` and `dropped` split up by reason."""
    compared = {name: report["counts"][name] for name in ("matched", "reworded", "changed", "failed")}
    reasons = {
        f"{name}.{reason}": count for name, reasons in report["reasons"].items() for reason, count in reasons.items()
    }
    return {name: count for name, count in (compared | reasons).items() if count}


def read_records(folder):
    lines = (line for path in sorted(folder.glob("*.jsonl")) for line in path.read_bytes().split(b"\n")[:-1])
    return sorted(map(json.loads, lines), key=lambda record: (record["time"], record["seq"]))


class Sidecar:
    """A running `mirror serve`. `primary` and `candidate` are URLs, or objects with a `url`.

    Its processes are forked from tests/support/forkserver.py. They are new interpreters, as in production, with
    `fresh`, `through` or `pass_fds`, or with a variable that only a new interpreter reads. `through` is a command
    that is given ours as its arguments, and replaces itself with it.
    """

    def __init__(
        self,
        folder,
        primary,
        candidate=None,
        *flags,
        config="",
        listen="127.0.0.1:0",
        capture=None,
        env=None,
        through=(),
        pass_fds=(),
        fresh=False,
    ):
        self.folder = folder
        self.capture = capture or folder / "capture"
        self.log = folder / "log"
        (folder / "mirror.toml").write_text(config)
        arguments = ["serve", "--listen", listen, "--dir", self.capture, "--config", "mirror.toml", *flags]
        for flag, target in (("--primary", primary), ("--candidate", candidate)):
            if target:
                arguments += [flag, getattr(target, "url", target)]
        environment = os.environ | {"TMPDIR": str(folder)} | (env or {})
        with self.log.open("wb") as log:
            if fresh or through or pass_fds or _needs_new_interpreter(env):
                command = [*through, *MIRROR, *arguments]
                self.process = subprocess.Popen(
                    command, cwd=folder, stdout=log, stderr=log, env=environment, pass_fds=pass_fds
                )
            else:
                self.process = ForkedCommand(arguments, folder, environment, log, log)

    def __enter__(self):
        try:
            eventually(
                lambda: self.process.poll() is not None or (self.events("listening") and self.events("recording"))
            )
            assert self.process.poll() is None, self.log.read_text()
        except BaseException:
            self._kill()
            raise
        self.url = self.events("listening")[0]["address"]
        self.expects_errors = False
        if "--admin" in self.process.args:
            eventually(lambda: self.events("judging"))
            self.admin = Admin(eventually(lambda: self.events("admin_listening"))[0]["address"])
        return self

    def __exit__(self, *_):
        self._kill()
        assert self.expects_errors or not self.events("internal_error"), self.log.read_text()

    def events(self, *names):
        """Returns the log's events that have one of these names."""
        lines = self.log.read_text().split("\n")[:-1]
        events = (json.loads(line) for line in lines if line.startswith("{"))
        return [event for event in events if event["event"] in names]

    @property
    def serving(self):
        return psutil.Process(self.events("listening")[-1]["pid"])

    @property
    def worker(self):
        return psutil.Process(self.events("recording")[-1]["pid"])

    @property
    def judge(self):
        return psutil.Process(self.events("judging")[-1]["pid"])

    def reload(self, config=None):
        """Replaces the config file if `config` is given, sends SIGHUP, and returns the log's event about the reload."""
        before = len(self._reloads())
        if config is not None:
            (self.folder / "next.toml").write_text(config)
            (self.folder / "next.toml").replace(self.folder / "mirror.toml")
        self.process.send_signal(signal.SIGHUP)
        return eventually(lambda: self._reloads()[before:])[0]

    def _reloads(self):
        return self.events("reloaded", "not_reloaded")

    def connect(self, tls=None, source=None):
        if self.url.startswith("unix:"):
            sock = socket.socket(socket.AF_UNIX)
            sock.connect(self.url.removeprefix("unix:"))
            return Peer(sock)
        url = urlsplit(self.url)
        sock = socket.create_connection((url.hostname, url.port), 10, source and (source, 0))
        return Peer(tls.wrap_socket(sock, server_hostname=url.hostname) if tls else sock)

    def ask(self, data, **options):
        """Sends a request over a new connection, and returns the reply."""
        with self.connect(**options) as client:
            return client.ask(data)

    def ask_all(self, requests):
        """Sends the requests over one connection, and returns the statuses."""
        with self.connect() as client:
            return [client.ask(data).status for data in requests]

    def stop(self):
        if self.process.poll() is None:
            self.process.terminate()
        assert self.process.wait(40) == 0, self.log.read_text()

    def records(self):
        return read_records(self.capture)

    def wait_for_records(self, count):
        """Lets the worker catch up. On a busy machine, a stop does not wait long enough for that."""
        eventually(lambda: len(self.records()) >= count, timeout=60, clock=ProcessClock(self.worker))

    def report(self):
        self.stop()
        return mirror_json("report", self.capture, "--config", self.folder / "mirror.toml")

    def written(self):
        """Stops the sidecar, and returns every byte that it left: records, manifest, log and temporary files."""
        self.stop()
        return b"\n".join(
            path.read_bytes() for path in self.folder.rglob("*") if path.is_file() and path.suffix != ".toml"
        )

    def _kill(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            if self.process.poll() is None:
                parent = psutil.Process(self.process.pid)
                parent.suspend()
                for child in parent.children():
                    with contextlib.suppress(psutil.NoSuchProcess):
                        child.kill()
        self.process.kill()
        self.process.wait()
