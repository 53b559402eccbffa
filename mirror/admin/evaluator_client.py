"""Sends evidence and queries from the supervisor to the evaluator's process, which may be slow, stuck or gone.

The evidence must outlive that process. So the client keeps a checkpoint of its window and a journal of the batches
since, and gives both to the next process.
"""

import asyncio
import itertools
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from mirror.admin.messages import CHECKPOINT, GATE, Checkpoint, Query, Retention, Scope
from mirror.process.messages import QueryResult

_MAX_JOURNAL = 8 * 1024 * 1024  # bytes; it grows this far only while the evaluator makes no checkpoint
_MIN_JOURNAL = 128 * 1024  # bytes, below which a checkpoint is not worth making
_MAX_BACKLOG = 16 * 1024 * 1024  # bytes of commands that the process has not taken, past which it gets no query
_MAX_OPEN_QUERIES = 32  # for the gate, and as many again for pages and reports, so that those cannot crowd it out


class EvaluatorUnavailable(Exception):
    """Raised when a query gets no answer. The message says why, and calls the process `judge`, as the log does."""


class Process(Protocol):
    @property
    def backlog(self) -> int: ...
    def send(self, command: object) -> None: ...


class _OpenQuery(NamedTuple):
    is_for_gate: bool
    result: asyncio.Future[bytes | None]


class _OpenCheckpoint(NamedTuple):
    number: int
    batches: int  # how many of the journal's it will hold


class EvaluatorClient:
    """The supervisor's handle on whichever evaluator process is running."""

    def __init__(self, retention: Callable[[], Retention]) -> None:
        """`retention` returns what the canaries need now."""
        self._retention = retention
        self._sent_retention: Retention | None = None
        self._process: Process | None = None
        self._numbers = itertools.count()
        self._open_queries: dict[int, _OpenQuery] = {}
        self._checkpoint = b""
        self._open_checkpoint: _OpenCheckpoint | None = None
        self._journal: list[bytes] = []
        self._journal_size = 0

    def attach(self, process: Process | None) -> None:
        """Switches to a new process, or to none. The queries that the old one had not answered fail."""
        self._process = process
        self._sent_retention = None
        self._open_checkpoint = None
        for number in list(self._open_queries):
            self.on_result(QueryResult(number, None))
        if self._checkpoint:
            self._send(Checkpoint(self._checkpoint))
        for batch in self._journal:
            self._send(batch)
        self._request_checkpoint()

    def add_batch(self, batch: bytes) -> bool:
        """Passes an encoded `EvidenceBatch` on, without waiting. Returns False if there is no room for it."""
        has_room = self._journal_size < _MAX_JOURNAL
        if has_room:
            self._journal.append(batch)
            self._journal_size += len(batch)
            self._send(batch)
        self._request_checkpoint()
        return has_room

    async def query(
        self, format_name: str, scope: Scope, timeout: float, pending: int, obstacle: str, refusal: str = ""
    ) -> bytes:
        """Sends a `Query`, and returns the answer. Raises EvaluatorUnavailable."""
        number = next(self._numbers)
        is_for_gate = format_name == GATE
        if sum(query.is_for_gate == is_for_gate for query in self._open_queries.values()) >= _MAX_OPEN_QUERIES:
            raise EvaluatorUnavailable("too many questions are waiting for the judge")
        if self._process is None or self._process.backlog > _MAX_BACKLOG:
            raise EvaluatorUnavailable("the judge is starting, or is behind")
        result: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()
        self._open_queries[number] = _OpenQuery(is_for_gate, result)
        self._send(Query(number, format_name, scope, time.monotonic() + timeout, pending, obstacle, refusal))
        try:
            content = await asyncio.wait_for(result, timeout)
        except TimeoutError:
            raise EvaluatorUnavailable(f"the judge did not answer within {timeout:.0f}s") from None
        finally:
            del self._open_queries[number]
        if content is None:
            raise EvaluatorUnavailable("the judge could not answer; see the log")
        return content

    def on_result(self, result: QueryResult) -> None:
        if self._open_checkpoint and self._open_checkpoint.number == result.number:
            if result.content:
                self._checkpoint = result.content
                del self._journal[: self._open_checkpoint.batches]
                self._journal_size = sum(map(len, self._journal))
            self._open_checkpoint = None
        query = self._open_queries.get(result.number)
        if query and not query.result.done():
            query.result.set_result(result.content)

    def _send(self, command: object) -> None:
        if self._process is None:
            return
        if self._sent_retention != self._retention():
            self._sent_retention = self._retention()
            self._process.send(self._sent_retention)
        self._process.send(command)

    def _request_checkpoint(self) -> None:
        """Waits for a journal as large as the last checkpoint, so that checkpoints cost no more than the batches do."""
        is_due = self._journal_size >= min(max(_MIN_JOURNAL, len(self._checkpoint)), _MAX_JOURNAL // 2)
        if is_due and self._process and not self._open_checkpoint:
            self._open_checkpoint = _OpenCheckpoint(next(self._numbers), len(self._journal))
            self._send(Query(self._open_checkpoint.number, CHECKPOINT, Scope(), float("inf")))
