"""Times the worker's job in one process, by phase, on the exchanges of `bench.proxy`.

Everything from the copy to the segment on disk is real. The candidate is another process, on loopback.
"""

import argparse
import asyncio
import contextlib
import cProfile
import gc
import multiprocessing
import pstats
import random
import socket
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from string import Template, ascii_lowercase
from types import SimpleNamespace

import uvloop

from bench.proxy.services import KINDS, Traffic, order_template
from mirror.config.load import RawSetting, load
from mirror.pipeline.clock import SystemClock
from mirror.pipeline.conclusion import Conclusion
from mirror.pipeline.http import HttpTransport
from mirror.pipeline.phases import Phases
from mirror.process.fork_pool import ForkPool, Limits
from mirror.process.messages import Copy, MessageCopy, Stats
from mirror.worker.run import Run
from mirror.worker.settings import WorkerSettings
from mirror.worker.sink import LiveSink

_PHASES = ("select", "track", "rewrite", "correlate", "compare", "seal")
_BATCH = 32  # copies that reach the worker together
_BATCH_INTERVAL = 0.032  # seconds
_REQUEST_FIELDS = (
    "\r\nHost: shop.test"
    "\r\nUser-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko)"
    " Chrome/131.0.0.0 Safari/537.36"
    "\r\nAccept: application/json, text/plain, */*\r\nAccept-Language: en-GB,en;q=0.9"
    "\r\nAccept-Encoding: gzip, deflate, br\r\nReferer: https://shop.test/account/orders"
    "\r\nCookie: sessionid={session}\r\nX-Forwarded-For: {address}"
    "\r\nX-Request-Id: {first}{last}{line}{token}\r\nX-Forwarded-Proto: http"
)
_POSTED = '{{"sku": "SKU-0001", "quantity": 2, "email": "{last}@mail.test", "name": "Ann B{last}"}}'


def make_exchange(traffic: Traffic, number: int) -> tuple[Copy, bytes]:
    """Returns the copy of an exchange, and the candidate's reply to it. The number decides all their values."""
    rng = random.Random(number)
    values = {
        "number": number,
        "first": "".join(rng.choices(ascii_lowercase, k=5)),
        "last": "".join(rng.choices(ascii_lowercase, k=7)),
        "line": rng.randrange(1000, 10000),
        "token": rng.randbytes(12).hex(),
        "session": rng.randbytes(16).hex(),
        "address": "81.{}.{}.{}".format(*rng.sample(range(1, 255), 3)),
    }

    def reply(status: str) -> MessageCopy:
        orders = ", ".join(order_template(n, status, traffic.is_noisy) for n in range(traffic.orders))
        template = Template(orders if traffic.orders == 1 else f"[{orders}]")
        body = template.substitute(values, request_id=rng.randbytes(16).hex()).encode()
        date = time.strftime("%a, %d %b %Y %H:%M:%S GMT", time.gmtime(1.7e9 + number // traffic.rate))
        fields = f"\r\nServer: nginx\r\nDate: {date}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        return MessageCopy(fields.encode(), body, len(body))

    request = MessageCopy(_REQUEST_FIELDS.format_map(values).encode())
    target = f"/orders/{number}?expand=items"
    if traffic.method == "POST":
        target = f"/orders/{number}/items"
        request.body = _POSTED.format_map(values).encode()
        request.fields += b"\r\nContent-Type: application/json\r\nContent-Length: %d" % len(request.body)
    copy = Copy(0, 0, number, 0.02, False, traffic.method.encode(), target.encode(), request, 200, reply("shipped"), "")
    candidate = reply("held" if traffic.differs else "shipped")
    return copy, b"HTTP/1.1 200 OK%b\r\n\r\n%b" % (candidate.fields, candidate.body)


class Target(asyncio.Protocol):
    """Answers each request from `replies`, by its target."""

    def __init__(self, replies: dict[bytes, bytes]) -> None:
        self._replies = replies

    def connection_made(self, transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._transport.write(self._replies[data.split(b" ", 2)[1]])


@contextlib.contextmanager
def _candidate(replies: dict[bytes, bytes]) -> Iterator[int]:
    """Runs the candidate, and yields its port."""

    async def serve() -> None:
        server = await asyncio.get_running_loop().create_server(lambda: Target(replies), sock=listener)
        await server.serve_forever()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.get_context("fork").Process(target=lambda: uvloop.run(serve()))
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.kill()


class _Supervisor:
    """Counts the outcomes that the worker reports, and prints what it logs."""

    is_keeping_up = True
    warn = error = staticmethod(lambda name, **details: print(name, details))

    def __init__(self) -> None:
        self.outcomes = Counter[str]()
        self.channel = SimpleNamespace(send=self._receive)

    def _receive(self, message: object) -> None:
        if isinstance(message, Stats):
            self.outcomes.update({" ".join(key[1:]): n for key, n in message.counts.items() if key[0] == "exchanges"})


def _time_phases(spent: Counter[str]) -> None:
    """Has each phase of the pipeline add its CPU time to `spent`."""

    def timed(name: str, phase: Callable) -> Callable:
        def run(*arguments, **keywords):
            began = time.thread_time()
            result = phase(*arguments, **keywords)
            spent[name] += time.thread_time() - began
            return result

        return run

    for name in _PHASES:
        setattr(Phases, name, timed(name, getattr(Phases, name)))
    Conclusion.account = timed("account", Conclusion.account)


def measure(traffic: Traffic, count: int, rounds: int, profile: cProfile.Profile | None) -> None:
    """Prints the least time that each phase took in any round. An extra round comes first, to warm up."""
    exchanges = [make_exchange(traffic, number + 1) for number in range(count * (rounds + 1))]
    copies = [[copy for copy, _ in exchanges[start : start + count]] for start in range(0, len(exchanges), count)]
    replies = {copy.target: reply for copy, reply in exchanges}
    with _candidate(replies) as port, tempfile.TemporaryDirectory() as folder:
        uvloop.run(_run_rounds(copies, port, folder, profile))


async def _run_rounds(rounds: list[list[Copy]], port: int, folder: str, profile: cProfile.Profile | None) -> None:
    values = {
        "primary.url": "http://127.0.0.1:1",
        "candidate.url": f"http://127.0.0.1:{port}",
        "candidate.allow_writes": [] if rounds[0][0].method == b"GET" else ["*"],
        "admin.listen": "127.0.0.1:3",
        "capture.dir": folder,
    }
    settings = load(None, {}, [RawSetting(name, value, "benchmark") for name, value in values.items()])
    config = WorkerSettings(settings, b"k" * 32, "run", time.monotonic())
    supervisor = _Supervisor()
    sink = LiveSink(config, supervisor, SystemClock(), 2**30)
    run = Run(config, supervisor, sink, SystemClock(), HttpTransport, ForkPool(Limits(), None))
    gc.freeze()
    gc.set_threshold(20_000)

    async def work(copies: list[Copy]) -> None:
        for start in range(0, len(copies), _BATCH):
            for copy in copies[start : start + _BATCH]:
                copy.time = time.time() - copy.duration
                copy.started = time.monotonic() - copy.duration
                run.submit(0, copy)
            await asyncio.sleep(_BATCH_INTERVAL)
        while supervisor.outcomes.total() < copies[-1].seq:
            await asyncio.sleep(0.1)
            sink.send_stats({})

    spent = Counter[str]()
    if not profile:
        _time_phases(spent)
    results = []
    for turn, copies in enumerate(rounds):
        spent.clear()
        if profile and turn:
            profile.enable()
        began = time.process_time()
        await work(copies)
        total = time.process_time() - began
        if profile:
            profile.disable()
        results.append({**spent, "the rest": total - spent.total(), "total": total})
    await run.close()
    await sink.close()
    least = {name: min(result[name] for result in results[1:]) / len(rounds[0]) * 1e6 for name in results[-1]}
    print("CPU µs per exchange:", ", ".join(f"{name} {micros:.0f}" for name, micros in least.items()))
    print("Outcomes:", ", ".join(f"{name.strip()} {number}" for name, number in supervisor.outcomes.items()))


def main() -> None:
    kinds = {traffic.name: traffic for traffic in KINDS if not traffic.is_gzipped}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traffic", choices=kinds, default=KINDS[0].name)
    parser.add_argument("--count", type=int, default=320, help="exchanges in a round")
    parser.add_argument("--rounds", type=int, default=5, help="each figure is the least of these")
    parser.add_argument("--profile", metavar="FILE", help="write cProfile's statistics there, and print the top")
    arguments = parser.parse_args()
    profile = cProfile.Profile() if arguments.profile else None
    measure(kinds[arguments.traffic], arguments.count, arguments.rounds, profile)
    if profile:
        profile.dump_stats(arguments.profile)
        pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(30)


if __name__ == "__main__":
    main()
