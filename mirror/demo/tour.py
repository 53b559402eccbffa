"""Runs the real commands against the two shops, as a user would."""

import asyncio
import contextlib
import json
import logging
import os
import secrets
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp
from aiohttp import web

from mirror.demo.shop import Shop

_CONFIG = """\
candidate.timeout = "1s"
compare.decisions = ["$.paid"]
redact.key_file = "demo.key"
"""
_TRAFFIC = [
    "/sales",
    *["/products", "/products/1", "/products/2"] * 10,
    *(f"/customers/{number}/basket" for number in range(1, 10)),
    *(f"/orders/{number}" for number in range(1, 9)),
    *(f"/refunds/{number}" for number in range(1, 38)),
]
_LOGIN = "customer1@shop.example"
_TIME_LIMIT = 60  # seconds, on however slow a machine


async def tour(folder: Path) -> None:
    (folder / "mirror.toml").write_text(_CONFIG)
    logging.getLogger("aiohttp.server").disabled = True  # the new version's crash is for the report to show
    async with asyncio.timeout(_TIME_LIMIT), _shop(new=False) as old, _shop(new=True) as new:
        await _run(folder, 0, "keygen", "--key-file", "demo.key")
        _say(f"A shop runs in production at {old}, and its next version at {new}.")
        _say("1. Put the proxy in front of production, and send traffic through it.")
        arguments = (
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--primary",
            old,
            "--candidate",
            new,
            "--config",
            "mirror.toml",
        )
        async with _command(folder, *arguments) as proxy:
            answered = await _send_traffic(await _address(proxy))
            proxy.terminate()
            await proxy.communicate()
        _say(f"Clients got production's answer to {answered} of {len(_TRAFFIC) + 1} requests.")
        _say("2. See what the live comparison found.")
        _say(await _run(folder, 1, "report", "captures", "--config", "mirror.toml"))
        _say("3. The capture is redacted. This is how the login was stored:")
        _say(_stored_login(folder / "captures"))
        _say("4. Replay the capture against the new version, as a pull request's check would.")
        _say(
            await _run(
                folder, 1, "replay", "captures", "--candidate", new, "--budget", "10s", "--config", "mirror.toml"
            )
        )
        _say("Next, try it on a service of yours: mirror serve --primary URL --candidate URL")


def _say(text: str) -> None:
    print(text.rstrip(), end="\n\n", flush=True)


@contextlib.asynccontextmanager
async def _shop(new: bool) -> AsyncIterator[str]:
    runner = web.AppRunner(Shop(new).application(), access_log=None, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@contextlib.asynccontextmanager
async def _command(folder: Path, *arguments: str) -> AsyncIterator[Process]:
    if arguments[0] != "keygen":
        _say("   $ mirror " + " ".join(arguments))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MIRROR_")}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "mirror", *arguments, cwd=folder, env=environment, stdout=PIPE, stderr=PIPE
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.terminate()
            await process.wait()


async def _run(folder: Path, expected_code: int, *arguments: str) -> str:
    async with _command(folder, *arguments) as process:
        output, errors = await process.communicate()
    if process.returncode != expected_code:
        raise SystemExit(f"mirror {arguments[0]} exited {process.returncode}:\n{output.decode()}{errors.decode()}")
    return output.decode()


async def _address(proxy: Process) -> str:
    assert proxy.stderr
    async for line in proxy.stderr:
        if not line.startswith(b"{"):
            print(line.decode(), end="", file=sys.stderr)
        elif (event := json.loads(line))["event"] == "listening":
            return str(event["address"])
    raise SystemExit("mirror serve did not start")


async def _send_traffic(proxy: str) -> int:
    async with aiohttp.ClientSession(proxy) as client:
        async with client.post("/login", json={"email": _LOGIN, "password": secrets.token_hex(6)}) as login:
            headers, answered = {"Authorization": f"Bearer {(await login.json())['token']}"}, int(login.ok)
        for path in _TRAFFIC:
            async with client.get(path, headers=headers) as reply:
                await reply.read()
                answered += reply.ok
    return answered


def _stored_login(capture: Path) -> str:
    records = (json.loads(line) for segment in capture.glob("*.jsonl") for line in segment.read_bytes().splitlines())
    login = next(record for record in records if record["route"] == "POST /login")
    return f'   sent    {{"email": "{_LOGIN}", "password": ...}}\n   stored  {login["request"]["body"]["text"]}'
