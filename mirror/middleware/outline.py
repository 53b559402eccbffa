"""What an index keeps of a source file: a digest of each line, and Python's statements. Never the text."""

from __future__ import annotations

import ast
import hashlib
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def line_digest(line: bytes) -> int:
    return zlib.crc32(line.removeprefix(b"\xef\xbb\xbf").strip())


def blob_id(data: bytes) -> str:
    """As git names the file's content, with the line ends that git stores by default."""
    data = data.replace(b"\r\n", b"\n")
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()


def outline(file: str) -> dict[str, Any]:
    """Empty for a file that cannot be read."""
    try:
        with open(file, "rb") as opened:
            data = opened.read()
    except OSError:
        return {}
    result: dict[str, Any] = {"digests": [line_digest(line) for line in data.split(b"\n")]}
    if b"\r\n" not in data:  # git may have stored either kind
        result["blob"] = blob_id(data)
    if file.endswith(".py"):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(data)
        except (SyntaxError, ValueError, RecursionError):
            return result
        result["statements"] = []
        _add(tree, result["statements"])
        strings = (node for node in ast.walk(tree) if isinstance(node, (ast.Constant, ast.JoinedStr)))
        spans = {(node.lineno, node.end_lineno or 0) for node in strings}
        lines = data.split(b"\n")
        result["strings"] = sorted(
            (first, last) for first, last in spans if last > first and _has_triple_quote(lines[first - 1 : last])
        )
    return result


def _has_triple_quote(lines: list[bytes]) -> bool:
    return any(b'"""' in line or b"'''" in line for line in lines)


def _add(parent: ast.AST, statements: list[list[Any]]) -> None:
    """Each is its first and last line, indent, kind, the def or class around it, and the names that it has."""
    variables: set[str] = set()
    pending = [(node, -1, variables) for node in _children(parent)][::-1]
    while pending:
        node, scope, variables = pending.pop()
        head = list(_head(node))
        placed = [each for each in (node, *head) if hasattr(each, "lineno")]
        body = list(_children(node))
        first = min(each.lineno for each in placed)
        last = max(first, _first_line(body[0]) - 1) if body else node.end_lineno
        kind = _kind(node)
        indent = getattr(node, "col_offset", None)
        indent = max(0, placed[0].col_offset - len("case ")) if indent is None else indent
        loaded = [each for each in head if isinstance(getattr(each, "ctx", None), ast.Load)]
        called = [*(each.func for each in head if isinstance(each, ast.Call)), *getattr(node, "decorator_list", ())]
        uses, calls = ({name for each in nodes for name in _names(each, variables)} for nodes in (loaded, called))
        defines = _defined(node, head) - variables
        if scope >= 0 and statements[scope][3] == "class":
            defines = {"." + name.lstrip(".") for name in defines}
        statements.append([first, last, indent, kind, scope, sorted(defines), sorted(uses), sorted(calls)])
        inner = len(statements) - 1 if kind in ("def", "class") else scope
        variables = variables | _variables(node) if kind == "def" else variables
        pending += [(child, inner, variables) for child in body][::-1]


def _children(node: ast.AST) -> Iterator[Any]:
    for block in _BLOCKS:
        yield from getattr(node, block, ())


def _head(node: ast.AST) -> Iterator[Any]:
    """The nodes of a statement that are not in a statement of its own."""
    for name, value in ast.iter_fields(node):
        if name not in _BLOCKS:
            for each in value if isinstance(value, list) else [value]:
                if isinstance(each, ast.AST):
                    yield from ast.walk(each)


def _first_line(node: Any) -> int:
    starts = (*getattr(node, "decorator_list", ()), getattr(node, "pattern", node))
    return int(min(each.lineno for each in starts))


def _kind(node: ast.AST) -> str:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return "text"
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        return "import"
    return "def" if isinstance(node, _FUNCTIONS) else "class" if isinstance(node, ast.ClassDef) else "code"


def _variables(function: ast.AST) -> set[str]:
    nodes = list(ast.walk(function))
    stored = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    shared = {name for each in nodes if isinstance(each, ast.Global) for name in each.names}
    return (stored | {each.arg for each in nodes if isinstance(each, ast.arg)}) - shared


def _names(node: ast.AST, variables: set[str]) -> list[str]:
    """An attribute is `.name`. On what may be a module, it is `name` too."""
    if not isinstance(node, ast.Attribute):
        return [node.id] if isinstance(node, ast.Name) and node.id not in variables else []
    root = node.value
    while isinstance(root, ast.Attribute):
        root = root.value
    return ["." + node.attr] + [node.attr] * bool(_names(root, variables))


def _defined(node: ast.AST, head: list[Any]) -> set[str]:
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        return {node.name}
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        return {(each.asname or each.name).partition(".")[0] for each in node.names}
    stored = (each for each in head if isinstance(getattr(each, "ctx", None), ast.Store))
    targets = (each.value if isinstance(each, ast.Subscript) else each for each in stored)
    return {name for each in targets for name in _names(each, set())[:1]}
