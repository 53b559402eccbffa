"""Redacts an exchange's outbound calls for its record, and states their differences with redacted values only."""

import contextlib
import ipaddress
import re
from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from mirror.capture.call_keys import keys_in
from mirror.capture.differences import RawComparison, redact_difference, shorten
from mirror.capture.record import Comparison, Difference, Pair, Record, RecordedCall, Variation
from mirror.capture.requests import restore_request
from mirror.capture.route import route_of
from mirror.compare.calls import FIELDS, CallDifference, RawCalls, steps_in_call, views_of
from mirror.compare.quoting import RawAndRedacted
from mirror.compare.replies import Reply
from mirror.exchange import Calls, OutboundCall
from mirror.reasons import Reason
from mirror.wire.address import Address
from redact import FoundValues, RedactedExchange, Redactor, Request, Response, ShortKey
from redact.model.common_words import is_common
from redact.model.content import Unreadable
from redact.model.edits import encodable
from redact.model.places import CALL, format_steps, parse_steps

_MAX_SUMMARY = 400  # bytes that a finding shows of a call which only one side made
_ANY_LABEL = "*"
_LONG_NUMBER = re.compile(r"(?:\d-?){7}")

Messages = Sequence[Request | Response | None]


def route_of_call(target: str, redacted: RedactedExchange | None = None) -> str:
    """Returns the template of a call's path. It may be stored only if it is made from the redacted call."""
    return route_of("", target, redacted.replacements if redacted else ()).lstrip()


def name_of_unlisted(service: Address) -> str:
    """Returns a name that may be stored for a service which the user has not listed, such as a customer's webhook.

    It keeps the domain and common words, as in `*.hooks.example.com:443`, and an IP address only if it is not public.
    """
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(service.host)
        host = f"[{address}]" if address.version == 6 else address
        return f"{_ANY_LABEL if address.is_global else host}:{service.port}"
    labels = service.host.removesuffix(".").split(".")
    has_long_suffix = len(labels) > 2 and len(labels[-1]) == 2 and len(labels[-2]) <= 3  # such as `co.uk`
    domain_start = len(labels) - (3 if has_long_suffix else 2)
    kept = [
        label if (index >= domain_start or is_common(label)) and not _LONG_NUMBER.search(label) else _ANY_LABEL
        for index, label in enumerate(labels)
    ]
    return f"{'.'.join(kept)}:{service.port}"


class RedactedCalls:
    """Redacts calls so that a value which is sensitive in one is removed from all."""

    def __init__(
        self, redactor: Redactor, calls: Iterable[OutboundCall], secrets: Iterable[str], exchange: Messages = ()
    ) -> None:
        """`exchange` has the request that caused the calls, and its reply.

        Whatever else is redacted with `found` before the first `get` also shares its values with the calls.
        """
        self.found = FoundValues()
        self._redactor = redactor
        self._secrets = list(secrets)
        self._redacted: dict[OutboundCall, RedactedExchange] = {}
        self._exchange = exchange
        self._calls = list(dict.fromkeys(calls))
        self._keys: dict[OutboundCall, list[ShortKey]] = {}
        for call in self._calls:
            if call.replaced is None:
                self._redact(call)

    def get(self, call: OutboundCall) -> RedactedExchange:
        if call not in self._redacted:
            self._redacted[call] = self._redact(call)
        return self._redacted[call]

    def request(self, call: OutboundCall) -> Request:
        return call.request if call.replaced is not None else restore_request(self.get(call).request)

    def route(self, call: OutboundCall) -> str:
        if call.replaced is not None:
            return call.route
        redacted = self.get(call)
        return route_of_call(redacted.request.target, redacted)

    def _redact(self, call: OutboundCall) -> RedactedExchange:
        if call not in self._keys:
            self._keys[call] = list(map(ShortKey, keys_in(call.request, partial(self._is_known, call))))
        secrets = [*self._secrets, *self._keys[call]]
        return self._redactor.exchange(call.request, call.reply, secrets=secrets, found=self.found)

    def _is_known(self, call: OutboundCall, value: str) -> bool:
        """Whether the exchange has the value, or a service gave it in reply to a call that did not send it."""
        return any(_holds(message, value) for message in self._exchange) or any(
            _holds(other.reply, value) and not _holds(other.request, value)
            for other in self._calls
            if other is not call
        )


def _holds(message: Request | Response | None, value: str) -> bool:
    if message is None:
        return False
    if isinstance(message, Request) and value in message.target:
        return True
    try:
        return bool(message.body) and value.encode() in message.document.data
    except Unreadable:
        return False


class CallRedactor:
    """Adds to one record what it holds about calls. Redact the exchange itself first, with `found`."""

    def __init__(
        self, redactor: Redactor, production: Calls | None, result: RawComparison | Reason | None, exchange: Messages
    ) -> None:
        self._key = redactor.key
        self._production = production
        raw = result if isinstance(result, RawComparison) else None
        calls = list(production.made) if production else []
        if raw and raw.calls and (raw.calls.differences or any(raw.calls.varied.values())):
            calls += raw.calls.context
        self._calls = RedactedCalls(redactor, calls, raw.secrets if raw else (), exchange)
        self._views: dict[OutboundCall, tuple[Reply, Reply]] = {}
        self.found = self._calls.found

    def add_to_record(self, record: Record, exchange_started: float) -> None:
        assert self._production
        if self._production.lost:
            record.outbound_lost = self._production.lost
        else:
            record.outbound = [self._recorded(call, exchange_started) for call in self._production.made]

    def add_to_comparison(self, comparison: Comparison, calls: RawCalls) -> None:
        comparison.differences = [*comparison.differences, *map(self._difference, calls.differences)]
        for name, found in calls.varied.items():
            if found and name in comparison.varied:
                pair = comparison.varied[name]
                variations = {_as_variation(self._difference(difference)) for difference in found}
                comparison.varied[name] = Pair(tuple(sorted(variations.union(pair.places))), pair.ticked)

    def _recorded(self, call: OutboundCall, exchange_started: float) -> RecordedCall:
        redacted = self._calls.get(call)
        if redacted.response:
            redacted.response.duration_ms = round(call.duration * 1000, 3)
        return RecordedCall(
            service=call.service,
            scheme="https" if call.tls else "http",
            route=self._calls.route(call),
            start_ms=round((call.time - exchange_started) * 1000, 3),
            attribution=call.attribution,
            request=redacted.request,
            response=redacted.response,
            error=call.failure or None,
            places=redacted.replacements,
        )

    def _difference(self, found: CallDifference) -> Difference:
        call = found.call
        place = encodable(format_steps((CALL, call.service, call.request.method, self._calls.route(call))))
        if found.credential:
            place = encodable(f"{place} {found.credential}")
            return Difference("value", place, "(a credential)", "(another)", traits=list(found.raw.traits))
        if not (found.expected and found.actual and found.replies):
            return self._lone_call(found, place)
        expected = self._quotable(found.expected, found.replies[0], found)
        actual = self._quotable(found.actual, found.replies[1], found)
        difference = redact_difference(found.raw, expected, actual, self._key)
        within, at = difference.place, difference.at
        if found.view == FIELDS:
            within, at = format_steps(steps_in_call(parse_steps(within), FIELDS)), ""
        return replace(difference, place=f"{place} {within}", at=at, redacted=found.redacted or difference.redacted)

    def _quotable(self, call: OutboundCall, compared: Reply, found: CallDifference) -> RawAndRedacted:
        if not found.is_raw:
            return compared, compared
        if call not in self._views:
            self._views[call] = views_of(call, self._calls.request(call), compared.options)
        return compared, self._views[call][found.view]

    def _lone_call(self, found: CallDifference, place: str) -> Difference:
        """Describes a call that only one side made."""
        call, raw = found.call, found.raw
        summary = _summary(self._calls.request(call))
        side = "expected" if found.expected else "actual"
        return Difference(
            kind=raw.kind,
            place=place,
            expected=summary if found.expected else None,
            actual=None if found.expected else summary,
            traits=list(raw.traits),
            transition=found.transition,
            aspect=raw.aspect.value,
            redacted={side: summary != _summary(call.request)} if call.replaced is None else {},
        )


def _summary(request: Request) -> str:
    try:
        body = request.document.data.decode(errors="replace")
    except Unreadable:
        body = ""
    return str(shorten(f"{request.method} {request.target} {body}".rstrip(), _MAX_SUMMARY))


def _as_variation(difference: Difference) -> Variation:
    return Variation(difference.place, difference.aspect, difference.spot, tuple(sorted(difference.positions)))
