"""Runs services that make outbound calls, on the fake clock: as production, and as targets, live or in a replay.

A service is an async function of a `Context` that returns its reply's JSON.
"""

import asyncio
import contextlib
import itertools
import json
from types import SimpleNamespace

from mirror.outbound.attribution import OpenRequests, request_id
from mirror.outbound.baggage import with_member
from mirror.outbound.listener import TargetCall
from mirror.pipeline.calls.outbound import Outbound
from mirror.pipeline.calls.outside import describe_outside
from mirror.process.messages import CallBatch, CallCopy, CallStart, Copy, MessageCopy
from mirror.wire.address import Address
from mirror.wire.fields import from_pairs
from mirror.worker.calls import CallJoiner
from redact import Response
from redact.model.headers import header
from tests.support import runs
from tests.support.fakes import FakeTarget
from tests.support.pipeline import REDACTOR

SERVICE = Address("pay.test", 443, tls=True)
JSON = [("Content-Type", "application/json")]
_SETTINGS = {"candidate__allow_writes": "*", "outbound__record": "http://pay.test:443", "candidate__outbound": "0"}


class Context:
    """Holds one request, and makes the calls for it."""

    def __init__(self, target, body, baggage, send, clock, state):
        self.target = target
        self.body = json.loads(body or "{}")
        self.now = clock.time
        self.state = state  # of this server, kept between requests
        self._baggage = baggage
        self._send = send

    async def call(self, line, body=None, is_traced=True, **headers):
        """Takes JSON, or a form as text. Returns the reply's `status` and `json`."""
        method, target = line.encode().split()
        pairs = [(name.replace("_", "-"), value) for name, value in headers.items()]
        if self._baggage and is_traced:
            pairs.append(("baggage", self._baggage))
        if isinstance(body, str):
            pairs.append(("Content-Type", "application/x-www-form-urlencoded"))
        elif body is not None:
            pairs += JSON
            body = json.dumps(body)
        status, reply = await self._send(method, target, from_pairs(pairs), (body or "").encode())
        return SimpleNamespace(status=status, json=json.loads(reply) if reply.startswith(b"{") else {})

    def later(self, delay, *call, **headers):
        """Makes a call in the background."""

        async def wait_and_call():
            await asyncio.sleep(delay)
            await self.call(*call, **headers)

        self.state.setdefault("tasks", []).append(asyncio.create_task(wait_and_call()))


def _target(name, service, get_outbound, get_clock, propagates):
    state = {"name": name}

    async def send(method, target, fields, body):
        await asyncio.sleep(0.001)
        reply = get_outbound().answerers[name].answer(TargetCall(SERVICE, method, target, fields, body, len(body)))
        return reply.status, reply.body

    async def answer(request):
        baggage = header(request.headers, "baggage") if propagates else ""
        reply = await service(Context(request.target, request.body, baggage, send, get_clock(), state))
        return Response(reply.pop("fails_with", 200), JSON, json.dumps(reply).encode())

    return FakeTarget(answer) if service else None


def _with_defaults(baseline, values):
    return _SETTINGS | ({"baseline__outbound": "0"} if baseline else {}) | values


class CallingRun(runs.LiveRun):
    """Mirrors requests with their calls. `provider` takes a call's line and body, and returns JSON or a status."""

    def __init__(self, production, candidate, provider, baseline=None, propagates=True, **values):
        targets = [
            _target(name, service, lambda: self.outbound, lambda: self.clock, propagates)
            for name, service in (("candidate", candidate), ("baseline", baseline))
        ]
        super().__init__(*targets, primary__outbound="0", **_with_defaults(baseline, values))
        self.candidate = targets[0]
        self.sealed = []
        self.production_calls = []
        self._production = production
        self._provider = provider
        self._propagates = propagates
        self._state = {"name": "primary"}
        self._numbers = itertools.count()
        settings = self.config.settings
        self._open = OpenRequests(settings.outbound.linger)
        self.outbound = Outbound(settings, self.clock, self._warn, self._count_outside)
        self.joiner = CallJoiner(
            settings.outbound,
            settings.proxy.queue_limit,
            self.clock,
            lambda *exchange: self.run.submit(*exchange),
            self._on_unowned,
            self._warn,
        )
        self.call_duration = 0.02

    def mirror(self, requests, interval=1.0):
        """Begins a request at each interval. Each is a line, or a line and its JSON."""

        async def script():
            polling = asyncio.create_task(self._poll())
            serving = []
            for request in requests:
                line, body = (request, None) if isinstance(request, str) else request
                serving.append(asyncio.create_task(self._serve(line, body)))
                await self.clock.sleep(interval)
            await asyncio.gather(*serving)
            await self.clock.sleep(6)
            polling.cancel()

        report = self.play(script)
        assert not self.errors
        return report

    def write(self, job, sealed):
        super().write(job, sealed)
        self.sealed.append(sealed)

    async def _poll(self):
        while True:
            await self.clock.sleep(0.05)
            self.joiner.pass_on(self.clock.monotonic())

    async def _serve(self, line, body):
        seq = next(self._numbers)
        method, target = line.encode().split()
        body = b"" if body is None else json.dumps(body).encode()
        fields = from_pairs([("Host", "shop.test"), *JSON])
        began, started = self.clock.time(), self.clock.monotonic()
        self._open.begin(request_id(0, seq), fields)
        baggage = with_member(b"", request_id(0, seq)).partition(b": ")[2].decode() if self._propagates else ""
        reply = await self._production(Context(target.decode(), body, baggage, self._relay, self.clock, self._state))
        await self.clock.sleep(0.001)
        self._open.end(request_id(0, seq), self.clock.monotonic())
        request = MessageCopy(fields, body, len(body))
        copied = MessageCopy(from_pairs(JSON), json.dumps(reply).encode())
        duration = self.clock.monotonic() - started
        self.joiner.add_copy(seq, Copy(began, started, seq, duration, False, method, target, request, 200, copied, ""))

    async def _relay(self, method, target, fields, body):
        await self.clock.sleep(0.001)
        number, now = next(self._numbers), self.clock.monotonic()
        self.joiner.add_calls(CallBatch(begun=[CallStart(0, number, now, *self._open.attribute(fields, now))]))
        await self.clock.sleep(self.call_duration)
        line = f"{method.decode()} {target.decode()}"
        self.production_calls.append(line)
        given = body.decode("latin-1")
        with contextlib.suppress(ValueError):
            given = json.loads(body)
        result = self._provider(line, given)
        status, reply = (result, b"{}") if isinstance(result, int) else (200, json.dumps(result).encode())
        request, copied = MessageCopy(fields, body, len(body)), MessageCopy(from_pairs(JSON), reply, len(reply))
        if len(reply) > self.config.settings.proxy.copy_limit:
            copied = MessageCopy(copied.fields, b"", len(reply), "too_large")
        copy = CallCopy(0, number, "pay.test:443", True, 0.02, method, target, request, status, copied, "")
        if status == 0:
            copy.reply, copy.error = None, "closed"
        self.joiner.add_calls(CallBatch(ended=[copy]))
        return status, reply

    def _on_unowned(self, call):
        self.outbound.cache.add([call])
        if call.attribution != "ambiguous":
            self._count_outside("primary", call)

    def _count_outside(self, server, call):
        self.outside_calls.append(describe_outside(server, call, REDACTOR, self.config.settings))

    def _warn(self, server, event, _advice):
        self.warnings.append(f"{server} {event}")


def replay_calls(folder, sealed, candidate, baseline=None, propagates=True, outside=(), **values):
    """Replays records whose calls are answered, and returns the report. `outside` is what their manifest has."""
    replays = []

    def on_start(replay):
        replays.append(replay)
        replay.calls.learn_from([SimpleNamespace(outside_calls=outside)])

    targets = [
        _target(name, service, lambda: replays[0].calls.outbound, lambda: replays[0]._clock, propagates)
        for name, service in (("candidate", candidate), ("baseline", baseline))
    ]
    return runs.replay_records(folder, sealed, *targets, on_start=on_start, **_with_defaults(baseline, values))


def findings(report):
    return [f"{found['kind']} {found['place']} {found.get('transition', '')}".strip() for found in report["findings"]]


def written(run, report):
    return b"".join(sealed.line for sealed in run.sealed).decode() + json.dumps(report)
