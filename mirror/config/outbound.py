"""Defines the `[outbound]` table: the other services whose calls are recorded, or that a target may reach."""

from dataclasses import dataclass, field
from pathlib import Path

from mirror.config import values
from mirror.config.values import setting
from mirror.wire.address import Address

_HTTPS_PORTS = ("443", "8443")
_PRODUCTIONS_SHARE = 0.75  # of `late_wait`
MAX_LINGER = 5.0  # seconds; every exchange waits this long in memory


def _service(written: str) -> Address:
    """Parses `host:port`, or a URL without a path. Without a scheme, only the usual ports of HTTPS stand for it."""
    if "://" not in written:
        port = written.rpartition(":")[2]
        if not port.isdigit():
            raise ValueError("give each service its port, like 'api.example.com:443'")
        written = f"https://{written}" if port in _HTTPS_PORTS else f"http://{written}"
    try:
        address = values.upstream(written)
    except ValueError:
        address = None
    if address is None or address.path:
        raise ValueError("write each service like 'api.example.com:443' or 'https://api.example.com:9443'")
    return address


def _linger(value: object) -> float:
    if values.duration(value) > MAX_LINGER:
        raise ValueError(f"it must be at most {MAX_LINGER:g}s")
    return values.duration(value)


@dataclass(frozen=True, slots=True)
class OutboundSettings:
    record: tuple[Address, ...] = setting(values.list_of(_service), [])
    safe: tuple[Address, ...] = setting(values.list_of(_service), [])
    own_credentials: tuple[Address, ...] = setting(values.list_of(_service), [])
    token_routes: tuple[str, ...] = setting(values.list_of(values.text), [])  # the serving process cannot parse routes
    linger: float = setting(_linger, "250ms")
    late_wait: float = setting(_linger, "2s")
    allow_remote: bool = setting(values.switch, False)
    drain_delay: float | None = setting(values.duration)
    authority_dir: Path | None = setting(values.path)
    ca_file: Path | None = setting(values.path)

    @property
    def late_limit(self) -> float:
        """Seconds after its reply, up to which production's call is recorded. A target gets some more, to be slower."""
        return max(self.linger, self.late_wait * _PRODUCTIONS_SHARE)


@dataclass(frozen=True, slots=True)
class Leaf:
    """The certificate and key with which a listener stands in for one host, both in PEM."""

    certificate: bytes
    key: bytes = field(repr=False)
