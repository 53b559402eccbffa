"""Finds a target's calls that reuse an idempotency key. The service would skip them, and repeat its earlier reply."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence

from mirror.exchange import OutboundCall
from mirror.pipeline.calls.pairing import idempotency_key, pair_calls

_MAX_REMEMBERED = 10_000  # keys


class UsedKeys:
    """Remembers, for each of the candidate's keys, which key the old version had for that call."""

    def __init__(self) -> None:
        self._counterparts = OrderedDict[int, int]()  # digests of both

    def find_reused(self, expected: Sequence[OutboundCall], actual: Sequence[OutboundCall]) -> Iterator[OutboundCall]:
        """Yields each actual call whose key was used before, while the expected call has another key than then."""
        if not any(idempotency_key(call.request) for call in actual):
            return
        for old, new in pair_calls(expected, actual):
            key, expected_key = idempotency_key(new.request), idempotency_key(old.request)
            if not (key and expected_key):
                continue
            if self._counterparts.setdefault(hash((new.kind, key)), hash(expected_key)) != hash(expected_key):
                yield new
            if len(self._counterparts) > _MAX_REMEMBERED:
                self._counterparts.popitem(last=False)
