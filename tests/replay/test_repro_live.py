"""`mirror repro` on what `serve` captured: encrypted, with protobuf bodies, and with outbound calls."""

import contextlib
import shlex

import pytest

from mirror.demo.tour import free_addresses
from tests.outbound.test_shop import order, program
from tests.support import protobuf
from tests.support.age import KeyPair
from tests.support.http import reply, request
from tests.support.protobuf import new
from tests.support.sidecar import Sidecar, mirror, mirror_json, repro_command

pytestmark = pytest.mark.long


def exit_code(report, *flags):
    """Runs the command of the report's finding, with further flags."""
    result = mirror(*shlex.split(repro_command(report))[1:], *flags)
    assert result.stdout, result.stderr
    return result.returncode


def test_an_encrypted_capture_is_read_and_nothing_personal_is_printed(serve, upstream, tmp_path):
    def server(total):
        return upstream(reply({"email": "odile@mail.test", "total": total}))

    keys = KeyPair("reader")
    sidecar = serve(server(5), server(6), "--encrypt-to", keys.recipient)
    sidecar.ask(request("GET /orders/7"))
    sidecar.stop()
    report = mirror_json("report", sidecar.capture, "--identity", keys.file_in(tmp_path))
    result = mirror(*shlex.split(repro_command(report))[1:])
    assert (result.returncode, '"total": 6' in result.stdout, "odile" in result.stdout) == (1, True, False)
    assert exit_code(report, "--candidate", server(5).url) == 0


def test_a_saved_protobuf_call_brings_its_schema(serve, upstream, tmp_path):
    def server(price):
        return upstream(reply(new(price=price).SerializeToString(), "Content-Type: application/protobuf"))

    schema = tmp_path / "kinds.binpb"
    schema.write_bytes(protobuf.descriptor_set())
    candidate = server(6)
    sidecar = serve(server(5), candidate, "--proto", schema)
    body = new(quantity=2).SerializeToString()
    sidecar.ask(request(f"POST /twirp{protobuf.ECHO}", "Content-Type: application/protobuf", body=body))
    report = sidecar.report()
    [finding] = report["findings"]
    assert exit_code(report, "--save", tmp_path / "saved") == 1
    command = ("repro", finding["id"], "--from", tmp_path / "saved", "--candidate")
    assert [mirror(*command, target.url).returncode for target in (candidate, server(5))] == [1, 0]


def test_a_finding_in_an_outbound_call_needs_the_calls_to_be_answered(tmp_path):
    old_calls, new_calls = free_addresses()
    with contextlib.ExitStack() as stack:
        provider = stack.enter_context(program("provider"))
        old = stack.enter_context(program("shop", f"http://{old_calls}", 1))
        faulty, fixed = (stack.enter_context(program("shop", f"http://{new_calls}", factor)) for factor in (100, 1))
        config = f'outbound = {{record = ["{provider.url}"], linger = "50ms", late_wait = "100ms"}}'
        flags = ["--primary-outbound", old_calls, "--candidate-outbound", new_calls, "--allow-writes", "*"]
        sidecar = stack.enter_context(Sidecar(tmp_path, old, faulty, *flags, config=config))
        sidecar.ask(order(500, is_traced=True))
        report = sidecar.report()
        [finding] = report["findings"]
        assert [exit_code(report, "--candidate", target.url) for target in (faulty, fixed)] == [1, 0]
        result = mirror("repro", finding["id"], "--from", sidecar.capture, "--candidate", fixed.url)
        assert (result.returncode, "--candidate-outbound" in result.stdout) == (3, True)
        provider.kill()
        assert len(provider.stdout.readlines()) == 1
