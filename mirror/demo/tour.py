"""Runs the real commands against the two shops, as a user would."""

import asyncio
import contextlib
import logging
import secrets
import socket
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp
from aiohttp import web

from mirror import records
from mirror.config.keys import write_secret
from mirror.demo.commands import KEY_FILE, Terminal
from mirror.demo.ranked import ranked_replay
from mirror.demo.shop import PaymentProvider, Shop

_CONFIG = """\
candidate.timeout = "1s"
candidate.allow_writes = ["POST /pay"]
compare.decisions = ["$.paid"]
outbound.record = ["{provider}"]
outbound.linger = "10ms"
outbound.late_wait = "10ms"
"""
TRAFFIC = [
    "/sales",
    *["/products", "/products/1", "/products/2"] * 10,
    *(f"/customers/{number}/basket" for number in range(1, 10)),
    *(f"/orders/{number}" for number in range(1, 9)),
    *(f"/refunds/{number}" for number in range(1, 38)),
]
_PAYMENTS = (3900, 2400, 6300)  # cents
_LOGIN = "customer1@shop.example"
_FIXED_PORTS = range(20_000, 32_000)  # below those that the system hands out, so that they stay free
_PORTS_TRIED = 100
_TIME_LIMIT = 300  # seconds, on however slow a machine


async def tour(folder: Path) -> None:
    logging.getLogger("aiohttp.server").disabled = True  # the new version's crash is for the report to show
    first, second = Terminal(folder), Terminal(folder)
    first.show()
    write_secret(folder / KEY_FILE)
    live_has_ended = asyncio.Event()  # a busy machine would starve the live worker, which has a low priority
    provider = PaymentProvider()
    old_calls, new_calls = free_addresses()
    async with (
        asyncio.timeout(_TIME_LIMIT),
        _serving(provider.application()) as provider_url,
        shop(new=False, payments_url=f"http://{old_calls}") as old,
        shop(new=True, payments_url=f"http://{new_calls}") as new,
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(ranked_replay(second, live_has_ended))  # it works ahead while the first part waits
        (folder / "mirror.toml").write_text(_CONFIG.format(provider=provider_url.removeprefix("http://")))
        candidate = f"--candidate {new} --candidate-outbound {new_calls}"
        first.say(f"A shop runs in production at {old}, and its next version at {new}.")
        await _mirror_live(first, f"--primary {old} --primary-outbound {old_calls} {candidate}")
        first.say(
            f"The payment provider heard {len(provider.charges)} charges for {len(_PAYMENTS)} payments. "
            "The next version's were answered from production's, and compared with them."
        )
        live_has_ended.set()
        await _report_and_replay(first, candidate)
        second.show()
    second.say("Next, try it on a service of yours: mirror serve --primary URL --candidate URL")


async def _mirror_live(terminal: Terminal, servers: str) -> None:
    terminal.say("1. Put the proxy in front of production, and send traffic through it.")
    async with terminal.serving(f"{servers} --config mirror.toml") as proxy:
        answered = await _send_traffic(proxy)
    terminal.say(f"Clients got production's answer to {answered} of {1 + len(_PAYMENTS) + len(TRAFFIC)} requests.")


async def _report_and_replay(terminal: Terminal, candidate: str) -> None:
    terminal.say("2. See what the live comparison found.")
    terminal.say(await terminal.run("report captures --config mirror.toml", 1))
    terminal.say("3. The capture is redacted. This is how the login was stored:")
    terminal.say(_stored_login(terminal.folder / "captures"))
    terminal.say("4. Replay the capture against the new version, as a pull request's check would.")
    terminal.say(await terminal.run(f"replay captures {candidate} --budget 10s --config mirror.toml", 1))


def shop(new: bool, payments_url: str = "") -> contextlib.AbstractAsyncContextManager[str]:
    """Serves one version of the shop while the block lasts, and gives its URL."""
    return _serving(Shop(new, payments_url).application())


def free_addresses() -> list[str]:
    """Returns two addresses for outbound calls, which the shops must know before the proxy starts."""
    free: list[str] = []
    for port in secrets.SystemRandom().sample(_FIXED_PORTS, _PORTS_TRIED):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            free.append(f"127.0.0.1:{port}")
        if len(free) == 2:
            return free
    raise SystemExit("the demo found no free ports")


@contextlib.asynccontextmanager
async def _serving(application: web.Application) -> AsyncIterator[str]:
    runner = web.AppRunner(application, access_log=None, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def _send_traffic(proxy: str) -> int:
    """Logs in, pays, sends `TRAFFIC`, and returns how many of the requests succeeded."""
    async with aiohttp.ClientSession(proxy) as client:
        async with client.post("/login", json={"email": _LOGIN, "password": secrets.token_hex(6)}) as login:
            token = (await login.json())["token"]
        replies = [login]
        for cents in _PAYMENTS:
            async with client.post("/pay", json={"cents": cents}) as reply:
                await reply.read()
            replies.append(reply)
        for path in TRAFFIC:
            async with client.get(path, headers={"Authorization": f"Bearer {token}"}) as reply:
                await reply.read()
            replies.append(reply)
    return len([reply for reply in replies if reply.ok])


def _stored_login(capture: Path) -> str:
    [login] = [record for record in records.read(capture) if record.route == "POST /login"]
    assert login.request.body
    return f'   sent    {{"email": "{_LOGIN}", "password": ...}}\n   stored  {login.request.body.text}'
