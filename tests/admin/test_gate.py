"""Tests the gate's endpoints on a real sidecar. test_evaluator.py tests the rules that depend on time."""

import threading
import time
from datetime import UTC, datetime

import pytest

from tests.support.admin import ADMIN
from tests.support.http import reply, request
from tests.support.upstream import refusing_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

GOOD = reply({"total": 1})
BAD = reply({"total": "1"})


def send(sidecar, count, path="/orders/{}", *headers):
    statuses = sidecar.ask_all([request(f"GET {path.format(number)}", *headers) for number in range(count)])
    assert statuses == [200] * count


def answer_after(seconds):
    def answer(_received):
        time.sleep(seconds)
        return GOOD

    return answer


def flagger_statuses(sidecar, checksum=""):
    """Returns the statuses of the promotion hook and of the rollback hook."""
    return [sidecar.admin.hook(path, checksum)[0] for path in ("", "/rollback")]


def test_it_passes_only_on_enough_evidence_and_fails_on_a_change_with_no_capture(serve_with_admin):
    sidecar = serve_with_admin("capture.enabled = false", rechecks=True)
    assert (sidecar.admin.gate()["verdict"], flagger_statuses(sidecar)) == ("inconclusive", [412, 412])
    send(sidecar, 99)
    send(sidecar, 50, "/health", "User-Agent: kube-probe/1.33")
    assert sidecar.admin.gate(149)["why"] == "only 99 compared, and gate.min_compared is 100"
    send(sidecar, 1)
    assert (sidecar.admin.gate(150)["verdict"], flagger_statuses(sidecar)) == ("pass", [200, 412])
    sidecar.candidate.answer = BAD
    send(sidecar, 1, "/private-path")
    gate = sidecar.admin.gate(151)
    assert (gate["verdict"], gate["findings"], flagger_statuses(sidecar)) == ("fail", 1, [412, 200])
    assert sidecar.admin.hook()[1] == "fail: 1 changed of 101 compared\n"
    assert "private" not in str(gate)
    sidecar.stop()
    assert not sidecar.capture.exists()


def test_a_bad_query_is_answered_in_the_form_that_its_caller_reads(serve_with_admin):
    admin = serve_with_admin().admin
    for query in (
        "since=soon",
        "window=5",
        "window=25h",
        "since=99999999999999",
        "since=%ff",
        "since=0000-01-01",
        "since=9999-12-31T23:59:59-23:00",
    ):
        gate = admin.json(f"/gate?{query}")
        assert (gate["verdict"], gate["why"].split()[0]) == ("inconclusive", query.partition("=")[0])
        assert admin.status(f"/report?{query}") == 400
    for body in (b"{", b"[]", b'{"name": 1}', b" " * 70_000, b"[" * 60_000, b"\xff"):
        for path in ("", "/rollback", "/start"):
            answer = admin.ask(f"POST /gate/flagger{path}", body=body)
            assert (answer.status, answer.body.count(b"\n"), b"Flagger" in answer.body) == (412, 1, True)
    assert admin.ask("POST /gate", body=b"{").status == 200


def test_since_and_window_choose_the_evidence(serve_with_admin):
    sidecar = serve_with_admin("gate.min_compared = 5")
    sidecar.candidate.answer = BAD
    send(sidecar, 5)
    sidecar.admin.gate(5)
    sidecar.candidate.answer = GOOD
    moment = time.time()
    send(sidecar, 7)
    assert sidecar.admin.gate(12)["verdict"] == "fail"
    for since in (f"{moment:.6f}", datetime.fromtimestamp(moment, UTC).isoformat()):
        assert sidecar.admin.gate(7, f"since={since}")["why"] == "no change in 7 compared"
        assert sidecar.admin.json(f"/report?since={since}")["findings"] == []
    assert sidecar.admin.hook(metadata={"since": f"{moment:.6f}"})[0] == 200
    assert sidecar.admin.gate(0, "window=1ms")["why"] == "nothing was compared"
    assert sidecar.admin.gate(0, "since=1h")["counts"]["seen"] == 12


@pytest.mark.parametrize("announced_by", ["checksum", "start", "canary", pytest.param("label", marks=pytest.mark.long)])
def test_an_earlier_canary_counts_neither_against_the_next_nor_for_it(serve_with_admin, announced_by):
    sidecar = serve_with_admin("gate.min_compared = 5", env={"MIRROR_ADMIN_TOKEN": "word"})

    def verdict(name):
        if announced_by == "checksum":
            return sidecar.admin.hook("", name)[1].partition(":")[0]
        return sidecar.admin.gate(0, f"canary={name}" if announced_by == "canary" else "")["verdict"]

    for number, (name, answer, expected) in enumerate([("a", BAD, "fail"), ("b", GOOD, "pass"), ("c", BAD, "fail")]):
        sidecar.candidate.answer = answer
        if announced_by == "start":
            assert sidecar.admin.ask("POST /gate/flagger/start", "Authorization: Bearer word").status == 200
        elif announced_by == "label":
            sidecar.reload(f'gate.min_compared = 5\ncandidate.label = "{name}"')
        assert verdict(name) == "inconclusive"
        send(sidecar, 5)
        sidecar.admin.gate(5 * (number + 1) if announced_by in ("checksum", "canary") else 5)
        assert verdict(name) == expected


def test_a_failure_outlasts_other_callers_a_killed_judge_and_a_reload(serve_with_admin):
    sidecar = serve_with_admin("gate.min_compared = 5")
    admin = sidecar.admin
    admin.gate(0, "canary=v1")
    sidecar.candidate.answer = BAD
    send(sidecar, 5)
    assert admin.gate(5)["verdict"] == "fail"
    sidecar.candidate.answer = GOOD
    admin.gate(0, "canary=other")
    assert [admin.status(f"/gate/flagger/start{query}") for query in ("", "?canary=v1")] == [200, 200]
    assert admin.ask("POST /gate/flagger/start", "Authorization: Bearer ").status == 200
    sidecar.judge.kill()
    eventually(lambda: len(sidecar.events("judging")) == 2)
    assert sidecar.reload('gate.min_compared = 5\nredact.names = ["colour"]')["event"] == "reloaded"
    send(sidecar, 10)
    admin.gate(15)
    assert [admin.gate(0, query)["verdict"] for query in ("", "canary=v1", "canary=other")] == ["fail", "fail", "pass"]
    assert admin.json("/report?canary=v1")["findings"] == []  # they were redacted under other rules
    assert admin.status("/report?canary=unknown") == 400


@pytest.mark.parametrize("cleared_by", ["token", "rule"])
def test_a_failure_outlasts_a_restart_of_serve(serve, upstream, tmp_path, cleared_by):
    primary, candidate = upstream(GOOD), upstream(BAD)
    config = """
        admin.token = "word"
        gate = { min_compared = 5, required_routes = ["GET /orders/*"] }
        compare.ignore = ["GET /a/{id} $.b", "html:footer .c"]
        compare.rules = [{ pattern = "d+" }, { place = "$.e", tolerance = 0.1 }]
    """

    def restart():
        """Each start has another seed for its hashes."""
        return serve(primary, candidate, *ADMIN, config=config, capture=tmp_path / "capture", fresh=True)

    sidecar = restart()
    sidecar.admin.gate(0, "canary=v1")
    send(sidecar, 5)
    assert sidecar.admin.gate(5, "canary=v1")["verdict"] == "fail"
    candidate.answer = GOOD
    sidecar.stop()
    sidecar = restart()
    assert sidecar.admin.gate(0, "canary=v2")["verdict"] == "inconclusive"
    sidecar.admin.gate(0, "canary=v1")
    send(sidecar, 5)
    assert sidecar.admin.gate(5, "canary=v1")["why"] == "before serve restarted, 5 changed of 5 compared"
    if cleared_by == "token":
        assert sidecar.admin.ask("POST /gate/flagger/start?canary=v1", "Authorization: Bearer word").status == 200
    else:
        sidecar.reload(f"{config}\ncompare.max_changed = 0.5")
    assert sidecar.admin.gate(0, "canary=v1")["verdict"] != "fail"
    sidecar.stop()
    assert restart().admin.gate(0, "canary=v1")["verdict"] == "inconclusive"


def test_thresholds_and_rules_apply_to_the_evidence_that_is_there(serve_with_admin):
    sidecar = serve_with_admin("gate.min_compared = 10")
    sidecar.candidate.answer = lambda received: BAD if received.target == "/orders/3" else GOOD
    send(sidecar, 20)
    sidecar.admin.gate(20)
    [finding] = sidecar.admin.json("/report")["findings"]
    (sidecar.folder / "ok.toml").write_text(f'[[accepted]]\nid = "{finding["id"]}"\nroutes = ["*"]')
    for config, verdict in [
        ('gate.max_changed = "4%"', "fail"),
        ('gate.max_changed = "5%"', "pass"),
        ('compare.max_changed = "5%"', "pass"),
        ('compare.accepted = "ok.toml"', "pass"),
        ('compare.ignore = ["GET /carts/{id} $.total"]', "fail"),
        ('compare.ignore = ["GET /carts/{id} $.total", "GET /orders/{id} $.total"]', "pass"),
        ("", "fail"),
    ]:
        assert sidecar.reload(f"gate.min_compared = 10\n{config}")["event"] == "reloaded"
        assert sidecar.admin.gate()["verdict"] == verdict, config


def test_newly_learned_noise_applies_to_the_evidence_that_is_there(serve_with_admin):
    sidecar = serve_with_admin("gate.min_compared = 10")
    sidecar.candidate.answer = reply({"total": 2})
    send(sidecar, 10)
    assert sidecar.admin.gate(10)["verdict"] == "fail"
    file = sidecar.folder / "mirror-noise.toml"
    file.write_text('[[noise]]\nplace = "$.total"\nroutes = ["GET /orders/{id}"]')
    eventually(lambda: sidecar.admin.gate()["verdict"] == "pass")
    file.write_text('[[noise]]\nplace = "status"\nroutes = ["*"]')
    assert "never noise" in eventually(lambda: sidecar.events("not_reloaded"))[0]["reason"]


def test_a_required_route_must_be_compared(serve_with_admin):
    sidecar = serve_with_admin(
        '[gate]\nmin_compared = 5\nmin_per_route = 2\nrequired_routes = ["GET /orders/*", "/pay"]'
    )
    send(sidecar, 5)
    assert sidecar.ask(request("POST /pay", body={})).status == 200
    send(sidecar, 1, "/pay")
    assert sidecar.admin.gate(7)["why"] == "too little was compared on the required /pay"
    send(sidecar, 1, "/pay")
    assert sidecar.admin.gate(8)["verdict"] == "pass"


@pytest.mark.slow
def test_a_slow_route_fails_only_where_there_is_a_limit(serve_with_admin):
    sidecar = serve_with_admin("gate.min_compared = 20")
    sidecar.candidate.answer = answer_after(0.4)
    for number in range(25):
        send(sidecar, 1, f"/orders/{number}")
        time.sleep(0.05)
    assert sidecar.admin.gate(25)["verdict"] == "pass"
    sidecar.reload("[gate]\nmin_compared = 20\nmax_latency_ratio = 2")
    assert sidecar.admin.gate()["why"].startswith("the candidate takes over 2 times as long on 1 route: GET /")
    sidecar.reload('[gate]\nmin_compared = 20\nmax_latency_ratio = 2\nlatency_margin = "30s"')
    assert sidecar.admin.gate()["verdict"] == "pass"


def test_evidence_that_is_mostly_lost_or_still_waiting_does_not_pass(serve_with_admin):
    sidecar = serve_with_admin('gate.min_compared = 5\nproxy.copy_limit = "1KB"')
    send(sidecar, 5)
    assert sidecar.admin.gate(5)["verdict"] == "pass"
    sidecar.worker.suspend()
    send(sidecar, 20)
    eventually(lambda: sidecar.admin.gate()["why"].startswith("20 are still waiting"))
    sidecar.worker.kill()
    assert sidecar.admin.gate(25)["why"] == "too much of the evidence was lost: 20 lost, 5 compared"


def test_quick_replies_do_not_pass_a_candidate_that_hangs_on_another_route(serve_with_admin):
    sidecar = serve_with_admin('gate.min_compared = 5\ncandidate.timeout = "10m"')
    proceed = threading.Event()

    def hang_on_one_route(received):
        if received.target == "/slow":
            proceed.wait(100)
        return GOOD

    sidecar.candidate.answer = hang_on_one_route
    send(sidecar, 1, "/slow")
    send(sidecar, 10)
    try:
        # On a busy machine, the worker may have stalled while it waited for that answer.
        whys = ("the candidate is late with 1 answer", "the worker has stalled, with 1 still waiting to be compared")
        eventually(lambda: sidecar.admin.gate(10)["why"] in whys, 60)
    finally:
        proceed.set()
    eventually(lambda: sidecar.admin.gate(11)["verdict"] == "pass")


def test_a_stopped_or_killed_evaluator_delays_no_probe_and_passes_nothing(serve_with_admin):
    sidecar = serve_with_admin("gate.min_compared = 5")
    send(sidecar, 5)
    assert sidecar.admin.gate(5)["verdict"] == "pass"
    sidecar.judge.suspend()
    with sidecar.admin.connect() as waiting:
        waiting.send(request("GET /gate"))
        send(sidecar, 5)
        assert [sidecar.admin.status(path) for path in ("/healthz", "/readyz")] == [200, 200]
        sidecar.judge.kill()
        assert b'"verdict":"inconclusive"' in waiting.reply().body
    eventually(lambda: len(sidecar.events("judging")) == 2)
    send(sidecar, 5)
    assert sidecar.admin.gate(15)["verdict"] == "pass"


def test_production_s_own_server_errors_are_no_evidence(serve_with_admin):
    sidecar = serve_with_admin("gate.min_compared = 5", reply(status=503))
    sidecar.ask_all([request()] * 8)
    assert sidecar.admin.gate(8)["why"] == "production had a server error on 8 of the 8 compared"


def test_failures_from_before_a_canary_came_up_do_not_roll_it_back(serve, upstream):
    with refusing_port() as port:
        sidecar = serve(upstream(GOOD), f"http://127.0.0.1:{port}", *ADMIN, config="gate.min_compared = 5")
        send(sidecar, 3)
        assert sidecar.admin.gate(3)["verdict"] == "fail"
        upstream(GOOD, address=("127.0.0.1", port))
    send(sidecar, 10)
    sidecar.admin.gate(13)
    assert sidecar.admin.hook("/rollback", "first")[0] == 412


@pytest.mark.slow
def test_a_queue_that_the_candidate_s_slowness_makes_does_not_excuse_it(serve_with_admin):
    config = "candidate.concurrency = 4\n[gate]\nmin_compared = 20\nmax_latency_ratio = 1.5"
    sidecar = serve_with_admin(config, answer_after(0.1))
    sidecar.candidate.answer = answer_after(0.6)
    send(sidecar, 60)
    assert sidecar.admin.gate(60)["slow_routes"] == 1
