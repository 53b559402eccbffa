"""Lets a replay reach an account that a target has under its real name, while the record's path has a pseudonym.

A pseudonym cannot be undone. But the target's own links show its names, and the key gives the pseudonym of each.
"""

import re
from collections import OrderedDict
from collections.abc import Callable

from mirror.sessions.fields import Fields
from redact import Request, Response, UserName, is_pseudonym
from redact.model.common_words import is_common
from redact.model.routes import split_target

_MAX_NAMES = 20_000  # of one target; the one that was learned longest ago is forgotten
_MAX_SEARCHED = 256 * 1024  # characters of one reply
_SEGMENT = re.compile(r"""/(?<![</]/)([A-Za-z][\w.-]{1,39}+)(?![\w.-])""", re.ASCII)


class TargetNames:
    """Holds the names that one target has shown as segments of a path."""

    def __init__(self, pseudonym_of: Callable[[str], str]) -> None:
        self._pseudonym_of = pseudonym_of
        self._by_pseudonym = OrderedDict[str, str]()
        self._seen: set[str] = set()

    def learn(self, reply: Fields[Response]) -> None:
        if len(self._seen) > _MAX_NAMES:
            self._seen.clear()
        for name in set(_SEGMENT.findall(reply.text, 0, _MAX_SEARCHED)) - self._seen:
            self._seen.add(name)
            if is_pseudonym(name):  # The replay has created this account, so its requests must go there.
                self._by_pseudonym[name] = name
            elif not is_common(name):
                self._by_pseudonym.setdefault(self._pseudonym_of(name), name)
        while len(self._by_pseudonym) > _MAX_NAMES:
            self._by_pseudonym.popitem(last=False)

    def restore(self, request: Request) -> Request:
        """Returns the request with the target's name for each pseudonym in its path."""
        if not self._by_pseudonym:
            return request
        origin, path, rest = split_target(request.target)
        restored = "/".join(self._by_pseudonym.get(segment, segment) for segment in path.split("/"))
        return request if restored == path else request.replace(target=origin + restored + rest)

    def sent_for(self, recorded: Request) -> list[UserName]:
        """Returns the names that `restore` puts into this request. The reply's echoes of them must be replaced."""
        if not self._by_pseudonym:
            return []
        segments = split_target(recorded.target)[1].split("/")
        return [UserName(name) for segment in segments if (name := self._by_pseudonym.get(segment, segment)) != segment]
