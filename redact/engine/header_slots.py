"""Redacts the lines of a head. Each name has a slot, so their number and their order do not matter."""

from redact.engine.field_plans import redact_cookies
from redact.engine.nodes import ALLOW_LIST, PlaceNode
from redact.engine.plans import Slot, Syntax
from redact.engine.scan import COOKIE_HEADERS, Scanner
from redact.engine.slots import redact_value
from redact.model.edits import PLAIN, Codec, apply
from redact.model.formats import headers
from redact.model.headers import Headers

# These name a server or a format, and a replay needs them as they are.
_VERBATIM_HEADERS = frozenset(
    {"host", "origin", "x-forwarded-host", "x-forwarded-server", "accept", "content-type", "content-length"}
)


def redact_headers(scanner: Scanner, lines: Headers, side: str) -> list[tuple[str, str]]:
    """Returns the redacted headers, without those that were dropped."""
    root = scanner.policy.root(side, "header")
    slots = scanner.policy.plans.slots_by_name(root) if scanner.runs_plans else None
    redacted = []
    for name, value in lines:
        if slots is None or not value.isascii():
            new = _scan_header(scanner, root.child(name.lower()), value)
        else:
            slot = slots[name] if name in slots else _add_slot(scanner, root, name)
            new = redact_value(scanner, slot, value) if slot else value
        if new == value or new.strip(", "):
            redacted.append((name, new))
    return redacted


def _add_slot(scanner: Scanner, root: PlaceNode, name: str) -> Slot | None:
    cache = scanner.policy.plans
    node = root.child(name.lower())
    slot = None if _is_verbatim(node) else cache.slot(node, _syntax_at(node))
    cache.add_slot_by_name(root, name, slot)
    return slot


def _scan_header(scanner: Scanner, node: PlaceNode, value: str) -> str:
    if _is_verbatim(node):
        return value
    return _syntax_at(node).scan(scanner, node, value, PLAIN if value.isascii() else headers.WIRE)


def _is_verbatim(node: PlaceNode) -> bool:
    return node.steps[1] in _VERBATIM_HEADERS and not _has_user_rule(node)


def _has_user_rule(node: PlaceNode) -> bool:
    return node.rule is not None and node.rule_reason != ALLOW_LIST


def _syntax_at(node: PlaceNode) -> Syntax:
    if str(node.steps[1]).endswith("-bin"):  # gRPC's binary metadata, which Connect and gateways send beside JSON too
        return _BINARY
    return _PARSED if node.steps[1] in headers.SYNTAXES else _ONE_VALUE


def _scan_parsed(scanner: Scanner, node: PlaceNode, value: str, codec: Codec) -> str:
    name = str(node.steps[1])
    text = codec.decode(value)
    rule_takes_whole_value = node.rule is not None and node.rule.action != "pseudonym"
    parse = None if rule_takes_whole_value else headers.SYNTAXES[name]
    if name in COOKIE_HEADERS and not _has_user_rule(node):
        node = scanner.policy.root(node.side, "cookie")
        may_plan = name == "cookie" and parse and text is value and scanner.runs_plans
        if may_plan and (planned := redact_cookies(scanner, value, node)):
            return planned
    edits = scanner.scan_tree(parse(text) if parse else (text, 0, PLAIN), node)
    return apply(value, edits if text is value else codec.lift(edits, value, 0))


def _scan_binary(scanner: Scanner, node: PlaceNode, value: str, _codec: Codec) -> str:
    from redact.engine.protobuf_calls import redact_binary_metadata

    return redact_binary_metadata(scanner, value, node)


# A slot gets only values in ASCII, which have no escapes.
_BINARY = Syntax(_scan_binary, PLAIN, is_parsed=True)
_ONE_VALUE = Syntax(Scanner.rewrite, PLAIN)
_PARSED = Syntax(_scan_parsed, PLAIN, is_parsed=True)
