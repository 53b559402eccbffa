"""What all connections of a serving process share."""

import asyncio
import itertools

from mirror.config.serving import ServingSettings
from mirror.process.child import Parent
from mirror.proxy.forwarding import Forwarding
from mirror.proxy.tee import Tee


class Context:
    def __init__(self, settings: ServingSettings, parent: Parent) -> None:
        self.tee = Tee(settings.proxy, parent)
        self.warn = parent.warn
        self.now = asyncio.get_running_loop().time
        self.sequence = itertools.count(1)
        self.draining = False
        self._adopt(settings)

    def configure(self, settings: ServingSettings) -> None:
        """Exchanges in flight keep their connections."""
        old = self.pool
        self._adopt(settings)
        self.tee.configure(settings.proxy)
        old.close()

    def _adopt(self, settings: ServingSettings) -> None:
        with settings.unpacked() as (proxy, primary):
            self.tls, self.pool = proxy.tls_context(), primary.open_pool()
        self.proxy = settings.proxy
        self.primary = settings.primary
        self.forwarding = Forwarding(settings.proxy, self.warn)
        assert settings.primary.url
        self.host_line = b"\r\nHost: " + (settings.primary.host or settings.primary.url.authority).encode()
