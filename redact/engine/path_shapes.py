"""Works out what a request's path says, once for all paths that differ only in their numbers and UUIDs."""

import re
from functools import lru_cache
from typing import NamedTuple

from redact.engine.logins import hands_out_tokens
from redact.engine.own_text import Listing, listing_of
from redact.engine.paths import path_topics, segment_kinds
from redact.engine.value_checks import is_resource_id
from redact.engine.vocabulary import Topics
from redact.model.routes import segments

_MAX_CACHED_PATH = 500  # characters
_MAX_SEGMENTS = 32  # of a path that is redacted by slots
_SHORTEST_WITH_UUID = 37  # characters

# Which number a segment is says nothing about any segment's kind.
_NUMBER = re.compile(r"/[0-9]{1,10}+(?![^/])")
# The letters of a UUID may spell a word by chance, which bears on the next segment unless that is a plain word.
_UUID = re.compile(r"/[0-9a-f]{8}-[0-9a-f]{4}-[0-9][0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}(?=\Z|/[a-z]++(?![^/]))")
_ANY_UUID = "/00000000-0000-0000-0000-000000000000"
_ORDINARY_PATH = re.compile(r"/[^;#]*+")


class PathShape(NamedTuple):
    path: str  # with one stand-in for all numbers, and one for all UUIDs
    topics: Topics  # what it says about the bodies
    hands_out_tokens: bool
    listing: Listing
    is_plain: bool  # whether it is written in the usual way, and no segment marks a later one as sensitive
    id_positions: tuple[int, ...]  # of the resources' ids among the segments, if it is plain


def shape_of(target: str) -> PathShape:
    path = target.partition("?")[0]
    if len(path) > _MAX_CACHED_PATH:
        return _shape(path)
    if len(path) >= _SHORTEST_WITH_UUID:
        path = _UUID.sub(_ANY_UUID, path)
    return _cached_shape(_NUMBER.sub("/0", path))


def _shape(path: str) -> PathShape:
    raws = path.split("/")[1:]
    is_plain = len(raws) <= _MAX_SEGMENTS and bool(_ORDINARY_PATH.fullmatch(path)) and not _has_marked_segment(raws)
    id_positions = tuple(at for at in range(1, len(raws)) if is_resource_id(raws[at])) if is_plain else ()
    decoded = segments(path)
    return PathShape(path, path_topics(decoded), hands_out_tokens(decoded), listing_of(decoded), is_plain, id_positions)


_cached_shape = lru_cache(1024)(_shape)


def _has_marked_segment(raws: list[str]) -> bool:
    return any(segment_kinds(raws, at, "") for at, raw in enumerate(raws) if not (raw.isalpha() and raw.islower()))
