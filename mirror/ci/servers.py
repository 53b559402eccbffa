"""Runs the user's commands that restore one version's data and start its server."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mirror.config.ci import CiSettings
from mirror.errors import UsageError
from mirror.wire.address import Address

_POLL = 0.05  # seconds
_STOP_TIMEOUT = 10  # seconds between SIGTERM and SIGKILL


@dataclass(frozen=True, slots=True)
class Version:
    side: str  # `baseline` or `candidate`
    folder: Path  # its checkout
    address: Address
    outbound: Address | None  # where its outbound calls are answered


def free_addresses(count: int) -> list[Address]:
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [Address(*listener.getsockname()) for listener in listeners]


@contextlib.contextmanager
def serving(version: Version, settings: CiSettings, wait: float, is_traced: bool = False) -> Iterator[None]:
    """Restores and starts a version, and stops it when the block ends. The block begins once it takes connections."""
    if version.address.path:
        raise UsageError(f"{version.side}.url: with ci.start it must be a host and a port, or be left out")
    if _is_listening(version.address):  # The replay would compare that server, whichever version it is.
        raise UsageError(f"something already listens at {version.address}, where the {version.side} is to be started")
    if settings.restore:
        _restore(version, settings)
    print(f"mirror: starting the {version.side} at {version.address}", file=sys.stderr)
    server = _launch(settings.start, version, is_traced)
    try:
        _wait_until_listening(server, version, wait)
        yield
    finally:
        _stop(server)


def _restore(version: Version, settings: CiSettings) -> None:
    """What the command leaves running, such as a database, stays."""
    print(f"mirror: restoring the {version.side}", file=sys.stderr)
    process = _launch(settings.restore, version, is_traced=False)
    try:
        code = process.wait(settings.restore_timeout)
    except subprocess.TimeoutExpired:
        raise UsageError(
            f"ci.restore took over {settings.restore_timeout:g}s for the {version.side}; raise ci.restore_timeout"
        ) from None
    finally:
        if process.poll() is None:
            _stop(process)
    if code:
        raise UsageError(f"ci.restore exited {code} for the {version.side}; its output is in the log")


def _launch(command: str, version: Version, is_traced: bool) -> "subprocess.Popen[bytes]":
    variables = {
        "SIDE": version.side,
        "PORT": str(version.address.port),
        "OUTBOUND": str(version.outbound or ""),
        "MIRROR_TRACE": "1" if is_traced else "0",
    }
    return subprocess.Popen(
        ["bash", "-eo", "pipefail", "-c", command],
        cwd=version.folder,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
        process_group=0,
    )


def _wait_until_listening(server: "subprocess.Popen[bytes]", version: Version, wait: float) -> None:
    deadline = time.monotonic() + wait
    while not _is_listening(version.address):
        if server.poll():
            raise UsageError(f"ci.start exited {server.returncode} for the {version.side}; its output is in the log")
        if time.monotonic() > deadline:
            raise UsageError(
                f"the {version.side} did not listen at {version.address} within {wait:g}s; "
                "ci.start must serve on $PORT, and --wait gives it longer"
            )
        time.sleep(_POLL)


def _is_listening(address: Address) -> bool:
    try:
        socket.create_connection((address.host, address.port), timeout=1).close()
    except OSError:
        return False
    return True


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Ends the whole process group, since a server's workers may outlive the command that started them."""
    deadline = time.monotonic() + _STOP_TIMEOUT
    with contextlib.suppress(ProcessLookupError, PermissionError):  # either is raised once the group has ended
        os.killpg(process.pid, signal.SIGTERM)
        while time.monotonic() < deadline:
            process.poll()  # An ended process counts as a member of the group until it is waited for.
            os.killpg(process.pid, 0)
            time.sleep(_POLL)
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
