"""Finds the values that a reply issues: tokens, cookies, cursors and ETags, and after a create the new ids."""

import re
from collections import defaultdict
from collections.abc import Iterator

from mirror.sessions import names
from mirror.sessions.field import Field
from mirror.sessions.fields import Fields
from mirror.sessions.names import TOKEN_ROLES, Role
from mirror.sessions.steps import IssuedField, Step
from redact import Response
from redact.model.names import GENERIC_NAMES, words

# Most reads issue nothing in their body, so its fields are extracted only if its text has one of these.
_TOKEN_HINTS = (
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
_RESOURCE_HINT_LENGTH = 4  # the characters of a resource's name that a read's body is searched for

# A label is a readable name for one object, such as an order's number. These words end the name of its field.
_LABEL_WORDS = frozenset({"code", "ref", "reference", "number", "slug", "key", "handle"})
# After one of these words a label is unique to its object. After most others it names a category, as in `taxCode`.
_UNIQUE_LABEL_QUALIFIERS = frozenset(
    {"confirmation", "booking", "reservation", "tracking", "invite", "invitation", "reference", "invoice", "order"}
    | {"receipt", "ticket", "share", "short", "serial", "verification", "pickup", "join", "referral"}
)
_LABEL_TEXT = re.compile(r"[\w-]{3,200}")

_BASE64 = re.compile(r"(?=.*[A-Z])[A-Za-z0-9+/]+=*")

_MIN_TOKEN_END = 4  # characters
_MAX_TOKENS = 8  # of one reply, whose ends are looked for
_MIN_CODE_LENGTH = 6  # for a label whose name or look leaves a doubt
_MIN_RANDOM_ID_LENGTH = 8
_MAX_ID_DIGITS = 19  # those of a 64-bit number
_MAX_OWN_ID_DEPTH = 2  # the named objects around the id of what a write created


def find_issued_fields(step: Step, reply: Fields[Response]) -> list[IssuedField]:
    """Returns the fields of an expected reply to the step whose values the server seems to have generated."""
    searched = _searched_in_body(step, reply)
    if reply.head_parts:
        searched = reply.head + searched
    if not searched:
        return []
    fields = [field for field in searched if field.text and field.names]
    issued_fields = list(_generated_fields(step, reply.message.status, fields))
    if step.changes_data:
        issued_fields += list(_ends_of_tokens(fields, issued_fields))
    return issued_fields


def _generated_fields(step: Step, status: int, fields: list[Field]) -> Iterator[IssuedField]:
    may_have_created = step.changes_data and status < 400 and (step.method == "POST" or status == 201)
    sent_texts = {field.text for field in step.request} if step.changes_data else set()

    id_is_guess: dict[Field, bool] = {}
    if step.creates_without_id:
        unsent_fields = [field for field in fields if field.text not in sent_texts]
        id_is_guess = dict.fromkeys(_ids_of_earlier_creates(step, unsent_fields), True)
    if may_have_created and not step.is_login:
        id_is_guess |= _created_ids(step, status, fields, sent_texts)
    new_object_places = set()
    if id_is_guess:
        new_object_places = {field.steps[:-1] for field, is_guess in id_is_guess.items() if not is_guess}

    for field in fields:
        role = names.role(field)
        is_whole_body = field.steps == ("$",)
        if step.login_name and _is_unnamed_token(field):
            yield IssuedField(field, Role.CREDENTIAL)
        elif is_whole_body and not (status == 201 or _posts_to_a_collection(step)):
            continue  # a lone number is more likely a result than an id
        elif field in id_is_guess:
            yield IssuedField(field, Role.ID, id_is_guess[field])
        elif role in TOKEN_ROLES:
            if _is_token(field, role):
                yield IssuedField(field, role)
        elif may_have_created:
            if field.text in sent_texts:
                continue
            if _looks_generated(field, role):
                yield IssuedField(field, Role.ID if role == Role.ID else Role.OTHER, is_guess=True)
            elif _is_label(step, field, is_in_new_object=field.steps[:-1] in new_object_places or status == 201):
                # Where the reply shows no id, the label serves as one.
                yield IssuedField(field, Role.OTHER if new_object_places else Role.ID, is_guess=True)
        elif field.steps[0] == "html" and field.name and role == Role.OTHER and names.is_random(field.text):
            yield IssuedField(field, Role.OTHER)  # a form's hidden state


def _searched_in_body(step: Step, reply: Fields[Response]) -> list[Field]:
    """Returns the body's fields that may be issued. A read's must mention a token, or a resource that lacks an id."""
    if step.changes_data:
        return reply.body
    text = reply.text.lower()
    if step.is_write or any(map(text.__contains__, _TOKEN_HINTS)):
        return reply.body if _may_show_created_ids(step, text) else reply.in_body.tokens
    for resource in step.creates_without_id:
        if resource in step.resources or names.last_word(resource)[:_RESOURCE_HINT_LENGTH] in text:
            return reply.body
    return []


def _may_show_created_ids(step: Step, text: str) -> bool:
    """Whether a reply with this text, in lower case, may have a field for the id of a resource that lacks one."""
    if not step.creates_without_id:
        return False
    stemmed = text.replace("y", "i")  # as in a resource's name
    return any(
        resource in (names.USER, *step.resources) or names.last_word(resource)[:_RESOURCE_HINT_LENGTH] in stemmed
        for resource in step.creates_without_id
    )


def _posts_to_a_collection(step: Step) -> bool:
    return step.looks_like_a_create and step.action.endswith("s")


def _is_unnamed_token(field: Field) -> bool:
    """Whether a random value is the whole body, or has a name that says nothing."""
    is_unnamed = field.steps == ("$",) or field.name.lower() in GENERIC_NAMES
    return is_unnamed and names.is_random(field.text)


def _is_token(field: Field, role: Role) -> bool:
    """Whether a field that is named like a token holds one, and not a link, a sentence or a page number."""
    if field.steps[0] == "cookie":
        return True
    if names.is_distinctive(field.text):
        return not _is_link(field.text)
    is_page_number = role == Role.CURSOR and field.text.isdigit()
    return not is_page_number and not re.search(r"[\s/?]", field.text)


def _looks_generated(field: Field, role: Role) -> bool:
    if role == Role.ID:
        return names.is_random(field.text, _MIN_RANDOM_ID_LENGTH)
    return names.is_random(field.text) and not (field.name.endswith("slug") or _is_link(field.text))


def _is_link(text: str) -> bool:
    """Whether the text is a URL. A token in base64 may begin with a slash too."""
    is_base64 = len(text) % 4 == 0 and _BASE64.fullmatch(text) and names.is_random(text, _MIN_RANDOM_ID_LENGTH)
    return text.startswith(("/", "http:", "https:")) and not is_base64


def _ends_of_tokens(fields: list[Field], issued_fields: list[IssuedField]) -> Iterator[IssuedField]:
    """Yields the fields that show the first or last characters of an issued value, by which a user may recognise it."""
    tokens = tuple(field.text for field, role, _ in issued_fields if role != Role.ID and names.is_random(field.text))
    issued = {issued_field.field for issued_field in issued_fields}
    searched = " ".join(tokens[:_MAX_TOKENS])
    for field in fields if tokens else ():
        if field.text in searched and field.name and len(field.text) >= _MIN_TOKEN_END and field not in issued:
            is_end = any(token.startswith(field.text) or token.endswith(field.text) for token in tokens[:_MAX_TOKENS])
            if is_end and field.text not in tokens:
                yield IssuedField(field, Role.OTHER, is_guess=True)


def _is_label(step: Step, field: Field, is_in_new_object: bool) -> bool:
    """Whether the field holds a generated name of one object, such as an order's number or a slug with a random end."""
    is_in_list = None in field.steps
    if is_in_list or not _LABEL_TEXT.fullmatch(field.text):
        return False
    *qualifiers, last_word = words(field.name) or [""]
    if last_word not in _LABEL_WORDS:
        return False
    if last_word == "slug":
        slug_end = re.split("[-_]", field.text)[-1]
        return slug_end.lower() not in step.request.text.lower()
    has_digit = bool(re.search(r"\d", field.text))
    is_long = len(field.text) >= _MIN_CODE_LENGTH
    if not qualifiers:
        return is_in_new_object and has_digit and is_long
    if qualifiers[-1] in _UNIQUE_LABEL_QUALIFIERS:
        return has_digit or (field.text.isupper() and is_long)
    is_named_for_the_resource = names.resource_name(" ".join(qualifiers)) in step.resources
    return has_digit and (last_word.startswith("ref") or is_named_for_the_resource)


def _ids_of_earlier_creates(step: Step, fields: list[Field]) -> Iterator[Field]:
    """Yields the ids that may belong to objects whose create showed no id.

    Those are all the random ids of such a resource, and its largest numbers, one for each create.
    """
    numeric_ids: dict[str, list[Field]] = defaultdict(list)
    for field in fields:
        if names.role(field) != Role.ID:
            continue
        resources = names.resources_of_field(field, step.resources)
        if names.refers_to_a_person(field):
            resources += (names.USER,)
        resource = next((resource for resource in resources if resource in step.creates_without_id), None)
        if not resource:
            continue
        if names.is_random(field.text, _MIN_RANDOM_ID_LENGTH):
            yield field
        elif field.text.isascii() and field.text.isdigit() and len(field.text) <= _MAX_ID_DIGITS:
            numeric_ids[resource].append(field)
    for resource, id_fields in numeric_ids.items():
        numbers = sorted({int(field.text) for field in id_fields})
        newest = numbers[-step.creates_without_id[resource] :]
        yield from (field for field in id_fields if int(field.text) >= newest[0])


def _created_ids(step: Step, status: int, fields: list[Field], sent_texts: set[str]) -> dict[Field, bool]:
    """Returns the ids of what a write created, not of what it only refers to, and for each whether it is a guess."""
    is_201 = status == 201
    ids = _ids_not_in_request(step, is_201, fields)
    in_location = [field for field in ids if field.steps[0] == "header" and not field.name][-1:]
    named = [field for field in ids if field.name and field.steps[0] != "header"]
    outside_lists = [field for field in named if None not in field.steps]

    created = [field for field in outside_lists if _is_id_of_step_resource(step, field)]
    is_guess = not created and not in_location
    if is_guess:
        first = [field for field in outside_lists if _is_id_of_top_object(field)][:1]
        created = [field for field in first if is_201 or field.text not in sent_texts]

    created_texts = {field.text for field in (*in_location, *created)}
    created += [field for field in outside_lists if field.text in created_texts and _is_top_level_bare_id(field)]
    if created_texts or is_201:  # the ids in a list are of the new object's parts, or of many objects created at once
        created += [field for field in named if _is_id_of_list_element(field) and field.text not in sent_texts]
    return dict.fromkeys((*in_location, *created), is_guess and not is_201)


def _ids_not_in_request(step: Step, is_201: bool, fields: list[Field]) -> list[Field]:
    """Returns the reply's id fields, without those that repeat an id of the same resource from the request."""
    candidates = [field for field in fields if names.role(field) == Role.ID and field.steps[0] != "html"]
    texts = {field.text for field in candidates}
    request_ids = {
        (resource, field.text)
        for field in step.request
        if field.text in texts and not step.is_json_rpc_id(field)
        for resource in names.resources_of_field(field, step.resources)[:1]
    }
    if len(step.resources) > 1 and not is_201:
        # `/orders/7/pay` gives the order's own id back. A new child, as of `/orders/7/comment`, would name its parent.
        last, parent = step.resources
        names_parent = any(names.resources_of_field(field, ())[:1] == (parent,) for field in fields if field.name)
        if not names_parent:
            request_ids |= {(last, segment) for segment in step.path}

    ids = []
    for field in candidates:
        if re.search(r"\s", field.text):
            continue
        resources = names.resources_of_field(field, step.resources)
        is_repeated = bool(resources) and (resources[0], field.text) in request_ids
        if not is_repeated and not step.is_json_rpc_id(field):
            ids.append(field)
    return ids


def _is_id_of_step_resource(step: Step, field: Field) -> bool:
    """Whether it is `id` or `order_id`, say, in the reply to `POST /orders`."""
    if _is_top_level_bare_id(field):
        return True
    if not step.resources or step.resources[0] not in names.resources_of_field(field, step.resources):
        return False
    return len(names.parent_names(field)) <= _MAX_OWN_ID_DEPTH


def _is_id_of_top_object(field: Field) -> bool:
    """Whether it is `order_id` or `{"order": {"id": 7}}`, say, as in the reply to `POST /checkout`."""
    max_depth = 1 if names.is_bare_id(field) else 0
    return len(names.parent_names(field)) <= max_depth


def _is_top_level_bare_id(field: Field) -> bool:
    return names.is_bare_id(field) and not names.parent_names(field)


def _is_id_of_list_element(field: Field) -> bool:
    return field.steps[-2:-1] == (None,) and names.is_bare_id(field)
