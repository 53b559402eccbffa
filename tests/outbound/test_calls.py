"""Outbound calls through the real joiner, pipeline, seal and report, with services on the fake clock."""

import asyncio
import itertools
import json
import random
import uuid
from importlib.resources import files

import jsonschema
import pytest

from mirror.config.checks import check_targets
from mirror.errors import UsageError
from mirror.process.messages import CallBatch, CallStart, Copy, MessageCopy
from mirror.worker.calls import CallJoiner
from tests.support.calls import CallingRun, replay_calls
from tests.support.fakes import FakeClock
from tests.support.pipeline import settings_with
from tests.support.sidecar import counts, mirror, mirror_json

CARD = "4242" * 4
EMAIL = "odile.faure@mail.test"
CHARGES = "call POST pay.test:443/v1/charges"


def token():
    return f"{random.getrandbits(96):024x}"


def provider(line, body):
    if line.startswith("GET /rates"):
        return {"rate": 2}
    if line == "POST /oauth/token":
        return {"access_token": token()}
    return {"id": f"ch_{token()}", "status": "paid", "echo": body}


def orders(count=4):
    return [("POST /checkout", {"cents": 1200 + n, "card": CARD, "email": EMAIL}) for n in range(count)]


def shop(factor=1, times=1, **changes):
    async def checkout(context):
        charge = None
        for _ in range(times):
            body = {
                "amount": context.body["cents"] * factor,
                "card": context.body["card"],
                "receipt_email": context.body["email"],
                "nonce": token(),
                "sent_at": int(context.now()),
            }
            headers = {"Idempotency_Key": str(uuid.uuid4()), "X_Signature": token(), "Authorization": token()}
            reply = await context.call(f"POST /v1/charges?{token()}", body | changes, **headers)
            charge = charge or reply.json.get("id")
        return {"paid": True, "charge": charge} if times else {"paid": True}

    return checkout


def findings(report):
    return sorted(
        f"{found['kind']} {found['place']} {found.get('transition', '')}".strip() for found in report["findings"]
    )


def mirrored(production, candidate, requests=None, interval=1.0, **options):
    run = CallingRun(production, candidate, options.pop("provider", provider), **options)
    return run, run.mirror(requests or orders(), interval)


@pytest.mark.parametrize("propagates", [True, False])
def test_the_same_version_passes_despite_keys_signatures_nonces_and_times(tmp_path, propagates):
    run, report = mirrored(shop(), shop(), propagates=propagates)
    assert (report["verdict"], counts(report)) == ("pass", {"matched": 4})
    assert report["calls"] == {"POST pay.test:443/v1/charges": 4}
    replayed = replay_calls(tmp_path, run.sealed, shop(), propagates=propagates)
    assert (replayed["verdict"], counts(replayed)) == ("pass", {"matched": 4})


def test_an_overcharge_gets_the_recorded_reply_and_is_one_finding_live_and_in_a_replay(tmp_path):
    run, live = mirrored(shop(), shop(100))
    replayed = replay_calls(tmp_path, run.sealed, shop(100))
    for report in (live, replayed, replay_calls(tmp_path, run.sealed, shop(100), shop())):
        assert (report["verdict"], findings(report)) == ("fail", [f"value {CHARGES} $.amount"])
        example = report["findings"][0]["examples"][0]
        assert example["actual"] == 100 * example["expected"]


def test_a_value_that_is_sensitive_anywhere_is_stored_nowhere():
    def leaking_provider(line, body):
        return {"id": f"ch_{token()}", "holder": {"name": "Wilhelmina Quarrendon"}, "code": body["card"]}

    async def production(context):
        await shop()(context)
        return {"state": "Quarrendon"}

    async def candidate(context):
        await shop(mode=context.body["card"], **{context.body["email"]: 1})(context)
        await context.call(f"POST /users/{context.body['email']}?type={CARD}", {"kind": context.body["email"]})
        return {"state": "Quarrendon"}

    run, report = mirrored(production, candidate, provider=leaking_provider)
    assert report["verdict"] == "fail"
    written = b"".join(sealed.line for sealed in run.sealed).decode() + json.dumps(report)
    assert [secret for secret in (CARD, "odile", "Quarrendon", "mirror-request") if secret in written] == []


@pytest.mark.parametrize(("times", "expected"), [(0, f"removed {CHARGES}"), (2, f"added {CHARGES}")])
def test_a_missing_or_a_second_charge_is_a_finding(times, expected):
    async def production(context):
        await shop()(context)
        return {"paid": True}

    async def candidate(context):
        await shop(times=times)(context)
        return {"paid": True}

    _, report = mirrored(production, candidate)
    assert (report["verdict"], [found.removesuffix(" doubled") for found in findings(report)]) == ("fail", [expected])


def retrying(new_key):
    async def checkout(context):
        key = token()
        for _ in range(3):
            reply = await context.call("POST /v1/charges", {"amount": 5}, Idempotency_Key=token() if new_key else key)
            if reply.status == 200:
                break
        return {}

    return checkout


def test_attempts_under_one_key_are_one_call_and_a_retry_under_a_new_key_is_a_second_charge():
    def flaky():
        statuses = itertools.cycle([500, 200])
        return lambda *_: next(statuses)

    assert counts(mirrored(retrying(False), retrying(False), provider=flaky())[1]) == {"matched": 4}
    _, report = mirrored(retrying(False), retrying(True), provider=flaky())
    assert findings(report) == [f"added {CHARGES} doubled"]


def test_retries_of_a_call_without_a_recording_are_one_difference():
    async def silent(_context):
        return {}

    run, _ = mirrored(silent, retrying(False))
    assert [len(record.comparison.differences) for record in run.records] == [1] * 4


@pytest.mark.long
def test_calls_in_another_order_get_their_own_replies(tmp_path):
    def splitting(order):
        async def checkout(context):
            replies = {n: await context.call("POST /v1/charges", {"amount": n, "nonce": token()}) for n in order}
            return {"amounts": [replies[n].json["echo"]["amount"] for n in (1, 2, 3)]}

        return checkout

    run, report = mirrored(splitting((1, 2, 3)), splitting((3, 1, 2)))
    assert counts(report) == counts(replay_calls(tmp_path, run.sealed, splitting((2, 3, 1)))) == {"matched": 4}


@pytest.mark.long
def test_a_form_a_query_a_path_and_a_header_have_places_of_their_own(tmp_path):
    def calling(number):
        async def checkout(context):
            form = f"amount={number}&card[number]={context.body['card']}&metadata[mode]=live"
            await context.call(f"POST /v1/accounts/{number}/charges?retries={number}", form, Api_Version=f"{number}")
            return {}

        return checkout

    run, live = mirrored(calling(1), calling(2))
    places = ["form.amount", "header.api-version", "path[2]", "query.retries"]
    expected = [f"value call POST pay.test:443/v1/accounts/{{id}}/charges {place}" for place in places]
    assert findings(live) == findings(replay_calls(tmp_path, run.sealed, calling(2))) == expected
    assert counts(replay_calls(tmp_path, run.sealed, calling(1))) == {"matched": 4}


def test_a_dropped_idempotency_key_is_a_finding():
    async def without_key(context):
        await context.call("POST /v1/charges", {"amount": 5})
        return {}

    assert findings(mirrored(retrying(False), without_key)[1]) == [f"removed {CHARGES} header.idempotency-key"]


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ({"compare__ignore": [f"{CHARGES} $.amount"]}, "pass"),
        ({"compare__ignore": [f"POST /checkout {CHARGES} body"]}, "pass"),
        ({"compare__ignore": ["call pay.test:443/v1/*"]}, "pass"),
        ({"compare__rules": [{"place": f"{CHARGES} $.amount", "tolerance": "100%"}]}, "pass"),
        ({"compare__rules": [{"place": f"{CHARGES} $.amount", "tolerance": 1}]}, "fail"),
        ({"compare__ignore": ["$.amount", "body", "call GET pay.test:443", f"GET /other {CHARGES}"]}, "fail"),
    ],
)
def test_a_findings_place_can_be_pasted_into_a_rule_and_a_replys_place_hides_no_call(values, verdict):
    assert mirrored(shop(), shop(2), orders(1), **values)[1]["verdict"] == verdict


@pytest.mark.long
def test_a_baseline_shows_which_fields_of_a_call_are_noise():
    def counting(factor):
        async def checkout(context):
            sequence = context.state.setdefault("sequence", itertools.count(100 * len(context.state["name"])))
            await context.call("POST /v1/charges", {"amount": 5 * factor, "sequence": next(sequence)})
            return {}

        return checkout

    _, report = mirrored(counting(1), counting(3), orders(8), baseline=counting(1))
    assert findings(report) == [f"value {CHARGES} $.amount"]
    assert [row["place"] for row in report["noise"]] == [f"{CHARGES} $.sequence"]


@pytest.mark.long
def test_a_targets_own_id_is_no_difference_and_comes_back_in_the_reply(tmp_path):
    async def checkout(context):
        order = str(uuid.uuid4())
        reply = await context.call("POST /v1/charges", {"order_id": order, "amount": 5})
        await context.call(f"POST /v1/charges/{reply.json['id']}/capture", {"order_id": order})
        return {"id": order, "is_ours": reply.json["echo"]["order_id"] == order}

    run, report = mirrored(checkout, checkout)
    assert counts(report) == counts(replay_calls(tmp_path, run.sealed, checkout)) == {"matched": 4}


def test_a_random_id_is_no_noise_if_the_service_issued_it():
    def capturing(is_right):
        async def checkout(context):
            reply = await context.call("POST /v1/charges", {"amount": 5})
            await context.call("POST /v1/captures", {"charge": reply.json["id"] if is_right else f"ch_{token()}"})
            return {}

        return checkout

    assert findings(mirrored(capturing(True), capturing(False))[1]) == [
        "value call POST pay.test:443/v1/captures $.charge"
    ]


def mailing(template):
    async def checkout(context):
        await context.call("POST /v1/charges", {"amount": context.body["cents"]})
        if template:
            context.later(0.05, "POST /mail", {"template": template, "amount": context.body["cents"]})
        return {}

    return checkout


@pytest.mark.parametrize("propagates", [True, False])
def test_a_call_just_after_the_reply_is_compared(propagates):
    def run(old, new):
        return mirrored(mailing(old), mailing(new), propagates=propagates)[1]

    assert counts(run(1, 1)) == {"matched": 4}
    assert findings(run(1, 2)) == ["value call POST pay.test:443/mail $.template"]
    assert findings(run(None, 1)) == ["added call POST pay.test:443/mail"]


@pytest.mark.parametrize("interval", [0.03, 0.045, 0.06, 0.07])
@pytest.mark.long
def test_a_late_call_that_falls_into_the_next_request_is_no_finding(interval):
    _, report = mirrored(mailing(1), mailing(1), orders(8), interval, propagates=False)
    assert findings(report) == []
    assert counts(report).keys() <= {"matched", "skipped.ambiguous_calls"}


def test_concurrent_requests_are_told_apart_by_baggage_and_are_never_a_match_without_it(tmp_path):
    assert counts(mirrored(shop(), shop(), orders(8), 0.001)[1]) == {"matched": 8}
    assert counts(mirrored(shop(), shop(100), orders(8), 0.001)[1]) == {"changed": 8}
    run, report = mirrored(shop(), shop(100), orders(8), 0.0001, propagates=False)
    assert (report["verdict"], counts(report)) == ("inconclusive", {"skipped.ambiguous_calls": 8})
    assert run.candidate.requests == []
    assert counts(replay_calls(tmp_path, run.sealed, shop(100))) == {"skipped.ambiguous_calls": 8}


@pytest.mark.long
def test_an_added_call_that_no_request_can_be_credited_with_prevents_a_pass(tmp_path):
    async def quiet(_context):
        return {}

    async def tracking(context):
        await asyncio.sleep(0.01)
        await context.call("POST /events", {})
        return {}

    run, _ = mirrored(quiet, quiet, [f"GET /items/{n}" for n in range(12)])
    report = replay_calls(tmp_path, run.sealed, tracking, propagates=False)
    assert (findings(report), "matched" in counts(report)) == (["added call POST pay.test:443/events"], False)
    report = replay_calls(tmp_path, run.sealed[:4], tracking, propagates=False)
    assert (report["verdict"], "matched" in counts(report)) == ("inconclusive", False)


def caching(every):
    """Fetches a token and a rate for every so many requests."""

    async def checkout(context):
        if next(context.state.setdefault("requests", itertools.count())) % every == 0:
            form = f"grant_type=client_credentials&client_secret={context.state['name']}"
            context.state["token"] = (await context.call("POST /oauth/token", form)).json["access_token"]
            context.state["rate"] = (await context.call("GET /rates/eur")).json["rate"]
        await context.call("POST /v1/charges", {"amount": context.state["rate"]}, Authorization=context.state["token"])
        return {}

    return checkout


def test_a_warm_and_a_cold_cache_make_no_difference(tmp_path):
    own = {"outbound__own_credentials": "pay.test:443"}
    run, report = mirrored(caching(3), caching(2), orders(6), **own)
    assert counts(report) == {"matched": 6}
    assert counts(replay_calls(tmp_path, run.sealed[1:], caching(99), **own)) == {"matched": 5}


@pytest.mark.long
def test_a_read_that_the_candidate_never_makes_is_a_finding_once_no_cache_can_explain_it():
    def checking(checks):
        async def checkout(context):
            if checks:
                await context.call(f"GET /rates/{context.body['cents']}")
            return {}

        return checkout

    assert mirrored(checking(True), checking(False), orders(1))[1]["verdict"] == "inconclusive"
    assert findings(mirrored(checking(True), checking(False))[1]) == ["removed call GET pay.test:443/rates/{id}"]
    assert findings(mirrored(checking(False), checking(True))[1]) == ["added call GET pay.test:443/rates/{id}"]


def test_an_exchange_whose_calls_were_lost_is_not_sent():
    run = CallingRun(shop(), shop(), provider)
    run.joiner.note_loss(run.clock.monotonic() + 1.5)
    assert counts(run.mirror(orders())) == {"matched": 2, "skipped.calls_not_recorded": 2}
    assert len(run.candidate.requests) == 2


def test_a_record_from_before_calls_were_recorded_is_no_match_if_the_target_makes_one(tmp_path):
    run, _ = mirrored(shop(), shop())
    old = [json.loads(sealed.line) for sealed in run.sealed]
    lines = [json.dumps({name: record[name] for name in record.keys() - {"outbound"}}) for record in old]
    records = [type("Sealed", (), {"line": line.encode() + b"\n"}) for line in lines]
    assert counts(replay_calls(tmp_path, records, shop())) == {"skipped.calls_not_recorded": 4}


@pytest.mark.long
def test_a_replay_takes_a_real_value_from_the_targets_own_data_for_its_pseudonym(tmp_path):
    run, _ = mirrored(shop(receipt_email="ann@mail.test"), shop(receipt_email="ann@mail.test"))
    assert counts(replay_calls(tmp_path, run.sealed, shop(receipt_email="ann@mail.test"))) == {"matched": 4}
    report = replay_calls(tmp_path, run.sealed, shop(receipt_email="bob@mail.test"))
    assert findings(report) == [f"value {CHARGES} $.receipt_email"]
    assert "bob@" not in json.dumps(report)


def test_a_candidate_that_may_get_only_redacted_requests_gets_only_redacted_replies():
    seen = []

    async def candidate(context):
        seen.append((await context.call("POST /v1/charges", {"email": context.body["email"]})).json)
        return {}

    _, report = mirrored(candidate, candidate, orders(1), candidate__redact_requests=True)
    assert [EMAIL in json.dumps(reply) for reply in seen] == [True, False]
    assert counts(report) == {"matched": 1}


def test_productions_waiting_is_added_to_the_candidates_duration():
    run, _ = mirrored(shop(), shop(), orders(1))
    assert run.records[0].comparison.duration_ms == pytest.approx(22, abs=0.1)


def test_a_reply_that_was_too_large_to_record_is_no_fault_of_the_candidates():
    def large(_line, _body):
        return {"id": "x" * 2000}

    run, report = mirrored(shop(), shop(), provider=large, proxy__copy_limit="1KiB")
    assert counts(report) == {"skipped.calls_not_recorded": 4}
    assert run.warnings == []


@pytest.mark.long
def test_a_call_that_both_targets_make_and_production_did_not_is_no_match_unless_it_is_ignored(tmp_path):
    run, report = mirrored(mailing(None), mailing(1), baseline=mailing(1))
    replayed = replay_calls(tmp_path, run.sealed, mailing(1), mailing(1))
    assert counts(report) == counts(replayed) == {"skipped.calls_not_recorded": 4}
    _, report = mirrored(mailing(None), mailing(1), baseline=mailing(1), compare__ignore=["call pay.test:443/mail"])
    assert counts(report) == {"matched": 4}


def test_a_call_that_neither_target_makes_is_no_match(tmp_path):
    run, report = mirrored(mailing(1), mailing(None), orders(1), baseline=mailing(None))
    replayed = replay_calls(tmp_path, run.sealed, mailing(None), mailing(None))
    assert counts(report) == counts(replayed) == {"skipped.not_exercised": 1}


def test_a_target_may_have_its_own_credentials_for_a_token_route_but_not_another_scope():
    def logging_in(scope):
        async def checkout(context):
            await context.call("POST /login", {"username": context.state["name"], "scope": scope})
            return {}

        return checkout

    _, report = mirrored(logging_in("read"), logging_in("all"), outbound__token_routes=["POST /login"])
    assert findings(report) == ["value call POST pay.test:443/login $.scope"]


@pytest.mark.long
def test_what_is_learned_about_a_call_excuses_that_field_alone(tmp_path):
    def naming(factor):
        async def checkout(context):
            await context.call("POST /v1/charges", {"amount": 5 * factor, "worker": len(context.state["name"])})
            return {}

        return checkout

    def stored(name, candidate):
        (tmp_path / name).write_bytes(b"".join(each.line for each in mirrored(naming(1), candidate)[0].sealed))
        return tmp_path / name

    learned = ["--learned", tmp_path / "noise.toml"]
    assert mirror("learn", stored("same.jsonl", naming(1)), *learned).returncode == 0
    assert findings(mirror_json("report", stored("new.jsonl", naming(2)), *learned)) == [f"value {CHARGES} $.amount"]


@pytest.mark.long
def test_a_record_with_calls_fits_the_schema():
    schema = json.loads(files("mirror.capture").joinpath("record.schema.json").read_text())
    record = json.loads(mirrored(shop(), shop(2), orders(1))[0].sealed[0].line)
    jsonschema.validate(record, schema)
    assert [call["route"] for call in record["outbound"]] == ["/v1/charges"]


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ({"redact__places": [f"{CHARGES} $.note"]}, "only the settings in .compare. take"),
        ({"compare__ignore": ["call pay.test $.note"]}, "is not a call; write it like"),
        ({"outbound__record": "pay.test"}, "give each service its port"),
        ({"candidate__outbound": "7002"}, "needs outbound.record"),
        ({"candidate__outbound": "0.0.0.0:7002", "outbound__record": "a:1"}, "is not on loopback"),
        ({"outbound__record": "a:1", "outbound__safe": "a:1"}, "keep it in one"),
        ({"outbound__token_routes": ["login"]}, "is not a route"),
        (
            {
                "outbound__record": "a:1",
                "candidate__outbound": "7002",
                "baseline__url": "http://old.test",
                "candidate__url": "http://new.test",
            },
            "for both or for neither",
        ),
    ],
)
def test_bad_settings_are_refused_with_their_cause(values, problem):
    with pytest.raises(UsageError, match=problem):
        check_targets(settings_with(**values))


@pytest.mark.long
def test_a_targets_own_number_is_no_difference_in_a_field_or_in_a_text(tmp_path):
    def numbering(factor):
        async def checkout(context):
            first = 7 if context.state["name"] == "primary" else 507
            number = next(context.state.setdefault("numbers", itertools.count(first)))
            charge = {"amount": 5 * factor, "order_id": number, "description": f"Your order {number}"}
            reply = await context.call("POST /v1/charges", charge)
            return {"id": number, "is_ours": reply.json["echo"]["order_id"] == number}

        return checkout

    run, report = mirrored(numbering(1), numbering(1))
    assert counts(report) == counts(replay_calls(tmp_path, run.sealed, numbering(1))) == {"matched": 4}
    assert findings(replay_calls(tmp_path, run.sealed, numbering(3))) == [f"value {CHARGES} $.amount"]


def test_a_service_that_hung_up_on_production_hangs_up_on_the_target():
    async def checkout(context):
        return {"status": (await context.call("POST /v1/charges", {"amount": 5})).status}

    assert counts(mirrored(checkout, checkout, orders(1), provider=lambda *_: 0)[1]) == {"matched": 1}


def test_a_worker_that_is_late_waits_for_the_calls_that_it_has_not_read_yet():
    clock = FakeClock()
    passed_on = []
    joiner = CallJoiner(
        settings_with().outbound, 10**6, clock, lambda *exchange: passed_on.append(exchange[2].lost), None, None
    )
    ended = clock.monotonic() - 5
    for seq in range(2):
        joiner.add_copy(1, Copy(0, ended, seq, 0, False, b"GET", b"/", MessageCopy(b""), 200, None, ""))
    joiner.add_calls(CallBatch(begun=[CallStart(0, 1, ended, "0-1", "baggage")]))  # this call never ends
    for heard_until, expected in [(0.1, []), (0.3, [""]), (2.3, ["", "calls_not_recorded"])]:
        joiner.pass_on(ended + heard_until)
        assert passed_on == expected


def test_a_candidate_that_fails_on_a_call_to_another_route_is_judged_on_every_exchange():
    def calling(route):
        async def checkout(context):
            reply = await context.call(f"POST {route}", {"amount": 5})
            return {"id": str(uuid.uuid4())} if reply.status == 200 else {"fails_with": 500}

        return checkout

    _, report = mirrored(calling("/v1/charges"), calling("/v2/charges"))
    assert counts(report) == {"changed": 4}
    assert findings(report) == [
        "added call POST pay.test:443/v2/charges",
        f"removed {CHARGES}",
        "status status 200 to 500",
    ]
