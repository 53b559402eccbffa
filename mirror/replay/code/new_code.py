"""Code that no index has seen is reached where a change that names it is."""

import re
from collections import defaultdict
from collections.abc import Sequence

from mirror.replay.code.change import Change
from mirror.replay.code.edits import Edit, Unit
from mirror.replay.code.patch import Hunk

OPENING = re.compile(r"(?:async\s+def|def|class)\b|@")
_NAME = re.compile(r"[A-Za-z_]\w*")
_DEFINITION = re.compile(r"(?:async\s+def|def|class)\s+(\w+)|(\w+)\s*(?::[^=]+)?=(?!=)")
_IMPORT = re.compile(r"(?:from\s+\S+\s+)?import\b(.*)", re.DOTALL)
_LOCAL = re.compile(r"(?m)^[ \t]+(?:(\w+) (?:[-+*/|]?=) |for (\w+) in )")
_ROUTE = re.compile(r"""(?:route|path|url|get|post|put|patch|delete|view)(?:_rule)?\(\s*r?(["'])([^"']*/[^"']*)\1""")
_CONDITION = re.compile(r"(?:\}\s*)?(?:if|elif|elsif|else|except|catch|rescue|case|when|for|while)\b")


def defined(units: Sequence[Unit]) -> set[str]:
    names = set()
    for unit in (each for each in units if each.indent == units[0].indent):
        if match := _DEFINITION.match(unit.text):
            names.add(match[1] or match[2])
        elif match := _IMPORT.match(unit.text):
            names.update(name for each in match[1].split(",") for name in _NAME.findall(each.partition(".")[0])[-1:])
    return names


def names_in(units: Sequence[Unit | None]) -> set[str]:
    """Of Python, without its texts."""
    tokens = (token for unit in units if unit for token in unit.tokens)
    return {name for each in tokens if each[-1] not in "'\"" or each[0] in "fF" for name in _NAME.findall(each)}


def locals_in(hunk: Hunk) -> set[str]:
    return {first or second for first, second in _LOCAL.findall(b"\n".join(hunk.side(b"+")).decode(errors="replace"))}


def route_segments(units: Sequence[Unit]) -> set[str] | None:
    heads = (unit.text[:500] for unit in units if unit.indent == units[0].indent)
    route = next(filter(None, map(_ROUTE.search, heads)), None)
    return route and {each for each in route[2].strip("^$").split("/") if re.fullmatch(r"[\w.-]+", each)}


def describe(change: Change, units: Sequence[Unit]) -> None:
    """For definitions that are inserted outside every function. A framework may call a method or a decorated one."""
    first = units[0]
    is_plain = not first.indent and not first.text.startswith("@")
    change.defines = defined(units)
    change.is_traced = bool(OPENING.match(first.text)) and (is_plain or change.segments is not None)


class Branches:
    """Follows a hunk's edits in their order."""

    def __init__(self, hunk: Hunk) -> None:
        self._added = hunk.added
        self._indent: int | None = None  # of the new condition that is open
        self._last = 0

    def lines_of(self, edit: Edit) -> set[int]:
        lines: set[int] = set()
        for unit in edit.new:
            is_unbroken = self._added.issuperset(range(self._last + 1, unit.first))
            if self._indent is not None and unit.indent > self._indent and is_unbroken:
                lines.update(range(unit.first, unit.last + 1))
            else:
                is_new = _CONDITION.match(unit.text) and not (edit.old and _CONDITION.match(edit.old.text))
                self._indent = unit.indent if is_new else None
            self._last = unit.last
        return lines


def follow(changes: Sequence[Change]) -> None:
    defining = defaultdict(list)
    for change in changes:
        for name in change.defines:
            defining[name].append(change)
    named = {
        caller: [each for name in sorted(caller.mentions) for each in defining.get(name, ()) if each is not caller]
        for caller in changes
        if not caller.is_aside
    }
    for change in {each for own in named.values() for each in own}:
        change.is_traced = True
    pending = [caller for caller in named if caller.reach]
    for caller in pending:
        for change in named.get(caller, ()):
            if caller.reach & ~change.reach:
                change.reach |= caller.reach
                pending.append(change)
    pending = [caller for caller in named if not caller.is_traced]
    for caller in pending:  # what these name cannot be called unreached, unless they give it a new route
        for change in (each for each in named.get(caller, ()) if each.is_traced and not each.reach):
            if caller.segments is None:
                change.is_traced = False
                pending.append(change)
            else:
                change.segments = caller.segments
