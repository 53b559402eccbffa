"""Redacts targets, forms and cookies by slots, where they are written in the usual way.

A function that returns None leaves the text to the plain path.
"""

import re
from typing import NamedTuple

from redact.engine.nodes import ObjectShape, PlaceNode
from redact.engine.path_shapes import PathShape
from redact.engine.plans import Slot, Syntax, size_of
from redact.engine.readable import Role
from redact.engine.scan import Scanner
from redact.engine.slots import redact_value
from redact.engine.vocabulary import Topics
from redact.model.edits import Codec, apply
from redact.model.formats import form
from redact.model.formats.form import FORM, PERCENT

_FORM = re.compile(r"[\w.\[\]-]++=[^&;#]*+(?:&[\w.\[\]-]++=[^&;#]*+)*+", re.ASCII)
_COOKIES = re.compile(r'[\w.-]++=[^\s;"]*+(?:; [\w.-]++=[^\s;"]*+)*+')
# These split such a text into the start of each pair, with its separator, its name and the `=`, and its value.
_split_form = re.compile(r"((?:\A|&)[^=]++=)").split
_split_cookies = re.compile(r"((?:\A|; )[^=]++=)").split


class _PairsPlan(NamedTuple):
    shape: ObjectShape
    slots: list[Slot]  # empty if they depend on labels


def _scan_field(scanner: Scanner, node: PlaceNode, raw: str, codec: Codec) -> str:
    return scanner.rewrite(node, raw, codec) if raw else raw


def _scan_query(scanner: Scanner, root: PlaceNode, query: str, _codec: Codec) -> str:
    planned = redact_form(scanner, query, root) if scanner.runs_plans else None
    return planned or apply(query, scanner.scan_tree(form.parse(query), root))


_QUERY_SYNTAX = Syntax(_scan_query, FORM, is_parsed=True)
_FIELD_SYNTAX = Syntax(_scan_field, FORM)
_PERCENT_SYNTAX = Syntax(Scanner.rewrite, PERCENT)


def redact_target(scanner: Scanner, target: str, shape: PathShape, topics: Topics) -> str | None:
    """Each segment has a slot, and the query has one as a whole."""
    if not shape.is_plain or "#" in target:
        return None
    path, mark, query = target.partition("?")
    segments = path.split("/")
    root = scanner.policy.root("request", "query", topics)
    key = (root, len(segments))
    slots: list[Slot] = scanner.policy.plans.plans.get(key) or _plan_target(scanner, key)
    for position in shape.id_positions:
        scanner.detections.path_ids.add(segments[position + 1])
    for position in range(1, len(segments)):
        segments[position] = redact_value(scanner, slots[position], segments[position])
    return "/".join(segments) + mark + (query and redact_value(scanner, slots[0], query))


def _plan_target(scanner: Scanner, key: tuple[PlaceNode, int]) -> list[Slot]:
    """Returns the query's slot, and then those of the segments."""
    query_root, slot_count = key
    cache = scanner.policy.plans
    path_root = scanner.policy.root("request", "path")
    nodes = [path_root.child(str(position)).in_role(Role.SEGMENT) for position in range(slot_count - 1)]
    slots = [cache.slot(query_root, _QUERY_SYNTAX), *(cache.slot(node, _PERCENT_SYNTAX) for node in nodes)]
    cache.add_plan(key, slots, slot_count, 0)
    return slots


def redact_form(scanner: Scanner, text: str, root: PlaceNode) -> str | None:
    return _redact_pairs(scanner, _split_form(text), root, _FIELD_SYNTAX) if _FORM.fullmatch(text) else None


def redact_cookies(scanner: Scanner, text: str, root: PlaceNode) -> str | None:
    return _redact_pairs(scanner, _split_cookies(text), root, _PERCENT_SYNTAX) if _COOKIES.fullmatch(text) else None


def _redact_pairs(scanner: Scanner, pieces: list[str], root: PlaceNode, syntax: Syntax) -> str | None:
    """`pieces` has an empty text, and then the start and the value of each pair."""
    cache = scanner.policy.plans
    key = (root, syntax, *pieces[1::2])
    plan: _PairsPlan | None = cache.plans.get(key) or _plan_pairs(scanner, pieces[1::2], root, syntax, key)
    if plan is None:
        return None
    shape, slots = plan
    if scanner.echoes and scanner.echoes.occurs_in(shape.joined_names):
        return None
    if not slots:
        labels = [syntax.codec.decode(pieces[2 * position + 2]) for position in shape.labels]
        slots = [cache.slot(node, syntax) for node in shape.with_labels(labels)]
    card_count = scanner.detections.card_count
    position = 0
    for slot in slots:
        position += 2
        pieces[position] = redact_value(scanner, slot, pieces[position])
        if shape.cryptic and scanner.detections.card_count > card_count:
            return None  # What a cryptic name holds depends on whether it follows a card's number.
    scanner.kept_texts.append(shape.joined_names)
    return "".join(pieces)


def _plan_pairs(
    scanner: Scanner, starts: list[str], root: PlaceNode, syntax: Syntax, key: tuple[object, ...]
) -> _PairsPlan | None:
    shape = scanner.clean_shape(tuple(start.strip("&; =") for start in starts), root)
    if shape is None:
        return None
    cache = scanner.policy.plans
    plan = _PairsPlan(shape, [] if shape.labels else [cache.slot(node, syntax) for node in shape.nodes])
    cache.add_plan(key, plan, len(starts), sum(map(size_of, starts)))
    return plan
