"""The one syntax that names a place in a message: `[ROUTE ][request.|response.]PLACE`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from redact.routes import Route

# A root (`$`, `header`, ...), then names. None is an array's element, and ANY is any name.
Steps = tuple[str | None, ...]
ANY = "*"
_DESCEND = "\0"  # JSONPath's `..`

_NAMED_ROOTS = ("header", "cookie", "query", "form", "csv")
_ROUTE = re.compile(r"((?:(?:[A-Za-z_-]+|\*)\s+)?(?:/\S*|\*))\s+(?=\S)")
_PLAIN_NAME = re.compile(r"[^\W\d][\w-]*")
_JSON_STEP = re.compile(r"""(\.\.(?=\[)|\.(?=\.))|\.([^.\[\]\s]+)|\[(\*|\d+)\]|\[(['"])((?:\\.|(?!\4)[^\\])*)\4\]""")
_EXAMPLES = "status, body, header.etag, cookie.sid, query.page, form.email, path[2] or $.items[*].price"


@dataclass(frozen=True, slots=True)
class Place:
    """A pattern for places. It covers everything below them too."""

    text: str
    route: Route | None
    side: str | None
    steps: Steps

    @classmethod
    def parse(cls, text: str) -> "Place":
        rest = text.strip()
        route = None
        if match := _ROUTE.match(rest):
            route, rest = Route.parse(match[1]), rest[match.end() :]
        side, _, after = rest.partition(".")
        if side in ("request", "response"):
            return cls(text.strip(), route, side, parse_steps(after))
        return cls(text.strip(), route, None, parse_steps(rest))

    def applies_to(self, method: str, path: list[str]) -> bool:
        return self.route is None or self.route.matches(method, path)

    def covers(self, steps: Sequence[str | None]) -> bool:
        if self.steps == ("body",):
            return steps[0] in ("body", "$", "form", "csv", "xml", "html")
        reached = {0}  # how many of `steps` the pattern so far can have used
        for wanted in self.steps:
            if wanted == _DESCEND:
                reached = set(range(min(reached), len(steps)))
            else:
                reached = {at + 1 for at in reached if at < len(steps) and _fits(wanted, steps[at])}
            if not reached:
                return False
        return True


def _fits(wanted: str | None, step: str | None) -> bool:
    return wanted in (step, ANY) or wanted is None  # `[*]` and `.*` both mean any child


def parse_steps(text: str) -> Steps:
    root, dot, name = text.partition(".")
    if text in ("status", "body"):
        return (text,)
    if root in _NAMED_ROOTS and dot and name:
        return root, name.lower() if root == "header" else name
    if match := re.fullmatch(r"path\[(\d+|\*)\]", text):
        return "path", match[1]
    if text.startswith("$"):
        return _json_steps(text)
    raise ValueError(f"{text!r} is not a place; write it like {_EXAMPLES}")


def _json_steps(text: str) -> Steps:
    steps: list[str | None] = ["$"]
    at = 1
    while at < len(text):
        match = _JSON_STEP.match(text, at)
        if match is None:
            raise ValueError(f"{text!r} is not a JSONPath that is understood: use .name, ['name'], [*], .* and ..name")
        descend, name, index, _, quoted = match.groups()
        if index and index != "*":
            raise ValueError(f"{text!r} names one element of an array: write [*] for [{index}]")
        steps.append(_DESCEND if descend else None if index else name or re.sub(r"\\(.)", r"\1", quoted))
        at = match.end()
    return tuple(steps)


def format_steps(steps: Sequence[str | None]) -> str:
    """The text that `parse_steps` reads. Only JSON has places inside a value."""
    root = steps[0]
    if root == "$":
        return "$" + "".join(map(_format_json_step, steps[1:]))
    if root == "path":
        return f"path[{steps[1] if len(steps) > 1 else ANY}]"
    if root in _NAMED_ROOTS:
        return f"{root}.{steps[1] if len(steps) > 1 and steps[1] else ANY}"
    return str(root)


def _format_json_step(step: str | None) -> str:
    if step is None:
        return "[*]"
    if step == ANY or _PLAIN_NAME.fullmatch(step):
        return f".{step}"
    return "['" + re.sub(r"['\\]", r"\\\g<0>", step) + "']"
