"""Answers the targets' outbound calls during a replay, from the calls that the records hold."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from itertools import islice

from mirror.capture.manifest import Manifest
from mirror.capture.requests import recorded_answer
from mirror.config.settings import Settings
from mirror.exchange import OutboundCall
from mirror.outbound.authority import issue_leaves
from mirror.outbound.tls import ServerContexts
from mirror.outside_calls import OutsideCalls, Server, add_up
from mirror.pipeline.calls.outbound import Outbound
from mirror.pipeline.calls.outside import describe_outside
from mirror.pipeline.clock import Clock
from mirror.replay.catalog.catalog import Catalog
from mirror.wire.listener import Listener
from redact import Redactor

_MAX_SEARCHED = 2000  # records, for the reads and tokens that a target with a cold cache asks for


class ReplayCalls:
    """Runs the targets' listeners, and counts the calls that could not be compared."""

    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        redactor: Redactor,
        warn: Callable[[str], None],
        first_target: str = "candidate",
    ) -> None:
        """`first_target` is the user's name for the server that the settings have as the candidate."""
        self._names = {"candidate": first_target, "baseline": "baseline"}
        self.outside: list[OutsideCalls] = []
        self._redactor = redactor
        self.outbound = Outbound(settings, clock, self._count, self._count_outside, is_replay=True)
        self._contexts = ServerContexts(issue_leaves(settings, warn))
        self._settings = settings
        self._counts = Counter[tuple[str, str, str]]()

    @contextlib.asynccontextmanager
    async def answering(self, catalog: Catalog) -> AsyncIterator[None]:
        """The sockets open no earlier, because until then a call should be refused, and not left waiting."""
        self._fill_cache(catalog)
        targets = {"candidate": self._settings.candidate, "baseline": self._settings.baseline}
        with contextlib.ExitStack() as stack:
            sockets = {}
            for name, target in targets.items():
                if target.url and target.outbound:
                    listener = stack.enter_context(
                        contextlib.closing(Listener(f"{self._names[name]}.outbound", target.outbound))
                    )
                    sockets[name] = listener.socket
            self.outbound.listen(sockets, self._contexts.tls_for)
            try:
                yield
            finally:
                await self.outbound.close()

    def learn_from(self, manifests: Iterable[Manifest]) -> None:
        """Takes from a capture's manifests which calls production made outside its requests."""
        recorded = [calls for manifest in manifests for calls in manifest.outside_calls if calls.server == "primary"]
        self.outside = add_up(self.outside + recorded)

    def notes(self) -> Iterator[str]:
        for (target, event, advice), count in sorted(self._counts.items()):
            yield f"{count} of the {target}'s outbound calls failed: {event}. {advice[0].upper()}{advice[1:]}."

    def _fill_cache(self, catalog: Catalog) -> None:
        for row in islice(catalog.by_id.values(), _MAX_SEARCHED):
            with contextlib.suppress(OSError, ValueError):  # it is counted if it is picked
                record = catalog.reader.record(row)
                if record.outbound and (calls := recorded_answer(record).calls):
                    self.outbound.cache.add(calls.made)

    def _count_outside(self, server: Server, call: OutboundCall) -> None:
        self.outside = add_up([*self.outside, describe_outside(server, call, self._redactor, self._settings)])

    def _count(self, target: str, event: str, advice: str) -> None:
        self._counts[self._names[target], event, advice] += 1
