"""GraphQL operations and JSON-RPC methods: many calls that share one path."""

import json
import re
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

_MAX_DOCUMENT = 200_000  # characters; a longer one is not parsed
_MAX_TOKENS = 30_000
_NAME = re.compile(r"[A-Za-z_][\w./:-]{0,79}", re.ASCII)
_SIGNS = re.compile(r'"(?:query|operationName|jsonrpc|params)"')
_OF_GRAPHQL = frozenset({"query", "operationName", "variables", "extensions"})


class Operation(NamedTuple):
    kind: str  # `query`, `mutation` or `subscription`; empty if that cannot be told for sure
    name: str
    field: str = ""  # the first that it selects


def operation_of(body: str, target: str) -> str:
    """The name for a route, or empty."""
    names = [each.name for each in graphql_operations(body, target) if each.name]
    names += [call["method"] for call in _calls(body) if _is_rpc(call)]
    if len(set(names)) > 1:
        return "batch"
    return names[0] if names and _NAME.fullmatch(names[0]) else ""


def action_of(body: str, target: str) -> tuple[str, bool]:
    """What the server calls it, as a GraphQL operation's name is the client's choice; and whether it is a query."""
    operations = graphql_operations(body, target)
    action = next((each.field for each in operations if each.field), "") or operation_of(body, target)
    return action, bool(operations) and all(each.kind == "query" for each in operations)


def graphql_operations(body: str, target: str, content_type: str = "") -> list[Operation]:
    """All that a server could take the request to mean, from its body and from its query."""
    calls = _calls(body)
    if "query=" in target or "operationName=" in target:
        parameters = parse_qsl(target.partition("?")[2])
        given = {name: value for name, value in parameters if name in _OF_GRAPHQL}
        is_echo = given.keys() == {"operationName"} and [call.get("operationName") for call in calls] == [
            value for name, value in parameters if name in given
        ]
        if ("{" in given.get("query", "") or "operationName" in given) and not is_echo:
            is_plain = len(parameters) == len(dict(parameters)) and not body
            calls.append(given if is_plain else {"query": given.get("query"), "": ""})
    if (
        body
        and not calls
        and (
            content_type.startswith("application/graphql") or re.match(r"\s*(?:query|mutation)\b[^{}=&]*\{", body[:500])
        )
    ):
        calls = [{"query": body}]
    return [_operation(call) for call in calls]


def _calls(body: str) -> list[dict[str, Any]]:
    if body[:100].lstrip()[:1] not in ("{", "[") or not _SIGNS.search(body):
        return []
    try:
        document = json.loads(body, object_pairs_hook=_without_duplicates)
    except (ValueError, RecursionError):
        return []
    return [each if isinstance(each, dict) else {} for each in (document if isinstance(document, list) else [document])]


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Servers differ in which of two equal names they take, so such an object gets a name that no call has."""
    members = dict(pairs)
    return members if len(members) == len(pairs) else members | {"": ""}


def _is_rpc(call: dict[str, Any]) -> bool:
    return isinstance(call.get("method"), str) and ("jsonrpc" in call or {"params", "id"} <= call.keys())


def _operation(call: dict[str, Any]) -> Operation:
    document, wanted = call.get("query"), call.get("operationName")
    wanted = wanted if isinstance(wanted, str) else ""
    operations = (
        _parse(document) if isinstance(document, str) and "{" in document and len(document) <= _MAX_DOCUMENT else ()
    )
    chosen = [each for each in operations if each.name == wanted] if wanted else operations
    if len(chosen) != 1:
        return Operation("mutation" if any(each.kind == "mutation" for each in chosen) else "", wanted)
    # With another member, such as a stored document's id, the server may run something else.
    return chosen[0] if call.keys() <= _OF_GRAPHQL or chosen[0].kind != "query" else chosen[0]._replace(kind="")


@lru_cache(maxsize=256)
def _parse(document: str) -> tuple[Operation, ...]:
    from graphql import GraphQLError
    from graphql.language import FieldNode, OperationDefinitionNode, parse

    try:
        definitions = parse(document, no_location=True, max_tokens=_MAX_TOKENS).definitions
    except (GraphQLError, RecursionError):
        return ()
    operations = []
    for each in definitions:
        if isinstance(each, OperationDefinitionNode):
            fields = (field.name.value for field in each.selection_set.selections if isinstance(field, FieldNode))
            first = next(fields, "")
            operations.append(Operation(each.operation.value, each.name.value if each.name else first, first))
    return tuple(operations)
