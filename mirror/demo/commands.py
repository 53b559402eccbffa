"""Runs the real commands for the demo, and shows them."""

import asyncio
import contextlib
import json
import os
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from pathlib import Path

KEY_FILE = "demo.key"  # in the demo's folder


class Terminal:
    """Runs commands in the demo's folder. Its output is held back until `show`, so that a part can work ahead."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.is_shown = asyncio.Event()
        self._held_back: list[str] = []

    def show(self) -> None:
        self.is_shown.set()
        for text in self._held_back:
            self.say(text)

    def say(self, text: str) -> None:
        if self.is_shown.is_set():
            print(text.rstrip(), end="\n\n", flush=True)
        else:
            self._held_back.append(text)

    async def run(self, command: str, *expected_codes: int) -> str:
        """Runs a `mirror` command to its end, and returns its output. Any other exit code ends the demo."""
        async with self._mirror(command) as process:
            output, errors = await process.communicate()
        if process.returncode not in expected_codes:
            raise SystemExit(f"mirror {command} exited {process.returncode}:\n{output.decode()}{errors.decode()}")
        return output.decode()

    @contextlib.asynccontextmanager
    async def serving(self, flags: str) -> AsyncIterator[str]:
        """Runs `mirror serve` while the block lasts, and gives the proxy's URL."""
        async with self._mirror(f"serve --listen 127.0.0.1:0 {flags}") as proxy:
            yield await _address(proxy)

    def _mirror(self, command: str) -> contextlib.AbstractAsyncContextManager[Process]:
        self.say(f"   $ mirror {command}")
        return run_python(self.folder, "-m", "mirror", *command.split())


@contextlib.asynccontextmanager
async def run_python(folder: Path, *arguments: str, **variables: str) -> AsyncIterator[Process]:
    """Runs Python in the demo's folder while the block lasts, untouched by the user's own settings, key and cache."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MIRROR_")}
    environment |= {"XDG_CACHE_HOME": str(folder / "cache"), "MIRROR_KEY_FILE": KEY_FILE, **variables}
    process = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, cwd=folder, env=environment, stdout=PIPE, stderr=PIPE
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.terminate()
            await process.communicate()


async def _address(proxy: Process) -> str:
    assert proxy.stderr
    async for line in proxy.stderr:
        if not line.startswith(b"{"):
            print(line.decode(), end="", file=sys.stderr)
        elif (event := json.loads(line))["event"] == "listening":
            return str(event["address"])
    raise SystemExit("mirror serve did not start")
