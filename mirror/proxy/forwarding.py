"""The only changes made to a request's end-to-end headers: forwarding headers and the marker."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from mirror.config.serving import ProxySettings

# CGI-style servers read `X_Forwarded_For` as `X-Forwarded-For`, so both spellings count.
_FORWARDING = rb"x[-_]forwarded[-_][^:]*+|forwarded|x[-_]real[-_]ip"
_FOR = re.compile(rb"(?is)(.*\r\nx-forwarded-for:[^\r]*)")
# gunicorn answers 400 when two of these disagree, so ours is added only where there is none.
_SCHEMES = frozenset({b"forwarded", *(b"x-forwarded-" + name for name in (b"proto", b"protocol", b"scheme", b"ssl"))})


@dataclass(frozen=True, slots=True)
class Peer:
    address: bytes  # empty on a Unix socket
    trusted: bool
    for_line: bytes
    proto_line: bytes


class Forwarding:
    def __init__(self, settings: ProxySettings, warn: Callable[..., None]) -> None:
        self._settings = settings
        self._warn = warn
        marker = b"[-_]".join(map(re.escape, re.split(rb"[-_]", settings.marker_header.encode())))
        self._watched = re.compile(rb"\r\n(?i:(" + marker + rb")|(" + _FORWARDING + rb")):[^\r]*+")
        self.peer = lru_cache(maxsize=1024)(self._peer)

    def _peer(self, host: str) -> Peer:
        if host:
            address = ipaddress.ip_address(host.partition("%")[0])
            address = getattr(address, "ipv4_mapped", None) or address
            text, trusted = str(address).encode(), any(address in network for network in self._settings.trusted_peers)
        else:  # the socket file's permissions decide who may connect
            text, trusted = b"", True
        if self._settings.forwarded == "off":
            return Peer(text, trusted, b"", b"")
        scheme = b"https" if self._settings.cert_file else b"http"
        return Peer(
            text, trusted, b"\r\nX-Forwarded-For: " + text if text else b"", b"\r\nX-Forwarded-Proto: " + scheme
        )

    def apply(self, fields: bytes, peer: Peer) -> tuple[bytes, bool]:
        """The fields for the primary, and whether the request was marked."""
        found = self._watched.findall(fields)
        if not found:
            return fields + peer.for_line + peer.proto_line, False
        names = {name.lower() for _, name in found}
        if marked := b"" in names:
            names.remove(b"")
        if marked or not peer.trusted:
            fields = self.remove(fields, peer)
        if names and not peer.trusted:
            self._warn(
                "forwarding_headers_replaced",
                advice="a peer outside proxy.trusted_peers sent X-Forwarded-* headers; if it is your ingress, add it",
            )
            names = set()
        if b"x-forwarded-for" not in names:
            fields += peer.for_line
        elif self._settings.forwarded == "append" and peer.address:
            fields = _FOR.sub(lambda match: match[1] + b", " + peer.address, fields, count=1)
        return fields + peer.proto_line if _SCHEMES.isdisjoint(names) else fields, marked

    def remove(self, fields: bytes, peer: Peer) -> bytes:
        """The headers or trailers less what this peer may not claim."""
        pass_marker = self._settings.pass_marker
        return self._watched.sub(lambda line: line[0] if (pass_marker if line[1] else peer.trusted) else b"", fields)
