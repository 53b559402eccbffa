"""Redacts the value in a slot in the cheapest way that is sure to give what the plain path gives.

A value that recurs has a known outcome. A new one takes a shortcut if it passes that shortcut's guard. Any other goes
to the `Scanner`. Property tests hold the result equal to that of `Scanner.scan_tree`.
"""

import re

from redact.engine.kinds import KINDS
from redact.engine.nodes import PlaceNode
from redact.engine.outcomes import UNKNOWN, applies, find_outcome, outcome_as_own_text
from redact.engine.plans import Outcome, Shortcuts, Slot
from redact.engine.readable import SEARCH_ROLES, Role
from redact.engine.scan import COOKIE_HEADERS, Scanner
from redact.engine.treatments import choose_treatment
from redact.engine.value_checks import EMPTY_VALUES, MIN_UNNAMED_KEY
from redact.model.formats import json
from redact.pseudonyms.characters import IPV4

_MAX_RECURRING_INERT = 6  # characters; a count or a price recurs, and an id or a time is not worth counting

# These are the usual new values at a place whose name says nothing. An id or a link has a reason to stay, unless a
# pattern occurs in it. An address is matched whole by its pattern, and passes that pattern's check.
_usual_form = re.compile(
    rf"""(?P<ip>(?!127\.|0\.){IPV4.pattern})
    | (?P<id>[a-z]*+[0-9]++[a-z][a-z0-9]*+ | [a-z]{{2,8}}+_[a-z]*+[0-9][a-z0-9]*+ | https?://[!-~]++)
    | (?P<email>(?!git@)[a-z0-9][a-z0-9._+-]*+@(?:[a-z][a-z0-9-]*+\.)++
        (?!png|jpe?g|gif|svg|webp|avif|js|css|service)[a-z]{{2,}}+)""",
    re.VERBOSE,
).fullmatch
_PATTERN_BY_FORM = {"ip": "IP address", "email": "e-mail"}
_ROLES_THAT_JUDGE_IDS = (Role.SCRIPT, Role.KEY, *SEARCH_ROLES)
_NO_SHORTCUTS = Shortcuts(are_possible=False)


def redact_value(scanner: Scanner, slot: Slot, raw: str) -> str:
    """Returns the new raw value. It is the same object if it is known to stay."""
    outcome = slot.outcomes.get(raw, UNKNOWN)
    if outcome is UNKNOWN:
        if slot.is_only_searched and scanner.policy.is_inert(raw):
            outcome = None
            count_inert(scanner, slot, raw)
        elif not scanner.echoes and scanner.policy.plans.recurs(hash(raw) ^ slot.salt):
            outcome = find_outcome(scanner, slot, raw)
    if outcome is UNKNOWN or (scanner.echoes and _may_change_in_second_pass(scanner, outcome, raw)):
        return _redact_new(scanner, slot, raw)
    if outcome and outcome.has_free_text and scanner.own_text and scanner.own_text.may_be_at(slot.node.steps):
        if scanner.echoes or not scanner.own_text.keeps_all_at(slot.node.steps):
            return _redact_new(scanner, slot, raw)
        outcome = outcome_as_own_text(scanner, slot, raw)
        if outcome is UNKNOWN or (outcome and outcome.has_free_text):
            return _redact_new(scanner, slot, raw)
    if outcome is None:
        scanner.kept_texts.append(raw)
        return raw
    if (scanner.is_replay or outcome.page_text) and not applies(outcome, scanner, slot.node):
        return _redact_new(scanner, slot, raw)
    scanner.kept_texts += outcome.kept_texts
    if outcome.detections:
        scanner.detections.merge(outcome.detections)
    return outcome.new


def count_inert(scanner: Scanner, slot: Slot, raw: str) -> None:
    """Remembers a short inert value once it recurs, so that a plan passes over it."""
    cache = scanner.policy.plans
    if len(raw) <= _MAX_RECURRING_INERT and cache.recurs(hash(raw) ^ slot.salt):
        cache.add_outcome(slot, raw, None)


def _may_change_in_second_pass(scanner: Scanner, outcome: Outcome | None, raw: str) -> bool:
    assert scanner.echoes
    if outcome is None:
        return scanner.echoes.occurs_in(raw)
    return bool(scanner.digests) or scanner.echoes.occurs_in(outcome.searched)


def _redact_new(scanner: Scanner, slot: Slot, raw: str) -> str:
    """Does what `slot.scan` does. A value that the name of its place decides is not searched."""
    shortcuts = slot.shortcuts or _find_shortcuts(scanner, slot)
    codec = slot.codec
    text = codec.decode(raw)
    if not shortcuts.are_possible or text.strip() != text or text.lower() in EMPTY_VALUES:
        return slot.scan(scanner, slot.node, raw, codec)
    for accepts, treatment in shortcuts.by_name:
        if accepts(text):
            new = scanner.treat(text, treatment)
            break
    else:
        form = None if scanner.echoes else _usual_form(text)
        if form and form.lastgroup == "id" and _stays_as_id(scanner, slot.node, text):
            scanner.kept_texts.append(text)
            return raw
        new = _replace_address(scanner, slot.node, text, form.lastgroup) if form else None
        if new is None:
            return scanner.edited(raw, text, scanner.search_text(text, slot.node), codec)
    if new is None:
        return raw
    scanner.detections.changed_texts.append((text, [(0, len(text), new)]))
    return codec.escape(new, raw)


def _stays_as_id(scanner: Scanner, node: PlaceNode, text: str) -> bool:
    if node.role in _ROLES_THAT_JUDGE_IDS or (len(text) >= MIN_UNNAMED_KEY and node.may_hold_key):
        return False
    return not scanner.policy.patterns.occurring_in(text)


def _replace_address(scanner: Scanner, node: PlaceNode, text: str, form: str | None) -> str | None:
    """Returns the pseudonym of an IP or e-mail address, or None if more than its own pattern has a say."""
    name = _PATTERN_BY_FORM.get(form or "")
    if name is None or scanner.is_replay or scanner.policy.action_by_kind:
        return None
    patterns = scanner.policy.patterns.occurring_in(text)
    if len(patterns) != 1 or patterns[0].name != name or (patterns[0].weak and node.is_identifier):
        return None
    new = scanner.replace(text, node, KINDS[patterns[0].kind], f"pattern {name}")
    assert new is not None
    scanner.kept_texts.append(new)
    return new


def _find_shortcuts(scanner: Scanner, slot: Slot) -> Shortcuts:
    """Leaves to `Scanner.scan_value` each place at which it does more than replace a value whole or search it."""
    node = slot.node
    treatments = [choose_treatment(node, *guess, "", scanner.policy.action_by_kind) for guess in node.kinds]
    kind_names = {treatment.kind.name for treatment in treatments}
    is_special = (
        node.rule is not None
        or slot.is_parsed
        or slot.codec is json.NUMBER
        or "text" in kind_names
        or ("password" in kind_names and node.steps[-1] is None)
        or str(node.steps[-1]).lower() in COOKIE_HEADERS
        or any(treatment.action == "drop" for treatment in treatments)
    )
    by_name = tuple((treatment.kind.accepts, treatment) for treatment in treatments)
    slot.shortcuts = _NO_SHORTCUTS if is_special else Shortcuts(True, by_name)
    return slot.shortcuts
