"""Works out what a request's path says apart from its ids, once for all paths that differ only in those."""

import re
from functools import lru_cache
from typing import NamedTuple

from mirror.capture.route import route_of
from mirror.sessions import names
from redact.model.routes import segments

# A number, or a long hexadecimal value such as a UUID. All that reads a path here treats these as it does `0`.
_ID_SEGMENT = re.compile(r"/(?:[0-9]++|(?=[a-f-]*+[0-9])[0-9a-f-]{16,}+)(?![^/])")
_MAX_PLANS = 1024
_MAX_CACHED_LENGTH = 200  # characters of a method and a path
_MAX_CACHED_SEGMENTS = 15  # a route keeps the ids of later ones
_MAX_SEGMENTS = 32  # of one path, in which collections are looked for


class PathPlan(NamedTuple):
    route: str  # as it is inferred without redaction
    resources: tuple[str, ...]  # that the path is about, the most specific first
    collections: tuple[str, ...]  # the resources that are named before an id


def plan_path(method: str, target: str) -> PathPlan:
    path = target.partition("?")[0]
    shape = _ID_SEGMENT.sub("/0", path)
    if len(method) + len(shape) > _MAX_CACHED_LENGTH or shape.count("/") > _MAX_CACHED_SEGMENTS:
        return make_plan(method, path)
    return _cached_plan(method, shape)


def make_plan(method: str, path: str) -> PathPlan:
    parts = segments(path)
    before_ids = (parts[:index] for index, part in enumerate(parts[:_MAX_SEGMENTS]) if names.looks_like_an_id(part))
    collections = tuple(resource for before in before_ids for resource in names.resources_of_path(before)[:1])
    return PathPlan(route_of(method, path, ()), names.resources_of_path(parts), collections)


_cached_plan = lru_cache(_MAX_PLANS)(make_plan)
