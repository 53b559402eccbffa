"""Tells the span of a request that a service received from its other spans, which have the same HTTP attributes."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from mirror.convert.entry import NOT_HTTP, Skip

NOT_A_SERVER_SPAN = "it is not a server span, so its request was not one to this service"

_OTHER_KIND = re.compile(r"(?i)(?:span_?kind[._])?(?:client|internal|producer|consumer)")
_SPAN_KEYS = ("traceid", "spanid", "httprequestmethod", "urlfull", "httpurl", "httptarget")  # as their spellings end
_SERVER_IN_OTLP = 2
_SERVER_IN_JAVASCRIPT = 1


class SpanKind(NamedTuple):
    """Says where one shape of entry has its kind."""

    position: int
    server_number: int

    @classmethod
    def find(cls, spellings: Sequence[str], ignored: Collection[str]) -> "SpanKind | None":
        """Takes the spellings of an entry's keys. Returns None if it is no span, or has no kind."""
        is_span = any(key.endswith(_SPAN_KEYS) for key in spellings)
        is_from_javascript = {"traceid", "id", "duration"}.issubset(spellings)  # as its console exporter writes them
        for position, key in enumerate(spellings):
            if key not in ignored and (key.endswith("spankind") or (is_span and key == "kind")):
                return cls(position, _SERVER_IN_JAVASCRIPT if is_from_javascript else _SERVER_IN_OTLP)
        return None

    def require_server(self, values: Sequence[Any]) -> None:
        """Raises Skip. Client, producer and consumer have the numbers after the server's."""
        kind = values[self.position]
        if kind > self.server_number if isinstance(kind, int) else _OTHER_KIND.fullmatch(str(kind)):
            raise Skip(NOT_HTTP, NOT_A_SERVER_SPAN)
