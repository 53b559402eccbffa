"""Connects the worker's parts for outbound calls. It exists only with `primary.outbound`."""

import asyncio
from collections.abc import Callable

from mirror.exchange import Calls, OutboundCall
from mirror.outbound.attribution import Attribution
from mirror.outbound.tls import ServerContexts
from mirror.outside_calls import OutsideCalls, Server
from mirror.pipeline.calls.outbound import Outbound
from mirror.pipeline.calls.outside import describe_outside
from mirror.pipeline.clock import Clock
from mirror.process.child import SupervisorConnection, inherited_listeners
from mirror.process.messages import Copy
from mirror.worker.calls import CallJoiner
from mirror.worker.intake import Intake
from mirror.worker.settings import WorkerSettings
from mirror.worker.sink import make_sealer

_POLL_INTERVAL = 0.01  # seconds, while copies are held


class LiveOutbound:
    """Passes each copy on with its calls, and answers the targets' calls if they have listeners."""

    def __init__(
        self,
        config: WorkerSettings,
        parent: SupervisorConnection,
        clock: Clock,
        intake: Intake,
        on_exchange: Callable[[int, Copy, Calls | None], None],
        on_outside: Callable[[OutsideCalls], None],
    ) -> None:
        """It takes over what the intake passes on."""
        settings = config.settings
        self._parent = parent
        self._clock = clock
        self._intake = intake
        self._on_exchange = on_exchange
        self._on_outside = on_outside
        self._timer: asyncio.TimerHandle | None = None
        self.targets = (
            Outbound(settings, clock, self._warn, self._count_outside) if settings.candidate.outbound else None
        )
        if self.targets:
            self.targets.listen(inherited_listeners(), ServerContexts(config.leaves).tls_for)
        limit = settings.proxy.queue_limit
        self.joiner = CallJoiner(settings.outbound, limit, clock, self._pass_on, self._on_unowned, self._warn)
        self._take_settings(config)
        intake.on_copy = self._hold
        intake.on_calls = self.joiner.add_calls

    @property
    def passed_on_until(self) -> float:
        """The time, by the monotonic clock, before which every exchange that ended has been passed on."""
        return min(self._intake.passed_on_until, self.joiner.holds_from)

    def has_backlog(self) -> bool:
        """Whether copies have arrived whose linger is over, and that are still to be passed on."""
        return self._intake.has_backlog() or self.joiner.holds_from + self.joiner.hold < self._clock.monotonic()

    def configure(self, config: WorkerSettings) -> None:
        self._take_settings(config)
        if self.targets:
            self.targets.configure(config.settings, ServerContexts(config.leaves).tls_for)

    def flush(self) -> None:
        """Passes on all that is held. Call it once the serving processes have sent their last."""
        self.joiner.pass_on(self._intake.passed_on_until, is_last=True)

    async def close(self) -> None:
        if self.targets:
            await self.targets.close()

    def _take_settings(self, config: WorkerSettings) -> None:
        self._settings = config.settings
        self._redactor = make_sealer(config).redactor
        # Without a candidate, a copy becomes a record at once, and nothing is lost by holding it.
        self.joiner.expects_late_calls = config.settings.candidate.url is None

    def _pass_on(self, link: int, copy: Copy, calls: Calls | None) -> None:
        if calls and self._settings.candidate.redact_requests:  # then the record is made before the sending
            calls.is_closed = True
        self._on_exchange(link, copy, calls)

    def _hold(self, link: int, copy: Copy) -> None:
        self.joiner.add_copy(link, copy)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_POLL_INTERVAL, self._poll)

    def _poll(self) -> None:
        self._timer = None
        try:
            self.joiner.pass_on(self._intake.passed_on_until)
        finally:
            if self.joiner.is_holding:
                self._timer = asyncio.get_running_loop().call_later(_POLL_INTERVAL, self._poll)

    def _on_unowned(self, call: OutboundCall) -> None:
        """Production may fetch a token or its settings outside any request, and a target then does so too."""
        if self.targets and not self._settings.candidate.redact_requests:
            self.targets.cache.add([call])
        if call.attribution != Attribution.AMBIGUOUS:
            self._count_outside("primary", call)

    def _count_outside(self, server: Server, call: OutboundCall) -> None:
        self._on_outside(describe_outside(server, call, self._redactor, self._settings))

    def _warn(self, server: str, event: str, advice: str) -> None:
        self._parent.warn(event, reason=server, advice=advice)
