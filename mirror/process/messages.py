"""Defines the messages that pass between processes. They stay in memory and on socket pairs, as copies are raw traffic.

A *link* is the socket pair on which one serving process sends copies to the worker. Each link has its own number,
so the copies that a dead process took with it can be told from those that its successor has.
"""

from msgspec import Struct

from mirror.outside_calls import OutsideCalls
from mirror.route_counts import RouteCount

Prefix = tuple[str, ...]  # the segments of a redacted route that lead up to a word which redaction replaced
MAX_PREFIXES = 1000  # that are remembered
HTTP2 = "HTTP/2"  # as a copy's `protocol`

# From a serving process to the worker.


class MessageCopy(Struct, array_like=True, gc=False):
    """The headers, body and trailers of a request or a reply."""

    fields: bytes
    body: bytes = b""
    size: int = 0  # of the body as it was relayed
    omitted: str = ""  # why `body` does not hold those bytes
    trailers: bytes = b""
    checksum: str = ""  # of a whole reply whose body is omitted


class Copy(Struct, array_like=True, gc=False):
    """The raw copy of one exchange."""

    time: float  # when the request's head arrived
    started: float  # the same moment by the monotonic clock, which the processes of one machine share
    seq: int  # counts the requests of one serving process
    duration: float  # seconds
    marked: bool  # the request had the marker header, so it is itself a mirrored one
    method: bytes
    target: bytes
    request: MessageCopy
    status: int  # 0 if there was no reply
    reply: MessageCopy | None
    error: str  # a `Failure`, if the client did not get a whole reply
    source: int = 0  # the serving process's id
    # A stub has a `Reason` here. It has no reply, and no target if there was no room for that. It is in no count of
    # copies that were sent or accounted for, since the serving process or the supervisor has counted it as dropped.
    lost: str = ""
    count: int = 1  # the requests that a stub stands for; 0 for a missed write that an earlier worker has counted
    protocol: str = ""  # empty for HTTP/1

    @property
    def size(self) -> int:
        request = self.request
        size = len(self.target) + len(request.fields) + len(request.body) + len(request.trailers)
        reply = self.reply
        return size + len(reply.fields) + len(reply.body) + len(reply.trailers) if reply else size


class CallStart(Struct, array_like=True, gc=False):
    """Says that production has begun a call to a service in `outbound.record`."""

    source: int  # the serving process's id
    number: int  # counts the calls of that process
    started: float  # when the call's head arrived, by the monotonic clock
    owner: str  # the id of the request that it belongs to, or nothing
    attribution: str  # an `Attribution`


class CallCopy(Struct, array_like=True, gc=False):
    """The raw copy of a call that has ended."""

    source: int
    number: int
    service: str  # `host:port`
    tls: bool
    duration: float  # seconds
    method: bytes
    target: bytes  # the path and query that the service got
    request: MessageCopy
    status: int  # 0 if there was no reply
    reply: MessageCopy | None
    error: str  # a `Failure`, if production did not get a whole reply


class CallBatch(Struct, array_like=True, gc=False):
    """What has happened to production's calls since the last batch. No later batch has a start before its `until`."""

    begun: list[CallStart] = []
    ended: list[CallCopy] = []
    # By the monotonic clock: a start or a copy was dropped, or went to an earlier worker, as late as this.
    lost_until: float = 0


class Batch(Struct, array_like=True, gc=False):
    """The copies that are sent in one frame on a link."""

    until: float  # by the monotonic clock; no later batch on this link has an exchange that ended before this time
    copies: list[Copy]
    calls: CallBatch | None = None


# From the worker to a serving process, by way of the supervisor.


class Receipt(Struct):
    """Names the copies and stubs that have ended, by their `seq`. The serving process may forget them."""

    ended: list[int] = []
    missed_writes: list[int] = []  # those of them that a later worker must know of too


# From a child to the supervisor.


class Ready(Struct, tag=True):
    """Says that the child has started and is at work."""


class LinkLost(Struct, tag=True):
    """Says that the child could not receive its end of a link, and needs another link."""


class LogEvent(Struct, tag=True):
    """A line for the supervisor to log. Children do not write to standard error, because that can block."""

    level: str
    name: str
    details: dict[str, str | int]


class ManifestUpdate(Struct, tag=True):
    """Says what has become of copies and records since the last such message, for the run's manifest."""

    sent: dict[int, int] = {}  # copies that a serving process sent, by link
    accounted_for: dict[int, int] = {}  # copies that the worker has written or counted, by link
    unrecorded: list[tuple[str, str, int]] = []  # the outcome, reason and count of exchanges that have no record
    routes: list[RouteCount] = []  # where such exchanges were, whoever counts them
    outside_calls: list[OutsideCalls] = []
    deleted: list[str] = []  # the names of segments
    only_in_store: int = 0  # how many of those segments' records had been shipped
    # Where the worker's writer stood after it wrote what is in `accounted_for`.
    position: tuple[str, int, int] | None = None
    complete_until: float = 0  # by the monotonic clock; the worker has accounted for all that ended before this time


class Stats(Struct, tag=True):
    """Holds what a child has measured since the last such message.

    It is also the child's heartbeat, so sending it never waits for the disk.
    """

    counts: dict[tuple[str, ...], float] = {}  # by a metric's name and label values
    gauges: dict[str, float] = {}
    ended: dict[int, int] = {}  # copies whose outcome is in `counts`, by link
    receipts: dict[int, Receipt] = {}  # by `Copy.source`
    evidence_batch: bytes = b""  # those copies as an encoded `EvidenceBatch`, for the supervisor to pass on
    prefixes: list[Prefix] = []  # the new ones, for the supervisor to give to the next worker


class QueryResult(Struct, tag=True):
    """The evaluator's answer to the query with this number."""

    number: int
    content: bytes | None  # None if the query came too late, or after an internal error


class Ack(Struct, tag=True):
    """A command that the child sends straight back, which shows that it has carried out all earlier commands."""


ChildMessage = Ready | Ack | LinkLost | LogEvent | ManifestUpdate | Stats | QueryResult


# From the supervisor to a child. Its other commands are new settings, `Ack`, and evidence batches and queries.


class StopQuickly(Struct):
    """Tells the child that its next stop must be quick, because clients are waiting for its successor."""


class SenderDied(Struct):
    """Tells the worker that the serving process on this link has died, and how many copies it had reported as sent."""

    link: int
    sent: int


class SplitEvidence(Struct):
    """Tells the worker not to add up exchanges from before this time with later ones."""

    at: float  # by the monotonic clock


class RenewConnections(Struct):
    """Tells the worker to send every further request on new connections, because a new canary has begun."""
