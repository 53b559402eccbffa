"""Remembers where a target's data has drifted from the primary's, so that what follows from that is no finding."""

from collections import deque

from mirror.capture.answers import Doubt, When
from mirror.config.sessions import SessionSettings
from mirror.reasons import Reason
from mirror.state import names
from mirror.state.names import Role
from mirror.state.scopes import Scopes
from mirror.state.steps import Issued, Origin, Step
from mirror.state.store import Store

_RECENT = 256  # writes that a read may have raced
_SLACK = 0.0002  # seconds, by which recorded times may overlap without a race
_MAX_NOUNS = 200


class Drift:
    def __init__(self, settings: SessionSettings, scopes: Scopes) -> None:
        self._scopes, self._expiry = scopes, settings.expiry
        self._things = Store[Issued](settings.memory // 4, settings.expiry)
        self._nouns: dict[str, tuple[float, Reason]] = {}
        self._writes: deque[tuple[float, float, tuple[str, ...]]] = deque(maxlen=_RECENT)

    def note_write(self, step: Step) -> None:
        """Two writes that ran side by side on the primary may have taken effect in either order."""
        if self._has_raced(step):
            self._mark(step, Reason.RACED)
        self._writes.append((step.source.started, step.source.time, step.about))

    def note_missed(self, step: Step, reason: Reason) -> None:
        """The write took effect on one side only."""
        if step.login and not step.is_registration:  # a login changes no list
            return
        self._mark(step, reason)
        self._things.advance(step.source.time)
        in_path = [each for each in step.request.head if each.steps[0] == "path" and names.role(each) == Role.ID]
        keys = [self._scopes.key(step, each) for each in in_path[-1:] if not _adds_to(step)]
        for key in filter(None, [*keys, *(each.key for _, each in step.issues if each.role == Role.ID)]):
            self._things.put(key, Issued(key, Role.ID, Origin("", reason=reason)))

    def doubt(self, step: Step, with_races: bool) -> Doubt | None:
        self._things.advance(step.source.time)
        if self._things:
            mentions = [*step.request, *(step.reply or ())]
            for use in self._scopes.uses(step, mentions, "response", self._things):
                if use.field.steps != ("header", "referer"):
                    return Doubt(use.issued.origin.reason, When.DIFFERENT)
        if with_races and not step.is_write and self._has_raced(step):
            return Doubt(Reason.RACED, When.DIFFERENT)
        for noun, (time, reason) in self._nouns.items():
            if (
                (with_races or reason != Reason.RACED)
                and step.source.time - time < self._expiry
                and _is_about(step, noun)
            ):
                return Doubt(reason, When.OTHER_MEMBERS)
        return None

    def _mark(self, step: Step, reason: Reason) -> None:
        for noun in step.about:
            is_worse = reason != Reason.RACED or self._nouns.get(noun, (0, reason))[1] == reason
            if is_worse and (noun in self._nouns or len(self._nouns) < _MAX_NOUNS):
                self._nouns[noun] = step.source.time, reason

    def _has_raced(self, step: Step) -> bool:
        started, ended = step.source.started + _SLACK, step.source.time - _SLACK
        overlapping = (about for start, end, about in self._writes if start < ended and started < end)
        return any(
            noun in step.about if step.is_write else _is_about(step, noun) for about in overlapping for noun in about
        )


def _adds_to(step: Step) -> bool:
    """`POST /lists/1/items` changes no more of list 1 than its members."""
    return step.method == "POST" and step.path[-1].endswith("s")


def _is_about(step: Step, noun: str) -> bool:
    return noun in step.about or bool(step.reply and noun.rpartition(" ")[2].rstrip("i") in step.reply.text.lower())
