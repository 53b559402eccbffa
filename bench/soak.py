"""`mirror serve` for minutes, with a flapping candidate, idle connections and ever-new paths. It exits 1 on a miss."""

import argparse
import asyncio
import contextlib
import random
import resource
import secrets
import socket
import statistics
import string
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp
import psutil
import uvloop
from aiohttp import web

from bench.servers import free_port

_IDLE, _CLIENTS, _RATE = 2000, 20, 300  # connections; busy ones; requests a second
_PHASES = ("up", "down", "up", "hanging", "different", "resetting")
_PHASE = 10.0  # seconds
_FLAT = 1.1  # the last fifth over the third fifth
_CONFIG = """
proxy.idle_timeout = "1h"
candidate.timeout = "2s"
capture.disk_cap = "64MiB"
sessions.memory = "8MiB"
log.level = "error"
"""


class _Service:
    def __init__(self) -> None:
        self.port, self.phase = free_port(), "up"
        self._runner: web.ServerRunner | None = None

    async def enter(self, phase: str) -> None:
        self.phase = phase
        if phase == "down" and self._runner:
            await self._runner.cleanup()
            self._runner = None
        elif phase != "down" and not self._runner:
            self._runner = web.ServerRunner(web.Server(self._answer, handler_cancellation=True), shutdown_timeout=0.1)
            await self._runner.setup()
            await web.TCPSite(self._runner, "127.0.0.1", self.port).start()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        if self.phase == "hanging":
            await asyncio.sleep(_PHASE)
        elif self.phase == "resetting" and request.transport:
            request.transport.abort()
        body = {"path": request.path, "request_id": secrets.token_hex(16), "email": f"{request.path[-6:]}@mail.test"}
        return web.json_response(body | ({_word(): 1} if self.phase == "different" else {}))


def _word() -> str:
    return "".join(random.choices(string.ascii_lowercase, k=8))


async def _client(session: aiohttp.ClientSession, until: float, results: Counter[str]) -> None:
    due = time.monotonic()
    while (due := due + _CLIENTS / _RATE) < until:
        await asyncio.sleep(due - time.monotonic())
        path = random.choice([f"/orders/{random.getrandbits(40)}", f"/pages/{_word()}", f"/{_word()}/{_word()}"])
        try:
            async with session.get(path, headers={"Authorization": f"Bearer {secrets.token_hex(16)}"}) as reply:
                results["answered" if (await reply.json())["path"] == path else "errors"] += 1
        except (aiohttp.ClientError, TimeoutError):
            results["errors"] += 1


async def _watch(admin: aiohttp.ClientSession, candidate: _Service, pid: int, until: float) -> list[tuple[int, int]]:
    """Once in each phase it asks as Prometheus, a controller and a browser do, and takes PSS and descriptors."""
    samples = []
    while time.monotonic() + _PHASE < until:
        await candidate.enter(_PHASES[len(samples) % len(_PHASES)])
        pause = asyncio.create_task(asyncio.sleep(_PHASE))
        for path in ("/metrics", "/gate", "/", "/readyz"):
            async with admin.get(path, raise_for_status=True) as reply:
                await reply.read()
        await pause
        family = [psutil.Process(pid), *psutil.Process(pid).children()]
        samples.append((sum(each.memory_full_info().pss for each in family), sum(each.num_fds() for each in family)))
    return samples


def _is_open(sock: socket.socket) -> bool:
    try:
        sock.recv(1, socket.MSG_DONTWAIT)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


async def _soak(folder: Path, seconds: float) -> bool:
    primary, candidate, port, admin_port = _Service(), _Service(), free_port(), free_port()
    (folder / "mirror.toml").write_text(_CONFIG)
    (folder / "key").write_text(secrets.token_hex(32))
    flags = f"--listen {port} --admin {admin_port} --config mirror.toml --key-file key"
    flags += f" --primary http://127.0.0.1:{primary.port} --candidate http://127.0.0.1:{candidate.port}"
    async with contextlib.AsyncExitStack() as stack:
        for service in (primary, candidate):
            await service.enter("up")
            stack.push_async_callback(service.enter, "down")
        mirror = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "mirror", "serve", *flags.split(), cwd=folder
        )
        stack.push_async_callback(mirror.wait)
        stack.callback(mirror.terminate)
        await asyncio.sleep(4)
        idle = [stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(_IDLE)]
        for sock in idle:
            sock.sendall(b"GET /first HTTP/1.1\r\nHost: soak.test\r\n\r\n")
            await asyncio.to_thread(sock.recv, 4096)
        clients, admin = [
            await stack.enter_async_context(aiohttp.ClientSession(f"http://127.0.0.1:{each}"))
            for each in (port, admin_port)
        ]
        results, until = Counter[str](), time.monotonic() + seconds
        busy = asyncio.gather(*(_client(clients, until, results) for _ in range(_CLIENTS)))
        samples = await _watch(admin, candidate, mirror.pid, until)
        await busy
        async with admin.get("/metrics") as reply:
            metrics = (await reply.text()).splitlines()
        restarts = sum(float(line.split()[1]) for line in metrics if line.startswith("mirror_restarts_total"))
        return _print(samples, results, sum(map(_is_open, idle)), restarts)


def _print(samples: list[tuple[int, int]], results: Counter[str], still_open: int, restarts: float) -> bool:
    fifths = [samples[len(samples) * at // 5 : len(samples) * (at + 1) // 5] for at in range(5)]
    is_flat = True
    print("| | " + " | ".join(f"fifth {at}" for at in range(1, 6)) + " | last over third |\n" + "|---" * 7 + "|")
    for column, (name, unit) in enumerate((("memory (PSS), MB", 1e6), ("descriptors", 1))):
        means = [statistics.mean(each[column] for each in fifth) / unit for fifth in fifths]
        print(f"| {name} | " + " | ".join(f"{mean:,.0f}" for mean in means) + f" | {means[4] / means[2]:.2f}× |")
        is_flat &= means[4] / means[2] <= _FLAT
    print(f"\n{results['answered']:,} requests answered, {results['errors']} client errors,", end=" ")
    print(f"{still_open:,} of {_IDLE:,} idle connections still open, {restarts:.0f} restarts.")
    return is_flat and not (results["errors"] or restarts) and still_open == _IDLE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, choices=range(1, 121), default=10, metavar="N")
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4 * _IDLE), hard))
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not uvloop.run(_soak(Path(folder), 60 * parser.parse_args().minutes + 1)))


if __name__ == "__main__":
    main()
