"""Tells which request a service was handling when it made a call. Production's side and the targets' work alike."""

import math
import re
from collections import OrderedDict
from enum import StrEnum

MEMBER = "mirror-request"  # our member of the W3C `baggage` header, whose value is the request's id
TARGET_PREFIX = "target-"  # begins the id of each request that is sent to a target
_OUR_MEMBER = re.compile(rb"(?i:\r\nbaggage:)(?:[^\r]*,)?[ \t]*+%b[ \t]*+=[ \t]*+([\w.-]{1,64})" % MEMBER.encode())
_TRACE_ID = re.compile(rb"(?i)\r\ntraceparent:[ \t]*+[0-9a-f]{2}-([0-9a-f]{32})-")


class Attribution(StrEnum):
    """How a call was tied to its request, or why it was not."""

    BAGGAGE = "baggage"
    TRACEPARENT = "traceparent"
    TIME = "time"  # only this request was in flight, or none was and only this one had just ended
    AMBIGUOUS = "ambiguous"  # it may belong to several requests
    NONE = "none"  # it belongs to no request, as the call of a background job does


def request_id(source: int, seq: int) -> str:
    """Returns the id of one of production's requests, from its copy's `source` and `seq`."""
    return f"{source}-{seq}"


def is_for_target(fields: bytes) -> bool:
    """Tells whether a call was caused by a request that was sent to the candidate or the baseline."""
    member = _OUR_MEMBER.search(fields)
    return member is not None and member[1].startswith(TARGET_PREFIX.encode())


class OpenRequests:
    """Holds the requests that a service is handling, and those that it answered within the last `linger` seconds.

    `fields` is always a block of header lines, as `mirror.wire.fields` describes it.
    """

    def __init__(self, linger: float, sees_all: bool = True) -> None:
        """Without `sees_all`, other processes relay requests too, so that only `baggage` can tell."""
        self.linger = linger
        self.last_ended = -math.inf  # when the latest request was answered
        self._sees_all = sees_all
        self._in_flight: dict[str, bytes] = {}  # each request's trace id, or nothing
        self._answered = OrderedDict[str, tuple[float, bytes]]()  # when, and its trace id

    def begin(self, request: str, fields: bytes) -> None:
        self._in_flight[request] = _trace_id(fields)

    def end(self, request: str, now: float) -> None:
        self.last_ended = now
        if request in self._in_flight:
            self._answered[request] = (now, self._in_flight.pop(request))
        self._forget_old(now)

    def attribute(self, fields: bytes, now: float) -> tuple[str, Attribution]:
        """Returns the id of the request that a call with these headers belongs to, or an empty one, and the reason."""
        if member := _OUR_MEMBER.search(fields):
            return member[1].decode(), Attribution.BAGGAGE
        if not self._sees_all:
            return "", Attribution.AMBIGUOUS
        self._forget_old(now)
        if trace := _trace_id(fields):
            owners = [request for request, its_trace in self._in_flight.items() if its_trace == trace]
            owners = owners or [request for request, (_, its_trace) in self._answered.items() if its_trace == trace]
            if owners:
                return (owners[0], Attribution.TRACEPARENT) if len(owners) == 1 else ("", Attribution.AMBIGUOUS)
        possible = self._in_flight or self._answered
        if len(possible) == 1:
            return next(iter(possible)), Attribution.TIME
        return "", Attribution.AMBIGUOUS if possible else Attribution.NONE

    def _forget_old(self, now: float) -> None:
        while self._answered and next(iter(self._answered.values()))[0] < now - self.linger:
            self._answered.popitem(last=False)


def _trace_id(fields: bytes) -> bytes:
    match = _TRACE_ID.search(fields)
    return match[1].lower() if match else b""
