"""Edits that a pull request may hold and that change no reply. All but the comment change the syntax tree."""

import ast
import random
from collections.abc import Callable

from bench.ranking.truth.changes.source import Edit, Function, Module, Splice


def _rename(module: Module, statement: ast.stmt, function: Function) -> Edit:
    match statement:
        case ast.Assign([ast.Name(name)]) | ast.For(ast.Name(name)):
            nodes = list(ast.walk(function))
            uses = [each for each in nodes if isinstance(each, ast.Name) and each.id == name]
            in_texts = any(name in ast.unparse(each) for each in nodes if isinstance(each, ast.JoinedStr))
            is_bound_otherwise = any(
                name in (getattr(each, "arg", None), getattr(each, "name", None), *getattr(each, "names", ()))
                or isinstance(each, ast.ClassDef)
                or getattr(each, "id", None) == "locals"
                for each in nodes
                if not isinstance(each, ast.keyword)
            )
            if not (in_texts or is_bound_otherwise):
                return [splice for each in uses for splice in module.replace(each, f"current_{name}")]
    return []


def _name_a_value(module: Module, statement: ast.stmt, function: Function) -> Edit:
    match statement:
        case ast.Return(ast.expr() as value) | ast.If(value) | ast.For(iter=value) if not isinstance(value, ast.Name):
            name = f"value_{statement.lineno}"
            return module.before(statement, f"{name} = {ast.unparse(value)}") + module.replace(value, name)
    return []


def _extract_a_helper(module: Module, statement: ast.stmt, function: Function) -> Edit:
    match statement:
        case ast.Assign(value=value) | ast.Return(ast.expr() as value) if not isinstance(value, ast.Tuple):
            name = f"_checked_{statement.lineno}"
            first = next(each for each in module.tree.body if each.end_lineno >= function.lineno)
            line = min(each.lineno for each in (first, *getattr(first, "decorator_list", ())))
            end = sum(map(len, module.data.splitlines(keepends=True)[: line - 1]))
            helper = Splice(
                end, end, f"def {name}(value):\n    assert value is not NotImplemented\n    return value\n\n\n"
            )
            return [helper, *module.replace(value, f"{name}({module.text(value)})")]
    return []


def _log(module: Module, statement: ast.stmt, function: Function) -> Edit:
    return module.before(statement, f'__import__("logging").getLogger(__name__).debug("in {function.name}")')


def _comment(module: Module, statement: ast.stmt, function: Function) -> Edit:
    return module.before(statement, f"# See the callers of {function.name}.")


_KINDS: list[Callable[[Module, ast.stmt, Function], Edit]] = [_rename, _name_a_value, _extract_a_helper, _log, _comment]


def carrier(rng: random.Random, module: Module, statement: ast.stmt, function: Function) -> Edit:
    """Empty if the kind that is drawn does not suit the statement."""
    kind = rng.choices(_KINDS, (6, 6, 3, 1, 1))[0]
    return kind(module, statement, function) if module.takes_a_line_before(statement) else []
