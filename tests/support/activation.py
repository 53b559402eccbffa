"""Passes sockets to a sidecar as systemd does."""

import sys

_LAUNCH = """
import fcntl, os, sys
names, *command = sys.argv[1:]
given = dict(pair.split("=") for pair in names.split())
for number, copy in enumerate([fcntl.fcntl(int(fd), fcntl.F_DUPFD_CLOEXEC, 100) for fd in given.values()], 3):
    os.dup2(copy, number)
os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS=str(len(given)), LISTEN_FDNAMES=":".join(given))
os.execv(command[0], command)
"""


def activated(**sockets):
    """Options for `Sidecar`."""
    names = " ".join(f"{name}={sock.fileno()}" for name, sock in sockets.items())
    return {"through": [sys.executable, "-c", _LAUNCH, names], "pass_fds": [each.fileno() for each in sockets.values()]}
