"""Where a value stands in a message, and the one syntax for it: `[ROUTE ][request.|response.]PLACE`.

`Steps` is a place. Redaction, comparison, sessions and the user's rules all use it. A `Place` is a user's pattern
for places. A `Path` is a place with its arrays' indexes, and so leads to one value.

A place in an outbound call begins with the call: `call POST api.example.com:443/v1/charges $.amount`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from redact.model.filters import format_filter, read_filter
from redact.model.routes import Route, segments

# A root (`$`, `header`, ...), then names. None is an array's element, and ANY is any name.
Steps = tuple[str | None, ...]
# A root, then the keys and indexes in a body's values view. After `$` comes the line of NDJSON.
Path = tuple[str | int, ...]
# The filters that hold along a place, each with the index of the step whose value it selects.
Selected = frozenset[tuple[int, str]]

ANY = "*"
TEXT = "#text"  # names an element's own text, which has the element's place
_DESCEND = "\0"  # JSONPath's `..`
FILTER = "\0filter"  # begins the step of a JSONPath filter; its selector follows
CALL = "call"  # the root of a place in a call; its service, method and route follow, and then the steps within it
CALL_STEPS = 4

BODY_ROOTS = ("body", "$", "form", "csv", "xml", "html")
_NAMED_ROOTS = ("header", "cookie", "query", "form", "csv")
_ROUTE = re.compile(r"((?:(?:[A-Za-z_-]+|\*)\s+)?(?:/\S*|\*))\s+(?=\S)")
_CALL = re.compile(r"call\s+(?:([^\s:]+)\s+)?([^\s/]+:\d+)(/\S*)?(?:\s+(?!call\s)(\S.*))?", re.DOTALL)
_PLAIN_NAME = re.compile(r"[^\W\d][\w-]*")
_XML_NAME = re.compile(r"@?[\w.-]+")
_JSON_STEP = re.compile(r"""(\.\.(?=\[)|\.(?=\.))|\.([^.\[\]\s]+)|\[(\*|\d+)\]|\[(['"])((?:\\.|(?!\4)[^\\])*)\4\]""")
_FILTER_START = re.compile(r"\[\s*\?")
_JSON_EXAMPLES = ".name, ['name'], [*], .*, ..name and [?@.key=='value']"
# An HTML element's step is `<` and a selector for it: `<input#id.class[name=x]`.
_SELECTOR_PART = re.compile(r"[#.]?[\w-]+|\*|\[[\w-]+=(?:[^\[\]]|\[[^\[\]]*\])*\]")
_EXAMPLES = "body, header.etag, cookie.sid, query.page, form.email, path[2], $.items[*].price, xml:/a/b or html:#id"


class MapKey(str):
    """A step in a Path that is data, such as an id, and not a field's name. Its place has ANY for it."""

    __slots__ = ()


def steps_of(path: Path) -> Steps:
    """Returns the place of the value that a path leads to."""
    steps: list[str | None] = []
    for step in path:
        if isinstance(step, int):
            steps.append(None)
        else:
            steps.append(ANY if type(step) is MapKey else step)
    if path[0] == "$":
        return "$", *steps[2:]
    if path[0] == "set-cookie":  # a cookie's attributes
        return "header", "set-cookie"
    names = tuple(step for step in steps if step is not None and step != TEXT)
    if path[0] == "csv":
        return "csv", names[2] if len(names) > 2 else ANY
    return names


@dataclass(frozen=True, slots=True)
class Place:
    """A user's pattern for places. It covers everything below them too."""

    text: str
    route: Route | None
    side: str | None
    steps: Steps

    @classmethod
    def parse(cls, text: str, may_filter: bool = False) -> "Place":
        """Parses a place in a request or a reply."""
        place = cls.parse_compared(text)
        if place.filters and not may_filter:
            raise ValueError(f"{text!r} has a filter, which only the settings in [compare] and [redact] take")
        if place.steps[0] == CALL:
            raise ValueError(f"{text!r} is a place in a call, which only the settings in [compare] take")
        return place

    @classmethod
    def parse_compared(cls, text: str) -> "Place":
        """Parses a place in anything that is compared, which may also be an outbound call."""
        rest = text.strip()
        route = None
        if not rest.startswith(f"{CALL} ") and (match := _ROUTE.match(rest)):
            route = Route.parse(match[1])
            rest = rest[match.end() :]
        side, _, after = rest.partition(".")
        if side in ("request", "response"):
            return cls(text.strip(), route, side, parse_steps(after))
        return cls(text.strip(), route, None, parse_steps(rest))

    @property
    def filters(self) -> list[str]:
        """The selectors of its filters, such as `[?@.key=='retention']`."""
        return [step.removeprefix(FILTER) for step in self.steps if is_filter(step) and step]

    @property
    def public_text(self) -> str:
        """The text as a record may show it. It ends at the first filter, whose value may be sensitive."""
        opening = _FILTER_START.search(self.text) if self.filters else None
        return f"{self.text[: opening.start()]}[?…]" if opening else self.text

    def without_filters(self) -> "Place":
        """Returns the place that has `[*]` for each filter, and so covers all that this one may."""
        return Place(self.text, self.route, self.side, tuple(None if is_filter(step) else step for step in self.steps))

    def applies_to(self, method: str, path: list[str]) -> bool:
        return self.route is None or self.route.matches(method, path)

    def covers(self, steps: Sequence[str | None], selected: Selected = frozenset()) -> bool:
        """A filter matches only a step that is `selected` by it, or that is the same filter."""
        if self.steps == ("body",):
            return steps[0] in BODY_ROOTS
        if self.steps[0] == CALL:
            within = self.within(steps)
            if within is None or not within.steps:
                return within is not None
            return len(steps) > CALL_STEPS and within.covers(steps[CALL_STEPS:])
        return bool(self._matched_lengths(steps, selected))

    def within(self, call: Sequence[str | None]) -> "Place | None":
        """Returns the pattern for places inside this call, or None if it is not about the call.

        The result has no steps if the pattern stands for the whole call.
        """
        if not self.steps[0] == call[0] == CALL or min(len(self.steps), len(call)) < CALL_STEPS:
            return None
        _, service, method, path = map(str, self.steps[:CALL_STEPS])
        if service != call[1] or method not in (ANY, call[2]):
            return None
        if path != call[3] and not _call_route(path).matches("", segments(str(call[3]))):
            return None
        return Place(self.text, self.route, None, self.steps[CALL_STEPS:])

    def ends_at(self, steps: Sequence[str | None], selected: Selected = frozenset()) -> bool:
        """Whether it names this very place, and not one around it."""
        return len(steps) in self._matched_lengths(steps, selected)

    def _matched_lengths(self, steps: Sequence[str | None], selected: Selected) -> set[int]:
        """Returns each number of leading `steps` that the whole pattern can match."""
        is_html = bool(steps) and steps[0] == "html"
        lengths = {0}
        for wanted in self.steps:
            if wanted == _DESCEND:
                lengths = set(range(min(lengths), len(steps)))
            elif selected and wanted and is_filter(wanted):
                lengths = {n + 1 for n in lengths if (n, wanted.removeprefix(FILTER)) in selected}
            else:
                lengths = {n + 1 for n in lengths if n < len(steps) and _step_matches(wanted, steps[n], is_html)}
            if not lengths:
                break
        return lengths


def is_filter(step: str | None) -> bool:
    return step is not None and step.startswith(FILTER)


def _step_matches(wanted: str | None, step: str | None, is_html: bool) -> bool:
    if is_html and wanted and step and wanted[0] == step[0] == "<":
        return set(_SELECTOR_PART.findall(wanted)) - {ANY} <= set(_SELECTOR_PART.findall(step))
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
    if re.fullmatch(r"xml:(?:/|(?://?@?[^\s/\[\]()@]+)+)", text):
        return _xml_steps(text)
    if text.startswith("html:"):
        return _html_steps(text)
    if text.startswith(f"{CALL} "):
        return _call_steps(text)
    raise ValueError(f"{text!r} is not a place; write it like {_EXAMPLES}")


def _call_steps(text: str) -> Steps:
    match = _CALL.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is not a call; write it like 'call POST api.example.com:443/v1/charges $.amount'")
    method, service, path, within = match.groups()
    _call_route(path or "/*")
    return CALL, service.lower(), (method or ANY).upper(), path or "/*", *(parse_steps(within) if within else ())


@lru_cache(maxsize=1024)
def _call_route(path: str) -> Route:
    return Route.parse(path)


def _json_steps(text: str) -> Steps:
    steps: list[str | None] = ["$"]
    position = 1
    while position < len(text):
        if opening := _FILTER_START.match(text, position):
            tests, position = read_filter(text, opening.end())
            steps.append(FILTER + format_filter(tests))
            continue
        match = _JSON_STEP.match(text, position)
        if match is None:
            raise ValueError(f"{text!r} is not a JSONPath that is understood: use {_JSON_EXAMPLES}")
        descend, name, index, _, quoted = match.groups()
        if index and index != "*":
            raise ValueError(f"{text!r} names one element of an array: write [*] for [{index}]")
        if descend:
            steps.append(_DESCEND)
        elif index:
            steps.append(None)
        else:
            steps.append(name or re.sub(r"\\(.)", r"\1", quoted))
        position = match.end()
    return tuple(steps)


def _xml_steps(text: str) -> Steps:
    steps = ["xml"]
    for slashes, attribute_mark, name in re.findall(r"(//?)(@?)(?:[^/:]+:)?([^/]+)", text.removeprefix("xml:")):
        if slashes == "//":
            steps.append(_DESCEND)
        steps.append(attribute_mark + name)
    return tuple(steps)


def _html_steps(text: str) -> Steps:
    steps: list[str | None] = ["html"]
    is_child = False
    for part in re.findall(r">|(?:\[[^\]]*\]|[^\s>\[])+", re.sub("[\"']", "", text[5:])):
        if (part != ">" and _SELECTOR_PART.sub("", part)) or re.search(r"\[(?!(?:name|type)=)[\w-]+=", part):
            raise ValueError(f"{text!r} is not understood: use tag, #id, .class, [name=x], [type=x], blanks and >")
        if part != ">":
            steps += [f"<{part}"] if is_child else [_DESCEND, f"<{part}"]
        is_child = part == ">"
    return tuple(steps)


def format_steps(steps: Sequence[str | None]) -> str:
    """Returns the text that `parse_steps` reads. Finding ids depend on it. Only JSON and XML places are nested."""
    root = steps[0]
    if root == CALL:
        _, service, method, path, *within = steps
        return f"{CALL} {method} {service}{path}" + (f" {format_steps(within)}" if within else "")
    if root == "$":
        return "$" + "".join(map(_format_json_step, steps[1:]))
    if root == "xml":
        return "xml:/" + "/".join(step if _XML_NAME.fullmatch(step) else ANY for step in steps[1:] if step is not None)
    if root == "html":  # ids and classes stay out: they are the page's own text, and may name a person
        element = next((step for step in reversed(steps) if step and step[0] == "<"), "")
        return "html:" + next(iter(_SELECTOR_PART.findall(element)), ANY)
    if root == "path":
        return f"path[{steps[1] if len(steps) > 1 else ANY}]"
    if root in _NAMED_ROOTS:
        return f"{root}.{steps[1] if len(steps) > 1 and steps[1] else ANY}"
    return str(root)


def _format_json_step(step: str | None) -> str:
    if step is None:
        return "[*]"
    if is_filter(step):
        return step.removeprefix(FILTER)
    if step == ANY or _PLAIN_NAME.fullmatch(step):
        return f".{step}"
    return "['" + re.sub(r"['\\]", r"\\\g<0>", step) + "']"
