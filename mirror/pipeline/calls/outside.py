"""Describes a call that came outside any open request, by what may be stored of it."""

import re

from mirror.capture.calls import RedactedCalls
from mirror.capture.hidden_names import hide_in_route
from mirror.config.settings import Settings
from mirror.exchange import OutboundCall
from mirror.outbound.attribution import Attribution
from mirror.outside_calls import OutsideCalls, Server
from mirror.pipeline.calls.cache import is_cacheable
from redact import Redactor, Request
from redact.model.common_words import is_common
from redact.model.edits import encodable
from redact.model.places import CALL, format_steps

_MAX_METHOD = 32  # characters
_API_PREFIX = re.compile(r"|api|rest|v\d+")


def describe_outside(server: Server, call: OutboundCall, redactor: Redactor, settings: Settings) -> OutsideCalls:
    """Keeps only the names in its path. Without its request, redaction cannot know what the rest repeats."""
    method = call.request.method
    bare = OutboundCall(call.service, call.tls, Request(method, call.request.target.partition("?")[0]), None, "", 0)
    parts = RedactedCalls(redactor, [], ()).route(bare).split("/")
    route = "/".join(part if _is_name(part, parts[:index]) else "{id}" for index, part in enumerate(parts))
    place = encodable(format_steps((CALL, call.service, method[:_MAX_METHOD], route)))
    is_ignored = any(rule.route is None and rule.covers((CALL, *call.kind)) for rule in settings.compare.ignore)
    is_write = not (is_ignored or is_cacheable(call, settings.outbound))
    return OutsideCalls(server, place, call.attribution != Attribution.NONE, is_write, 1, call.time, call.time)


def _is_name(segment: str, earlier: list[str]) -> bool:
    """The first segment after an API's prefix names a collection, unless it looks like a person's name."""
    is_first = all(map(_API_PREFIX.fullmatch, earlier))
    return is_common(segment) or (is_first and hide_in_route(f"/{segment}") == f"/{segment}")
