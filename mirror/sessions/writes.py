"""Logs the writes that a target missed or that raced, and so where its data may have diverged from the primary's."""

import dataclasses
import math
from collections import deque
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from mirror.config.sessions import SessionSettings
from mirror.exchange import ExcuseScope
from mirror.reasons import Reason
from mirror.sessions import names
from mirror.sessions.names import Role
from mirror.sessions.scopes import Scopes
from mirror.sessions.shown_values import ShownValues
from mirror.sessions.steps import Impact, Step, WriteEffect
from mirror.sessions.store import Key, Store

# Exchanges are tracked this many seconds before they are sent, since a write that ends later may already show in them.
RACE_LOOKAHEAD = 0.5
# Seconds by which recorded times may overlap without a race. It only allows for their rounding: a service on the same
# machine can reorder two requests that overlap by a tenth of a millisecond.
CLOCK_SLACK = 0.00001

LIST_MEMBERSHIP = ExcuseScope.ORDER | ExcuseScope.LENGTH  # how a list differs when one side lacks some of its objects

_MAX_RECENT = 1000  # the exchanges, and likewise the writes, that a later one is checked against for overlap
_MAX_RESOURCES = 200
_MAX_OBJECTS_PER_WRITE = 200  # for each kind of impact
_MAX_AMOUNTS = 200  # for each resource, and likewise their sums
_MAX_SINGLETON_SEGMENTS = 4  # at the end of a path, that may name an object without an id
_MIN_SINGLETON_NAME = 3  # characters


class DivergedObject(NamedTuple):
    """What missed or raced writes did to one object, and the reason that the last of them gives."""

    impact: Impact
    reason: Reason


_UNAFFECTED = DivergedObject(Impact.NONE, Reason.RACED)


@dataclass(slots=True)
class DivergedResource:
    """How the lists of one resource may differ between the primary and a target."""

    time: float  # of the last write that caused it
    reason: Reason
    scope: ExcuseScope
    has_unknown_objects: bool = False  # a write showed no id, so any of its objects may be affected
    may_have_extras: bool = False  # the target may list objects that the primary does not
    writes: int = 0  # that one side may lack
    since: float = math.inf  # when the first of those began
    names_no_object: bool = False  # one of those showed no id but its own, so it may have touched any other object
    amounts: set[Decimal] = dataclasses.field(default_factory=set)  # the first numbers that they showed, without signs
    sums: dict[str, Decimal] = dataclasses.field(default_factory=dict)  # of all those numbers, by their field's name

    def count_write(self, effect: WriteEffect) -> None:
        self.writes += 1
        self.since = min(self.since, effect.started)
        self.names_no_object |= not effect.refers_to_objects
        for name, amount in effect.values.amounts():
            if len(self.amounts) < _MAX_AMOUNTS:
                self.amounts.add(abs(amount))
            if name in self.sums or len(self.sums) < _MAX_AMOUNTS:
                self.sums[name] = self.sums.get(name, 0) + amount


class Divergence:
    """The objects and resources affected by writes that took effect on one side only, or in another order."""

    def __init__(self, settings: SessionSettings) -> None:
        self.objects = Store[DivergedObject](settings.memory // 4, settings.expiry)
        self.resources: dict[str, DivergedResource] = {}
        self._texts = Store[bool](settings.memory // 16, settings.expiry)

    def has_written(self, text: str) -> bool:
        """Whether one of the writes, or its reply, showed this text."""
        return bool(self._texts.get(("text", str(hash(text)))))

    def find(self, keys: list[Key]) -> DivergedObject:
        """Returns the entry of the first key that has one, or else an entry with no impact."""
        return next(filter(None, map(self.objects.get, keys)), _UNAFFECTED)

    def add_write(self, effect: WriteEffect, reason: Reason, may_have_extras: bool) -> None:
        """Adds a write that one side may lack."""
        self.objects.advance(effect.ended)
        for key, impact in effect.impacts.items():
            known_impact = self.find([key]).impact
            target_never_had_it = Impact.CREATED in known_impact and reason != Reason.RACED
            if not target_never_had_it:
                self.objects.put(key, DivergedObject(known_impact | impact, reason))
            elif impact == Impact.CHANGED:  # the missed delete of such an object leaves nothing behind
                may_have_extras = False
        for resource in effect.resources or ("",):
            state = DivergedResource(effect.ended, reason, LIST_MEMBERSHIP, effect.has_unknown_object, may_have_extras)
            self._add_resource(resource, state)
        if counted := self.resources.get(effect.resources[0] if effect.resources else ""):
            counted.count_write(effect)
        self._texts.advance(effect.ended)
        for digest in effect.values.digests():
            self._texts.put(("text", str(digest)), True)

    def add_race(self, effect: WriteEffect, concurrent: WriteEffect) -> None:
        """Adds two writes that overlapped on the primary, and so may have taken effect there in either order."""
        self.objects.advance(effect.ended)
        changed_by_both = [
            key for key, impact in effect.impacts.items() if impact == concurrent.impacts.get(key) == Impact.CHANGED
        ]
        changed_by_both += [key for key in effect.shared_keys if key in concurrent.shared_keys]
        for key in changed_by_both:
            self.objects.put(key, DivergedObject(self.find([key]).impact | Impact.CHANGED, Reason.RACED))
        both_create_without_id = all(write.has_unknown_object and write.is_create for write in (effect, concurrent))
        for resource in set(effect.resources).intersection(concurrent.resources):
            state = DivergedResource(effect.ended, Reason.RACED, ExcuseScope.ORDER, both_create_without_id)
            self._add_resource(resource, state)

    def _add_resource(self, resource: str, added: DivergedResource) -> None:
        known = self.resources.get(resource)
        if known is None:
            if len(self.resources) < _MAX_RESOURCES:
                self.resources[resource] = added
            return
        known.time = added.time
        if added.reason != Reason.RACED:  # a missed write says more than a race does
            known.reason = added.reason
        if added.scope not in known.scope:
            known.scope |= added.scope
        known.has_unknown_objects |= added.has_unknown_objects
        known.may_have_extras |= added.may_have_extras


class WriteLog:
    """Detects which writes raced, is told which ones a target missed, and keeps the divergence that they leave."""

    def __init__(self, settings: SessionSettings, scopes: Scopes) -> None:
        self._settings = settings
        self._scopes = scopes
        self._recent_writes: deque[WriteEffect] = deque(maxlen=_MAX_RECENT)
        # The start, the end and the `concurrent_writes` of each step. To keep the step would keep its messages.
        self._recent_steps: deque[tuple[float, float, list[WriteEffect]]] = deque(maxlen=_MAX_RECENT)
        self.lasting = Divergence(settings)
        self.reordered = Divergence(settings)  # the part of it in which the targets may also differ from each other

    def note_races(self, step: Step, is_sent_write: bool) -> None:
        """Fills in the step's concurrent writes and, if it is a write, adds it to those of the steps it overlapped.

        Steps must come in the order in which the primary's replies ended.
        """
        started = step.primary.started + CLOCK_SLACK
        ended = step.primary.time - CLOCK_SLACK
        for write in reversed(self._recent_writes):
            if write.ended <= started:
                break
            if write.started < ended:
                step.concurrent_writes.append(write)
        if is_sent_write and not step.is_login:
            effect = step.effect = _effect_of(step, self._scopes)
            self._recent_writes.append(effect)
            for earlier_started, earlier_ended, concurrent_writes in reversed(self._recent_steps):
                if earlier_ended <= started:
                    break
                if earlier_started < ended:
                    concurrent_writes.append(effect)
            for concurrent in step.concurrent_writes:
                self.lasting.add_race(effect, concurrent)
        self._recent_steps.append((step.primary.started, step.primary.time, step.concurrent_writes))

    def note_sent_together(self, step: Step, other: Step) -> None:
        """Logs that the targets get two steps at the same time, of which at least one is a write."""
        step.was_sent_beside_write |= other.is_write
        other.was_sent_beside_write |= step.is_write
        if step.effect and other.effect:
            self.reordered.add_race(step.effect, other.effect)

    def note_missed(self, step: Step, reason: Reason) -> None:
        """Logs a write that took effect on one side only."""
        if step.is_login:
            return
        effect = _effect_of(step, self._scopes)
        may_have_extras = not effect.is_create or step.primary_status >= 400
        self.lasting.add_write(effect, reason, may_have_extras)

    def during(self, step: Step) -> Divergence:
        """Returns the divergence of this step alone: the primary's reply may or may not show its concurrent writes."""
        divergence = Divergence(self._settings)
        for write in step.concurrent_writes:
            divergence.add_write(write, Reason.RACED, may_have_extras=True)
            for key in write.shared_keys:
                divergence.objects.put(key, DivergedObject(Impact.CHANGED, Reason.RACED))
        return divergence


def session_key(step: Step) -> Key:
    """Returns the key that stands for all the data of the step's session."""
    return "session=", str(hash(step.origin.session or step.origin.id))


def path_key(path: list[str]) -> Key:
    """Returns the key of whatever this path leads to. An object may be known by a word, as in `/pages/home`."""
    return "path=", str(hash(tuple(path)))


def singleton_keys(step: Step, session: str | None) -> list[Key]:
    """Returns keys for the objects without an id that the step may be about, such as a user's cart.

    Without a session, they are the keys of objects that all users share.
    """
    segments = step.path[-_MAX_SINGLETON_SEGMENTS:]
    named = (names.resource_name(segment) for segment in segments if not names.looks_like_an_id(segment))
    resources = {*step.resources, *named} - {"", "graphql", "rpc"}
    owner = str(hash(session)) if session else ""
    return [(f"place={resource}", owner) for resource in sorted(resources) if len(resource) >= _MIN_SINGLETON_NAME]


def _effect_of(step: Step, scopes: Scopes) -> WriteEffect:
    """Infers what a write did from the ids in its request and those that the primary's reply issued."""
    id_fields = [field for field in step.request if names.role(field) == Role.ID and not field.is_referer]
    path_ids = [field for field in id_fields if field.steps[0] == "path"]
    is_create = step.looks_like_a_create
    if path_ids:
        # `POST /orders/7/items` creates an item, while `POST /orders/7/pay` changes the order.
        is_create = is_create and step.action.endswith(("s", "add", "new", "create"))
        changed_ids = [] if is_create else path_ids[-1:]
    else:
        changed_ids = [field for field in id_fields if names.is_bare_id(field) and not step.is_json_rpc_id(field)]
    created_keys = [
        issued.key for _, issued in step.issued_values if issued.role == Role.ID and issued.origin is step.origin
    ]

    impacts: dict[Key, Impact] = {}
    for fields, impact in ((id_fields, Impact.REFERENCED), (changed_ids, Impact.CHANGED)):
        for field in fields[:_MAX_OBJECTS_PER_WRITE]:
            impacts |= dict.fromkeys(scopes.object_keys(step, field), impact)
    impacts |= dict.fromkeys(created_keys[:_MAX_OBJECTS_PER_WRITE], Impact.CREATED)
    impacts[session_key(step)] = Impact.REFERENCED
    has_unknown_object = not (created_keys or changed_ids)
    if has_unknown_object:
        impacts |= dict.fromkeys(singleton_keys(step, step.origin.session), Impact.CHANGED)
    if has_unknown_object and not is_create:
        impacts[path_key(step.path[:-1] if step.method == "POST" else step.path)] = Impact.CHANGED
    return WriteEffect(
        step.primary.started,
        step.primary.time,
        step.resources,
        impacts,
        is_create=is_create and not changed_ids,
        has_unknown_object=has_unknown_object,
        shared_keys=singleton_keys(step, None) if has_unknown_object and not is_create else [],
        values=ShownValues(step.request.body, step.reply.body if step.reply else []),
        refers_to_objects=bool(id_fields),
    )
