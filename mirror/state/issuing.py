"""Finds the values that a reply hands out: tokens, cookies, cursors and ETags, and after a write the new ids."""

import re
from collections.abc import Collection, Iterator

from mirror.state import names
from mirror.state.fields import Field, Fields
from mirror.state.names import Role
from mirror.state.steps import Step
from redact import Response

TOKENS = (Role.CREDENTIAL, Role.CSRF, Role.COOKIE, Role.CURSOR, Role.ETAG)

# A read's body is parsed only if it has one of these.
_SIGNS = (
    "token",
    "srf",
    "cursor",
    "next",
    "nonce",
    "hidden",
    "etag",
    "after",
    "continuation",
    "scroll",
    "session",
    '_rev"',
)
_DERIVED = re.compile(
    r"(?i)hash|checksum|digest|sha-?\d|md5|fingerprint|commit|version"
)  # from the content, or the code
_LABEL = re.compile(r"(?i)(?:code|ref|reference|number|slug|key|handle)\Z")


def issued(step: Step, reply: Fields[Response], unclaimed: Collection[str]) -> Iterator[tuple[Field, Role]]:
    """`unclaimed` are things that were created by a write whose reply named no id."""
    is_created = step.is_write and reply.message.status < 400 and (step.method == "POST" or reply.message.status == 201)
    lower = "" if step.is_write else reply.text.lower()
    signs = (*_SIGNS, *(thing.rpartition(" ")[2][:4] for thing in unclaimed))
    is_telling = step.is_write or any(each in unclaimed for each in step.about) or any(sign in lower for sign in signs)
    fields = [each for each in (reply if is_telling else reply.head) if each.text and each.names]
    sent = {each.text for each in step.request} if is_created else set()
    new_ids = set(_new_ids(step, reply, fields, sent)) if is_created else set()
    for field in fields:
        role = names.role(field)
        if field in new_ids:
            yield field, Role.ID
        elif role in TOKENS:
            if _is_token(field, role):
                yield field, role
        elif is_created:
            if field.text not in sent and _is_generated(field, role, bool(new_ids)):
                yield field, Role.ID if role == Role.ID else Role.OTHER
        elif field.steps[0] == "html" and field.name and role == Role.OTHER:  # a form's own state
            if names.is_random(field.text):
                yield field, Role.OTHER
        elif role == Role.ID and _is_unclaimed(step, field, unclaimed):
            yield field, role


def _is_unclaimed(step: Step, field: Field, unclaimed: Collection[str]) -> bool:
    return any(thing in unclaimed for thing in names.things(field, step.about)) and names.is_random(field.text, 8)


def _is_token(field: Field, role: Role) -> bool:
    if field.steps[0] == "cookie" or names.is_distinctive(field.text):
        return not field.text.startswith(("/", "http"))
    return not re.search(r"[\s/?]", field.text) and not (role == Role.CURSOR and field.text.isdigit())


def _is_generated(field: Field, role: Role, is_beside_an_id: bool) -> bool:
    if role == Role.ID:
        return names.is_random(field.text, 8)
    if _DERIVED.search(field.name) or field.text.startswith(("/", "http")):
        return False
    if is_beside_an_id and _LABEL.search(field.name):
        return bool(re.fullmatch(r"(?=.*\d)[\w-]{6,64}|[A-Z]{6,}", field.text))
    return names.is_random(field.text)


def _new_ids(step: Step, reply: Fields[Response], fields: list[Field], sent: set[str]) -> Iterator[Field]:
    """The ids of what the write made, and not of what it only refers to."""
    is_201 = reply.message.status == 201
    given = {
        (thing, each.text)
        for each in step.request
        if not step.is_call_number(each)
        for thing in names.things(each, step.about)[:1]
    }
    given |= {(step.about[0], each) for each in step.path if len(step.about) > 1 and not is_201}  # `/orders/7/pay`
    ids = [
        field
        for field in fields
        if names.role(field) == Role.ID and field.steps[0] != "html" and not re.search(r"\s", field.text)
        if not any((thing, field.text) in given for thing in names.things(field, step.about)[:1])
        if not step.is_call_number(field)
    ]
    located = [field for field in ids if field.steps[0] == "header" and not field.name][-1:]
    named = [field for field in ids if field.name and field.steps[0] != "header"]
    single = [field for field in named if None not in field.steps]
    own = [field for field in single if _is_own(field, step)]
    if not own and not located:  # `POST /checkout` gives `order_id`, or `{"order": {"id": 7}}`
        own = [field for field in single if len(names.owners(field)) <= names.is_bare_id(field)][:1]
        own = [field for field in own if field.text not in sent or is_201]
    yield from (*located, *own)
    made = {field.text for field in (*located, *own)}
    yield from (field for field in single if field.text in made and not names.owners(field) and names.is_bare_id(field))
    if made or is_201:  # its parts, or many at once
        yield from (
            each for each in named if each.steps[-2:-1] == (None,) and names.is_bare_id(each) and each.text not in sent
        )


def _is_own(field: Field, step: Step) -> bool:
    things = names.things(field, step.about)
    is_top = names.is_bare_id(field) and not names.owners(field)
    return is_top or (bool(step.about) and step.about[0] in things and len(names.owners(field)) <= 2)
