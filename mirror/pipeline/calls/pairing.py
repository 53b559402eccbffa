"""Pairs one server's calls with another's. It pairs loosely, so that the comparison can say what differs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from mirror.compare.calls import IS_IDEMPOTENCY_KEY, is_random_segment
from mirror.exchange import OutboundCall
from mirror.reasons import Failure
from redact import Request, Response
from redact.model.content import Unreadable

_READS = ("GET", "HEAD")
_MAX_PAIRED_BYTES = 64 * 1024  # of a body, by which the nearest call is found
_PIECE = re.compile(rb"[^&,{}\[\]<>/?\n]+")  # a name with its value, in most formats
_GENERATED = re.compile(r"(?!v\d+\Z).*\d.*|\{id}.*")  # a path's segment that may be each server's own id
_TRY_AGAIN = (408, 409, 425, 429)


@dataclass(eq=False, repr=False)
class Attempts:
    """Holds a call and its retries, which count as one call."""

    calls: list[OutboundCall]
    redacted: Request | None = None  # its other form, if it is to be paired with redacted calls

    @property
    def first(self) -> OutboundCall:
        return self.calls[0]

    @property
    def has_failed(self) -> bool:
        """Whether its last attempt ended in a way that clients try again after."""
        return _invites_retry(self.calls[-1])

    @property
    def needless(self) -> list[OutboundCall]:
        """The attempts that followed a reply which no client tries again after."""
        return [call for before, call in pairwise(self.calls) if not _invites_retry(before)]

    @cached_property
    def content(self) -> tuple[str, bytes]:
        return content_of(self.first.request)

    @cached_property
    def pieces(self) -> list[frozenset[bytes]]:
        """What each of its forms is made of."""
        forms = [self.content, content_of(self.redacted)] if self.redacted else [self.content]
        texts = (target.encode("latin-1") + b"\n" + body[:_MAX_PAIRED_BYTES] for target, body in forms)
        return [frozenset(_PIECE.findall(text)) for text in texts]

    def is_retried_by(self, call: OutboundCall) -> bool:
        """Under a new idempotency key it is a second call, as the service would carry it out again."""
        last = self.calls[-1]
        key = idempotency_key(call.request)
        if call.kind != last.kind or key != idempotency_key(last.request):
            return False
        if content_of(call.request) == self.content:
            return bool(key) or self.has_failed or is_read(call)
        return bool(key) and self.has_failed  # with a new timestamp or signature


def _invites_retry(call: OutboundCall) -> bool:
    """A status of 0 stands for a connection that was closed without a reply."""
    status = call.reply.status if call.reply else 0
    return not status or status >= 500 or status in _TRY_AGAIN or call.failure == Failure.CLOSED


def is_read(call: OutboundCall) -> bool:
    return call.request.method in _READS


def content_of(request: Request) -> tuple[str, bytes]:
    """Returns the target and the decompressed body."""
    return request.target, body_of(request)


def body_of(message: Request | Response) -> bytes:
    """Returns the body, decompressed if it can be."""
    try:
        return message.document.data if message.body else b""
    except Unreadable:
        return message.body if isinstance(message.body, bytes) else b""


def group_attempts(calls: Iterable[OutboundCall]) -> list[Attempts]:
    groups: list[Attempts] = []
    add_attempts(groups, calls)
    return groups


def add_attempts(groups: list[Attempts], calls: Iterable[OutboundCall]) -> None:
    for call in calls:
        if group := find_retried(groups, call):
            group.calls.append(call)
        else:
            groups.append(Attempts([call]))


def find_retried(groups: Sequence[Attempts], call: OutboundCall) -> Attempts | None:
    return next((group for group in reversed(groups) if group.is_retried_by(call)), None)


def can_pair(expected: OutboundCall, actual: OutboundCall) -> bool:
    """Whether both go to one service and route. Their paths may differ in ids, and in what redaction replaced."""
    if expected.kind[:2] != actual.kind[:2]:
        return False
    old, new = expected.route.split("/"), actual.route.split("/")
    is_redacted = expected.replaced is not None
    return len(old) == len(new) and all(
        left == right or (is_redacted and left == "{id}") or _may_be_own_ids(left, right)
        for left, right in zip(old, new, strict=True)
    )


def _may_be_own_ids(left: str, right: str) -> bool:
    """A random id now and then has no digit."""
    return all(_GENERATED.fullmatch(segment) or is_random_segment(segment) for segment in (left, right))


def find_nearest(expected: Iterable[Attempts], actual: Attempts) -> Attempts | None:
    """Returns an equal call if there is one, and else the most similar. Of several, it returns the first."""
    possible = (group for group in expected if can_pair(group.first, actual.first))
    return min(possible, key=lambda group: _distance(group, actual), default=None)


def pair(expected: Sequence[Attempts], actual: Sequence[Attempts]) -> dict[Attempts, Attempts]:
    """Returns the counterpart of each actual call that has one. The nearest are paired first."""
    possible = [(old, new) for new in actual for old in expected if can_pair(old.first, new.first)]
    pairs: dict[Attempts, Attempts] = {}
    taken = set()
    for old, new in sorted(possible, key=lambda both: _distance(*both)):
        if new not in pairs and old not in taken:
            pairs[new] = old
            taken.add(old)
    return pairs


def pair_calls(
    expected: Iterable[OutboundCall], actual: Iterable[OutboundCall]
) -> list[tuple[OutboundCall, OutboundCall]]:
    """Returns the first attempt of each expected call that has a counterpart, with the counterpart's."""
    return [(old.first, new.first) for new, old in pair(group_attempts(expected), group_attempts(actual)).items()]


def _distance(expected: Attempts, actual: Attempts) -> int:
    """Counts the pieces that only one of the calls has. A piece of the actual one counts as there in any form."""
    if expected.content == actual.content:
        return -1
    wanted = expected.pieces[0]
    return len(wanted.difference(*actual.pieces)) + min(len(pieces - wanted) for pieces in actual.pieces)


def idempotency_key(request: Request) -> str:
    return next((value for name, value in request.headers if IS_IDEMPOTENCY_KEY[name]), "")
