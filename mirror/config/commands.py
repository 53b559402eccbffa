"""Runs the shell commands that the settings name. No text from traffic ever gets into one."""

import contextlib
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import IO, Any

_LIFT = 'ulimit -S -d "$(ulimit -H -d)" 2>/dev/null; '  # the limit on data that the worker sets itself
_MAX_OUTPUT = 64 * 1024  # bytes


def run(command: str, timeout: float) -> None:
    """What it prints goes to standard error. It may leave a server running. Raises ValueError."""
    with _started(command, timeout, sys.stderr, None) as process:
        process.wait(timeout)


def output_of(command: str, timeout: float) -> str:
    """Raises ValueError. Its standard error is not shown, as it may hold the secret too."""
    deadline, output = time.monotonic() + timeout, b""
    with (
        _started(command, timeout, subprocess.PIPE, subprocess.DEVNULL) as process,
        selectors.DefaultSelector() as selector,
    ):
        assert process.stdout
        selector.register(process.stdout, selectors.EVENT_READ)
        while selector.select(deadline - time.monotonic()) and (part := os.read(process.stdout.fileno(), _MAX_OUTPUT)):
            if len(output := output + part) > _MAX_OUTPUT:
                raise ValueError("its command printed over 64 KiB")
        process.wait(max(0, deadline - time.monotonic()))
    if not output.strip():
        raise ValueError("its command printed nothing")
    return os.fsdecode(output)


@contextlib.contextmanager
def _started(
    command: str, timeout: float, stdout: IO[Any] | int, stderr: int | None
) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(
        _LIFT + command, shell=True, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, process_group=0
    ) as process:
        try:
            yield process
        except subprocess.TimeoutExpired:
            raise ValueError(f"its command took over {timeout:g}s") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise ValueError(f"its command exited {process.returncode}")
