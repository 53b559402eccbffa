"""What the pipeline needs of a protocol in order to send a request to a target."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Protocol

from mirror.config.settings import Settings, TargetSettings
from mirror.exchange import Answer
from redact import Request
from redact.model.places import Place

# Sends one request. A target that fails gives an `Answer` with a `failure`; an exception is a fault of ours.
Send = Callable[[], Awaitable[Answer]]


class Transport(Protocol):
    """Carries requests to one target."""

    def fields(self, withheld: Collection[str]) -> Mapping[Place, str]:
        """The target's test credentials that go into fields of a request, which the rewrite phase puts in."""

    async def start(self, on_failure: Callable[[str], None]) -> None:
        """Reads the target's credentials. `on_failure` is told of each that cannot be read, now or later."""

    def prepare(
        self,
        request: Request,
        exchange_id: str,
        may_repeat: bool,
        extra_time: float,
        withheld: Collection[str] = (),
        expected_size: int = 0,
    ) -> Send:
        """Encodes a request and returns the function that sends it. Raises ValueError if it cannot be sent.

        `may_repeat` allows a second try when a reused connection dies. `extra_time` is added to the target's timeout.
        `withheld` has the lower-case names of the supplied headers that this request does not get, and the keys of
        the conditions that it does not meet.
        `expected_size` is that of production's reply, by which an endless reply is told from a large one.
        """

    def renew_connections(self) -> None:
        """Sends every further request on a connection that is opened from now on."""

    def close(self) -> None: ...


# Makes the transport to the candidate or to the baseline.
OpenTransport = Callable[[TargetSettings, Settings], Transport]
