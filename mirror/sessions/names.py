"""Infers what a field is for, and which resource it belongs to, from its name and the look of its value."""

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import TypeVar

from mirror.compare.randomness import is_unpronounceable
from mirror.sessions.field import Field
from redact.model.names import UUID, words

T = TypeVar("T")

MIN_WORD = 12  # characters that a random word needs to be followed from one message to another
USER = "user"  # the resource of every name that means a person


class Role(Enum):
    """What a field's value is for."""

    CREDENTIAL = auto()
    CSRF = auto()
    COOKIE = auto()  # a cookie that is neither a credential nor a CSRF token
    CURSOR = auto()
    ETAG = auto()
    ID = auto()
    OTHER = auto()


TOKEN_ROLES = (Role.CREDENTIAL, Role.CSRF, Role.COOKIE, Role.CURSOR, Role.ETAG)  # any reply may issue these

SESSION_COOKIE = re.compile(r"(?i)sess|sid\b|auth|token|jwt|login|logged|identity")

# These match a name's words in lower case, joined without separators.
_CSRF_NAME = re.compile(
    r"[cx]srf|authenticitytoken|verificationtoken|nonce$|viewstate|eventvalidation|formkey|formtoken"
)
_CURSOR_NAME = re.compile(
    r"cursor$|(?:page|next|continuation|skip|sync|paging)token$|scrollid$"
    r"|^(?:continuation|marker|next|after|before|startingafter)$"
)
_CREDENTIAL_NAME = re.compile(
    r"token$|jwt$|^(?:authorization|access|refresh|bearer|x?auth|sid|ticket)$|session(?:id|key)?$|apikey$|secret$"
)
_ETAG_NAMES = frozenset({"etag", "rev", "revision", "resourceversion", "rowversion"})
_USER_ROUTE_NAMES = frozenset(
    {"register", "registration", "signup", "login", "signin", "me", "whoami", "self", "auth", "profile"}
)

# These are single words of a name.
_ID_WORDS = frozenset({"id", "ids", "pk", "uuid", "guid", "uid"})
_USER_SYNONYMS = frozenset({"owner", "assignee", "creator", "recipient", "sender", "by"})
_PERSON_WORDS = _USER_SYNONYMS | {"author", "member", "user", "customer"}  # these four may be resources of their own
_REFERENCE_WORDS = _PERSON_WORDS | {"parent"}  # a field with such a name holds an id without saying so
_FILLER_WORDS = frozenset(
    {"add", "new", "create", "edit", "update", "change", "delete", "remove", "get", "save", "view", "show", "read"}
    | {"all", "search", "bulk", "batch", "json", "html", "php", "api", "detail", "details", "insert", "find", "fetch"}
)
_LOOKUP_VERBS = frozenset({"get", "search", "query", "find", "fetch", "filter", "lookup", "validate", "preview"})
_SAVING_VERBS = frozenset({"create", "add", "save"})

# These are whole names, in lower case.
_WRAPPER_NAMES = frozenset(
    {"data", "result", "attributes", "node", "nodes", "edges", "payload", "response", "variables", "params", "input"}
)
_GENERIC_LIST_NAMES = frozenset(
    {"items", "results", "list", "records", "rows", "entries", "objects", "content", "hits", "value"}
)
_PAGING_NAMES = frozenset({"page", "pages", "order", "position", "index"})  # outside JSON, these hold no ids
_SAME_RESOURCE_NAMES = frozenset({"parent", "parent_id", "parentid", "since_id", "max_id"})

# These match values.
_TOKEN_TEXT = re.compile(r"(?!\d{4}-\d\d-\d\d(?:T|\Z))[\w+/=.~:|%$*!-]{8,8192}+", re.ASCII)  # but no date
_UNLIKE_A_WORD = re.compile(r"\d|[A-Za-z]{20}|\A[a-f]+\Z")
_RANDOM_MIX = re.compile(
    r"\d[A-Za-z]+\d|[A-Za-z]\d+[A-Za-z]|[a-z][A-Z].*[a-z][A-Z]"  # digits or capitals come and go
    r"|\A(?:[a-z]{24,}|[A-Z]{20,})\Z"  # longer than a word
    r"|\A(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+/]+=+\Z"  # padded base64
)
_API_VERSION = re.compile(r"v\d[\w.]{0,8}")

_UUID_LENGTH = 36
_MAX_SEARCHED = 200  # characters at the start of a value that are searched for signs of a generator
_MAX_CACHED = 4096  # results of one function
_MAX_CACHED_LENGTH = 200  # characters
_MIN_RANDOM_SEGMENT = 12  # characters that a path segment without a digit needs to pass for an id


class _Results(dict[str, T]):
    def __init__(self, compute: Callable[[str], T]) -> None:
        self._compute = compute

    def __missing__(self, text: str) -> T:
        if len(text) > _MAX_CACHED_LENGTH:
            return self._compute(text)
        if len(self) == _MAX_CACHED:
            self.clear()
        return self.setdefault(text, self._compute(text))


def _cached_if_short(compute: Callable[[str], T]) -> Callable[[str], T]:
    """Traffic decides how long a name is, so a limit on the number of results alone would not bound their memory."""
    return _Results(compute).__getitem__


def role(field: Field) -> Role:
    """Returns what the field's value is for. A path segment has no name, so only its look can tell."""
    name = field.name
    if field.steps[0] == "cookie":
        return _role_of_cookie(name)
    if not name:
        return Role.ID if field.names and looks_like_an_id(field.text) else Role.OTHER
    return role_of_name(name)


@_cached_if_short
def _role_of_cookie(name: str) -> Role:
    if role_of_name(name) == Role.CSRF:
        return Role.CSRF
    return Role.CREDENTIAL if SESSION_COOKIE.search(name) else Role.COOKIE


def names_a_token(name: str) -> bool:
    """Whether a field with this name in a body has one of the `TOKEN_ROLES`."""
    return role_of_name(name) in TOKEN_ROLES


@_cached_if_short
def role_of_name(name: str) -> Role:
    """Returns the role of a field with this name, unless that is a cookie."""
    name_words = words(name)
    joined = "".join(name_words)
    if _CSRF_NAME.search(joined) or name == "_token":
        return Role.CSRF
    if _CURSOR_NAME.search(joined):
        return Role.CURSOR
    if _CREDENTIAL_NAME.search(joined):
        return Role.CREDENTIAL
    if joined in _ETAG_NAMES:
        return Role.ETAG
    if name_words and (name_words[-1] in _ID_WORDS or name_words[-1] in _REFERENCE_WORDS):
        return Role.ID
    return Role.OTHER


def is_distinctive(text: str) -> bool:
    """Whether the value is unusual enough to be recognised wherever it stands. `7` and `open` are not."""
    if not _TOKEN_TEXT.fullmatch(text):
        return False
    return _UNLIKE_A_WORD.search(text, 0, _MAX_SEARCHED) is not None or _is_mixed(text)


def is_random(text: str, min_length: int = 20) -> bool:
    """Whether the value is a UUID, or long enough and as mixed as the output of a random generator."""
    if len(text) == _UUID_LENGTH and UUID.fullmatch(text):
        return True
    return len(text) >= min_length and _TOKEN_TEXT.fullmatch(text) is not None and _is_mixed(text)


def _is_mixed(text: str) -> bool:
    start = text[:_MAX_SEARCHED]
    return bool(_RANDOM_MIX.search(start)) or is_unpronounceable(start)


def looks_like_an_id(segment: str) -> bool:
    """Whether a path segment is an id rather than a fixed part of its route."""
    return segment.isdecimal() or _is_mixed_id(segment)


@_cached_if_short
def _is_mixed_id(segment: str) -> bool:
    if re.search(r"\d", segment) and not _API_VERSION.fullmatch(segment):
        return True
    return is_random(segment, _MIN_RANDOM_SEGMENT)


@_cached_if_short
def resource_name(name: str) -> str:
    """Returns one spelling for `order_id`, `orders` and `createOrder`, or "" if the name tells of no resource.

    The words are joined by spaces, and the last is cut to a stem that its singular and its plural share.
    """
    nouns = [word for word in words(name) if word not in _ID_WORDS and word not in _FILLER_WORDS]
    if not nouns:
        return ""
    if nouns[-1] in _USER_SYNONYMS or "".join(nouns) in _USER_ROUTE_NAMES:
        return USER
    *qualifiers, last = [word for word in nouns if word not in ("list", "number")] or nouns
    stem = last.rstrip("es").replace("y", "i") or last
    return " ".join([*qualifiers, stem])


def last_word(resource: str) -> str:
    """Returns `item` for the resource `line item`."""
    return resource.rpartition(" ")[2]


def resources_of_path(path: Sequence[str]) -> tuple[str, ...]:
    """Returns the last resource that a path names.

    A last name that is no plural may be an action, as in `/orders/7/pay`, so the resource before it is returned too.
    """
    named = [segment for segment in path if not looks_like_an_id(segment) and resource_name(segment)]
    if not named:
        return ()
    if len(named) == 1 or named[-1].endswith("s"):
        return (resource_name(named[-1]),)
    return resource_name(named[-1]), resource_name(named[-2])


def resources_of_field(field: Field, request_resources: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the resources whose id the field may hold, the likeliest first."""
    field_role = role(field)
    name = field.name
    if not name:
        return resources_of_path(field.names[:-1])[:1] if field_role == Role.ID else ()
    if field_role == Role.CURSOR or name.lower() in _SAME_RESOURCE_NAMES:
        return request_resources[:1]
    if is_bare_id(field):
        parents = parent_names(field)
        if parents and parents[0].lower() not in _GENERIC_LIST_NAMES:
            return (resource_name(parents[0]),)
        return (*map(resource_name, parents[:2]), *request_resources)
    if field_role == Role.OTHER:
        is_count = name.endswith("s") and field.steps[-1] is not None and field.steps[0] in ("$", "xml")
        is_paging = field.steps[0] != "$" and name.lower() in _PAGING_NAMES
        return () if is_count or is_paging else (resource_name(name),)
    return (resource_name(name),) if field_role == Role.ID else ()


def is_lookup(action: str, is_operation: bool) -> bool:
    """Whether the name of an operation or a path's last segment says that a POST only reads, as `search` does."""
    action_words = words(action)
    if _SAVING_VERBS.intersection(action_words):
        return False
    outer_words = {*action_words[:1], *action_words[-1:]}
    return bool(outer_words & _LOOKUP_VERBS) or (is_operation and "list" in outer_words)


def refers_to_a_person(field: Field) -> bool:
    """Whether the field's name or its parent's means a person, as in `author.id`."""
    return bool(_PERSON_WORDS.intersection(words(" ".join(field.names[-2:]))))


def is_bare_id(field: Field) -> bool:
    """Whether the field is named as an id without naming its resource: `id` is, and `order_id` is not."""
    return bool(field.name) and role(field) == Role.ID and not resource_name(field.name)


def parent_names(field: Field) -> list[str]:
    """Returns the names of the objects around a field, the nearest first, without wrappers such as `data`."""
    return [name for name in reversed(field.names[:-1]) if name.lower() not in _WRAPPER_NAMES and resource_name(name)]
