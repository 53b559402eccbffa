"""Calls are answered whatever sends the requests: `mirror index`, and a replay over HTTP/2."""

import asyncio
import json
import urllib.request

import pytest

from mirror.demo.tour import free_addresses
from redact.model.messages import HTTP2
from tests.support.calls import CallingRun
from tests.support.http import reply
from tests.support.http2_server import http2_server
from tests.support.sidecar import counts, mirror, mirror_json

pytestmark = pytest.mark.long


def write_capture(folder, **request_fields):
    async def quote(context):
        return (await context.call("POST /quotes", {})).json

    run = CallingRun(quote, quote, lambda *_: {"rate": 7})
    run.mirror(["GET /a", "GET /b"])
    records = [json.loads(sealed.line) for sealed in run.sealed]
    lines = [json.dumps(record | {"request": record["request"] | request_fields}) + "\n" for record in records]
    (folder / "capture.jsonl").write_text("".join(lines))
    (folder / "mirror.toml").write_text('outbound = {record = ["http://pay.test:443"], late_wait = "10ms"}')
    return folder / "capture.jsonl", "--config", folder / "mirror.toml"


def ask_for_quote(listener, baggage):
    headers = {"Content-Type": "application/json", "baggage": baggage}
    with urllib.request.urlopen(urllib.request.Request(f"http://{listener}/quotes", b"{}", headers)) as answer:
        return answer.read()


def test_indexing_answers_the_baselines_calls(tmp_path, upstream):
    listener, _ = free_addresses()
    quotes = []

    def traced_shop(seen):
        if "well-known" in seen.target:
            return reply({"v": 1, "process": 1, "lines": {"shop.py": [1]}})
        if seen.get("baggage"):
            quotes.append(json.loads(ask_for_quote(listener, seen.get("baggage"))))
        return reply({})

    command = ["index", *write_capture(tmp_path), "--baseline", upstream(traced_shop).url, "--out", tmp_path / "index"]
    assert "pass --baseline-outbound" in mirror(*command).stderr
    result = mirror(*command, "--baseline-outbound", listener)
    assert ("Indexed 2 requests" in result.stdout, result.stderr, quotes) == (True, "", [{"rate": 7}] * 2)


def test_a_request_over_http2_carries_its_id_to_the_target(tmp_path):
    listener, _ = free_addresses()
    capture = write_capture(tmp_path, protocol=HTTP2)

    def shop(stream):
        body = ask_for_quote(listener, dict(stream.headers)["baggage"])
        stream.reply(body, headers=[("content-type", "application/json")])

    async def replay():
        async with http2_server(shop) as server:
            target = ["--candidate", server.url, "--candidate-outbound", listener, "--exhaustive"]
            return await asyncio.to_thread(mirror_json, "replay", *capture, *target)

    assert counts(asyncio.run(replay())) == {"matched": 2}
