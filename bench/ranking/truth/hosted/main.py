"""Runs as a script in an application's environment, in its data folder: `main.py APP COMMAND ARGUMENTS`."""

import contextlib
import gc
import importlib
import json
import os
import pickle
import random
import resource
import signal
import socket
import sys
import time
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

import calling

_MAX_MEMORY = 3 << 30
_REQUEST_SECONDS = 15
_MAX_JOB = 4096  # bytes

PACKAGE = sys.argv[1].partition("_")[0]
output = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)  # what the application prints must not mix with the answers


def seed() -> None:
    _site().seed()


def serve(descriptor: str) -> None:
    site = _site()
    app = site.build()
    if os.environ.get("MIRROR_TRACE"):
        from mirror.middleware import asgi, wsgi

        app = (asgi if site.IS_ASGI else wsgi)(app, source=[str(_package_folder())])
    output.write(b"ready\n")
    output.flush()
    site.serve(app, socket.socket(fileno=int(descriptor)))


def fork_for_jobs(descriptor: str, libraries: str) -> None:
    """Imports the application's libraries once, and answers each job in a fork, which imports the application."""
    for name in json.loads(Path(libraries).read_text()):
        with contextlib.suppress(ImportError):  # some modules are made by others, and have no file
            importlib.import_module(name)
    assert PACKAGE not in sys.modules
    gc.freeze()
    jobs = socket.socket(fileno=int(descriptor))
    while True:
        job, descriptors, _, _ = socket.recv_fds(jobs, _MAX_JOB, 1)
        if not job:
            return
        if not os.fork():
            try:
                _answer_all(os.fdopen(descriptors[0], "wb"), **json.loads(job))
            except BaseException:  # noqa: BLE001  # a fork must never return to this loop
                traceback.print_exc()
            os._exit(0)
        os.close(descriptors[0])
        os.wait()


def _answer_all(answers: BinaryIO, tree: str, requests: str, limit: int) -> None:
    """Writes a pickle for each request. A limit that is passed ends the process."""
    resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY, _MAX_MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))
    signal.alarm(4 * _REQUEST_SECONDS)
    sys.path.insert(0, tree)
    site = _site()
    call = _start_application()
    gc.freeze()
    for record_id, *request in json.loads(Path(requests).read_text()):
        signal.alarm(_REQUEST_SECONDS)
        random.seed(request[1])
        started = time.thread_time()  # under a CPU limit, Linux gives a process's time only in whole ticks
        status, headers, body = call(*request)
        seconds = time.thread_time() - started
        pickle.dump((record_id, seconds, (status, *site.mask_noise(tuple(headers), body))), answers)
    answers.flush()


def cover(path: str) -> None:
    """Writes which requests run each line, the lines that run at start-up, and the templates and libraries used."""
    import coverage

    package = _package_folder()
    tracer = coverage.Coverage(data_file=None, include=[f"{package}/*.py", f"{package}/**/*.py"], config_file=False)
    opened = set()
    with tracer.collect():
        call = _start_application()
        sys.addaudithook(lambda event, arguments: opened.add(str(arguments[0])) if event == "open" else None)
        for record_id, *request in json.loads(Path(path).read_text()):
            tracer.switch_context(record_id)
            random.seed(request[1])
            call(*request)
    data = tracer.get_data()
    lines = {os.path.relpath(file, package.parent): data.contexts_by_lineno(file) for file in data.measured_files()}
    templates = [os.path.relpath(file, package.parent) for file in opened if file.startswith(f"{package}/templates/")]
    libraries = [name for name in sys.modules if not name.startswith((PACKAGE, "coverage", "__"))]
    pickle.dump((lines, sorted(templates), libraries), output)


def _site() -> ModuleType:
    return importlib.import_module(f"{sys.argv[1]}_site")


def _package_folder() -> Path:
    return Path(os.environ["PYTHONPATH"].split(os.pathsep)[0], PACKAGE)


def _start_application() -> Any:
    site = _site()
    return (calling.asgi if site.IS_ASGI else calling.wsgi)(site.build())


{"seed": seed, "serve": serve, "fork": fork_for_jobs, "cover": cover}[sys.argv[2]](*sys.argv[3:])
output.flush()
os._exit(0)  # without waiting for the application's threads
