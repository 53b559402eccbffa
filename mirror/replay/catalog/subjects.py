"""Infers which data a write changes and which data a request reads, from the paths and ids that they show.

A *subject* is the hash of one such fact, such as "the order with the id 7". A request depends on an earlier write if
the two have a subject in common.
"""

import zlib
from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from mirror.capture.operations import action_of
from mirror.pipeline.selection import is_logout
from mirror.sessions import names
from mirror.sessions.dependencies import is_deleting
from mirror.sessions.field import Field
from mirror.sessions.fields import Fields
from mirror.sessions.names import Role
from redact import Request, Response
from redact.model.routes import segments

_MAX_IDS = 200  # of one message
_MAX_NAMES = 20  # texts in a create's request that may name what it creates
_MAX_NAME_LENGTH = 100


class Ending(IntEnum):
    """Tells what earlier requests can no longer use once a write has been sent."""

    NOTHING = 0
    OBJECT = 1
    SESSION = 2


class Written(Struct, array_like=True, gc=False):
    """Describes what a write changed."""

    subjects: tuple[int, ...]
    has_object: bool  # its path or its reply has the id of what it changed
    replaces: bool  # it is a PUT, after which the earlier ones to its path no longer matter
    ends: Ending


class Wanted(NamedTuple):
    """Lists the subjects by which a request finds the writes that it depends on."""

    origins: set[int]  # the writes that made what it names
    changes: set[int]  # the other writes to what it names or shows
    nearby: set[int]  # the writes to and below its path, which count only within its session
    siblings: set[int]  # for a create, the writes to other objects of its collection
    has_object: bool  # it shows by which objects its reply is determined
    to_created: set[int]  # for a write, the later writes to what it made


class _Exchange:
    """Holds the path of an exchange and the ids in it, each as `RESOURCE=ID`."""

    def __init__(self, request: Request, reply: Response | None) -> None:
        self.request = Fields(request)
        self.path = segments(request.target)
        operation = self.path[-1] if request.decoded else action_of(request.document, request.target)[0]
        self.action = operation or "".join(self.path[-1:])
        self._resources = names.resources_of_path([operation] if operation else self.path)
        if operation and not request.decoded:
            self.path.append(operation)
        self.request_ids = _id_fields(self.request)
        self.reply_ids = _id_fields(Fields(reply)) if reply else []
        self.prefixes = ["/".join(self.path[: length + 1]) for length in range(len(self.path))]
        self.objects = [
            prefix for prefix, segment in zip(self.prefixes, self.path, strict=True) if names.looks_like_an_id(segment)
        ]

    @property
    def own_ids(self) -> list[Field]:
        """The ids of the object that the request is about, and not of those that it only refers to."""
        path_ids = [field for field in self.request_ids if field.steps[0] == "path"]
        return path_ids[-1:] or list(filter(names.is_bare_id, self.request_ids))

    @property
    def new_ids(self) -> list[Field]:
        """The ids of what the exchange made, if it is a write."""
        own_texts = {field.text for field in self.request_ids}
        return [field for field in self.reply_ids if _is_id_of_reply(field) and field.text not in own_texts]

    def qualified(self, fields: Iterable[Field]) -> Iterator[str]:
        for field in fields:
            if names.is_distinctive(field.text):
                yield field.text
            else:
                yield from (f"{resource}={field.text}" for resource in names.resources_of_field(field, self._resources))


def object_of(target: str) -> int:
    """Returns a hash of the path up to its first id. Requests to one object and to its parts share it."""
    path = segments(target)
    end = next((index + 1 for index, segment in enumerate(path) if names.looks_like_an_id(segment)), len(path))
    return _hash("object", "/".join(path[:end]))


def written_by(request: Request, reply: Response | None) -> Written:
    exchange = _Exchange(request, reply)
    own_ids = exchange.own_ids
    new_ids = exchange.new_ids
    subjects = {
        *_hashes("made", exchange.qualified(new_ids)),
        *_hashes("changed", exchange.qualified(own_ids)),
        *_hashes("named", exchange.qualified(exchange.request_ids)),
        *_hashes("within", exchange.objects),
        *_hashes("below", exchange.prefixes),
    }
    if request.method != "POST" or not new_ids:
        subjects.update(_hashes("at", exchange.prefixes[-1:]))
    if request.method == "POST":  # The client may choose the name by which later paths lead to the new object.
        # A segment of a URL in the body has no name of its own. It refers to something, and names nothing new.
        fields = (field for field in exchange.request.body if field.name or not field.is_nested)
        texts = (field.text for field in fields if 0 < len(field.text) <= _MAX_NAME_LENGTH)
        subjects.update(_hashes("name", islice((text for text in texts if not text.isdecimal()), _MAX_NAMES)))
    return Written(tuple(sorted(subjects)), bool(own_ids or new_ids), request.method == "PUT", _ending(exchange))


def wanted_by(request: Request, reply: Response | None, is_write: bool) -> Wanted:
    exchange = _Exchange(request, reply)
    named = list(exchange.qualified(exchange.request_ids))
    origins = {
        *_hashes("made", named),
        *_hashes("name", exchange.path),
        *_hashes("at", exchange.prefixes[:-1]),
    }
    changes = {*_hashes("changed", exchange.qualified(exchange.own_ids)), *_hashes("within", exchange.objects[-1:])}
    below = set(_hashes("below", exchange.prefixes[-1:]))
    if is_write:
        was_refused = reply is not None and reply.status >= 400  # perhaps as a duplicate of an earlier one
        if request.method != "POST" or was_refused:
            changes.update(_hashes("at", exchange.prefixes[-1:]))
        nearby, siblings = (below, set()) if was_refused else (set(), below)
        to_created = set(_hashes("changed", exchange.qualified(exchange.new_ids)))
        return Wanted(origins, changes, nearby, siblings, bool(exchange.own_ids), to_created)

    shown = list(exchange.qualified(exchange.reply_ids))
    changes.update(_hashes("made", shown), _hashes("changed", shown), _hashes("named", named))
    if exchange.reply_ids:
        return Wanted(origins, changes | set(_hashes("at", exchange.prefixes[-1:])), below, set(), True, set())
    # Nothing tells whose writes the reply shows.
    return Wanted(origins, changes | below, below, set(), bool(named), set())


def _id_fields(message: Fields[Request] | Fields[Response]) -> list[Field]:
    ids = (field for field in message if field.text and names.role(field) == Role.ID and _may_name_object(field))
    return list(islice(ids, _MAX_IDS))


def _may_name_object(field: Field) -> bool:
    """Other headers and cookies name the request or the client."""
    return field.steps[0] not in ("header", "cookie") or field.steps[:2] == ("header", "location")


def _is_id_of_reply(field: Field) -> bool:
    """Tells whether the field is the id of the object that a reply describes or points to."""
    if field.steps[0] == "header":
        return True
    return None not in field.steps and not names.refers_to_a_person(field)


def _ending(exchange: _Exchange) -> Ending:
    request = exchange.request.message
    if is_logout("/".join(exchange.path), request.target):
        return Ending.SESSION
    if not is_deleting(request.method, exchange.path, exchange.action):
        return Ending.NOTHING
    is_about_caller = len(exchange.path) <= 2 and not exchange.request_ids  # as `DELETE /api/session` is
    return Ending.SESSION if is_about_caller else Ending.OBJECT


def _hashes(kind: str, texts: Iterable[str]) -> Iterator[int]:
    return (_hash(kind, text) for text in texts)


def _hash(kind: str, text: str) -> int:
    return zlib.crc32(f"{kind} {text}".encode(errors="replace"))
