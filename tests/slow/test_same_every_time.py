import json
import random
import re
import time
import uuid

import pytest

from mirror.cli.arguments import FORMATS
from tests.support.http import reply, request
from tests.support.sidecar import mirror

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

LATENCY = re.compile(r'(?s)\n(?:Latency in ms|### Latency|<section id="latency">|  "timing": ).*')
RUN_IN_PAGE = re.compile(r'(?s) · [\d-]+</title>|<dl class="about">.*?</dl>|<a class="fail" href="#latency">slower</a>')


def steady_part(report, folder):
    return RUN_IN_PAGE.sub("", LATENCY.sub("", report)).replace(str(folder), "FOLDER")


def shop(new):
    rng = random.Random(new)

    def answer(received):
        time.sleep(rng.random() / 500)
        _, resource, digits = received.target.split("/")
        number = int(digits)
        if resource == "pages":
            return reply(
                f"<html><p class=v{new:d}>Page {number}<footer>{rng.random()} s</footer>".encode(),
                "Content-Type: text/html",
            )
        body = {
            "refunds": {
                "paid": number <= (4 if new else 8),
                "reason": "It needs a manager" if new else "It is too much",
            },
            "orders": {"lines": [3, 1, 2] if new else [1, 2, 3], "total": number + number % 2 if new else number},
            "baskets": {},
        }[resource]
        noise = {"request_id": str(uuid.uuid4()), "took": rng.random()}
        return reply(body | noise, status=500 if new and resource == "baskets" and number % 3 == 0 else 200)

    return answer


def test_fifty_runs_give_the_same_bytes_in_every_format(serve, upstream, tmp_path):
    sidecar = serve(upstream(shop(False)))
    # The baseline shows the timings to be noise. Without it, the report would quote them, and they differ each run.
    targets = ("--candidate", upstream(shop(True)).url, "--baseline", upstream(shop(False)).url)
    sidecar.ask_all(
        request(f"GET /{resource}/{number}")
        for number in range(12)
        for resource in ("refunds", "orders", "baskets", "pages")
    )
    sidecar.stop()
    [segment] = sidecar.capture.glob("*.jsonl")
    reports = {name: set() for name in (*FORMATS, "replay")}

    def shuffle_lines(path, seed):
        lines = path.read_bytes().splitlines(keepends=True)
        path.write_bytes(b"".join(random.Random(seed).sample(lines, len(lines))))

    for run in range(50):
        env = {
            "PYTHONHASHSEED": str(run),
            "MIRROR_REPLAY_CONCURRENCY": str(1 + run % 16),
            "MIRROR_COMPARE_DECISIONS": "$.paid",
        }
        shuffle_lines(segment, run)
        folder = tmp_path / str(run)
        replay = mirror("replay", segment, *targets, "--dir", folder, "--format", "json", env=env)
        reports["replay"].add(steady_part(replay.stdout, folder))
        shuffle_lines(next(folder.glob("*.jsonl")), run)
        for name in FORMATS:
            reports[name].add(
                steady_part(mirror("report", folder, "--format", name, "--values", env=env).stdout, folder)
            )
    assert {name: len(texts) for name, texts in reports.items()} == dict.fromkeys(reports, 1)
    assert reports["replay"] == reports["json"]
    kinds = [finding["kind"] for finding in json.loads(replay.stdout)["findings"]]
    assert kinds == ["status", "decision", "value", "order", "wording", "markup"]
    assert all("$.paid" in text for [text] in reports.values())
