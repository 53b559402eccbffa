"""Finds the redacted route of a request that gets no record."""

from collections import OrderedDict
from collections.abc import Iterable

from mirror.capture.seal import Sealer
from mirror.process.messages import MAX_PREFIXES, Prefix
from mirror.route_counts import UNKNOWN_ROUTE
from mirror.sessions.path_plans import plan_path
from redact import Request
from redact.model.common_words import is_common

_MAX_LENGTH = 300  # characters of a route


class LostRoutes:
    """Gives such a request the route that its record would have had.

    A word in a path may be known as personal only from the reply, which a lost request does not have. So a word is
    also replaced wherever the records of other requests had theirs replaced. A common word stays, as `/users/export` is
    a route of its own, whose loss the requests for `/users/{id}` must not make good.
    """

    def __init__(self, sealer: Sealer, known: Iterable[Prefix] = ()) -> None:
        """`known` is what earlier workers have learned."""
        self.sealer = sealer
        self._before_redacted_words = OrderedDict[Prefix, None].fromkeys(known)
        self._new: list[Prefix] = []

    def take_learned(self) -> list[Prefix]:
        """Returns what has been learned since the last call."""
        learned, self._new = self._new, []
        return learned

    def learn(self, request: Request, route: str) -> None:
        """Takes a raw request, and the route in its record."""
        if "{id}" not in route:
            return
        unredacted = plan_path(request.method, request.target).route
        if route == unredacted:
            return
        redacted = route.partition("#")[0].split("/")
        for index, raw in enumerate(unredacted.split("/")[: len(redacted)]):
            if redacted[index] == "{id}" and raw != "{id}":
                self._add(tuple(redacted[1:index]))

    def find(self, request: Request) -> str:
        if not request.target:
            return UNKNOWN_ROUTE
        route, separator, operation = self.sealer.route(request).partition("#")
        parts = route.split("/")
        for index in range(1, len(parts)):
            if tuple(parts[1:index]) in self._before_redacted_words and not is_common(parts[index]):
                parts[index] = "{id}"
        route = "/".join(parts) + separator + operation
        return route if len(route) <= _MAX_LENGTH else UNKNOWN_ROUTE

    def _add(self, prefix: Prefix) -> None:
        if prefix in self._before_redacted_words or sum(map(len, prefix)) > _MAX_LENGTH:
            return
        self._before_redacted_words[prefix] = None
        if len(self._new) < MAX_PREFIXES:
            self._new.append(prefix)
        if len(self._before_redacted_words) > MAX_PREFIXES:
            self._before_redacted_words.popitem(last=False)
