"""Runs `mirror` in processes that are forked from a server which has imported it already.

Nearly all the time of a short command goes to starting Python and importing. A forked command skips that, and is still
a process of its own, with its own exit code, output, working directory, environment and signals.
"""

import atexit
import contextlib
import fcntl
import functools
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
import time

_MAX_MESSAGE = 1 << 20  # bytes
_MAX_DESCRIPTORS = 8
_FIRST_UNUSED_DESCRIPTOR = 200


class ForkedCommand:
    """Starts `mirror ARGUMENTS`, and offers the part of `subprocess.Popen` that tests use.

    `stdout` and `stderr` are open files.
    """

    def __init__(self, arguments, cwd, env, stdout, stderr):
        self.args = [str(argument) for argument in arguments]
        self.returncode = None
        self._status, servers_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        environment = {name: str(value) for name, value in env.items()}
        request = {"arguments": self.args, "cwd": os.path.abspath(cwd), "env": environment}
        with servers_end:
            _send(_server(), request, [servers_end.fileno(), stdout.fileno(), stderr.fileno()])
        self.pid = int(self._status.recv(16))

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout=60):
        if self.returncode is None:
            self._status.settimeout(timeout)
            try:
                self.returncode = int(self._status.recv(16))
            except (TimeoutError, BlockingIOError):
                raise subprocess.TimeoutExpired(self.args, timeout) from None
            self._status.close()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@functools.cache
def _server():
    """Starts the server, and returns the socket on which it takes requests. It exits when that socket closes."""
    requests, servers_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with servers_end:
        command = [sys.executable, "-P", __file__, str(servers_end.fileno())]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[servers_end.fileno()])
    atexit.register(process.wait)
    atexit.register(requests.close)
    return requests


def _send(sock, message, descriptors):
    socket.send_fds(sock, [json.dumps(message).encode()], descriptors)


def _receive(sock):
    """Returns a message and its descriptors. The message is None once the other end has closed."""
    data, descriptors, _, _ = socket.recv_fds(sock, _MAX_MESSAGE, _MAX_DESCRIPTORS)
    return json.loads(data or "null"), descriptors


# Everything below runs in the server, or in a process that is forked from it.


def _serve(requests):
    _import_product()
    gc.freeze()  # or each fork would copy every page at its first collection
    exits, exit_signals = socket.socketpair()
    exit_signals.setblocking(False)
    signal.set_wakeup_fd(exit_signals.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    running = {}  # the socket that gets each command's exit code, by process id
    while True:
        if exits in select.select([requests, exits], [], [])[0]:
            exits.recv(4096)
            _report_exits(running)
            continue
        request, descriptors = _receive(requests)
        if request is None:
            return
        status_descriptor, stdout, stderr = descriptors
        status = socket.socket(fileno=status_descriptor)
        pid = os.fork()
        if pid == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for sock in (requests, exits, exit_signals, status, *running.values()):
                sock.close()
            _become_command(request, stdout, stderr)
        os.close(stdout)
        os.close(stderr)
        status.send(b"%d" % pid)
        running[pid] = status


def _import_product():
    import mirror

    for module in pkgutil.walk_packages(mirror.__path__, "mirror."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)


def _report_exits(running):
    for pid in list(running):
        has_exited, wait_status = os.waitpid(pid, os.WNOHANG)
        if has_exited:
            with running.pop(pid) as status, contextlib.suppress(OSError):
                status.send(b"%d" % os.waitstatus_to_exitcode(wait_status))


def _become_command(request, stdout, stderr):
    _move_descriptors({1: stdout, 2: stderr})
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115  for the life of the process
    sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    time.tzset()
    _run_module("mirror", request["arguments"])


def _move_descriptors(sources):
    """Gives each descriptor the number that is its key. It goes through copies, since the numbers may overlap."""
    copies = {
        number: fcntl.fcntl(source, fcntl.F_DUPFD, _FIRST_UNUSED_DESCRIPTOR) for number, source in sources.items()
    }
    for source in sources.values():
        os.close(source)
    for number, copy in copies.items():
        os.dup2(copy, number)
        os.close(copy)


def _run_module(module, arguments):
    """Does what `python -m MODULE` does, and exits without the slow teardown of all modules."""
    sys.argv = [module, *arguments]
    code = 1
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
        code = 0
    except SystemExit as stop:
        code = stop.code or 0
    except BaseException:  # noqa: BLE001  as the interpreter does
        sys.excepthook(*sys.exc_info())
    finally:
        try:
            threading._shutdown()
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(code if isinstance(code, int) else 1)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
