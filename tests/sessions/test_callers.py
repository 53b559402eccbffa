"""Test credentials that are chosen by a claim, a header, a user's name or a route."""

import base64
import json
import tomllib

import pytest

from mirror.capture.requests import restore_request
from mirror.config.conditions import parse_condition
from mirror.config.supplied import parse_headers
from mirror.sessions.callers import CallerMatcher
from mirror.sessions.dependencies import DependencyTracker
from redact import Request
from tests.support.board import Recorder, jwt
from tests.support.http import reply, request
from tests.support.pipeline import REDACTOR, settings_with
from tests.support.records import answer, captured, response, write_capture
from tests.support.sidecar import mirror, mirror_json


def bearer(**claims):
    return Request("GET", "/orders", [("Authorization", f"Bearer {jwt(**claims)}")])


def with_header(name, value):
    return Request("GET", "/orders", [(name, value)])


def basic(user):
    return with_header("Authorization", "Basic " + base64.b64encode(f"{user}:hunter22".encode()).decode())


def login(user):
    body = json.dumps({"username": user, "password": "hunter22"}).encode()
    return Request("POST", "/login", [("Content-Type", "application/json")], body)


def meets(when, sent, is_stored, status=200):
    condition = parse_condition(tomllib.loads(when))
    if is_stored:
        sent = restore_request(captured(sent, {}).record.request)
    source = answer(response({}, status=status))
    step = DependencyTracker(settings_with().sessions).add_exchange("r_1", sent, source, sent.method == "POST", True)
    return CallerMatcher([condition], REDACTOR if is_stored else None).meets(step, condition)


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(
    ("when", "chosen", "other"),
    [
        ('claim.role = "admin"', bearer(role="admin"), bearer(role="administrator")),
        ('claim.scope = "write"', bearer(scope="read write"), bearer(scope="read")),
        ('claim.realm.roles = "ops"', bearer(realm={"roles": ["a", "ops"]}), bearer(roles=["ops"])),
        ('claim.groups = "Billing Team"', bearer(groups=["Billing Team"]), bearer(groups=["Sales Team"])),
        ('claim.sub = ["alice", "carol"]', bearer(sub="carol"), bearer(sub="bob")),
        ('claim.email = "ann@corp.test"', bearer(email="ann@corp.test"), bearer(email="bob@corp.test")),
        ("claim.uid = 42", bearer(uid="42"), bearer(uid=59)),
        ("claim.is_admin = true", bearer(is_admin=True), bearer(is_admin=False)),
        ('claim.tenant = "acme"', with_header("Cookie", f"a=b; sid={jwt(tenant='acme')}"), bearer(tenant="other")),
        ('header.X-Forwarded-User = "alice"', with_header("x-forwarded-user", "alice"), with_header("X-User", "alice")),
        ('header.X-Role = "admin"', with_header("X-Role", "staff, admin"), with_header("X-Role", "staff")),
        ('user = "alice"', basic("alice"), basic("bob")),
        ('user = "alice"', login("alice"), login("bob")),
        ('user = "ann@corp.test"', login("ann@corp.test"), login("bob@corp.test")),
        ('route = "/admin/*"', Request("GET", "/admin/users"), Request("GET", "/users")),
        ('route = "/orders"\nclaim.role = "admin"', bearer(role="admin"), bearer(role="user")),
    ],
)
def test_a_condition_picks_the_same_requests_live_and_in_a_record(when, chosen, other, is_stored):
    assert meets(when, chosen, is_stored)
    assert not meets(when, other, is_stored)


def test_a_route_gives_no_right_that_production_denied():
    assert not meets('route = "/orders"', bearer(role="user"), is_stored=False, status=403)
    assert meets('claim.role = "user"', bearer(role="user"), is_stored=False, status=403)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (["a", {"text": "b", "when": {"user": "ann"}}], "only the last value"),
        ([{"text": "b", "when": {"role": "admin"}}], "write `when` like"),
        ([{"text": "b", "when": {"claim": {"role": 1.5}}}], "a value in `when`"),
    ],
)
def test_a_bad_list_is_refused(value, message):
    with pytest.raises(ValueError, match=message):
        parse_headers({"Authorization": value})


CHOICES = '[{ when.claim.sub = "root", text = "Bearer admin-token" }, "Bearer customer-token"]'
CONFIG = f"candidate.headers.Authorization = {CHOICES}\nbaseline.headers.Authorization = {CHOICES}\n"


def site(users):
    def answer_request(received):
        if not received.target.startswith("/admin"):
            return reply({"ok": True})
        is_admin = received.get("authorization") == "Bearer admin-token"
        return reply({"users": users}) if is_admin else reply({"ok": False}, status=403)

    return answer_request


@pytest.mark.long
def test_a_replay_finds_a_fault_on_a_route_that_only_the_admin_may_use(tmp_path, upstream):
    recorder = Recorder(lambda sent: response({"users": 3} if "admin" in sent.target else {"ok": True}))
    recorder.send("GET /orders/1", jwt(sub="ann"))
    recorder.send("GET /orders/2")
    recorder.send("GET /admin/users", jwt(sub="root"))
    (tmp_path / "mirror.toml").write_text(CONFIG)
    candidate = upstream(site(4))
    targets = ("--candidate", candidate.url, "--baseline", upstream(site(3)).url, "--config", tmp_path / "mirror.toml")
    report = mirror_json("replay", *write_capture(tmp_path, recorder.records), *targets)
    assert [finding["place"] for finding in report["findings"]] == ["$.users"]
    assert {sent.target: sent.get("authorization") for sent in candidate.requests} == {
        "/orders/1": "Bearer customer-token",
        "/orders/2": None,
        "/admin/users": "Bearer admin-token",
    }
    baseline = upstream(site(3))
    (tmp_path / "empty.info").touch()
    index = ("--baseline", baseline.url, "--lcov", "empty.info", "--key-file", "key", "--out", "index.gz")
    mirror("index", "capture", "--config", "mirror.toml", *index, cwd=tmp_path)
    assert "Bearer admin-token" in [sent.get("authorization") for sent in baseline.requests]
    without_key = mirror("replay", tmp_path / "capture", *targets)
    assert (without_key.returncode, "pass its --key-file" in without_key.stderr) == (3, True)


@pytest.mark.long
def test_live_copies_get_the_credential_of_their_user(serve, upstream):
    candidate = upstream(reply({"ok": True}))
    sidecar = serve(upstream(reply({"ok": True})), candidate, config=f"candidate.headers.Authorization = {CHOICES}")
    sidecar.ask_all(request(f"GET /{name}", f"Authorization: Bearer {jwt(sub=name)}") for name in ("ann", "root"))
    sidecar.stop()
    sent = {received.target: received.get("authorization") for received in candidate.requests}
    assert sent == {"/ann": "Bearer customer-token", "/root": "Bearer admin-token"}
