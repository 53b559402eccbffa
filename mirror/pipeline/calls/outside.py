"""Describes a call that came outside any open request, by what may be stored of it."""

from mirror.capture.calls import RedactedCalls
from mirror.config.settings import Settings
from mirror.decide.calls import with_names_only
from mirror.exchange import OutboundCall
from mirror.outbound.attribution import Attribution
from mirror.outside_calls import OutsideCalls, Server
from mirror.pipeline.calls.cache import is_cacheable
from redact import Redactor, Request
from redact.model.edits import encodable
from redact.model.places import CALL, format_steps

_MAX_METHOD = 32  # characters


def describe_outside(server: Server, call: OutboundCall, redactor: Redactor, settings: Settings) -> OutsideCalls:
    """Keeps only the names in its path. Without its request, redaction cannot know what the rest repeats."""
    method = call.request.method
    bare = OutboundCall(call.service, call.tls, Request(method, call.request.target.partition("?")[0]), None, "", 0)
    route = with_names_only(RedactedCalls(redactor, [], ()).route(bare))
    place = encodable(format_steps((CALL, call.service, method[:_MAX_METHOD], route)))
    is_ignored = any(rule.route is None and rule.covers((CALL, *call.kind)) for rule in settings.compare.ignore)
    is_write = not (is_ignored or is_cacheable(call, settings.outbound))
    return OutsideCalls(server, place, call.attribution != Attribution.NONE, is_write, 1, call.time, call.time)
