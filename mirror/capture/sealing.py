"""Turns raw exchanges and replies into records. Nothing else can make what a writer accepts."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any, Literal, final

import msgspec

from mirror.capture.record import FORMAT, Comparison, Difference, Record, Redaction, encode, format_time, parse_time
from mirror.capture.requests import restore
from mirror.capture.route import route_of
from mirror.compare.difference import RawDifference, transition
from mirror.compare.recorded import compare_recorded
from mirror.compare.replies import compare
from mirror.compare.traits import Times
from mirror.reasons import Failure, Reason
from redact import Body, RedactedExchange, RedactedResponse, Redactor, Request, Response
from redact.edits import encodable
from redact.places import format_steps
from redact.pseudonyms import SCHEME

MAX_DIFFERENCES = 200  # distinct ones in a record; past that, one more stands for the rest of the body
_MAX_VALUE = 1000  # bytes of a difference's value; the whole of it is in the reply
_SEAL = object()

Against = Literal["primary", "baseline", "recorded"]


@final
class Redacted:
    """A record that holds nothing raw."""

    __slots__ = ("line", "record")

    def __init__(self, record: Record, seal: object) -> None:
        if seal is not _SEAL:
            raise TypeError("only a Sealer makes a redacted record")
        self.record = record
        self.line = encode(record) + b"\n"


@dataclass(slots=True, repr=False)
class Answer:
    """What asking the primary or a target gave."""

    reply: Response | None
    failure: str
    time: float  # when the reply ended, in seconds since the epoch
    duration: float
    secrets: Iterable[str] = field(default=())  # that we sent, and that the reply may echo


@dataclass(slots=True, repr=False)
class Answers:
    candidate: Answer
    baseline: Answer | None = None


class Sealer:
    def __init__(self, redactor: Redactor, run: str) -> None:
        self._redactor = redactor
        self._run = run
        self._source = f"{os.getpid()}-{token_hex(4)}"

    def live(self, seq: int, request: Request, primary: Answer, asked: Answers | Reason | None) -> Redacted:
        """`asked` is the targets' answers, or why they were not asked, or None with no candidate."""
        comparison: Comparison | None
        if isinstance(asked, Answers):
            exchange, comparison = self._compare("primary", request, primary, asked)
        else:
            exchange = self._redactor.exchange(request, primary.reply)
            comparison = Comparison("primary", "skipped", {}, [], asked) if asked else None
        record = Record(
            v=FORMAT,
            id="r_" + token_hex(12),
            run=self._run,
            source=self._source,
            seq=seq,
            time=format_time(primary.time - primary.duration),
            route=route_of(request.method, exchange.request.target, exchange.replacements),
            request=exchange.request,
            response=exchange.response and _timed(exchange.response, primary),
            error=primary.failure or None,
            comparison=comparison,
            redaction=Redaction(SCHEME, self._redactor.key.id, self._redactor.policy_id, exchange.replacements),
        )
        return Redacted(record, _SEAL)

    def replayed(self, record: Record, asked: Answers) -> Redacted:
        """The record's own request and reply are never redacted again: that would change their pseudonyms."""
        request = restore(record.request)
        if asked.baseline is None:
            comparison = self._compare_recorded(record, request, asked.candidate)
        elif asked.baseline.reply is None:
            comparison = Comparison("baseline", "skipped", {}, [], Reason.BASELINE_FAILED)
        else:
            exchange, comparison = self._compare("baseline", request, asked.baseline, Answers(asked.candidate))
            if comparison.differences and exchange.response:
                comparison.replies["baseline"] = _timed(exchange.response, asked.baseline)
        return Redacted(
            msgspec.structs.replace(record, run=self._run, source=self._source, comparison=comparison), _SEAL
        )

    def _compare(
        self, against: Against, request: Request, expected: Answer, asked: Answers
    ) -> tuple[RedactedExchange, Comparison]:
        assert expected.reply
        candidate, baseline = asked.candidate, asked.baseline
        found = _differences(expected, candidate)
        varied = _differences(expected, baseline) if found and baseline else []
        kept = {"candidate": candidate} if found else {}
        if varied and baseline:
            kept["baseline"] = baseline
        secrets = [secret for answer in (expected, *kept.values()) for secret in answer.secrets]
        others = [answer.reply for answer in kept.values() if answer.reply]
        exchange = self._redactor.exchange(
            request, expected.reply, others, secrets=secrets, request_is_redacted=against != "primary"
        )
        if candidate.reply is None:
            return exchange, _failed(against, candidate)
        assert exchange.response
        readable = not any(reply.body and reply.body.omitted for reply in (exchange.response, *exchange.others))
        unread = next(
            (reply.body.omitted for reply in (expected.reply, candidate.reply) if isinstance(reply.body, Body)), None
        )
        comparison = _outcome(
            against, [_redact(each, exchange, readable) for each in _distinct(found)], unread, candidate
        )
        comparison.replies = {
            name: _timed(reply, kept[name]) for name, reply in zip(kept, exchange.others, strict=True)
        }
        comparison.varied = sorted(
            {_redact(each, exchange, readable).place for each in _distinct(varied) if each.kind == "value"}
        )
        return exchange, comparison

    def _compare_recorded(self, record: Record, request: Request, candidate: Answer) -> Comparison:
        assert record.response
        if candidate.reply is None:
            return _failed("recorded", candidate)
        exchange = self._redactor.exchange(
            request, candidate.reply, secrets=candidate.secrets, request_is_redacted=True
        )
        reply = exchange.response
        assert reply
        same_key = (record.redaction.scheme, record.redaction.key) == (SCHEME, self._redactor.key.id)
        same_policy = record.redaction.policy == self._redactor.policy_id
        times = Times(parse_time(record.time), candidate.time)
        found, whole = compare_recorded(
            record.response, record.redaction.places, same_key, same_policy, candidate.reply, reply, times
        )
        # A value dropped from the candidate's reply would pass for a recorded null.
        whole &= not any(each.how == "drop" and each.place.startswith("response.") for each in exchange.replacements)
        differences = [_stated(each, format_steps(each.steps), each.expected, each.actual) for each in _distinct(found)]
        comparison = _outcome("recorded", differences, None if whole else Reason.NOT_COMPARABLE, candidate)
        if differences:
            comparison.replies["candidate"] = _timed(reply, candidate)
        return comparison


def _differences(expected: Answer, actual: Answer) -> list[RawDifference]:
    if expected.reply is None or actual.reply is None:
        return []
    return compare(expected.reply, actual.reply, Times(expected.time, actual.time))


def _distinct(found: list[RawDifference]) -> list[RawDifference]:
    """The first of each sort at each place: an array's elements often all differ alike."""
    first: dict[object, RawDifference] = {}
    for each in found:
        first.setdefault((each.steps, each.kind, each.traits, transition(each.kind, each.expected, each.actual)), each)
        if len(first) > MAX_DIFFERENCES:
            return [*list(first.values())[:-1], RawDifference("value", ("body",))]
    return list(first.values())


def _redact(raw: RawDifference, exchange: RedactedExchange, readable: bool) -> Difference:
    if raw.path[0] == "$" and not readable:  # what could not be redacted in a body is not quoted from it either
        return Difference("value", "body")
    steps, (expected, actual) = exchange.derive(raw.steps, (raw.expected, raw.actual))
    return _stated(raw, format_steps(steps), expected, actual)


def _stated(raw: RawDifference, place: str, expected: Any, actual: Any) -> Difference:
    change = transition(raw.kind, raw.expected, raw.actual)
    return Difference(raw.kind, encodable(place), _short(expected), _short(actual), list(raw.traits), change)


def _short(value: Any) -> Any:
    try:
        written = encode(value)
    except UnicodeError:  # a lone surrogate
        written = ascii(value).encode()
    else:
        if len(written) <= _MAX_VALUE:
            return value
    return written[:_MAX_VALUE].decode(errors="ignore") + "…"


def _outcome(against: Against, differences: list[Difference], unread: str | None, candidate: Answer) -> Comparison:
    outcome: Any = "differed" if differences else "skipped" if unread else "equal"
    return Comparison(against, outcome, {}, differences, unread, duration_ms=_milliseconds(candidate))


def _failed(against: Against, candidate: Answer) -> Comparison:
    if candidate.failure in (Failure.NO_DESCRIPTORS, Failure.STALLED):  # ours, not the candidate's
        return Comparison(against, "skipped", {}, [], Reason.OVERLOAD)
    return Comparison(against, "failed", {}, [], candidate.failure, duration_ms=_milliseconds(candidate))


def _timed(reply: RedactedResponse, answer: Answer) -> RedactedResponse:
    reply.duration_ms = _milliseconds(answer)
    return reply


def _milliseconds(answer: Answer) -> float:
    return round(answer.duration * 1000, 3)
