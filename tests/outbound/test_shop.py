"""A shop with a payment provider, as real processes."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from mirror.demo.tour import free_addresses
from tests.support import checkout
from tests.support.age import KeyPair
from tests.support.sidecar import Sidecar, counts, mirror, mirror_json
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

CARD = "4242" * 4
EMAIL = "odile.faure@mail.test"
CENTS = [1250, 990, 4400, 1250]


@contextlib.contextmanager
def program(*arguments, **variables):
    command = [sys.executable, "-I", Path(checkout.__file__), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as process:
        try:
            process.url = process.stdout.readline().strip()
            yield process
        finally:
            process.kill()


def order(cents, is_traced):
    body = json.dumps({"cents": cents, "card": CARD, "cvc": "737", "email": EMAIL, "is_traced": is_traced}).encode()
    head = b"POST /checkout HTTP/1.1\r\nHost: shop.test\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    return head % len(body) + body


def titles(report):
    return [(finding["kind"], finding["place"]) for finding in report["findings"]]


@pytest.mark.parametrize(("factor", "is_traced"), [(1, False), (100, False), (100, True)])
def test_an_overcharge_fails_live_and_in_a_replay_and_only_production_charges(tmp_path, factor, is_traced):
    old_calls, new_calls = free_addresses()
    with contextlib.ExitStack() as stack:
        provider = stack.enter_context(program("provider"))
        service = provider.url.removeprefix("http://")
        old = stack.enter_context(program("shop", provider.url, 1, http_proxy=f"http://{old_calls}"))
        new = stack.enter_context(program("shop", f"http://{new_calls}", factor))  # by a base URL
        config = f'outbound.record = ["{service}"]\noutbound.linger = "100ms"\ncandidate.allow_writes = ["*"]'
        flags = ["--primary-outbound", old_calls, "--candidate-outbound", new_calls, "--admin", "127.0.0.1:0"]
        sidecar = stack.enter_context(Sidecar(tmp_path, old, new, *flags, config=config))
        assert sidecar.ask_all(order(cents, is_traced) for cents in CENTS) == [201] * 4
        place = f"call POST {service}/v1/charges $.amount"
        expected = ("pass", {"matched": 4}, []) if factor == 1 else ("fail", {"changed": 4}, [("value", place)])
        if factor != 1:
            eventually(lambda: sidecar.admin.gate()["verdict"] == "fail")
        live = sidecar.report()
        assert (live["verdict"], counts(live), titles(live)) == expected

        provider.kill()
        assert [json.loads(line)["amount"] for line in provider.stdout] == CENTS
        settings = ["--config", tmp_path / "mirror.toml"]
        target = ["--candidate", new.url, "--candidate-outbound", new_calls, "--exhaustive"]
        replayed = mirror_json("replay", sidecar.capture, *target, *settings, "--dir", tmp_path / "replay")
        assert (replayed["verdict"], counts(replayed), titles(replayed)) == expected
        for finding in live["findings"]:
            repro = ["repro", finding["id"], "--from", sidecar.capture, *settings, "--candidate-outbound", new_calls]
            mended = stack.enter_context(program("shop", f"http://{new_calls}", 1))
            assert [mirror(*repro, "--candidate", shop.url).returncode for shop in (new, mended)] == [1, 0]

    assert f"4  POST {service}/v1/charges" in mirror("inspect", sidecar.capture).stdout
    assert f"POST {service}/v1/charges" in mirror("report", sidecar.capture, "--format", "html").stdout
    written = sidecar.written()
    assert [secret for secret in (CARD, "odile", "mirror-request") if secret.encode() in written] == []
    if factor != 1:
        accepted = ["--accepted", tmp_path / "accepted.toml"]
        assert mirror("accept", live["findings"][0]["id"], "--from", sidecar.capture, *accepted).returncode == 0
        assert mirror_json("report", tmp_path / "replay", *accepted)["verdict"] == "pass"


def test_comparing_goes_on_after_a_reload_and_with_a_new_worker_and_the_calls_are_encrypted(tmp_path):
    old_calls, new_calls = free_addresses()
    keys = KeyPair("reader")
    with contextlib.ExitStack() as stack:
        provider = stack.enter_context(program("provider"))
        old = stack.enter_context(program("shop", f"http://{old_calls}", 1))
        new = stack.enter_context(program("shop", f"http://{new_calls}", 1))
        config = f'outbound.record = ["{provider.url}"]\ncandidate.allow_writes = ["*"]\n'
        flags = ["--primary-outbound", old_calls, "--candidate-outbound", new_calls, "--admin", "127.0.0.1:0"]
        flags += ["--encrypt-to", keys.recipient]
        sidecar = stack.enter_context(Sidecar(tmp_path, old, new, *flags, config=config))

        def pay_and_count_matches():
            sidecar.ask(order(500, is_traced=True))
            return sidecar.admin.json("/gate")["counts"]["matched"]

        eventually(pay_and_count_matches, 40)
        sidecar.worker.kill()
        eventually(lambda: len(sidecar.events("recording")) == 2)
        assert sidecar.reload(config + 'candidate.label = "next"')["event"] == "reloaded"
        eventually(pay_and_count_matches, 40)
        assert b"/v1/charges" not in sidecar.written()
    report = mirror_json("report", sidecar.capture, "--identity", keys.file_in(tmp_path))
    assert (titles(report), sum(report["calls"].values())) == ([], report["counts"]["matched"])


@pytest.mark.parametrize(("is_traced", "verdict"), [(True, "fail"), (False, "inconclusive")])
def test_a_second_charge_after_the_last_reply_bars_a_pass_in_the_gate_the_report_and_a_replay(
    tmp_path, is_traced, verdict
):
    old_calls, new_calls = free_addresses()
    with contextlib.ExitStack() as stack:
        provider = stack.enter_context(program("provider"))
        old = stack.enter_context(program("shop", f"http://{old_calls}", 1))
        new = stack.enter_context(program("shop", f"http://{new_calls}", 1, 0.6))
        config = f"""
            outbound = {{record = ["{provider.url}"], linger = "50ms", late_wait = "3s"}}
            candidate.allow_writes = ["*"]
            gate.min_compared = 1
        """
        flags = ["--primary-outbound", old_calls, "--candidate-outbound", new_calls, "--admin", "127.0.0.1:0"]
        sidecar = stack.enter_context(Sidecar(tmp_path, old, new, *flags, config=config))
        sidecar.ask(order(500, is_traced))
        eventually(lambda: sidecar.admin.gate()["verdict"] == "pass")
        sidecar.ask(order(checkout.LAST_CENTS, is_traced))
        eventually(lambda: sidecar.admin.gate()["verdict"] == verdict)
        live = sidecar.report()
        target = ["--candidate", new.url, "--candidate-outbound", new_calls, "--config", tmp_path / "mirror.toml"]
        replayed = mirror_json("replay", sidecar.capture, *target, "--order", "recorded", "--dir", tmp_path / "replay")
    for form in ("text", "markdown", "html", "junit"):
        assert "/v1/charges" in mirror("report", sidecar.capture, "--format", form).stdout
    for report in (live, replayed, mirror_json("report", tmp_path / "replay")):
        assert report["verdict"] == verdict
        assert [row["place"].rpartition("/")[2] for row in report["findings"] or report["unsettled"]] == ["charges"]
