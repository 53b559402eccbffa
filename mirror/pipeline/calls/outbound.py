"""Holds what outlasts a single run: the targets' listeners, and what answers on them."""

import itertools
import socket
import ssl
from collections.abc import Callable, Mapping
from functools import partial
from secrets import token_hex

from mirror.capture.calls import RedactedCalls
from mirror.config.outbound import MAX_LINGER
from mirror.config.settings import Settings
from mirror.exchange import Answer, CallKind, OutboundCall
from mirror.outbound.attribution import TARGET_PREFIX
from mirror.outbound.baggage import is_signed, with_member
from mirror.outbound.listener import TargetListener
from mirror.outside_calls import Server
from mirror.pipeline.calls.answering import Answerer, OnOutside, Warn
from mirror.pipeline.calls.cache import CallCache
from mirror.pipeline.calls.comparer import CallComparer
from mirror.pipeline.calls.exchange import own_values
from mirror.pipeline.clock import Clock
from mirror.pipeline.job import Job
from mirror.pipeline.sender import Sender
from mirror.pipeline.transport import Send
from mirror.reasons import Reason
from mirror.sessions.steps import Step
from mirror.wire.address import Address
from mirror.wire.fields import from_pairs, to_pairs
from redact import Redactor, Request

_TARGETS: tuple[Server, ...] = ("candidate", "baseline")
_MAX_LATE_KINDS = 1000
_SLACK = 0.5  # seconds by which a target's call may be later after the reply than production's was

TlsFor = Callable[[Address], ssl.SSLContext | None]


class Outbound:
    """Sends requests to the targets in such a way that their calls are answered and collected."""

    def __init__(
        self, settings: Settings, clock: Clock, warn: Warn, on_outside: OnOutside, is_replay: bool = False
    ) -> None:
        self.cache = CallCache(settings.outbound)
        self.linger = settings.outbound.linger
        # Kinds of call that a service makes after its reply. Their time alone does not show whose they are.
        self._late_kinds: set[CallKind] = set()
        self.answerers: dict[str, Answerer] = {
            name: Answerer(name, self.cache, self._late_kinds, on_outside, clock, warn) for name in _TARGETS
        }
        self._warn = warn
        self._body_limit = settings.proxy.copy_limit
        self._listeners: list[TargetListener] = []
        self._is_replay = is_replay
        self._id_prefix = TARGET_PREFIX + token_hex(4)  # a late call for an earlier process must find no request
        self._numbers = itertools.count(1)

    def listen(self, sockets: Mapping[str, socket.socket], tls_for: TlsFor) -> None:
        """Begins to answer on each target's listening socket. The keys are `candidate` and `baseline`."""
        for name, sock in sockets.items():
            answer = self.answerers[name].answer
            warn = partial(self._warn, name)
            self._listeners.append(TargetListener(sock, self.cache.settings, self._body_limit, answer, tls_for, warn))

    def configure(self, settings: Settings, tls_for: TlsFor) -> None:
        self.cache.settings = settings.outbound
        for listener in self._listeners:
            listener.settings = settings.outbound
            listener.tls_for = tls_for

    async def close(self) -> None:
        for listener in self._listeners:
            await listener.close()

    def new_comparer(self, redactor: Redactor, settings: Settings) -> CallComparer:
        self.cache.redact = (
            partial(_redact, redactor) if self._is_replay or settings.candidate.redact_requests else None
        )
        return CallComparer(redactor, self.cache, self._late_kinds)

    def admit(self, step: Step, refusal: Reason | None) -> Reason | None:
        """Sees every exchange, and returns why its request must not be sent, such as calls that are not all known."""
        calls = step.primary.calls
        if calls is None:
            return refusal
        self.cache.add(calls.made)
        if len(self._late_kinds) < _MAX_LATE_KINDS:
            self._late_kinds.update(call.kind for call in calls.made if call.time > step.primary.time)
        if refusal or not calls.lost:
            return refusal
        return Reason.AMBIGUOUS_CALLS if calls.lost == Reason.AMBIGUOUS_CALLS else Reason.CALLS_NOT_RECORDED

    def prepare(self, job: Job, requests: list[Request], may_repeat: bool, sender: Sender) -> list[Send]:
        """Does what `Sender.prepare` does, with the request's id in `baggage`. Each answer comes with its calls."""
        step = job.step
        request_id = f"{self._id_prefix}-{next(self._numbers)}"
        blocks = [_marked_fields(request, request_id) for request in requests]
        marked = [request.replace(headers=to_pairs(block)) for request, block in zip(requests, blocks, strict=True)]
        sends = sender.prepare(marked, step, may_repeat, job.primary.duration)
        recording = step.primary.calls
        job.late_wait = wait = self._late_wait(step.primary)
        return [
            partial(self.answerers[name].send, send, request_id, block, recording, own_values(step, target), wait)
            for target, (name, send, block) in enumerate(zip(_TARGETS, sends, blocks, strict=False))
        ]

    def _late_wait(self, production: Answer) -> float:
        """A capture may have been made with a longer linger than today's."""
        delays = [call.time - production.time for call in production.calls.made] if production.calls else []
        late = [min(delay, MAX_LINGER) + _SLACK for delay in delays if delay > self.linger / 2]
        return max(self.linger, self.cache.settings.late_wait, *late)


def _marked_fields(request: Request, request_id: str) -> bytes:
    fields = from_pairs(request.headers)
    return fields if is_signed(request.target.encode(errors="replace"), fields) else with_member(fields, request_id)


def _redact(redactor: Redactor, call: OutboundCall) -> Request:
    return RedactedCalls(redactor, [], ()).request(call)
