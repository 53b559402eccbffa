"""Says what each trait is worth to diversity, and derives broader traits that many requests share."""

import re
from collections import Counter
from collections.abc import Iterable

ROUTE_TRAIT = "route "  # followed by the route
ROUTE_SHAPE_TRAIT = "shape "  # followed by a route in which only the last literal segment is kept
REPLY_KIND_TRAIT = "kind "  # followed by a reply's status, header names and top-level fields

# What a trait is worth when it is first sent, by the part of the exchange that it describes.
_WEIGHTS = {
    "route": 3.0,
    "shape": 6.0,
    "kind": 6.0,
    "status": 3.0,
    "query": 2.0,
    "form": 2.0,
    "header": 2.0,
    "reply.error": 2.0,
    "reply.header": 1.0,
    "reply": 0.3,
    "size": 0.5,
}
_DEFAULT_WEIGHT = 1.0
_OPTION_WEIGHT = 1.0  # of a short value that may select other code
_CLASS_FACTOR = 0.5  # for a class of a parameter's value, as against the parameter itself
_USUAL_FAMILY_SIZE = 20  # the traits of a larger family are partly data, and each is worth less
_USUAL_SHAPE_COUNT = 200  # the same for the shapes of routes, of which a service may really have many
_DIGITS = re.compile("[0-9]+")
_PART = re.compile(r"reply\.(?:error|header)|[^ .\[]*")
_OUTLINE_OF_REPLY = re.compile(r"(?m)^(?:status \d+|reply\.header\..*|reply\.\$\.[^ .\[\n]+)")


def route_traits(route: str) -> str:
    """Returns the route and its shape. Routes that differ only in a name, such as a tenant's, have the same shape."""
    method, _, path = route.partition(" ")
    segments = path.split("/")[1:]
    last_literal = max((position for position, segment in enumerate(segments) if "{" not in segment), default=0)
    shape = [_DIGITS.sub("", segment) if position == last_literal else "*" for position, segment in enumerate(segments)]
    return f"{ROUTE_TRAIT}{route}\n{ROUTE_SHAPE_TRAIT}{method} /{'/'.join(shape)}"


def with_reply_kind(reply_traits: str) -> str:
    """Replies of different kinds were most likely made by different code."""
    outline = " ".join(dict.fromkeys(_OUTLINE_OF_REPLY.findall(reply_traits)))
    return f"{reply_traits}\n{REPLY_KIND_TRAIT}{outline}"


def describe(trait: str) -> str:
    """Returns the trait as a dry run prints it."""
    return "a new kind of reply" if trait.startswith(REPLY_KIND_TRAIT) else trait


def trait_weights(traits: Iterable[str]) -> dict[str, float]:
    """Weighs all traits of a capture. A family of many, such as a thousand parameters, cannot outweigh the rest."""
    families = {trait: _family(trait) for trait in traits}
    sizes = Counter(families.values())
    return {trait: _weight(*family, sizes[family]) for trait, family in families.items()}


def _family(trait: str) -> tuple[str, str]:
    """Returns the part of the exchange that a trait describes, and whether it is a `name`, `option` or `class`."""
    place, _, detail = trait.partition(" ")
    part = _PART.match(place)
    assert part
    if "=" in place:
        return part[0], "option"
    return part[0], "class" if detail and part[0] in ("query", "form") else "name"


def _weight(part: str, aspect: str, family_size: int) -> float:
    weight = _OPTION_WEIGHT if aspect == "option" else _WEIGHTS.get(part, _DEFAULT_WEIGHT)
    if aspect == "class":
        weight *= _CLASS_FACTOR
    usual_size = _USUAL_SHAPE_COUNT if part == "shape" else _USUAL_FAMILY_SIZE
    return weight * min(1, usual_size / family_size)
