"""Tells reads from writes. In doubt, a request is a write."""

import re
from urllib.parse import unquote_to_bytes

from mirror.config.settings import CandidateSettings
from redact import Request, content
from redact.messages import header

SAFE = frozenset({"GET", "HEAD", "OPTIONS"})

_OVERRIDES = frozenset({"x-http-method-override", "x-http-method", "x-method-override"})
# In a query or form, in JSON, and in a multipart upload.
_PARAMETER = re.compile(
    rb'(?:\A|[?&;])_method=([^&;]*)|"_method"\s*:\s*"([^"]*)"|name="?_method"?\r?\n(?:[^\r\n]+\r?\n){0,4}\r?\n([^\r\n]*)'
)
_LOGOUT = re.compile(
    r"(?i:(?<![a-z])(?:log|sign)[-_]?(?:out|off)(?![a-z]))|(?<=[a-z])(?:Log|Sign)(?i:out|off)(?![a-z])"
)
_LOGOUT_ACTION = re.compile(r"(?i)[?&](?:\w+=)?(?:log|sign)[-_]?(?:out|off)(?:[=&]|\Z)")


def write_methods(request: Request, path: list[str], settings: CandidateSettings) -> set[str]:
    """The methods under which the request may change something. Empty for a read.

    An override can make a read a write, but not the reverse: the target may ignore it.
    """
    overrides = _overrides(request)
    if unsafe := (overrides - SAFE) or ({request.method} - SAFE):
        return unsafe
    methods = {request.method, *overrides}
    declared = any(route.matches(method, path) for route in settings.writes for method in methods)
    logout = settings.logout_is_write and (_LOGOUT.search("/".join(path)) or _LOGOUT_ACTION.search(request.target))
    return {request.method} if declared or logout else set()


def _overrides(request: Request) -> set[str]:
    named = [value for name, value in request.headers if name.lower().replace("_", "-") in _OVERRIDES]
    sources = [request.target.encode("latin-1", "replace")]
    if request.body and isinstance(request.body, bytes):
        try:
            sources.append(content.decompress(request.body, header(request.headers, "content-encoding")))
        except content.Unreadable:
            sources.append(request.body)
    for source in sources:
        if b"_method" in (decoded := unquote_to_bytes(source)):
            named += [b"".join(groups).decode("latin-1") for groups in _PARAMETER.findall(decoded)]
    return {method for value in named if (method := value.strip().upper())}
