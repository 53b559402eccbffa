"""Takes what may be a person's name out of routes, targets, places and values.

A capture keeps such a name where a replay needs it. What is committed, posted or sent elsewhere does not.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from redact.model.common_words import ends_in_listed, is_common, is_common_word, lists_people
from redact.model.filters import tests_in
from redact.model.names import words
from redact.model.places import ANY, CALL, CALL_STEPS, FILTER, format_steps, is_filter, parse_steps

_NAME = "{name}"
_MAX_NAME = 100  # characters; a longer text is judged by its start
_EXTENSION = re.compile(
    r"(.+?)(\.(?:html?|json|xml|csv|txt|pdf|js|css|png|jpe?g|gif|svg|webp|rss|atom|php)|)", re.DOTALL
)
_ID = re.compile(r"[\d-]+|[0-9a-fA-F-]{16,}|[a-z]{1,8}_(?=.*\d)[A-Za-z0-9]{12,}|[A-Z]{1,4}-?\d+|[a-z]-?\d+")
_WITH_INITIAL = re.compile(r"[A-Za-z]{3,}[-_.][A-Za-z]\.?|[A-Za-z][-_.][A-Za-z]{3,}")
_JOINED_WORDS = re.compile(r"[A-Za-z]{2,}(?:[-_.][A-Za-z]{2,}){1,2}")
_SPACED_WORDS = re.compile(r"[^\W\d_][^\d]*[ +][^\d]*[^\W\d_]\.?")
_ADDRESS = re.compile(r"[\w.+-]+@[A-Za-z][\w.-]*")
# A path within a text, which may be percent-encoded, and the separators of its segments.
_PATH = re.compile(r"""(?:(?:/|%2[Ff])(?:(?!%2[Ff])[^\s/?#&"'<>\\])*+)++""")
_SLASH = re.compile(r"(/|%2[Ff])")
_BEFORE_HOST = ("", "")  # the segments of `//`
_SELECTOR_NAME = re.compile(r"[#.]([\w-]+)")


def hide_in_route(route: str) -> str:
    """Returns the route with `{name}` for each segment that may be a person's name."""
    path, separator, operation = route.partition("#")
    return "/".join(hide_in_segments(path.split("/"))) + separator + operation


def hide_in_segments(segments: Sequence[str]) -> list[str]:
    """Returns the segments of a path, of which the first is what stands before its first slash."""
    hidden = list(segments)
    for index in range(1, len(segments)):
        before = segments[index - 1] if index > 1 else ""
        after = segments[index + 1] if index + 1 < len(segments) else ""
        hidden[index] = (
            _hide_segment(before[:_MAX_NAME], segments[index][:_MAX_NAME], after[:_MAX_NAME]) or hidden[index]
        )
    return hidden


def hide_in_text(text: str) -> str:
    """Returns a target, a URL or any other text without the names in its paths."""

    def hide(path: re.Match[str]) -> str:
        pieces = _SLASH.split(path[0])
        start = 4 if tuple(pieces[:4:2]) == _BEFORE_HOST else 0
        pieces[start::2] = hide_in_segments(pieces[start::2])
        return "".join(pieces)

    return _PATH.sub(hide, text)


@lru_cache(maxsize=4096)
def hide_in_place(place: str) -> str:
    """Returns the place with `*` for each key that may be a person's name. It covers the place that was given."""
    if place.startswith("html:"):
        return _SELECTOR_NAME.sub(lambda match: "" if _selects_person(match[1]) else match[0], place)
    try:
        steps = parse_steps(place)
    except ValueError:
        return place
    if steps[0] == CALL:
        call = format_steps((*steps[: CALL_STEPS - 1], hide_in_route(str(steps[CALL_STEPS - 1]))))
        return " ".join([call, *map(hide_in_place, place.split(" ", 3)[3:])])
    if steps[0] in ("header", "csv"):  # A column's title is written as a name is.
        return place
    hidden = [steps[0]]
    for parent, step in pairwise(steps):
        if step and is_filter(step):
            keys = [str(test.literal) for test in tests_in(step.removeprefix(FILTER))]
            hidden.append(None if any(_is_name_as_key(parent or "", key) for key in keys) else step)
        else:
            hidden.append(ANY if step and _is_name_as_key(parent or "", step) else step)
    return place if tuple(hidden) == steps else format_steps(hidden)


def hide_in_value(value: Any, place: str) -> Any:
    """Returns the value at a place without the names in its keys and paths."""
    parent = re.split(r"[.\[]", place)[-1].strip("']")
    return _hide_below(value, parent)


def _hide_below(value: Any, parent: str) -> Any:
    if isinstance(value, str):
        is_shortened_json = value.startswith(('{"', "[{")) and value.endswith("…")  # Its keys cannot be judged.
        return f"{value[0]}…" if is_shortened_json else hide_in_text(value)
    if isinstance(value, list):
        return [_hide_below(element, "") for element in value]
    if isinstance(value, dict):
        return {
            f"{{name {position}}}" if _is_name_as_key(parent, key) else key: _hide_below(member, key)
            for position, (key, member) in enumerate(value.items(), 1)
        }
    return value


@lru_cache(maxsize=1024)
def _hide_segment(before: str, segment: str, after: str) -> str | None:
    """Returns the placeholder for a segment that may be a name, and None for any other."""
    match = _EXTENSION.fullmatch(unquote(segment))
    if match is None or segment.startswith("{") or _ID.fullmatch(match[1]) or is_common(match[1]):
        return None
    text, extension = match.groups()
    is_name = (
        (lists_people(before) and not before.startswith("{"))
        or (after.isalpha() and ends_in_listed(after, "possessions") and after != "profiles")
        or text.startswith(("~", "@"))
        or _is_written_as_name(text)
        or (_is_plural(before) and (not text.isascii() or _is_unknown(text, _JOINED_WORDS)))
    )
    return _NAME + extension if is_name else None


def _is_name_as_key(parent: str, key: str) -> bool:
    key = key[:_MAX_NAME]
    if _ID.fullmatch(key) or is_common(key):
        return False
    if ends_in_listed(parent, "per_person") or (lists_people(parent) and (_is_plural(parent) or "by" in words(parent))):
        return not (key.isupper() and len(key) <= len("USDT"))  # which is a code
    is_proper_noun = (key.istitle() and key.isalpha()) or not key.isascii()
    if is_proper_noun and _is_plural(parent) and parent.islower():
        return True
    return _is_written_as_name(key)


def _selects_person(name: str) -> bool:
    """Tells whether an element's id or class has a name in it, as `user-odile` has."""
    first, _, rest = name.replace("_", "-").partition("-")
    return _is_written_as_name(name) or (len(first) > 1 and lists_people(first) and not is_common(rest))


def _is_written_as_name(text: str) -> bool:
    """Tells whether the text is like `Odile Faure`, `wilfred-q` or `ann@mail`."""
    return bool(_SPACED_WORDS.fullmatch(text) or _ADDRESS.fullmatch(text)) or _is_unknown(text, _WITH_INITIAL)


def _is_unknown(text: str, shape: re.Pattern[str]) -> bool:
    return bool(shape.fullmatch(text)) and not any(map(is_common_word, words(text)))


def _is_plural(name: str) -> bool:
    return name.endswith("s") and not name.endswith(("ss", "us"))
