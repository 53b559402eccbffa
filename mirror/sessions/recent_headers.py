"""Keeps the fields of recent requests' headers, since a user sends the same `Cookie` and `Referer` again and again."""

from mirror.sessions import extraction
from mirror.sessions.field import Field

# At most 4 MB in all, and a tenth of that in usual traffic.
_MAX_HEADERS = 128
_MAX_LENGTH = 4096  # characters of one
_MAX_FIELDS = 40  # of one

_recent: dict[tuple[int, str, str], list[Field]] = {}  # the oldest comes first


def request_header_fields(name: str, value: str, index: int) -> list[Field]:
    """Returns what `header_fields` yields. Requests share these fields, so their keys mean nothing."""
    key = index, name, value
    fields = _recent.get(key)
    if fields is None:
        fields = list(extraction.header_fields(name, value, index))
        if len(name) + len(value) <= _MAX_LENGTH and len(fields) <= _MAX_FIELDS:
            if len(_recent) >= _MAX_HEADERS:
                del _recent[next(iter(_recent))]
            _recent[key] = fields
    return fields
