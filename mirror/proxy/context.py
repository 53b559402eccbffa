"""What all connections of a serving process share."""

import asyncio
import itertools

from mirror.config.serving import ServingSettings
from mirror.process.child import Parent
from mirror.proxy.forwarding import Forwarding
from mirror.proxy.tee import Tee


class Context:
    def __init__(self, settings: ServingSettings, parent: Parent) -> None:
        self.proxy = settings.proxy
        self.primary = settings.primary
        self.pool = settings.primary.open_pool()
        self.tee = Tee(settings.proxy, parent)
        self.forwarding = Forwarding(settings.proxy, parent.warn)
        self.warn = parent.warn
        self.now = asyncio.get_running_loop().time
        self.sequence = itertools.count(1)
        self.draining = False
        assert settings.primary.url
        self.host_line = b"\r\nHost: " + (settings.primary.host or settings.primary.url.authority).encode()
