"""Knows the calls that a service may cache. One version may make such a call where the other still has the result."""

import re
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import lru_cache

from mirror.config.outbound import OutboundSettings
from mirror.exchange import CallKind, OutboundCall
from mirror.pipeline.calls.pairing import body_of, content_of, is_read
from redact import Request
from redact.model.routes import Route, segments

_MAX_BYTES = 8 * 1024 * 1024  # of the replies that are kept
_MAX_REMEMBERED = 20_000  # calls of the targets, and kinds of call that the candidate left out
_MISSES_OF_WARM_CACHE = 2  # a candidate that leaves a read out more often has dropped it
# The grant of RFC 6749 4.4, in a form or in JSON.
_CLIENT_CREDENTIALS = re.compile(
    rb'(?i)(?:\A|&)grant_type=client_credentials\b|"grant_?type"\s*:\s*"client_credentials"'
)
_MAX_TOKEN_REPLY = 16 * 1024  # bytes
_TOKEN_FIELD = re.compile(rb'(?i)token"\s*:\s*"([^"]+)"')
_LONG_WORD = re.compile(rb"[\w.~+/-]{8,}=*")
_parse_route = lru_cache(256)(Route.parse)


def is_cacheable(call: OutboundCall, settings: OutboundSettings) -> bool:
    return is_read(call) or _is_token_request(call, settings)


def _is_token_request(call: OutboundCall, settings: OutboundSettings) -> bool:
    if call.request.method == "POST" and _CLIENT_CREDENTIALS.search(body_of(call.request)):
        return True
    method, path = call.request.method, segments(call.request.target)
    return any(_parse_route(route).matches(method, path) for route in settings.token_routes)


class CallCache:
    """Keeps the latest reply to each of production's reads and token requests, and notes which a target has made."""

    def __init__(self, settings: OutboundSettings) -> None:
        self.settings = settings
        # If production's calls come from records, this redacts a target's call so that it can be found among them.
        self.redact: Callable[[OutboundCall], Request] | None = None
        self._latest = OrderedDict[Hashable, OutboundCall]()
        self._bytes = 0
        self._made = OrderedDict[int, None]()  # digests of a server's name with a call of its
        self._misses = Counter[CallKind]()
        self._issued = OrderedDict[int, None]()  # digests of the tokens in replies that a target was given

    def is_cacheable(self, call: OutboundCall) -> bool:
        return is_cacheable(call, self.settings)

    def is_token_request(self, call: OutboundCall) -> bool:
        return _is_token_request(call, self.settings)

    def add(self, calls: Iterable[OutboundCall]) -> None:
        """Takes production's calls."""
        for call in calls:
            has_whole_reply = call.reply and isinstance(call.reply.body, bytes) and not call.failure
            if has_whole_reply and self.is_cacheable(call):
                assert call.reply
                bare = replace(call, request=replace(call.request), reply=replace(call.reply))  # without parsed bodies
                self._put(self._key(call, call.request), bare)
                if self.is_token_request(call):
                    self._put(call.kind, bare)

    def find(self, call: OutboundCall) -> OutboundCall | None:
        """Returns production's latest equal call."""
        if not self.is_cacheable(call):
            return None
        found = self._latest.get(self._key(call, call.request))
        if found is None and self.redact:
            found = self._latest.get(self._key(call, self.redact(call)))
        # A target has credentials of its own, so its request for a token need not equal production's.
        return found or (self._latest.get(call.kind) if self.is_token_request(call) else None)

    def note_made(self, server: str, call: OutboundCall) -> None:
        """Notes that a target got a reply to this call, which it may keep."""
        if self.is_cacheable(call):
            digest = self._digest(server, call)
            self._made[digest] = self._made.pop(digest, None)
            if len(self._made) > _MAX_REMEMBERED:
                self._made.popitem(last=False)

    def note_issued(self, source: OutboundCall) -> None:
        """Notes the tokens in a reply that a target gets. It may use them for later calls."""
        reply = body_of(source.reply)[:_MAX_TOKEN_REPLY] if source.reply else b""
        tokens = _TOKEN_FIELD.findall(reply) + (_LONG_WORD.findall(reply) if self.is_token_request(source) else [])
        for token in tokens:
            self._issued[hash(token)] = self._issued.pop(hash(token), None)
            if len(self._issued) > _MAX_REMEMBERED:
                self._issued.popitem(last=False)

    def was_issued(self, token: str) -> bool:
        return hash(token.encode(errors="replace")) in self._issued

    def has_made(self, server: str, call: OutboundCall) -> bool:
        return self._digest(server, call) in self._made

    def note_miss(self, call: OutboundCall) -> bool:
        """Counts a read that the candidate left out, and returns whether a cache from before the run may explain it."""
        if len(self._misses) >= _MAX_REMEMBERED:
            self._misses.clear()
        self._misses[call.kind] += 1
        return self._misses[call.kind] <= _MISSES_OF_WARM_CACHE

    def _digest(self, server: str, call: OutboundCall) -> int:
        return hash((server, call.kind if self.is_token_request(call) else self._key(call, call.request)))

    def _key(self, call: OutboundCall, request: Request) -> Hashable:
        target, body = content_of(request)
        return call.service, request.method, target, hash(body)

    def _put(self, key: Hashable, call: OutboundCall) -> None:
        if earlier := self._latest.pop(key, None):
            self._bytes -= earlier.size
        self._latest[key] = call
        self._bytes += call.size
        while self._bytes > _MAX_BYTES:
            self._bytes -= self._latest.popitem(last=False)[1].size
