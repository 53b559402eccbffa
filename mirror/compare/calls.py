"""Shows an outbound call as replies, so that the comparison of replies serves for calls too.

A call has two views. One is its headers and its body. The other is a JSON object of its path's segments, its query and
its form, such as `{"path": {"0": "v1"}, "query": {}, "form": {"amount": "12"}}`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from mirror.compare.difference import RawDifference
from mirror.compare.options import CompareOptions
from mirror.compare.replies import Reply
from mirror.compare.traits import is_generated
from mirror.exchange import OutboundCall
from redact import Body, Request, Response
from redact.model.content import Unreadable
from redact.model.headers import DIGESTS, HOP_BY_HOP, IS_CHECKSUM, IS_CREDENTIAL, IS_PER_REQUEST, ByName, header
from redact.model.places import ANY, CALL, Place, Steps
from redact.model.routes import split_target

FIELDS, MESSAGE = range(2)  # the indexes of a call's views
_FIELD_ROOTS = ("path", "query", "form")
_MAX_SEGMENTS = 64
_NAMES_IN_FIELDS = frozenset(map(str, range(_MAX_SEGMENTS + 1)))
_MIN_RANDOM = 12  # characters
_MAX_CAPITALS = 0.28  # of the characters of a name; of random letters they are half
_PRESENT = "(any value)"
_BOUNDARY = re.compile(r'(?i)boundary="?([^";\s]+)')
_SCHEME = re.compile(r"([A-Za-z][\w-]{0,30}) +(\S.*)")
_UNSET = re.compile(r"(?i)none|null|nil|undefined|")  # what a language writes for a setting that is missing
_JSON = [("Content-Type", "application/json")]

_IDEMPOTENCY_KEY = re.compile(r".*idempoten.*|paypal-request-id|amz-sdk-invocation-id")
# These are about the connection, the trace or the client library, and say nothing to the service.
_UNCOMPARED = re.compile(
    r"host|te|expect|accept-encoding|proxy-.*|user-agent|x-(?:amz-|goog-api-)?(?:user-agent|client)|x-stripe-client-.*"
    r"|x-stainless-.*|amz-sdk-.*|.*retry-?(?:count|attempt).*|baggage|sentry-trace|newrelic|x-datadog-.*|uber-trace-id"
    r"|x-amzn-trace-id|x-cloud-trace-context|trace(?:parent|state)|x-b3-.*|b3"
)
_OWN_HEADER = re.compile(r".*(?:signature|hmac|nonce|timestamp|security-token).*|x-amz-date|cookie")
_OWN_FIELD = re.compile(
    r"(?i)(?:oauth_)?(?:signature|nonce)|sig|api_?key|access_token|client_(?:id|secret|assertion)"
    r"|x-amz-(?:signature|credential|date|security-token)"
)

IS_IDEMPOTENCY_KEY = ByName(lambda name: bool(_IDEMPOTENCY_KEY.fullmatch(name)))
_IS_UNCOMPARED = ByName(lambda name: name in HOP_BY_HOP or bool(_UNCOMPARED.fullmatch(name)))
# Each call or each server has its own value for these, so only their presence is compared.
_HAS_OWN_VALUE = ByName(
    lambda name: (
        bool(_OWN_HEADER.fullmatch(name))
        or any(table[name] for table in (IS_IDEMPOTENCY_KEY, IS_CREDENTIAL, IS_PER_REQUEST))
    )
)


class CallDifference(NamedTuple):
    """A difference between two calls, or a call that only one side made."""

    raw: RawDifference
    expected: OutboundCall | None
    actual: OutboundCall | None
    view: int = MESSAGE
    replies: tuple[Reply, Reply] | None = None  # that view of both calls, as it was compared
    is_raw: bool = True  # `replies` may hold values that must not be stored
    transition: str = ""
    credential: str = ""  # its place in the call, if the difference is in a credential's value
    redacted: dict[str, bool] | None = None  # for the record, where the views cannot show which value was redacted

    def __repr__(self) -> str:
        return "<difference in a call>"  # the rest is raw traffic

    @property
    def call(self) -> OutboundCall:
        """The call that names the place."""
        call = self.expected or self.actual
        assert call
        return call


@dataclass(slots=True, repr=False)
class RawCalls:
    """Holds how the candidate's calls differed from the expected ones. It has raw values until it is sealed."""

    differences: list[CallDifference] = field(default_factory=list)
    varied: dict[str, list[CallDifference]] = field(default_factory=dict)  # between calls of one version, by pair
    context: list[OutboundCall] = field(default_factory=list)  # all that were compared; one may echo another's secret


def views_of(call: OutboundCall, request: Request, options: CompareOptions) -> tuple[Reply, Reply]:
    """Returns the views of `request`, which is the call's own or its redacted form."""
    _, path, query = split_target(request.target)
    form = _form_text(request)
    fields = {
        "path": {str(index): unquote(part) for index, part in enumerate(path.split("/", _MAX_SEGMENTS)[1:])},
        "query": _parse_fields(query[1:]),
        "form": _parse_fields(form or ""),
    }
    message = Response(200, list(_compared_headers(request)), b"" if form else _without_boundary(request))
    return (
        Reply(Response(200, _JSON, json.dumps(fields).encode()), call.time, _options_for(call, FIELDS, options)),
        Reply(message, call.time, _options_for(call, MESSAGE, options)),
    )


def is_random_segment(segment: str) -> bool:
    """Tells a generated part of a path from a name such as `createPaymentIntent`, which has few digits and capitals."""
    if sum(map(str.isdigit, segment)) > 1:
        return is_generated(segment)
    capitals = sum(map(str.isupper, segment))
    return len(segment) >= _MIN_RANDOM and not segment.isupper() and capitals > len(segment) * _MAX_CAPITALS


def split_scheme(credential: str) -> tuple[str, str]:
    """Returns the scheme of a header's credential in lower case, if it has one, and the rest."""
    match = _SCHEME.fullmatch(credential)
    return (match[1].lower(), match[2]) if match else ("", credential)


def is_unset(credential: str) -> bool:
    return _UNSET.fullmatch(credential) is not None


def is_compared_by_value(header_name: str) -> bool:
    return _is_compared(header_name) and not _HAS_OWN_VALUE[header_name]


def steps_in_call(steps: Steps, view: int) -> Steps:
    """Turns a place in one of the views into the place in the call."""
    return steps[1:] if view == FIELDS and len(steps) > 1 and steps[1] in _FIELD_ROOTS else steps


def steps_in_view(steps: Steps) -> tuple[int, Steps]:
    """Returns the view that has a place of the call, and the place in that view."""
    return (FIELDS, ("$", *steps)) if steps[0] in _FIELD_ROOTS else (MESSAGE, steps)


def _options_for(call: OutboundCall, view: int, options: CompareOptions) -> CompareOptions:
    """Takes the exchange's options, and keeps the user's rules and ignored places that are about this view."""
    rules = [rule for rule in options.rules if rule.is_anywhere]
    for rule in options.rules:
        rules += [replace(rule, place=place) for place in _places_in_view([rule.place], call, view)]
    ignored = tuple(_places_in_view(options.ignored, call, view))
    named = options.named | _NAMES_IN_FIELDS if view == FIELDS else options.named
    return replace(options, rules=tuple(rules), ignored=ignored, named=named)


def _places_in_view(places: Iterable[Place], call: OutboundCall, view: int) -> Iterator[Place]:
    for place in places:
        within = place.within((CALL, *call.kind))
        if within and not within.steps:
            yield replace(within, steps=("body",))
        elif within:
            its_view, steps = steps_in_view(within.steps)
            if its_view == view:
                yield replace(within, steps=steps)


def _compared_headers(request: Request) -> Iterator[tuple[str, str]]:
    for name, value in (*request.headers, *request.trailers):
        if is_compared_by_value(name):
            yield name, _BOUNDARY.sub("boundary=boundary", value)
        elif _is_compared(name):
            scheme, rest = split_scheme(value) if IS_CREDENTIAL[name] else ("", value)
            yield name, f"{scheme} {_only_presence(rest)}".lstrip()


def _is_compared(header_name: str) -> bool:
    """A digest follows from the body, and redaction drops it from one that it changed."""
    return not (_IS_UNCOMPARED[header_name] or IS_CHECKSUM[header_name] or header_name.lower() in DIGESTS)


def _only_presence(value: str) -> str:
    return value if is_unset(value) else _PRESENT


def _form_text(request: Request) -> str | None:
    """Returns the body if it is a form. curl declares that type for any body."""
    if "x-www-form-urlencoded" not in header(request.headers, "content-type").lower() or not request.body:
        return None
    try:
        text = request.document.data.decode()
    except (Unreadable, UnicodeError):
        return None
    return text if "=" in text and "\n" not in text.strip() and text[0] not in "{[<" else None


def _parse_fields(text: str) -> dict[str, str | list[str]]:
    values = defaultdict(list)
    for name, value in parse_qsl(text, keep_blank_values=True, errors="backslashreplace"):
        if not value and (name.isdigit() or is_generated(name)):  # a value without a name, as in `?1767225600`
            values[ANY].append(name)
        else:
            values[name].append(_only_presence(value) if _OWN_FIELD.fullmatch(name) else value)
    return {name: found[0] if len(found) == 1 else found for name, found in values.items()}


def _without_boundary(request: Request) -> bytes | Body:
    """Each multipart body has a random boundary of its own."""
    boundary = _BOUNDARY.search(header(request.headers, "content-type"))
    if boundary is None or not isinstance(request.body, bytes):
        return request.body
    return request.body.replace(b"--" + boundary[1].encode("latin-1"), b"--boundary")
