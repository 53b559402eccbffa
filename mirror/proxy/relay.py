"""One exchange: the request streams to the primary while its reply streams back."""

import re
import time
from typing import TYPE_CHECKING

from mirror.process.messages import Copy, Part
from mirror.proxy.refusals import refusal, status_for
from mirror.proxy.tee import BodyCopy
from mirror.proxy.tunnel import Tunnel
from mirror.reasons import Failure
from mirror.wire.call import IDEMPOTENT, Call
from mirror.wire.fields import END, chunk, last_chunk, without
from mirror.wire.head import CHUNKED, UNTIL_CLOSE, ProtocolError, ReplyHead, RequestHead

if TYPE_CHECKING:
    from mirror.proxy.client import Client

_EVENT_STREAM = re.compile(rb"(?i)\r\ncontent-type:[ \t]*text/event-stream")


class Relay(Call):
    __slots__ = (
        "_answered",
        "_client",
        "_context",
        "_ended",
        "_fields",
        "_keep_alive",
        "_marked",
        "_reply_copy",
        "_request",
        "_request_copy",
        "_reusable",
        "_seq",
        "_started",
        "_time",
    )

    def __init__(self, client: "Client", request: RequestHead) -> None:
        context = client.context
        super().__init__(context.pool, request.method, request.method in IDEMPOTENT)
        self._client, self._context, self._request = client, context, request
        self._time, self._started, self._seq = time.time(), time.perf_counter(), next(context.sequence)
        self._fields, self._marked = context.forwarding.apply(request.fields, client.peer)
        if request.upgrade:
            self._fields += b"\r\nConnection: Upgrade\r\nUpgrade: " + request.upgrade
        self._ended = 0.0
        self._keep_alive = request.keep_alive
        self._reusable = not request.binds_connection
        self._answered = False  # the client has the whole reply
        self._request_copy = BodyCopy(context.tee, request.length) if request.length else None
        self._reply_copy: BodyCopy | Part | None = None  # a part, if it came at once

    @property
    def is_endless(self) -> bool:
        return bool(self.reply and _EVENT_STREAM.search(self.reply.fields))

    def begin(self, payload: bytes) -> None:
        request, context, fields = self._request, self._context, self._fields
        if context.primary.host or not request.has_host:
            fields = context.host_line + without(fields, (b"host",))
        body = self._frame_upload(payload) if request.length else b""
        self._client.progress = context.now()
        self.start(b"%b %b HTTP/1.1%b\r\n\r\n%b" % (request.method, request.target, fields, body))

    def client_data(self) -> None:
        client, reader = self._client, self._client.reader
        if reader.done or not (self.connection and self.connection.writable):
            return
        try:
            payload = reader.body()
        except ProtocolError:
            self.stop(Failure.BAD_REQUEST)
            return
        if payload or reader.done:
            client.progress = self._context.now()
            self.send(self._frame_upload(payload))
        client.read_on()
        if reader.done:
            self._finish_if_whole()
        elif client.half_closed and (self._answered or not self.reply):
            self.stop(Failure.CLIENT_LEFT)

    def upstream_writable(self) -> None:
        self._client.progress = self._context.now()
        if self._client.reader.done:
            self._finish_if_whole()
        else:
            self.client_data()

    def on_interim(self, head: ReplyHead) -> None:
        self._client.progress = self._context.now()
        if self._request.http11:
            self._client.write(b"HTTP/1.1 " + head.line + head.fields + END)

    def on_reply(self, head: ReplyHead, first: bool, payload: bytes) -> None:
        if head.status == 101:
            self._switch_protocols(head)
            return
        client, reader = self._client, self.reply_reader
        client.progress = self._context.now()
        framed = payload
        if head.length < 0 and self._request.http11:
            framed = chunk(payload) + last_chunk(reader.trailers) if reader.done else chunk(payload)
        if reader.done:  # before the client has the reply, so that its next request surely ends later
            self._ended = time.perf_counter()
        client.write(self._reply_head(head) + framed if first else framed)
        if first and reader.done and len(payload) <= self._context.tee.copy_limit:
            self._reply_copy = Part(head.fields, payload, len(payload), "", reader.trailers)
        else:
            if not isinstance(self._reply_copy, BodyCopy):
                self._reply_copy = BodyCopy(self._context.tee, head.length)
            self._reply_copy.add(payload)
        if not reader.done:
            return
        self._answered = True
        if client.reader.done:
            self._finish_if_whole()
        elif head.status >= 300 or not self.connection or client.half_closed or self._ends_by_close(head):
            self._cut_upload()
        # Otherwise the primary accepted the request early, and still gets the rest of it.

    def on_failure(self, failure: Failure) -> None:
        if not self._answered:
            self._context.warn("primary_failed", reason=failure)
        self.stop(failure)

    def check_time(self, waited: float) -> None:
        proxy, primary = self._context.proxy, self._context.primary
        if self.connection is None:  # connecting, which has its own limit
            return
        if not self._client.reader.done and self.connection.writable and not self._client.half_closed:
            if waited > proxy.client_timeout:
                self.stop(Failure.CLIENT_TIMEOUT)
        elif self._client.half_closed and waited > proxy.half_close_timeout:
            self.stop(Failure.CLIENT_LEFT)
        elif waited > primary.timeout and (waited > proxy.stream_timeout or not self.is_endless):
            self.on_failure(Failure.TIMEOUT)

    def stop(self, failure: Failure) -> None:
        """End the exchange early. The client never takes part of a reply for the whole."""
        if self._answered:
            self._cut_upload()
            return
        self.abandon()
        self._copy(failure)
        client = self._client
        if self.reply is None:
            # A whole request from a client that has closed its side was only waiting for the primary.
            status = status_for(Failure.TIMEOUT if failure == Failure.CLIENT_LEFT and client.reader.done else failure)
            problem = f"primary: {failure}" if status >= 500 else failure
            client.write(refusal(status, problem, self._request.method == b"HEAD"))
            client.end(linger=status < 500)
        elif self._ends_by_close(self.reply):
            client.reset()
        else:
            client.end()

    def _frame_upload(self, payload: bytes) -> bytes:
        assert self._request_copy
        self._request_copy.add(payload)
        if self._request.length != CHUNKED:
            return payload
        reader = self._client.reader
        if not reader.done:
            return chunk(payload)
        reader.trailers = self._context.forwarding.remove(reader.trailers, self._client.peer)
        return chunk(payload) + last_chunk(reader.trailers)

    def _reply_head(self, head: ReplyHead) -> bytes:
        fields, http11 = head.fields, self._request.http11
        if not http11:
            fields = without(fields, (b"transfer-encoding",))
        elif head.length == UNTIL_CLOSE:  # chunked, the client can tell a whole reply from a broken one
            fields += b"\r\nTransfer-Encoding: chunked"
        if not self._client.reader.done:  # an early reply: either side may now take the body for a request
            self._keep_alive = self._reusable = False
        elif self._context.draining or self._ends_by_close(head):
            self._keep_alive = False
        if not self._keep_alive:
            fields += b"\r\nConnection: close"
        elif not http11:
            fields += b"\r\nConnection: keep-alive"
        return b"HTTP/1.1 %b%b\r\n\r\n" % (head.line, fields)

    def _ends_by_close(self, head: ReplyHead) -> bool:
        return head.length < 0 and not self._request.http11

    def _switch_protocols(self, head: ReplyHead) -> None:
        connection, self.connection = self.connection, None
        assert connection
        if not self._request.upgrade:
            connection.close()
            self.reply = None
            self.on_failure(Failure.BAD_REPLY)
            return
        self._copy()
        self._client.write(b"HTTP/1.1 " + head.line + head.fields + END + self.reply_reader.buffer)
        self._client.current = tunnel = Tunnel(self._client, connection)
        tunnel.begin()

    def _finish_if_whole(self) -> None:
        if not self._answered:
            return
        if self._request.length and self.connection and self.connection.transport.get_write_buffer_size():
            if self.reply and self.reply.status >= 300:
                self._cut_upload()
            else:  # the request's tail has yet to leave: `upstream_writable` comes back here when it has
                self._reusable = False
                self.connection.transport.set_write_buffer_limits(high=0)
            return
        self.release(self._reusable)
        self._copy()
        self._client.exchange_ended(self._keep_alive)

    def _cut_upload(self) -> None:
        self.abandon()
        self._copy()
        self._client.end()

    def _copy(self, failure: str = "") -> None:
        try:
            self._context.tee.offer(self._to_copy(failure))
        except Exception as error:  # noqa: BLE001  no fault in the tee may reach the client
            self._context.tee.count_error(error)

    def _to_copy(self, failure: str) -> Copy:
        request, reader, head = self._request, self._client.reader, self.reply
        sent = Part(self._fields)
        if self._request_copy:
            sent = self._request_copy.finish(self._fields, reader.done, reader.trailers)
        reply: Part | None = None
        if isinstance(self._reply_copy, Part):
            reply = self._reply_copy
        elif head and self._reply_copy:
            reply = self._reply_copy.finish(head.fields, self._answered, self.reply_reader.trailers)
        elif head:
            reply = Part(head.fields)
        duration, status = (self._ended or time.perf_counter()) - self._started, head.status if head else 0
        return Copy(
            self._time, self._seq, duration, self._marked, request.method, request.target, sent, status, reply, failure
        )
