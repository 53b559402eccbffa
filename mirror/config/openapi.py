"""Reads the routes of an OpenAPI 3 or Swagger 2 file, in JSON or YAML."""

import json
import re
from collections.abc import Iterator
from typing import Any

from mirror.config import files, values
from redact.model.routes import Route

_MAX_MEBIBYTES = 64
_MAX_ROUTES = 20_000
_MAX_DEPTH = 200
_MAX_SERVERS = 20
_MAX_URL = 2000  # characters; variables that hold variables could grow it without end
# A scheme and a host, or else a first segment that can only be a host: it has a port, a domain or a variable.
_ORIGIN = re.compile(r"\A(?:[^/]*//[^/]*|(?:[^/]*[:{][^/]*|[^/]+\.[A-Za-z]+|[\d.]{7,}|localhost)(?![^/]))")
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")


def read_routes(value: object) -> tuple[Route, ...]:
    """Parses the setting `compare.openapi`: it takes a file's name, and returns the routes in that file."""
    path = values.path(value)
    text = files.read_text(path, _MAX_MEBIBYTES)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        document = _parse_yaml(text, str(path))
    if not isinstance(document, dict) or not isinstance(document.get("paths"), dict):
        raise ValueError(f"{path} has no `paths`; name an OpenAPI or Swagger file")
    routes: dict[str, None] = {}
    for route in _routes(document):
        routes[route] = None
        if len(routes) > _MAX_ROUTES:
            raise ValueError(f"{path} has over {_MAX_ROUTES} routes; name the file of one service")
    return tuple(map(Route.parse, routes))


def _parse_yaml(text: str, name: str) -> Any:
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # it makes only text, lists and mappings
    try:
        depth = 0
        for event in yaml.parse(text, loader):  # the C loader's recursion has no limit of its own
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > _MAX_DEPTH:
                raise ValueError(f"{name} is nested more than {_MAX_DEPTH} deep")
        return next(iter(yaml.load_all(text, loader)), None)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}," if mark else ""
        raise ValueError(f"{name}{where} is neither JSON nor YAML") from None


def _routes(document: dict[str, Any]) -> Iterator[str]:
    """Yields each route with each server's path before it, and also without, as a gateway may remove that prefix."""
    common_prefixes = {"", *_prefixes(document)}
    for path, item in document["paths"].items():
        if path.startswith("/") and isinstance(item, dict):
            for method in [name for name in _METHODS if name in item] or ["*"]:
                for prefix in sorted({*common_prefixes, *_prefixes(item), *_prefixes(item.get(method))}):
                    template = re.split("[?#]", prefix + path)[0]
                    yield f"{method.upper()} " + re.sub(r"\s", "%20", template)


def _prefixes(section: object) -> Iterator[str]:
    """Yields the paths of the `servers`, and Swagger's `basePath`, of the document, a path item or an operation."""
    if not isinstance(section, dict):
        return
    listed = section.get("servers")
    servers = listed[:_MAX_SERVERS] if isinstance(listed, list) else []
    for server in [*servers, {"url": section.get("basePath")}]:
        if isinstance(server, dict) and isinstance(server.get("url"), str):
            yield from map(_path_of, _expand(server["url"], server.get("variables")))


def _path_of(url: str) -> str:
    """Returns the path of a server's URL, which may be relative, or have a host without a scheme."""
    path = _ORIGIN.sub("", url).removeprefix(".").strip("/")
    return f"/{path}" if path else ""


def _expand(url: str, variables: object) -> list[str]:
    """Returns a URL for each path that the variables' values give. A variable with too many values stays a variable."""
    urls = [url]
    for name, variable in variables.items() if isinstance(variables, dict) else ():
        if not isinstance(variable, dict):
            continue
        choices = variable["enum"] if isinstance(variable.get("enum"), list) else []
        if "default" in variable:
            choices = [*choices, variable["default"]]
        expanded = (known.replace(f"{{{name}}}", str(choice))[:_MAX_URL] for known in urls for choice in choices)
        by_path = {_path_of(known): known for known in expanded}
        if 0 < len(by_path) <= _MAX_SERVERS:
            urls = list(by_path.values())
    return urls
