"""Pairs each issued value with a target's own, puts that into its requests, and takes it out of its replies."""

from collections.abc import Iterator

from mirror.compare import traits
from mirror.state import issuing, names
from mirror.state.fields import Change, Field, Fields
from mirror.state.names import Role
from mirror.state.scopes import Scopes
from mirror.state.steps import CANDIDATE, Issued, Step, Twin, Use
from mirror.state.store import ANYWHERE, Store
from redact import Response
from redact.places import format_steps

_MAX_PLACES = 50  # that a record lists as paired
_PLENTY = 1 << 40


def learn(step: Step, target: int, reply: Fields[Response]) -> None:
    assert step.reply
    for field, issued in reversed(step.issues):  # of two places, the first one's value stays
        if twin := _twin(step, step.reply, field, issued, reply):
            issued.twins[target] = twin
        elif field.steps[0] == "cookie" and step.login is None and target not in issued.twins:
            # The primary renewed a cookie and this target did not, so it goes on with the one that it has.
            kept = (each.text for each in Fields(step.sent[target]).head if each.steps == field.steps)
            if text := next(kept, None):
                issued.twins[target] = Twin(text, False)


def learn_between(step: Step, scopes: Scopes, replies: list[Fields[Response]], store: Store[Issued]) -> None:
    """In a replay, the candidate is held against the baseline, which may hand out more than the recording did."""
    candidate, baseline = replies
    found = {each.key: issued.role for each, issued in step.issues}
    recorded = set(found)
    found |= {each.key: role for each, role in issuing.issued(step, baseline, ()) if each.key not in found}
    for key, role in found.items():
        field = baseline.by_key.get(key)
        issued = field and scopes.issue(step, field, role)
        is_new = issued and (key in recorded or role in issuing.TOKENS or store.get(issued.key) is None)
        if field and issued and is_new and (twin := _twin(step, baseline, field, issued, candidate)):
            issued.twins[CANDIDATE] = twin
            store.put(issued.key, issued, step.is_write or role in (Role.CREDENTIAL, Role.ID))


def _twin(step: Step, source: Fields[Response], field: Field, issued: Issued, reply: Fields[Response]) -> Twin | None:
    if reply.message.body == source.message.body and field.steps[0] not in ("header", "cookie"):
        return Twin(field.text, True)
    other = reply.counterpart(field)
    if other is None or not other.text or (not other.name and names.role(other) != names.role(field)):
        return None
    old, new, role = field.text, other.text, issued.role
    if old == new:
        return Twin(new, True)
    if field.steps[0] == "cookie":
        return Twin(new, role != Role.COOKIE or traits.is_generated(new))
    is_alike = field.codec is other.codec and not traits.is_other_shape(old, new)
    if role == Role.CREDENTIAL:  # a short one's pseudonym has another shape. In a read it may be a stored one
        return Twin(
            new,
            step.is_write
            and (is_alike or not names.is_distinctive(new) or not names.is_distinctive(old) or len(old) < 24),
        )
    if role in (Role.CSRF, Role.ETAG):
        return Twin(new, True)
    if role == Role.CURSOR:
        return Twin(new, names.is_distinctive(old) and names.is_distinctive(new))
    if not step.is_write and (new in source.text or old in reply.text):
        return None  # both have both, in another order
    return Twin(new, is_alike and (step.is_write or role == Role.ID))


def substitutions(step: Step, target: int) -> Iterator[Change]:
    for use in (*step.uses, *step.referred):
        if (twin := use.issued.twins.get(target)) and twin.text != use.issued.key[1]:
            yield use.field, use.start, use.end, twin.text


def translate(
    step: Step, target: int, expected: Fields[Response], reply: Fields[Response], scopes: Scopes, store: Store[Issued]
) -> tuple[Response, list[str]]:
    """The reply with the expected one's values in place of their twins, and the places of those.

    Only what the expected reply holds is looked for, so a value that merely looks like a twin is left alone.
    """
    has_body = reply.message.body != expected.message.body
    fields = list(expected) if has_body else expected.head
    uses = list(scopes.uses(step, fields, "response", store))
    uses += _under_other_nouns(step, target, [each for each in fields if has_body], uses, reply, scopes, store)
    distinctive, small = Store[str](_PLENTY, _PLENTY), {}
    places = set()
    for use in uses:
        twin, old = use.issued.twin(target), use.issued.key[1]
        if not twin or not twin.is_equal or twin.text == old:
            continue
        if (other := reply.counterpart(use.field)) and other.text == use.field.text:
            continue
        places.add(_place(use.field))
        if names.is_distinctive(twin.text):
            distinctive.put((ANYWHERE, twin.text), old)
        else:
            small[use.field.key[0], twin.text] = old
    changes: list[Change] = []
    for field in (reply if has_body else reply.head) if places else ():
        changes += [(field, *found) for found in distinctive.find(field.text)]
        if (field.key[0], field.text) in small:
            changes.append((field, 0, len(field.text), small[field.key[0], field.text]))
    return reply.changed(changes), sorted(places - {""})[:_MAX_PLACES] if changes else []


def _under_other_nouns(
    step: Step,
    target: int,
    fields: list[Field],
    known: list[Use],
    reply: Fields[Response],
    scopes: Scopes,
    store: Store[Issued],
) -> list[Use]:
    explained = {use.field for use in known if _shows(use.issued, target, reply.counterpart(use.field))}
    found = []
    for field in fields:
        if field not in explained and (other := reply.counterpart(field)) and other.text != field.text:
            for issued in scopes.alike(step, field, store):
                if _shows(issued, target, other):
                    scopes.confirm(step, field, issued)
                    found.append(Use(field, 0, len(field.text), issued))
                    break
    return found


def _shows(issued: Issued, target: int, field: Field | None) -> bool:
    return bool(field and (twin := issued.twin(target)) and twin.text == field.text)


def _place(field: Field) -> str:
    """Names that are not plain words stay out, as they have not been through redaction."""
    if field.steps == ("body",):
        return ""
    steps = [step if step is None or _is_plain(step) else "*" for step in field.steps[1:]]
    return format_steps(field.steps if field.steps[0] == "html" else (field.steps[0], *steps))


def _is_plain(name: str) -> bool:
    return len(name) <= 40 and name.isascii() and name.replace("_", "").replace("-", "").isalpha()
