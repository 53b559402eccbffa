"""Measures how many requests a replay compares for each second of its CPU time, with start-up and a cold loading."""

import argparse
import asyncio
import resource
import tempfile
from pathlib import Path

import uvloop

from bench import peak
from bench.proxy.services import KINDS, Traffic
from bench.worker import Target, make_exchange
from mirror.capture.seal import Sealer
from mirror.config.load import load
from mirror.exchange import Answer
from mirror.process.messages import MessageCopy
from redact import Key, Redactor, Request, Response

_SECRET = "k" * 32


def _headers(message: MessageCopy) -> list[tuple[str, str]]:
    lines = (line.partition(": ") for line in message.fields.decode().split("\r\n")[1:])
    return [(name, value) for name, _, value in lines]


def write_capture(folder: Path, traffic: Traffic, count: int) -> dict[bytes, bytes]:
    """Writes a capture and its key, and returns the candidate's reply for each target."""
    (folder / "key").write_text(_SECRET)
    sealer = Sealer(Redactor(Key(_SECRET.encode())), "run", load(None, {}))
    replies = {}
    with (folder / "capture.jsonl").open("wb") as file:
        for number in range(1, count + 1):
            copy, replies[copy.target] = make_exchange(traffic, number)
            request = Request(traffic.method, copy.target.decode(), _headers(copy.request))
            reply = Response(200, _headers(copy.reply), copy.reply.body)
            file.write(sealer.seal_live(number, request, Answer(reply, "", 1.7e9 + number / 1000, 0.001), None).line)
    return replies


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


async def measure(folder: Path, replies: dict[bytes, bytes], sides: tuple[str, ...]) -> tuple[int, float]:
    """Returns how many requests matched, and the CPU seconds of all the replay's processes."""
    async with await asyncio.get_running_loop().create_server(lambda: Target(replies), "127.0.0.1", 0) as server:
        _, port = server.sockets[0].getsockname()
        flags = [f"--{side}=http://127.0.0.1:{port}" for side in sides]
        flags += ["--exhaustive", "--budget=1h", "--key-file=key"]
        with tempfile.TemporaryDirectory() as cache:
            (folder / "mirror.toml").write_text(f'[replay]\ncache = "{cache}"\n')
            before = _cpu_of_children()
            report, _ = await asyncio.to_thread(peak.run, "replay", "capture.jsonl", *flags, folder=folder)
    return report["counts"]["matched"], _cpu_of_children() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=30_000, help="records in the capture")
    count = parser.parse_args().count
    print("| compared with | matched | CPU | requests per second of CPU |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        replies = write_capture(Path(name), KINDS[0], count)
        for against, sides in (("the recording", ("candidate",)), ("a baseline", ("candidate", "baseline"))):
            matched, seconds = uvloop.run(measure(Path(name), replies, sides))
            print(f"| {against} | {matched:,} of {count:,} | {seconds:.1f} s | {matched / seconds:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
