"""What passes between processes. It stays in memory and on socket pairs: a copy is raw traffic."""

from msgspec import Struct


class Part(Struct, array_like=True, gc=False):
    """The headers, body and trailers of a request or a reply."""

    fields: bytes
    body: bytes = b""
    size: int = 0
    omitted: str = ""  # why `body` does not hold the `size` bytes that passed
    trailers: bytes = b""


class Copy(Struct, array_like=True, gc=False):
    """One exchange, from the serving process to the worker."""

    time: float
    seq: int
    duration: float
    marked: bool
    method: bytes
    target: bytes
    request: Part
    status: int
    reply: Part | None
    error: str

    @property
    def size(self) -> int:
        request, reply = self.request, self.reply
        size = len(self.target) + len(request.fields) + len(request.body) + len(request.trailers)
        return size + len(reply.fields) + len(reply.body) + len(reply.trailers) if reply else size


class Batch(Struct, array_like=True, gc=False):
    """A frame on a link."""

    until: float  # no later batch on this link has an exchange that ended before this time
    copies: list[Copy]


class Ready(Struct, tag=True):
    """The child is at work."""


class LinkLost(Struct, tag=True):
    """The child could not take its end of a link, and needs another."""


class Event(Struct, tag=True):
    """A log line. Children do not write to standard error, which can block."""

    level: str
    name: str
    details: dict[str, str | int]


class Tally(Struct, tag=True):
    """What has become of records since the last tally, for the manifest. A link's number is its worker's."""

    handed: dict[int, int] = {}  # copies that a serving process sent, by link
    settled: dict[int, int] = {}  # copies that the worker has written or counted, by link
    unrecorded: list[tuple[str, str, int]] = []  # outcome, reason, count
    deleted: list[str] = []  # segments
    only_in_store: int = 0  # of their records
    position: tuple[str, int, int] | None = None  # of the worker's writer, once all that is settled was written


class Readings(Struct, tag=True):
    """What a child has measured since its last readings. Also its heartbeat, so it never waits for the disk."""

    counts: dict[tuple[str, ...], float] = {}  # by a metric's name and labels
    gauges: dict[str, float] = {}
    ended: dict[int, int] = {}  # copies whose outcome is in `counts`, by link
    evidence: bytes = b""  # about those, redacted, for the judge


class Ruling(Struct, tag=True):
    """The judge's answer to the question with this number."""

    number: int
    content: bytes | None  # None after an error of ours


class Obeyed(Struct, tag=True):
    """An order that the child sends back, which shows that it has followed those before."""


Notice = Ready | Obeyed | LinkLost | Event | Tally | Readings | Ruling


class Hurry(Struct):
    """An order: clients are waiting for this process's successor, so it is to stop without delay."""
