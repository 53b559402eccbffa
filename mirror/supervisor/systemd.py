"""systemd's protocols: inherited sockets, and notices of state. Each takes its variables out of the environment."""

import contextlib
import os
import socket
import time

from mirror.errors import UsageError
from mirror.wire.address import Address

_FIRST_DESCRIPTOR = 3


def inherited_sockets() -> dict[str, socket.socket]:
    """By table: the one that is named `admin`, and the other for `proxy`."""
    pid, count, names = (os.environ.pop(f"LISTEN_{name}", "") for name in ("PID", "FDS", "FDNAMES"))
    if pid != str(os.getpid()) or not count.isdecimal():
        return {}
    sockets = {}
    for number in range(int(count)):
        table = "admin" if names.split(":")[number : number + 1] == ["admin"] else "proxy"
        if table in sockets:
            raise UsageError("too many sockets were inherited; pass one for the proxy, and at most one named admin")
        sockets[table] = _listening(_FIRST_DESCRIPTOR + number)
    return sockets


def address_of(sock: socket.socket) -> Address:
    name = sock.getsockname()
    return Address(*name[:2]) if isinstance(name, tuple) else Address(path=os.fsdecode(name).replace("\0", "@"))


def _listening(descriptor: int) -> socket.socket:
    with contextlib.suppress(OSError):
        sock = socket.socket(fileno=descriptor)
        sock.set_inheritable(False)
        if sock.type == socket.SOCK_STREAM and sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            return sock
    raise UsageError(f"inherited descriptor {descriptor} is no listening socket; use ListenStream= with Accept=no")


class Notifier:
    """Does nothing unless `NOTIFY_SOCKET` is set."""

    def __init__(self) -> None:
        path, limit, pid = (os.environ.pop(name, "") for name in ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"))
        self._path = "\0" + path[1:] if path.startswith("@") else path
        self._interval = int(limit) / 4e6 if limit.isdecimal() and pid in ("", str(os.getpid())) else 0
        self._pinged = float("-inf")

    def ready(self, status: str) -> None:
        self._send("READY=1", f"STATUS={status}")

    def reloading(self) -> None:
        self._send("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def alive(self) -> None:
        if self._interval and time.monotonic() - self._pinged >= self._interval:
            self._pinged = time.monotonic()
            self._send("WATCHDOG=1")

    def _send(self, *lines: str) -> None:
        if self._path:
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
                message = "".join(" ".join(line.splitlines()) + "\n" for line in lines)
                sock.sendto(message.encode(errors="replace"), socket.MSG_DONTWAIT, self._path)
