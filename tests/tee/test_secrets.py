"""A planted value is in no file and no log line."""

import base64
import gzip
import json
import resource
import secrets

import pytest

from tests.support.http import chunked, reply, request
from tests.support.sidecar import counts, mirror
from tests.support.waiting import eventually

CARD = "4" + "1" * 15
SABOTAGE = """
import {module} as module
real = module.{owner}.{name}
def sabotaged(*args, **kwargs):
    if "/boom" in (quoted := repr([getattr(arg, "target", arg) for arg in args])):
        raise ValueError(quoted)
    return real(*args, **kwargs)
module.{owner}.{name} = sabotaged
"""


def test_planted_values_are_written_nowhere(serve, upstream, tmp_path):
    planted = []

    def plant(suffix=""):
        planted.append("z" + secrets.token_hex(10))
        return planted[-1] + suffix

    def answer(seen):
        if seen.target == "/binary":
            return reply(b"\0\xff" + plant().encode())
        user = {"email": plant("@mail.test"), "card": CARD, plant("@key.test"): {"api_key": plant()}}
        body = {"user": user, "token": plant(), "heard": f"bad key {seen.get('x-api-key')}"}
        headers = ("Content-Encoding: gzip", f"Set-Cookie: sid={plant()}; Path=/", f"Location: /cb?token={plant()}")
        return reply(gzip.compress(json.dumps(body).encode()), *headers)

    candidate = upstream(lambda seen: answer(seen).replace(b"\r\n", b"\r\nX-New: 1\r\n", 1))
    sidecar = serve(upstream(answer), candidate, "--allow-writes", "*", "--baseline", upstream(answer).url)
    basic = base64.b64encode(f"{plant()}:{plant()}".encode()).decode()
    form = "Content-Type: application/x-www-form-urlencoded"
    sidecar.ask_all(
        [
            request(f"GET /users/{plant('%40mail.test')}?access_token={plant()}", f"Authorization: Bearer {plant()}"),
            request("GET /binary", f"Authorization: Basic {basic}", f"Cookie: a={plant()}; b={plant()}"),
            request("POST /form", form, f"X-Api-Key: {plant()}", body=f"pass%77ord={plant()}&n={CARD}".encode()),
            request("POST /json", body={"nested": json.dumps({"client_secret": plant()}), "number": int(CARD)}),
            request("POST /chunks", "Transfer-Encoding: chunked")
            + chunked(trailers=f"X-Token: {plant()}\r\n".encode()),
        ]
    )
    assert sidecar.ask(f"GET /?token={plant()} HTTP/1.1\r\nBad {plant()}\r\n\r\n".encode()).status == 400
    assert counts(sidecar.report()) == {"changed": 5, "skipped.refused": 1}
    replay = mirror("replay", sidecar.capture, "--candidate", candidate.url, "--allow-writes", "*", "--dir", tmp_path)
    assert replay.returncode == 1
    written = sidecar.written().decode() + replay.stdout + replay.stderr
    written += "".join(path.read_text() for path in tmp_path.iterdir())
    assert [value for value in [*planted, basic, CARD] if value in written] == []


@pytest.mark.parametrize(
    ("module", "owner", "name"),
    [
        ("redact.engine.redactor", "Redactor", "exchange"),
        pytest.param("mirror.pipeline.http1", "Http1Transport", "encode", marks=pytest.mark.long),
        pytest.param("mirror.pipeline.http1", "Http1Transport", "send", marks=pytest.mark.long),
        ("mirror.proxy.tee", "Tee", "offer"),
    ],
)
@pytest.mark.long
def test_an_internal_error_is_logged_without_its_message(serve, upstream, tmp_path, module, owner, name):
    (tmp_path / "sitecustomize.py").write_text(SABOTAGE.format(module=module, owner=owner, name=name))
    secret = secrets.token_hex(10)
    sidecar = serve(upstream(), upstream(), env={"PYTHONPATH": str(tmp_path)})
    sidecar.expects_errors = True
    assert sidecar.ask_all([request(f"GET /boom?token={secret}"), request()]) == [200, 200]
    assert eventually(lambda: sidecar.events("internal_error"))[0]["error"] == "ValueError"
    assert counts(sidecar.report()) == {"matched": 1, "dropped.internal_error": 1}
    assert secret.encode() not in sidecar.written()


def test_no_process_can_dump_core(serve, upstream):
    sidecar = serve(upstream())
    for process in (sidecar.serving, sidecar.worker, sidecar.worker.parent()):
        assert process.rlimit(resource.RLIMIT_CORE) == (0, 0)
