"""Gives each of production's exchanges the calls that it made, once no further one can begin for it."""

import bisect
import math
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

from mirror.capture.calls import route_of_call
from mirror.config.outbound import OutboundSettings
from mirror.exchange import Calls, OutboundCall
from mirror.outbound.attribution import Attribution, request_id
from mirror.pipeline.calls.answering import MAX_CALLS, PASS_BAGGAGE_ON, Warn
from mirror.pipeline.calls.messages import request_of
from mirror.pipeline.clock import Clock
from mirror.process.messages import CallBatch, CallCopy, CallStart, Copy, MessageCopy
from mirror.reasons import Reason
from mirror.wire.fields import to_pairs
from redact import Body, Response

_MAX_WAIT = 2.0  # seconds after the linger for a call to end, by the serving processes' reports: ours may be late
_MAX_SILENCE = 10.0  # seconds without such a report, after which the supervisor replaces that process
_MAX_POLL_GAP = 0.5  # seconds; in a longer gap we were held up ourselves, and reports may be waiting unread
_OVERHEAD = 1000  # bytes of objects around a call or a copy
_MAX_REMEMBERED = 10_000  # ambiguous calls, and requests that have been passed on
_MAX_JOINABLE = 500  # requests that have been passed on, and that a late call may still join
_MAX_NEARBY = 200  # of the latest calls that only their time has tied to a request


@dataclass(slots=True, repr=False, eq=False)
class _Entry:
    start: CallStart
    call: OutboundCall | None = None  # until it has ended
    size: int = _OVERHEAD
    is_contested: bool = False
    joins: Calls | None = None  # those of its request, if that was passed on just before it began


class CallJoiner:
    """Holds copies back for the linger, in their order, and holds calls until their request's copy has come."""

    def __init__(
        self,
        settings: OutboundSettings,
        max_bytes: int,
        clock: Clock,
        on_exchange: Callable[[int, Copy, Calls | None], None],
        on_unowned: Callable[[OutboundCall], None],
        warn: Warn,
    ) -> None:
        """`max_bytes` limits the copies, and again the calls."""
        self.expects_late_calls = False  # then each copy is held for long enough to have them
        self._linger = settings.linger
        self._late_limit = settings.late_limit
        self._max_bytes = max_bytes
        self._clock = clock
        self._on_exchange = on_exchange
        self._on_unowned = on_unowned
        self._warn = warn
        self._copies = deque[tuple[int, Copy]]()  # each after the number of its link
        self._copy_bytes = 0
        self._entries = OrderedDict[tuple[int, int], _Entry]()  # by source and number
        self._call_bytes = 0
        self._by_owner: dict[str, list[_Entry]] = defaultdict(list)
        self._by_time = deque[_Entry](maxlen=_MAX_NEARBY)
        self._ambiguous: list[float] = []  # when each such call began, sorted
        self._passed_on = OrderedDict[str, None]()
        self._joinable = OrderedDict[str, tuple[float, Calls]]()  # the latest of them, each with when it ended
        self._lost_until = 0.0
        self._heard_until = self._polled_at = 0.0
        self._silence = 0.0  # seconds for which we have listened since the last report

    @property
    def is_holding(self) -> bool:
        return bool(self._copies)

    @property
    def hold(self) -> float:
        """The seconds for which a copy is held after its reply."""
        return self._late_limit if self.expects_late_calls else self._linger

    @property
    def holds_from(self) -> float:
        """The time, by the monotonic clock, at which the first exchange that is held here ended."""
        return _ended(self._copies[0][1]) if self._copies else math.inf

    def note_loss(self, until: float) -> None:
        """Notes that calls which began up to this time, by the monotonic clock, may be missing."""
        self._lost_until = max(self._lost_until, until)

    def add_calls(self, batch: CallBatch) -> None:
        self.note_loss(batch.lost_until)
        for start in batch.begun:
            self._begin(start)
        for copy in batch.ended:
            if entry := self._entries.get((copy.source, copy.number)):
                self._end(entry, copy)
        while self._call_bytes > self._max_bytes:
            oldest = next(iter(self._entries.values()))
            self.note_loss(oldest.start.started)
            if oldest.joins:
                oldest.joins.lost = Reason.CALLS_NOT_RECORDED
            self._remove(oldest)

    def add_copy(self, link: int, copy: Copy) -> None:
        self._copies.append((link, copy))
        self._copy_bytes += _OVERHEAD + copy.size
        while self._copy_bytes > self._max_bytes:
            copy = self._copies[0][1]
            self._pass_on_first(self._heard_until >= _ended(copy) + self._linger and self._have_calls_ended(copy))

    def pass_on(self, heard_until: float, is_last: bool = False) -> None:
        """Passes on the exchanges that are complete. Every call that began before `heard_until` has been added."""
        self._measure_silence(heard_until)
        while self._copies:
            copy = self._copies[0][1]
            is_complete = (is_last or heard_until >= _ended(copy) + self.hold) and self._have_calls_ended(copy)
            is_overdue = heard_until > _ended(copy) + self.hold + _MAX_WAIT or self._silence > _MAX_SILENCE
            if not (is_complete or is_last or is_overdue):
                return
            self._pass_on_first(is_complete)

    def _have_calls_ended(self, copy: Copy) -> bool:
        return all(entry.call for entry in self._by_owner.get(request_id(copy.source, copy.seq), ()))

    def _measure_silence(self, heard_until: float) -> None:
        now = self._clock.monotonic()
        if heard_until == self._heard_until:
            self._silence += min(now - self._polled_at, _MAX_POLL_GAP)
        else:
            self._silence = 0.0
        self._heard_until, self._polled_at = heard_until, now

    def _begin(self, start: CallStart) -> None:
        entry = self._entries[start.source, start.number] = _Entry(start)
        self._call_bytes += entry.size
        if start.owner in self._passed_on:
            self._begin_late(entry)
        elif start.owner:
            self._by_owner[start.owner].append(entry)
        if start.attribution == Attribution.TIME:
            self._by_time.append(entry)
        elif start.attribution == Attribution.AMBIGUOUS:
            self._warn("primary", "call_ambiguous", PASS_BAGGAGE_ON)
            bisect.insort(self._ambiguous, start.started)
            if len(self._ambiguous) > 2 * _MAX_REMEMBERED:
                self.note_loss(self._ambiguous[_MAX_REMEMBERED])
                del self._ambiguous[:_MAX_REMEMBERED]

    def _begin_late(self, entry: _Entry) -> None:
        """Takes a call whose request has been passed on. It may still be in time for that request's record."""
        ended, calls = self._joinable.get(entry.start.owner, (-math.inf, None))
        if calls and entry.start.started <= ended + self._late_limit:
            self.expects_late_calls = True
            entry.joins = calls
            calls.awaited += 1

    def _end_unheld(self, entry: _Entry, call: OutboundCall) -> None:
        """Takes a call for which no copy is held or expected."""
        calls = entry.joins
        if calls:
            calls.awaited -= 1
        if calls and not calls.is_closed and len(calls.made) < MAX_CALLS:
            calls.made.append(call)
            return
        if entry.start.owner:
            self._warn("primary", "call_too_late", "raise outbound.linger to record calls that follow a reply so late")
        self._on_unowned(call)

    def _end(self, entry: _Entry, copy: CallCopy) -> None:
        request = request_of(copy.method, copy.target, copy.request.fields, _body(copy.request))
        reply = Response(copy.status, to_pairs(copy.reply.fields), _body(copy.reply)) if copy.reply else None
        began = self._clock.time() - (self._clock.monotonic() - entry.start.started)
        entry.call = OutboundCall(
            copy.service,
            copy.tls,
            request,
            reply,
            copy.error,
            began,
            copy.duration,
            entry.start.attribution,
            route_of_call(request.target),
            is_contested=entry.is_contested,
        )
        size = len(copy.target) + sum(len(part.fields) + len(part.body) for part in (copy.request, copy.reply) if part)
        entry.size += size
        self._call_bytes += size
        if entry.start.owner not in self._by_owner:
            self._remove(entry)
            self._end_unheld(entry, entry.call)

    def _remove(self, entry: _Entry) -> None:
        del self._entries[entry.start.source, entry.start.number]
        self._call_bytes -= entry.size
        owned = self._by_owner.get(entry.start.owner, [])
        if entry in owned:
            owned.remove(entry)
            if not owned:
                del self._by_owner[entry.start.owner]

    def _pass_on_first(self, is_complete: bool) -> None:
        link, copy = self._copies.popleft()
        self._copy_bytes -= _OVERHEAD + copy.size
        owner = request_id(copy.source, copy.seq)
        self._passed_on[owner] = None
        if len(self._passed_on) > _MAX_REMEMBERED:
            self._passed_on.popitem(last=False)
        entries = self._by_owner.pop(owner, [])
        for entry in entries:
            self._remove(entry)
        while self._by_time and self._by_time[0].start.started < _ended(copy) - _MAX_WAIT:
            self._by_time.popleft()
        calls = Calls([entry.call for entry in entries if entry.call], doubtful=self._nearby(copy, owner))
        first_ambiguous = bisect.bisect_left(self._ambiguous, copy.started)
        if any(time <= _ended(copy) + self._linger for time in self._ambiguous[first_ambiguous : first_ambiguous + 1]):
            calls.lost = Reason.AMBIGUOUS_CALLS
        elif not is_complete or copy.started <= self._lost_until or len(entries) > MAX_CALLS:
            calls.lost = Reason.CALLS_NOT_RECORDED
        oldest_joinable = _ended(copy) - self._late_limit
        self._joinable[owner] = (_ended(copy), calls)
        while len(self._joinable) > _MAX_JOINABLE or next(iter(self._joinable.values()))[0] < oldest_joinable:
            self._joinable.popitem(last=False)
        self._on_exchange(link, copy, None if copy.lost else calls)

    def _nearby(self, copy: Copy, owner: str) -> list[OutboundCall]:
        """Returns the calls that came just after this exchange's reply, but while the next request was in flight."""
        ended = _ended(copy)
        nearby = []
        for entry in self._by_time:
            if entry.start.owner != owner and ended <= entry.start.started <= ended + self._linger:
                entry.is_contested = True
                if entry.call:
                    entry.call.is_contested = True
                    nearby.append(entry.call)
        return nearby


def _ended(copy: Copy) -> float:
    return copy.started + copy.duration


def _body(part: MessageCopy) -> bytes | Body:
    return Body(omitted=part.omitted, bytes=part.size) if part.omitted else part.body
