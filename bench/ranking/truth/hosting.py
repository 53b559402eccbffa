"""Installs an application, and runs it, changed or not, in its own environment."""

import contextlib
import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from bench.ranking.truth.applications import Workspace

Answer = tuple[int, tuple[tuple[str, str], ...], bytes]  # noise is masked; status 0 is a reply that broke off

ROOT = Path(__file__).resolve().parents[3]
_MAIN = Path(__file__).resolve().parent / "hosted/main.py"


def git(folder: Path, *arguments: str) -> bytes:
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE).stdout


def install(workspace: Workspace) -> None:
    done = workspace.folder / "installed"
    if done.exists():
        return
    venv = workspace.python.parents[1]
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run(
        [workspace.python, "-m", "pip", "install", "--quiet", *workspace.application.requirements], check=True
    )
    for folder in (workspace.source, workspace.data):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    package = workspace.application.package
    shutil.copytree(next(venv.glob(f"lib/*/site-packages/{package}")), workspace.source / package)
    (workspace.source / ".gitignore").write_text("__pycache__/\n")
    (workspace.source / "CHANGELOG.md").write_text("# Changelog\n\n## Unreleased\n\n")
    # Bytecode that is checked by hash stays valid in a file that was patched and restored.
    flags = ["-q", "-f", "--invalidation-mode", "checked-hash"]
    subprocess.run([workspace.python, "-m", "compileall", *flags, workspace.source], check=True)
    git(workspace.source, "init", "--quiet", "--initial-branch=main")
    git(workspace.source, "add", ".")
    git(workspace.source, "commit", "--quiet", "--message", workspace.application.requirements[0])
    with hosted(workspace, workspace.source, "seed") as process:
        if process.wait():
            raise RuntimeError(f"{workspace.name} could not be given its data")
    done.touch()


@contextlib.contextmanager
def checkout(workspace: Workspace, patch: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tree-", dir=workspace.folder) as folder:
        tree = Path(shutil.copytree(workspace.source, folder, dirs_exist_ok=True))
        if patch:
            git(tree, "apply", "--whitespace=nowarn", str(patch.resolve()))
        yield tree


@contextlib.contextmanager
def hosted(
    workspace: Workspace, tree: Path, *arguments: object, traced: bool = False, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a process of hosted/main.py that imports the application from `tree`."""
    environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "PYTHONHASHSEED": "0", "PYTHONPATH": str(tree)}
    environment["PYTHONDONTWRITEBYTECODE"] = "1"  # or a patched file's would replace that of the unchanged one
    if traced:
        environment |= {"PYTHONPATH": f"{tree}{os.pathsep}{ROOT}", "MIRROR_TRACE": "1"}
    command = [workspace.python, _MAIN, workspace.name, *map(str, arguments)]
    with subprocess.Popen(command, cwd=workspace.data, env=environment, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serving(app: str, work: Path, patch: Path | None = None, traced: bool = False) -> Iterator[str]:
    """Serves the application, by default from WORK/APP/source, and yields its URL. It logs to WORK/APP/server.log."""
    workspace = Workspace(app, work)
    workspace.folder.mkdir(parents=True, exist_ok=True)
    install(workspace)
    log = workspace.folder / "server.log"
    with (
        checkout(workspace, patch) if patch else contextlib.nullcontext(workspace.source) as tree,
        socket.create_server(("127.0.0.1", 0), backlog=512) as listener,
        log.open("ab") as errors,
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        descriptor = listener.fileno()
        options = {"pass_fds": [descriptor], "stdout": subprocess.PIPE, "stderr": errors}
        with hosted(workspace, tree, "serve", descriptor, traced=traced, **options) as process:
            listener.close()
            if not (process.stdout and process.stdout.readline()):
                raise RuntimeError(f"{app} did not start; see {log}")
            yield url


class Forks:
    """Calls versions of the application, each in a fork of a process that has already imported its libraries."""

    def __init__(self, tree: Path, jobs: socket.socket) -> None:
        self._tree = tree
        self._jobs = jobs

    def answers(
        self, requests: list[list[Any]], patch: Path | None = None, limit: int = 600
    ) -> Generator[tuple[str, float, Answer]]:
        """Yields each request's id, seconds and answer. It ends early if the fork does, as after `limit` s of CPU."""
        requests_file = self._tree / "requests.json"
        requests_file.write_text(json.dumps(requests))
        job = {"tree": str(self._tree), "requests": str(requests_file), "limit": limit}
        with patched(self._tree, patch):
            reading, writing = os.pipe()
            socket.send_fds(self._jobs, [json.dumps(job).encode()], [writing])
            os.close(writing)
            with os.fdopen(reading, "rb") as answers, contextlib.suppress(EOFError, pickle.UnpicklingError):
                while True:
                    yield pickle.load(answers)


@contextlib.contextmanager
def forking(workspace: Workspace) -> Iterator[Forks]:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    options = {"pass_fds": [theirs.fileno()], "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        ours,
        checkout(workspace) as tree,
        hosted(workspace, tree, "fork", theirs.fileno(), workspace.libraries, **options),
    ):
        theirs.close()
        yield Forks(tree, ours)


@contextlib.contextmanager
def patched(tree: Path, patch: Path | None) -> Iterator[None]:
    """Applies a patch to a tree, and takes it back afterwards. That is much faster than a new checkout."""
    if patch is None:
        yield
        return
    git(tree, "apply", "--whitespace=nowarn", str(patch.resolve()))
    try:
        yield
    finally:
        git(tree, "apply", "--whitespace=nowarn", "--reverse", str(patch.resolve()))
