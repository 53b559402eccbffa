"""Tests notification and socket activation over real sockets, and the unit files."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.activation import activated
from tests.support.admin import Admin
from tests.support.http import reply, request
from tests.support.sidecar import MIRROR, mirror
from tests.support.upstream import hang
from tests.support.waiting import eventually

UNITS = Path(__file__).parents[2] / "systemd"


@pytest.mark.parametrize("is_abstract", [False, pytest.param(True, marks=pytest.mark.long)])
@pytest.mark.long
def test_notify_follows_the_life_cycle_and_the_watchdog_follows_the_serving_loop(
    serve, upstream, cleanup, tmp_path, is_abstract
):
    systemd = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    path = str(tmp_path / "notify")
    systemd.bind("\0" + path if is_abstract else path)
    systemd.settimeout(20)

    def next_status():
        """Returns the lines of the next notification that is not a ping of the watchdog."""
        notifications = (systemd.recv(4096).decode().splitlines() for _ in range(200))
        return next(lines for lines in notifications if lines != ["WATCHDOG=1"])

    env = {"NOTIFY_SOCKET": "@" + path if is_abstract else path, "WATCHDOG_USEC": "2000000"}
    sidecar = serve(upstream(), env=env, fresh=True)
    assert next_status() == ["READY=1", f"STATUS=serving on {sidecar.url}"]
    sidecar.worker.kill()  # for a fork, /proc shows the environment that its parent began with
    eventually(lambda: len(sidecar.events("recording")) == 2)
    assert "NOTIFY_SOCKET" not in sidecar.worker.environ()
    assert systemd.recv(4096) == b"WATCHDOG=1\n"
    sidecar.serving.suspend()
    systemd.settimeout(1.5)
    with pytest.raises(TimeoutError):
        [systemd.recv(4096) for _ in range(8)]
    systemd.settimeout(20)
    sidecar.serving.resume()
    sidecar.reload("bad")
    assert re.fullmatch(r"RELOADING=1 MONOTONIC_USEC=\d+", " ".join(next_status()))
    assert " ".join(next_status()).startswith("READY=1 STATUS=the last reload failed")
    sidecar.stop()
    eventually(lambda: next_status() == ["STOPPING=1"])


@pytest.mark.long
def test_clients_wait_in_an_inherited_socket_between_two_processes(serve, upstream, cleanup, tmp_path):
    def stream_events(peer, head):
        peer.send(reply(None, "Content-Type: text/event-stream"))
        hang(peer, head)

    stream = upstream(script=stream_events)
    listener = cleanup.enter_context(socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX))
    admin = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    first = serve(stream, config='proxy.drain_timeout = "5m"', **activated(admin=admin, proxy=listener))
    assert Admin(f"http://127.0.0.1:{admin.getsockname()[1]}").status("/readyz") == 200
    with first.connect() as endless:
        endless.send(request())
        assert endless.head().status == 200
        first.stop()  # which an event stream does not hold up
    with first.connect() as client:
        client.send(request())
        serve(upstream(), **activated(proxy=listener))
        assert client.reply().status == 200


@pytest.mark.long
def test_a_socket_that_does_not_listen_is_refused():
    with socket.socket() as sock:
        options = activated(proxy=sock)
        command = [*options["through"], *MIRROR, "serve", "--primary", "http://127.0.0.1:1"]
        result = subprocess.run(command, pass_fds=options["pass_fds"], capture_output=True, text=True, timeout=60)
    assert (result.returncode, "Accept=no" in result.stderr) == (2, True)


@pytest.mark.long
def test_systemd_s_own_activator_starts_it(serve, upstream, tmp_path):
    through = ["systemd-socket-activate", "-E", "XDG_STATE_HOME", "-l", tmp_path / "s", "--fdname", "proxy"]
    (tmp_path / "wake").write_text(
        f"until curl -s --unix-socket {tmp_path}/s -o {tmp_path}/got localhost; do sleep .1; done"
    )
    with subprocess.Popen(["timeout", "20", "sh", tmp_path / "wake"]):
        serve(upstream(reply(b"hello")), through=through)
    assert (tmp_path / "got").read_text() == "hello"


def test_the_units_use_no_specifier_that_is_newer_than_the_version_that_they_name():
    for service in UNITS.glob("*.service"):
        assert "systemd 247" in service.read_text()
        assert set(re.findall(r"%\w", service.read_text())) <= {"%C", "%S", "%n"}


@pytest.mark.long
def test_the_units_verify_silently_and_are_hardened(tmp_path):
    for unit in UNITS.glob("mirror*.*"):  # `verify` wants the command to exist
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/mirror/bin", os.path.dirname(sys.executable)))
    units = [path for path in tmp_path.iterdir() if path.suffix != ".toml"]
    verified = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True, timeout=60)
    assert (len(units), verified.returncode, verified.stdout + verified.stderr) == (6, 0, "")
    for service in tmp_path.glob("*.service"):
        command = ["systemd-analyze", "security", "--offline=true", service]
        scored = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
        assert float(re.search(r"Overall exposure level for \S+: ([\d.]+)", scored)[1]) <= 2.0
    shutil.copy(UNITS / "mirror.toml", tmp_path)
    assert mirror("check", "--config", "mirror.toml", cwd=tmp_path).returncode == 0
