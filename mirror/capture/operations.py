"""Finds the GraphQL operations and JSON-RPC methods in a request. Many different calls share one path there."""

import re
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from redact.model.content import Unreadable
from redact.model.document import Document
from redact.model.formats import json
from redact.model.tree import Elements, Members, Tree

Call = dict[str, Any]  # one call's members, such as `query` and `variables`

_MAX_QUERY = 200_000  # characters; a longer one is not parsed
_MAX_TOKENS = 30_000
_ROUTE_NAME = re.compile(r"[A-Za-z_][\w./:-]{0,79}", re.ASCII)
_MEMBER_OF_A_CALL = re.compile(r'"(?:query|operationName|jsonrpc|params)"')
_BARE_QUERY = re.compile(r"\s*(?:query|mutation)\b[^{}=&]*\{")
_GRAPHQL_MEMBERS = frozenset({"query", "operationName", "variables", "extensions"})
# No real call has this member. It marks one that servers may read in different ways, so it is never taken for a read.
_AMBIGUOUS = {"": ""}


class Operation(NamedTuple):
    kind: str  # `query`, `mutation` or `subscription`; empty if that cannot be told for sure
    name: str
    field: str = ""  # the first field that it selects


def operation_of(body: Document, target: str) -> str:
    """Returns the operation's name for a route, `batch` for several, and otherwise an empty string."""
    if not (_text_of(body) or may_name_operation(target)):
        return ""
    calls = _json_calls(body)
    return _route_name(_operations(calls, body, target, ""), calls)


def may_name_operation(target: str) -> bool:
    return "query=" in target or "operationName=" in target


def action_of(body: Document, target: str) -> tuple[str, bool]:
    """Returns what the server calls the operation, and whether it is only a query.

    The first is the field that it selects, since a GraphQL operation's own name is the client's choice.
    """
    calls = _json_calls(body)
    operations = _operations(calls, body, target, "")
    action = next((operation.field for operation in operations if operation.field), "")
    is_query = bool(operations) and all(operation.kind == "query" for operation in operations)
    return action or _route_name(operations, calls), is_query


def graphql_operations(body: Document, target: str, content_type: str = "") -> list[Operation]:
    """Returns every operation that a server could take the request to mean, from its body and its query string."""
    return _operations(_json_calls(body), body, target, content_type)


def _route_name(operations: list[Operation], calls: list[Call]) -> str:
    names = [operation.name for operation in operations if operation.name]
    names += [call["method"] for call in calls if _is_json_rpc(call)]
    if len(set(names)) > 1:
        return "batch"
    return names[0] if names and _ROUTE_NAME.fullmatch(names[0]) else ""


def _operations(calls: list[Call], body: Document, target: str, content_type: str) -> list[Operation]:
    text = _text_of(body)
    if may_name_operation(target):
        calls = calls + _query_string_calls(target, calls, has_body=bool(text))
    if text and not calls and (content_type.startswith("application/graphql") or _BARE_QUERY.match(text[:500])):
        calls = [{"query": text}]
    return [_operation(call) for call in calls]


def _text_of(body: Document) -> str:
    try:
        return body.source.text
    except Unreadable:
        return ""


def _query_string_calls(target: str, body_calls: list[Call], has_body: bool) -> list[Call]:
    parameters = parse_qsl(target.partition("?")[2])
    call = {name: value for name, value in parameters if name in _GRAPHQL_MEMBERS}
    if "{" not in call.get("query", "") and "operationName" not in call:
        return []
    if call.keys() == {"operationName"}:  # clients repeat the body's names in the URL, for their logs
        names = [value for name, value in parameters if name == "operationName"]
        if names == [body_call.get("operationName") for body_call in body_calls]:
            return []
    if has_body or len(parameters) != len(dict(parameters)):
        return [{"query": call.get("query")} | _AMBIGUOUS]
    return [call]


def _json_calls(body: Document) -> list[Call]:
    """Returns the body's one call, or those of a batch. Servers differ in which of two equal names they take."""
    if not _MEMBER_OF_A_CALL.search(_text_of(body)) or not json.is_container(body.source):
        return []
    try:
        if body.values.format is not json.FORMAT or len(body.values.content) != 1:
            return []
        [decoded] = body.values.content
        [tree] = body.tree.content
    except Unreadable:
        return []
    values = decoded if isinstance(decoded, list) else [decoded]
    trees = tree.values if isinstance(tree, Elements) else [tree]
    return [_call(value, value_tree) for value, value_tree in zip(values, trees, strict=True)]


def _call(value: Any, tree: Tree) -> Call:
    if not isinstance(value, dict) or not isinstance(tree, Members):
        return {}
    has_duplicate_name = len(tree.names) > len(value)
    return value | _AMBIGUOUS if has_duplicate_name else value


def _is_json_rpc(call: Call) -> bool:
    return isinstance(call.get("method"), str) and ("jsonrpc" in call or {"params", "id"} <= call.keys())


def _operation(call: Call) -> Operation:
    """Returns the operation that the call selects from its query."""
    query = call.get("query")
    name = call.get("operationName")
    if not isinstance(name, str):
        name = ""
    can_parse = isinstance(query, str) and "{" in query and len(query) <= _MAX_QUERY
    selected = [operation for operation in _parse(query) if name in ("", operation.name)] if can_parse else []
    if len(selected) != 1:
        has_mutation = any(operation.kind == "mutation" for operation in selected)
        return Operation("mutation" if has_mutation else "", name)
    [operation] = selected
    # With another member, such as a stored query's id, the server may run something else.
    if operation.kind == "query" and not call.keys() <= _GRAPHQL_MEMBERS:
        return operation._replace(kind="")
    return operation


@lru_cache(maxsize=256)
def _parse(query: str) -> tuple[Operation, ...]:
    from graphql import GraphQLError  # a service that has no GraphQL never loads it
    from graphql.language import FieldNode, OperationDefinitionNode, parse

    try:
        definitions = parse(query, no_location=True, max_tokens=_MAX_TOKENS).definitions
    except (GraphQLError, RecursionError):
        return ()
    operations = []
    for definition in definitions:
        if isinstance(definition, OperationDefinitionNode):
            selections = definition.selection_set.selections
            field = next((selection.name.value for selection in selections if isinstance(selection, FieldNode)), "")
            name = definition.name.value if definition.name else field
            operations.append(Operation(definition.operation.value, name, field))
    return tuple(operations)
