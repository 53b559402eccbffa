"""Runs the tour's second part, in which a ranked replay finds a fault that one request in thousands reveals."""

import asyncio
import contextlib
import difflib
from collections.abc import AsyncIterator
from importlib.resources import files
from pathlib import Path

import aiohttp

from mirror.demo.commands import Terminal, run_python

_CARTS = 2000
_EDITS = {
    "    due = cart.goods - cart.voucher\n": "    due = -cart.voucher + cart.goods\n",
    "        return POSTAGE\n": "        return 0\n",
    "due + 3 * POSTAGE": "due + 4 * POSTAGE",
}


async def ranked_replay(terminal: Terminal, may_capture: asyncio.Event) -> None:
    folder = terminal.folder
    old = new = files("mirror.demo").joinpath("checkout.py").read_text("utf-8")
    for before, after in _EDITS.items():
        new = new.replace(before, after)
    patch = "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), "a/checkout.py", "b/checkout.py"))
    _write(folder, {"change.patch": patch, "base/checkout.py": old, "pull/checkout.py": new})
    async with _checkout(folder / "base") as baseline, _checkout(folder / "pull") as candidate:
        await may_capture.wait()
        terminal.say(f"5. The shop's checkout is busier. Capture {_CARTS:,} requests, each for another cart.")
        async with (
            terminal.serving(f"--primary {baseline} --dir carts") as proxy,
            aiohttp.ClientSession(proxy) as client,
        ):
            for number in range(1, _CARTS + 1):
                async with client.get(f"/carts/{number}") as reply:
                    await reply.read()
        terminal.say("6. Learn which code each of them runs. This is done once, not for each pull request.")
        terminal.say(await terminal.run(f"index carts --baseline {baseline} --out carts.index", 0))
        await terminal.is_shown.wait()  # the first part's replay uses the same cache
        terminal.say(
            "7. A pull request changes three lines. Only one of those carts has a voucher worth more than its goods."
        )
        terminal.say("".join(f"   {line}" for line in patch.splitlines(True)[2:]))
        replay = f"replay carts --candidate {candidate} --baseline {baseline} --max-requests 20"
        terminal.say("There is time for 20 requests. First in random order, then ranked by the diff.")
        terminal.say((await terminal.run(f"{replay} --order random", 0, 1)).partition("\n")[0])
        terminal.say(await terminal.run(f"{replay} --diff change.patch --index carts.index", 1))


def _write(folder: Path, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


@contextlib.asynccontextmanager
async def _checkout(folder: Path) -> AsyncIterator[str]:
    async with run_python(folder, "checkout.py", MIRROR_TRACE="1") as process:
        assert process.stdout
        if not (url := (await process.stdout.readline()).decode().strip()):
            raise SystemExit("the checkout did not start")
        yield url
