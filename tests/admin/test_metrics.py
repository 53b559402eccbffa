import random
import string

from tests.support.http import reply, request
from tests.support.waiting import eventually


def test_every_request_ends_in_one_counter_over_all_processes_and_restarts(judged):
    sidecar = judged(
        'proxy.processes = 2\ncapture.exclude = ["/ping"]\ncapture.sample = 0', reply({"email": "a@b.test"})
    )
    admin = sidecar.admin
    assert admin.metric("exchanges_total", outcome="dropped", reason="overload") == 0
    sidecar.candidate.answer = lambda seen: (
        {"/other": reply({}), "/broken": b"?\r\n\r\n"}.get(seen.target) or reply({"email": "a@b.test"})
    )
    for line in ["GET /"] * 20 + ["GET /other", "GET /broken", "GET /ping", "DELETE /", "GET / /"]:
        sidecar.ask(request(line))
    eventually(lambda: admin.metric("exchanges_total") == 25 and admin.metric("records_total", fate="written") == 3)
    sidecar.worker.suspend()
    sidecar.ask_all([request()] * 3)
    eventually(lambda: admin.metric("open_exchanges") == 3)
    sidecar.worker.kill()
    eventually(lambda: admin.metric("exchanges_total") == 28)
    ended = {
        tuple(each.labels.values()): each.value
        for each in admin.samples()
        if each.name == "mirror_exchanges_total" and each.value
    }
    assert ended == {
        ("equal", ""): 20,
        ("differed", ""): 1,
        ("failed", "bad_reply"): 1,
        ("skipped", "excluded"): 1,
        ("skipped", "write"): 1,
        ("skipped", "refused"): 1,
        ("dropped", "worker_lost"): 3,
    }
    assert admin.metric("requests_total") == admin.gate(28)["counts"]["seen"] == admin.metric("window_exchanges") == 28
    assert (admin.metric("primary_duration_seconds_count"), admin.metric("candidate_duration_seconds_count")) == (
        27,
        22,
    )
    assert admin.metric("redactions_total", kind="email") >= 23
    assert admin.metric("capture_bytes_total") == sum(path.stat().st_size for path in sidecar.capture.glob("*.jsonl"))
    assert (admin.metric("gate_verdict", verdict="fail"), admin.metric("serving_processes")) == (1, 2)


def test_route_labels_are_bounded_and_hold_no_one_off_path(judged):
    sidecar = judged(
        'admin.max_routes = 3\ncompare.routes = ["/declared/{slug}"]',
        lambda seen: reply(status=404 if ".env" in seen.target else 200),
    )
    draw = random.Random(1)
    words = ["".join(draw.choices(string.ascii_lowercase, k=8)) for _ in range(60)]

    def labelled():
        samples = (each for each in sidecar.admin.samples() if each.name == "mirror_route_exchanges_total")
        return {each.labels["route"]: each.value for each in samples}

    paths = ["/declared/x", "/once", *["/.env"] * 12, *(f"/orders/{n}" for n in range(12))]
    sidecar.ask_all([request(f"GET {path}") for path in paths + [f"/pages/{word}" for word in words]])
    eventually(lambda: labelled() == {"GET /declared/{slug}": 1, "GET /orders/{id}": 12, "GET /pages/{name}": 60})
    sidecar.ask_all([request(f"GET /{word}") for word in words[:10]] * 10)
    eventually(lambda: sidecar.admin.metric("exchanges_total") == 186 and len(labelled()) > 3)
    assert len(labelled()) == 4
    sidecar.reload("admin.max_routes = 0")
    assert not labelled()
