"""Runs the plan of a JSON document on its values. Those that are known to stay, as most are, are passed over in C."""

from collections.abc import Callable, Sequence
from itertools import compress, count, repeat
from operator import not_

from redact.engine.outcomes import UNKNOWN
from redact.engine.plans import Followers, Plan
from redact.engine.scan import Scanner
from redact.engine.slots import count_inert, redact_value


def run_plan(
    scanner: Scanner, plan: Plan, values: Sequence[str], find_followers: Callable[[], Followers]
) -> dict[int, str] | None:
    """Returns the new raw values by their positions, or None if the plan does not suffice.

    What it has detected by then, the plain path detects too.
    """
    outcomes = list(map(dict.get, plan.outcomes, values, repeat(UNKNOWN)))
    echoing = set[int]()
    if scanner.echoes:
        if scanner.echoes.occurs_in(plan.joined_names):
            return None
        echoing.update(scanner.echoes.positions_among(values))
        for position in echoing:
            outcomes[position] = UNKNOWN
    changes = {}
    slots = plan.slots
    kept_texts = scanner.kept_texts
    is_inert = scanner.policy.is_inert
    detections = scanner.detections
    card_count = detections.card_count
    last_card = -1  # its position
    followers: Followers = {}
    previous = None  # the outcome of the value that was redacted last, and that value's result
    new = ""
    for position in compress(count(), outcomes):
        raw = values[position]
        slot = slots[position]
        outcome = outcomes[position]
        if position in followers and followers[position].first_position <= last_card:
            if (after_card := followers[position].slot) is None:
                return None
            slot = after_card
            outcome = UNKNOWN
        if outcome is previous:  # Doing the same again would add nothing.
            changes[position] = new
            continue
        if outcome is UNKNOWN and slot.is_only_searched and is_inert(raw) and position not in echoing:
            count_inert(scanner, slot, raw)
            kept_texts.append(raw)
            continue
        new = redact_value(scanner, slot, raw)
        if new is not raw:
            changes[position] = new
        previous = None if outcome is UNKNOWN else outcome
        if detections.card_count > card_count and plan.has_cryptic_names:
            if last_card < 0:
                followers = plan.followers = find_followers() if plan.followers is None else plan.followers
                for later in filter(position.__lt__, followers):
                    outcomes[later] = UNKNOWN  # So the loop stops there.
            card_count = detections.card_count
            last_card = position
            previous = None
    kept_texts += compress(values, map(not_, outcomes))
    kept_texts.append(plan.joined_names)
    return changes
