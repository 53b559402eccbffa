"""A request's route: its method, and its path with typed and redacted segments replaced."""

import re
from collections.abc import Iterable

from redact import Replacement
from redact.routes import split_target

_MAX_SEGMENTS = 16
_TYPED = re.compile(
    r"(?:-?\d+|\d{4}-\d\d-\d\d|[0-9a-fA-F-]{16,}|(?=[^.]*\d)[\w=~+%-]{16,}|.{64,})"
    r"(?P<extension>\.[a-z]{2,5})?",
    re.ASCII | re.DOTALL,
)


def route_of(method: str, redacted_target: str, replaced: Iterable[Replacement]) -> str:
    parts = (split_target(redacted_target)[1] or "/").split("/", _MAX_SEGMENTS)
    pseudonyms = {each.place for each in replaced}
    templates = (
        "{id}" if f"request.path[{at}]" in pseudonyms else _template(part) for at, part in enumerate(parts, -1)
    )
    return f"{method[:32]} " + "/".join(templates)


def _template(segment: str) -> str:
    match = _TYPED.fullmatch(segment[:256].partition(";")[0])
    return "{id}" + (match["extension"] or "") if match else segment.partition(";")[0]
