"""One request to an upstream and its reply: the connection, the framing and the retry rule."""

import asyncio
from abc import ABC, abstractmethod

from mirror.reasons import Failure
from mirror.wire.connection import Connection
from mirror.wire.head import UNTIL_CLOSE, ProtocolError, ReplyHead
from mirror.wire.pool import Pool
from mirror.wire.reader import ReplyReader

IDEMPOTENT = frozenset({b"GET", b"HEAD", b"OPTIONS", b"TRACE", b"PUT", b"DELETE"})
_MAX_HELD = 256 * 1024  # of a streamed request, kept for a retry
_MAX_INTERIM = 100


class Call(ABC):
    """Retries once: if nothing was sent, or if a reused connection closed silently on a repeatable request."""

    __slots__ = (
        "_connecting",
        "_held",
        "_interim",
        "_is_head",
        "_may_retry",
        "_pool",
        "_repeatable",
        "connection",
        "reply",
        "reply_reader",
    )

    def __init__(self, pool: Pool, method: bytes, repeatable: bool) -> None:
        self.connection: Connection | None = None
        self.reply: ReplyHead | None = None
        self.reply_reader = ReplyReader()
        self._pool = pool
        self._is_head = method == b"HEAD"
        self._repeatable = repeatable
        self._may_retry = True
        self._held = b""
        self._interim = 0
        self._connecting: asyncio.Task[None] | None = None

    @abstractmethod
    def upstream_writable(self) -> None:
        """More of the request can be sent."""

    @abstractmethod
    def on_interim(self, head: ReplyHead) -> None: ...

    @abstractmethod
    def on_reply(self, head: ReplyHead, first: bool, payload: bytes) -> None:
        """The final reply's head has come (`first`), or more of its body. `reply_reader.done` marks the end."""

    @abstractmethod
    def on_failure(self, failure: Failure) -> None:
        """The connection is gone, and the call is over."""

    def start(self, data: bytes) -> None:
        self._held = data
        if connection := self._pool.take():
            self.upstream_ready(connection)
        else:
            self._connect()

    def send(self, data: bytes) -> None:
        assert self.connection
        self.connection.write(data)
        if self._may_retry:
            self._may_retry = len(self._held) + len(data) <= _MAX_HELD
            self._held = self._held + data if self._may_retry else b""

    def release(self, reusable: bool) -> None:
        """End a call whose request and reply are both whole."""
        connection, self.connection = self.connection, None
        if connection is None:
            return
        if not (reusable and self.reply and self.reply.keep_alive) or self.reply_reader.buffer:
            connection.close()
        else:
            self._pool.give_back(connection)

    def abandon(self) -> None:
        if self._connecting:
            self._connecting.cancel()
            self._connecting = None
        if self.connection:
            self.connection.close()
            self.connection = None
        self._held = b""

    def upstream_ready(self, connection: Connection) -> None:
        self._connecting = None
        if not self._held:  # abandoned while the connection was being made
            connection.close()
            return
        self.connection, connection.borrower = connection, self
        connection.write(self._held)
        if not (self._may_retry and self._repeatable and connection.reused):
            self._may_retry, self._held = False, b""
        self.upstream_writable()

    def upstream_unreachable(self, failure: Failure) -> None:
        self._connecting = None
        if self._may_retry and failure == Failure.UNREACHABLE:
            self._retry()
        else:
            self._fail(failure)

    def upstream_data(self, data: bytes) -> None:
        self._may_retry = False
        reader, first = self.reply_reader, self.reply is None
        if not first and reader.done:
            self._fail(Failure.BAD_REPLY)
            return
        reader.feed(data)
        try:
            head = self.reply or self._final_head()
            if head is None:
                return
            payload = reader.body()
        except ProtocolError:
            self._fail(Failure.BAD_REPLY)
            return
        self.reply = head
        self.on_reply(head, first, payload)

    def upstream_closed(self, clean: bool) -> None:
        self.connection = None
        if self._may_retry:
            self._retry()
        elif clean and self.reply and self.reply.length == UNTIL_CLOSE:
            self.reply_reader.done = True
            self.on_reply(self.reply, False, b"")
        else:
            self._fail(Failure.CLOSED)

    def _final_head(self) -> ReplyHead | None:
        while (head := self.reply_reader.head(self._is_head)) and head.status < 200 and head.status != 101:
            self._interim += 1
            if self._interim > _MAX_INTERIM and head.status != 102:  # 102 is a heartbeat, and may go on
                raise ProtocolError("too many interim replies")
            self.on_interim(head)
        return head

    def _retry(self) -> None:
        self._may_retry = False
        self._connect()

    def _connect(self) -> None:
        self._connecting = self._pool.loop.create_task(self._pool.connect(self))

    def _fail(self, failure: Failure) -> None:
        self.abandon()
        self.on_failure(failure)
