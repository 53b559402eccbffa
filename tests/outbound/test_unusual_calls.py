"""Calls that come late, are retried, or have something sensitive in their host or path."""

import itertools
import math
import random
import string
import uuid
from types import SimpleNamespace

import pytest

from mirror.outbound.attribution import is_for_target
from mirror.process.messages import Copy, MessageCopy
from mirror.wire.address import Address
from mirror.wire.fields import from_pairs
from mirror.worker.calls import CallJoiner
from tests.support import calls
from tests.support.calls import CallingRun, findings, replay_calls, written
from tests.support.pipeline import settings_with

CHARGES = "call POST pay.test:443/v1/charges"


def mirrored(production, candidate, provider=lambda *_: {}, count=2, interval=1.0, **options):
    run = CallingRun(production, candidate, provider, **options)
    return run, run.mirror([("POST /checkout", {"n": n}) for n in range(count)], interval)


def calling(*lines):
    async def handle(context):
        for line in lines:
            await context.call(line() if callable(line) else line, {})
        return {}

    return handle


def test_an_idempotency_key_may_be_used_again_only_where_production_does_so(tmp_path):
    def keyed(make_key):
        async def handle(context):
            await context.call("POST /v1/charges", {"amount": 5}, Idempotency_Key=make_key())
            return {}

        return handle

    fresh, constant = keyed(lambda: str(uuid.uuid4())), keyed(lambda: "order-None")
    run, live = mirrored(fresh, constant)
    for report in (live, replay_calls(tmp_path, run.sealed, constant)):
        assert findings(report) == [f"added {CHARGES} with the idempotency key of an earlier call"]
    assert mirrored(constant, constant)[1]["verdict"] == "pass"


@pytest.mark.parametrize(
    ("amounts", "expected"),
    [((5, 5), []), ((5,), [f"removed {CHARGES} not retried"]), ((5, 500), [f"value {CHARGES} $.amount"])],
)
@pytest.mark.long
def test_the_attempt_that_succeeded_must_be_made_and_is_compared(tmp_path, amounts, expected):
    def attempting(*amounts):
        async def handle(context):
            for amount in amounts:
                await context.call("POST /v1/charges", {"amount": amount}, Idempotency_Key="k")
            return {}

        return handle

    statuses = itertools.cycle([503, 200])
    run, live = mirrored(attempting(5, 5), attempting(*amounts), lambda *_: next(statuses))
    assert findings(live) == findings(replay_calls(tmp_path, run.sealed, attempting(*amounts))) == expected


@pytest.mark.parametrize("body", [{"grant_types": ["client_credentials"]}, "note=grant_type=client_credentials"])
def test_a_write_that_only_mentions_a_grant_is_no_token_request(body):
    def writing(times):
        async def handle(context):
            for _ in range(times):
                await context.call("POST /v1/charges", body)
            return {}

        return handle

    assert findings(mirrored(writing(1), writing(2), count=1)[1]) == [f"added {CHARGES} doubled"]


@pytest.mark.parametrize(
    ("statuses", "old", "new", "expected"),
    [
        ([200], 1, 2, ["added call GET pay.test:443/rates doubled"]),
        ([404], 2, 3, ["added call GET pay.test:443/rates doubled"]),
        ([200], 2, 1, []),
        ([503], 1, 3, []),
        ([0], 1, 2, []),
        ([503, 200], 2, 2, []),
    ],
)
def test_a_read_is_doubled_if_it_is_repeated_after_a_reply_that_no_client_retries(statuses, old, new, expected):
    replies = itertools.cycle(statuses)
    _, report = mirrored(calling(*["GET /rates"] * old), calling(*["GET /rates"] * new), lambda *_: next(replies), 1)
    assert (report["verdict"], findings(report)) == ("fail" if expected else "pass", expected)


def test_a_worker_that_was_held_up_does_not_take_that_for_the_serving_process_being_silent():
    clock = SimpleNamespace(monotonic=lambda: now)
    passed_on = []
    joiner = CallJoiner(
        settings_with().outbound, 10**6, clock, lambda *exchange: passed_on.append(exchange[2].lost), None, None
    )
    message = MessageCopy(b"", b"")
    joiner.add_copy(0, Copy(0, 100, 0, 0.1, False, b"GET", b"/", message, 200, message, ""))
    for now in (100.2, 160, 220):  # noqa: B007  the clock reads it
        joiner.pass_on(100.2)
    assert passed_on == []
    for _ in range(110):
        now += 0.1
        joiner.pass_on(100.2)
    assert passed_on == ["calls_not_recorded"]


def test_the_copies_that_are_held_at_a_stop_keep_their_calls():
    passed_on = []
    clock = SimpleNamespace(monotonic=lambda: 100.1)
    joiner = CallJoiner(
        settings_with().outbound, 10**6, clock, lambda *exchange: passed_on.append(exchange[2].lost), None, None
    )
    joiner.add_copy(0, Copy(0, 100, 0, 0.1, False, b"GET", b"/", MessageCopy(b""), 200, None, ""))
    joiner.pass_on(-math.inf, is_last=True)  # what the intake gives once its links have closed
    assert passed_on == [""]


def test_a_random_id_without_a_digit_in_a_path_is_paired():
    letters = random.Random(1)
    upload = calling(lambda: "PUT /files/" + "".join(letters.choices(string.ascii_letters, k=21)))
    assert mirrored(upload, upload)[1]["verdict"] == "pass"
    _, report = mirrored(calling("POST /createPaymentIntent"), calling("POST /cancelPaymentIntent"))
    assert sorted(found["kind"] for found in report["findings"]) == ["added", "removed"]


@pytest.mark.parametrize("path", ["/v1/getUserAccountBalanceById", "/v2/oauth2-token-introspection", "/2010-04-01/x"])
def test_a_name_in_a_calls_path_stays_readable(path):
    service = calling(f"POST {path}")
    assert path in written(*mirrored(service, service, count=1))


@pytest.mark.parametrize(
    ("host", "stored"),
    [
        ("odile-faure.hooks.shop.test", "*.hooks.shop.test"),
        ("4242" * 4 + ".test", "*.test"),
        ("odile.shop.co.uk", "*.shop.co.uk"),
        ("81.2.69.160", "*"),
        ("10.0.0.7", "10.0.0.7"),
    ],
)
def test_an_unlisted_host_is_stored_without_what_may_name_a_person(monkeypatch, host, stored):
    monkeypatch.setattr(calls, "SERVICE", Address(host, 443))
    place = f"call POST {stored}:443/hook"
    assert findings(mirrored(calling(), calling("POST /hook"), count=1)[1]) == [f"added {place}"]
    assert mirrored(calling(), calling("POST /hook"), count=1, compare__ignore=place)[1]["verdict"] == "pass"


def test_a_targets_request_is_marked_so_that_productions_relay_can_refuse_its_calls():
    run, _ = mirrored(calling(), calling(), count=1)
    assert is_for_target(from_pairs(run.candidate.requests[0].headers))
