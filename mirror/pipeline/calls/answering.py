"""Answers one target's calls from the recording of the request that it is handling."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

from mirror.capture.calls import name_of_unlisted, route_of_call
from mirror.exchange import Answer, CallKind, Calls, OutboundCall
from mirror.outbound.attribution import Attribution, OpenRequests
from mirror.outbound.destination import find_listed, name_of
from mirror.outbound.listener import HANG_UP, TargetCall, TargetReply, refusal
from mirror.outside_calls import Server
from mirror.pipeline.calls.cache import CallCache
from mirror.pipeline.calls.messages import reply_for, request_of
from mirror.pipeline.calls.pairing import Attempts, add_attempts, can_pair, find_nearest, find_retried, group_attempts
from mirror.pipeline.clock import Clock
from mirror.pipeline.transport import Send
from mirror.reasons import Failure, Reason
from redact import Body, Response

MAX_CALLS = 100  # for one request
PASS_BAGGAGE_ON = "have the service pass the `baggage` header on to its calls"
_MAX_BYTES = 8 * 1024 * 1024  # of their bodies
_CAREFUL_REQUESTS = 20  # that go alone and wait out the linger, after a call that could not be attributed
# Production got these statuses from its relay when a service failed in these ways.
_RELAY_STATUSES: dict[str, int] = {
    **dict.fromkeys((Failure.UNREACHABLE, Failure.TLS, Failure.BAD_REPLY), HTTPStatus.BAD_GATEWAY),
    **dict.fromkeys((Failure.CONNECT_TIMEOUT, Failure.TIMEOUT), HTTPStatus.GATEWAY_TIMEOUT),
}
_OUTSIDE_REQUEST = "unless it came from a background job, raise outbound.linger to compare it"
_NO_RECORDING = refusal(HTTPStatus.BAD_GATEWAY, "production made no such call, so there is no reply to give")

# Gets a server's name, the name of an event, and advice.
Warn = Callable[[str, str, str], None]
# Gets a server's name, and a call of that server's that came outside any open request.
OnOutside = Callable[[Server, OutboundCall], None]


@dataclass(eq=False, repr=False)
class _Handling:
    """Holds one request while the target handles it, and until its late calls have had time to come."""

    recording: Calls | None
    own_values: Mapping[str, str]
    recorded: list[Attempts] = field(default_factory=list)  # production's calls
    used: set[Attempts] = field(default_factory=set)  # those of them that have answered one of the target's
    calls: Calls = field(default_factory=Calls)
    attempts: list[Attempts] = field(default_factory=list)  # the target's
    sources: dict[Attempts, list[OutboundCall]] = field(default_factory=dict)  # what answers each attempt of these
    size: int = 0
    answered: float = math.inf  # when the target replied, by the monotonic clock
    has_called: asyncio.Event = field(default_factory=asyncio.Event)

    def unused(self) -> list[Attempts]:
        """Returns production's calls that have answered none of the target's. Late ones may have come meanwhile."""
        known = sum(len(attempts.calls) for attempts in self.recorded)
        add_attempts(self.recorded, self.recording.made[known:] if self.recording else ())
        return [attempts for attempts in self.recorded if attempts not in self.used]


class Answerer:
    """Knows which requests one target is handling, and gives its calls the replies that production's got."""

    def __init__(
        self,
        name: Server,
        cache: CallCache,
        late_kinds: set[CallKind],
        on_outside: OnOutside,
        clock: Clock,
        warn: Warn,
    ) -> None:
        """It adds to `late_kinds` each kind of call that production turns out to make after its reply."""
        self._on_outside = on_outside
        self._late_kinds = late_kinds
        self._name = name
        self._cache = cache
        self._clock = clock
        self._warn = warn
        self._open = OpenRequests(cache.settings.linger)
        self._handling: dict[str, _Handling] = {}
        self._turns = _Turns()
        self._careful_requests = 0

    async def send(
        self,
        send: Send,
        request_id: str,
        fields: bytes,
        recording: Calls | None,
        own_values: Mapping[str, str],
        late_wait: float,
    ) -> Answer:
        """Sends a request with these header fields, and returns the answer with the calls that it causes.

        If only its time can tie a call to the request, no other request is in flight beside it.
        """
        made = recording.made if recording else []
        is_careful = self._careful_requests > 0
        if is_careful:
            self._careful_requests -= 1
        goes_alone = is_careful or any(call.attribution == Attribution.TIME for call in made)
        handling = _Handling(recording, own_values)
        async with self._turns.take(goes_alone):
            self._handling[request_id] = handling
            self._open.begin(request_id, fields)
            try:
                answer = await send()
                if goes_alone and answer.reply:
                    await self._wait_for_late_calls(handling, is_careful)
            finally:
                handling.answered = self._clock.monotonic()
                self._open.end(request_id, handling.answered)
                asyncio.get_running_loop().call_later(late_wait, self._forget, request_id, handling)
        answer.calls = handling.calls
        return answer

    def answer(self, incoming: TargetCall) -> TargetReply:
        owner, attribution = self._open.attribute(incoming.fields, self._clock.monotonic())
        body = Body(omitted=Reason.TOO_LARGE, bytes=incoming.size) if incoming.body is None else incoming.body
        request = request_of(incoming.method, incoming.target, incoming.fields, body)
        service = incoming.service
        is_listed = find_listed(service, self._cache.settings.record) is not None
        name = name_of(service) if is_listed else name_of_unlisted(service)
        call = OutboundCall(name, service.tls, request, None, Failure.NOT_RECORDED, self._clock.time())
        call.attribution = attribution
        call.route = route_of_call(request.target)
        if not is_listed:
            self._warn(self._name, "call_to_unlisted_service", "add the service to outbound.record or outbound.safe")
        handling = self._handling.get(owner)
        if handling and handling.calls.is_closed:
            handling = None
        source = self._find_source(handling, call, incoming.size) if handling else self._without_request(call)
        if not (handling or attribution == Attribution.AMBIGUOUS):
            self._on_outside(self._name, call)
        reply = _reply_from(source, call, handling) if source else _NO_RECORDING
        if source:
            call.failure = ""
            self._cache.note_issued(source)
            self._cache.note_made(self._name, source)
            self._cache.note_made(self._name, call)
        call.reply = Response(reply.status)
        return reply

    async def _wait_for_late_calls(self, handling: _Handling, is_careful: bool) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._open.linger):
                while is_careful or not all(
                    self._cache.has_made(self._name, unused.first) for unused in handling.unused()
                ):
                    handling.has_called.clear()
                    await handling.has_called.wait()

    def _forget(self, request_id: str, handling: _Handling) -> None:
        if self._handling.get(request_id) is handling:
            del self._handling[request_id]

    def _find_source(self, handling: _Handling, call: OutboundCall, size: int) -> OutboundCall | None:
        """Adds the call to its request's, and returns the one of production's whose reply it gets."""
        handling.size += size
        if len(handling.calls.made) >= MAX_CALLS or handling.size > _MAX_BYTES:
            handling.calls.is_cut_short = True
            return None
        handling.calls.made.append(call)
        handling.has_called.set()
        attempts = find_retried(handling.attempts, call)
        if attempts:
            attempts.calls.append(call)
        else:
            attempts = Attempts([call])
            handling.attempts.append(attempts)
            handling.sources[attempts] = self._choose_sources(handling, attempts)
        sources = handling.sources[attempts]
        if not sources and (handling.recording is None or handling.recording.awaited):
            handling.calls.lost = Reason.CALLS_NOT_RECORDED
        return sources[min(len(attempts.calls), len(sources)) - 1] if sources else None

    def _choose_sources(self, handling: _Handling, attempts: Attempts) -> list[OutboundCall]:
        """Prefers an equal call of this request, then an equal read of any request, then the nearest of this one."""
        call = attempts.first
        nearest = find_nearest(handling.unused(), attempts)
        if not (nearest and nearest.content == attempts.content):
            is_own_token = nearest and self._cache.is_token_request(call)
            if not is_own_token and (cached := self._cache.find(call)):
                return [cached]
        if nearest:
            handling.used.add(nearest)
            return nearest.calls
        recording = handling.recording
        if recording is None or any(can_pair(own, call) and not own.is_contested for own in recording.made):
            return []
        if borrowed := find_nearest(group_attempts(recording.doubtful), attempts):
            self._late_kinds.add(borrowed.first.kind)
            return borrowed.calls
        return []

    def _without_request(self, call: OutboundCall) -> OutboundCall | None:
        """Handles a call that belongs to no open request, or may belong to several."""
        if cached := self._cache.find(call):
            return cached
        if call.attribution != Attribution.AMBIGUOUS:
            self._warn(self._name, "call_outside_request", _OUTSIDE_REQUEST)
            return None
        self._warn(self._name, "call_ambiguous", PASS_BAGGAGE_ON)
        self._careful_requests = _CAREFUL_REQUESTS
        now = self._clock.monotonic()
        recent = [handled for handled in self._handling.values() if handled.answered >= now - self._open.linger]
        possible = [handled for handled in recent if handled.answered == math.inf] or recent
        is_recorded = any(can_pair(unused.first, call) for handled in possible for unused in handled.unused())
        for handling in possible:
            handling.calls.lost = Reason.AMBIGUOUS_CALLS
            if not (is_recorded or handling.calls.doubtful):
                handling.calls.doubtful.append(call)
        return None


def _reply_from(source: OutboundCall, call: OutboundCall, handling: _Handling | None) -> TargetReply:
    if source.reply and isinstance(source.reply.body, bytes) and not source.failure:
        return reply_for(source, call, handling.own_values if handling else {})
    if source.reply is None and source.failure == Failure.CLOSED:
        return HANG_UP
    if source.reply is None and source.failure in _RELAY_STATUSES:
        return refusal(_RELAY_STATUSES[source.failure], f"production's call failed: {source.failure}")
    if handling:
        handling.calls.lacks_reply = True
    return refusal(HTTPStatus.BAD_GATEWAY, "the reply to production's call was not recorded whole")


class _Turns:
    """Lets requests go in the order in which they ask, side by side unless one must go alone."""

    def __init__(self) -> None:
        self._queue = asyncio.Lock()
        self._one_ended = asyncio.Event()
        self._in_flight = 0
        self._has_one_alone = False

    @contextlib.asynccontextmanager
    async def take(self, goes_alone: bool) -> AsyncIterator[None]:
        async with self._queue:
            while self._in_flight and (goes_alone or self._has_one_alone):
                self._one_ended.clear()
                await self._one_ended.wait()
        self._in_flight += 1
        self._has_one_alone = goes_alone
        try:
            yield
        finally:
            self._in_flight -= 1
            self._one_ended.set()
