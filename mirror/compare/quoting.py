"""Restates a raw difference with the names and values of the redacted replies, so that it holds nothing else."""

from itertools import islice
from typing import Any

from msgspec.structs import replace

from mirror.compare import scripts, streams
from mirror.compare.difference import RawDifference
from mirror.compare.replies import Reply
from redact.model.formats.base import ORDER
from redact.model.places import ANY, MapKey, Path

RawAndRedacted = tuple[Reply, Reply]

# A record shows no more than this of a value.
_MAX_BODY = 2000  # bytes
_MAX_MEMBERS = 200
_MAX_ELEMENTS = 500
_MAX_DEPTH = 20


def quote(raw: RawDifference, expected: RawAndRedacted, actual: RawAndRedacted) -> RawDifference:
    """A value that redaction removed or reshaped is left out, and a key that it replaced becomes `*`."""
    if raw.path[0] == "status":
        return raw
    is_added = raw.kind == "added" or (raw.kind == "markup" and raw.expected is None)
    side_of_path = actual if is_added else expected
    path, before = look_up(raw.path, *side_of_path)
    after = look_up(raw.actual_path, *actual)[1] if raw.actual_path else None
    chain = ""
    if path[0] == "html" and len(path) > 3:
        chain = look_up((*path[:3], streams.CHAIN), *side_of_path)[1] or ""
    # Where the path was cut short, the scope must still tell one value from another.
    scope = raw.scope if path == raw.path or ANY in path else f"{raw.steps}{raw.scope}"
    return replace(
        raw, path=path, actual_path=(), expected=None if is_added else before, actual=after, chain=chain, scope=scope
    )


def look_up(path: Path, raw: Reply, redacted: Reply) -> tuple[Path, Any]:
    """Returns the path and the value in the redacted reply that correspond to a path in the raw one.

    Redaction changes values and keys where they stand, so the same positions lead to the same thing.
    """
    root = str(path[0])
    raw_value = _values_under(raw, root)
    value = _values_under(redacted, root)
    if root == "header":
        return path, value.get(path[1])
    if path == ("body",):
        return path, _start_of_body(redacted)
    if value is None:
        return ("body",), None
    safe_path = [path[0]]
    for step in path[1:]:
        if isinstance(raw_value, str):  # only a script has a path that leads into its text
            raw_value = _script_parts(raw, raw_value)
            value = _script_parts(redacted, value) if isinstance(value, str) else None
        if type(raw_value) is not type(value) or len(raw_value) != len(value):
            value = None
        redacted_step = _corresponding_key(step, raw_value, value) if isinstance(step, str) else step
        safe_path.append(step if redacted_step == step else MapKey(ANY))
        raw_value = raw_value[step]
        if value is not None:
            value = value[redacted_step]
    return tuple(safe_path), _shorten(value)


def _script_parts(reply: Reply, text: str) -> dict[str, Any]:
    if text not in reply.script_parts:
        reply.script_parts[text] = scripts.parts(text)
    return reply.script_parts[text]


def _corresponding_key(key: str, raw: dict[str, Any], redacted: dict[str, Any] | None) -> str | None:
    if redacted is None:
        return None
    return key if key in redacted else list(redacted)[list(raw).index(key)]


def _values_under(reply: Reply, root: str) -> Any:
    if root == "header":
        return reply.head.fields
    if root in ("cookie", "set-cookie"):
        return reply.head.cookies
    return reply.body.values if reply.body.root == root else None


def _start_of_body(reply: Reply) -> str | None:
    if reply.body.values is None:
        return None
    return (reply.data or b"")[:_MAX_BODY].decode(errors="replace")


def _shorten(value: Any, depth: int = 0) -> Any:
    """Cuts a value to what a record can show of it, and leaves out the ORDER members."""
    if not isinstance(value, dict | list):
        return value
    if depth >= _MAX_DEPTH:
        return "…"
    if isinstance(value, list):
        return [_shorten(element, depth + 1) for element in value[:_MAX_ELEMENTS]]
    members = islice(value.items(), _MAX_MEMBERS)
    return {name: _shorten(member, depth + 1) for name, member in members if name != ORDER}
