"""Installs an application, and runs it, changed or not, in its own environment."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.ranking.truth.applications import Home

ROOT = Path(__file__).resolve().parents[3]
_MAIN = Path(__file__).resolve().parent / "hosted/main.py"


def git(folder: Path, *arguments: str) -> bytes:
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE).stdout


def install(home: Home) -> None:
    done = home.folder / "installed"
    if done.exists():
        return
    venv = home.python.parents[1]
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([home.python, "-m", "pip", "install", "--quiet", *home.application.requirements], check=True)
    for folder in (home.source, home.data):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    shutil.copytree(next(venv.glob(f"lib/*/site-packages/{home.name}")), home.source / home.name)
    (home.source / ".gitignore").write_text("__pycache__/\n")
    (home.source / "CHANGELOG.md").write_text("# Changelog\n\n## Unreleased\n\n")
    git(home.source, "init", "--quiet", "--initial-branch=main")
    git(home.source, "add", ".")
    git(home.source, "commit", "--quiet", "--message", home.application.requirements[0])
    with hosted(home, home.source, "seed") as process:
        if process.wait():
            raise RuntimeError(f"{home.name} could not be given its data")
    done.touch()


@contextlib.contextmanager
def checkout(home: Home, patch: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tree-", dir=home.folder) as folder:
        tree = Path(shutil.copytree(home.source, folder, dirs_exist_ok=True))
        if patch:
            git(tree, "apply", "--whitespace=nowarn", str(patch.resolve()))
        yield tree


@contextlib.contextmanager
def hosted(
    home: Home, tree: Path, *arguments: object, traced: bool = False, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """A process of hosted/main.py that imports the application from `tree`."""
    environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "PYTHONHASHSEED": "0", "PYTHONPATH": str(tree)}
    if traced:
        environment |= {"PYTHONPATH": f"{tree}{os.pathsep}{ROOT}", "MIRROR_TRACE": "1"}
    command = [home.python, _MAIN, home.name, *map(str, arguments)]
    with subprocess.Popen(command, cwd=home.data, env=environment, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serving(app: str, work: Path, patch: Path | None = None, traced: bool = False) -> Iterator[str]:
    """Its URL. The unchanged package is served from WORK/APP/source, and the log is WORK/APP/server.log."""
    home = Home(app, work)
    home.folder.mkdir(parents=True, exist_ok=True)
    install(home)
    log = home.folder / "server.log"
    with (
        checkout(home, patch) if patch else contextlib.nullcontext(home.source) as tree,
        socket.create_server(("127.0.0.1", 0), backlog=512) as listener,
        log.open("ab") as errors,
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url, number = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        options = {"pass_fds": [number], "stdout": subprocess.PIPE, "stderr": errors}
        with hosted(home, tree, "serve", number, traced=traced, **options) as process:
            listener.close()
            if not (process.stdout and process.stdout.readline()):
                raise RuntimeError(f"{app} did not start; see {log}")
            yield url
