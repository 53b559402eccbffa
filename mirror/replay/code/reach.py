"""Which blocks of an index show that a statement ran, or that something used what it defined at start-up."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, reduce
from operator import or_

from mirror.replay.code.index import Index, Source, Statement

_CLAUSE = re.compile(r"(?:elif|else|except|finally)\b")
_DEPTH = 3  # constants that are made of constants
_MAX_DEFINITIONS = 3  # of a name in the whole index, past which only its own file is searched for uses


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


class File:
    """Masks have a bit for each block."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.statements = source.statements
        self._firsts = [each.first for each in source.statements]

    @cached_property
    def mask(self) -> int:
        return union(1 << block for block in set(self.source.blocks.values()))

    def at(self, first: int, last: int) -> list[int]:
        """The statements on these lines. For a line that has none, such as `else:`, the next one."""
        start, end = bisect_right(self._firsts, first) - 1, bisect_right(self._firsts, last)
        while start > 0 and self._firsts[start - 1] == self._firsts[start]:
            start -= 1
        found = [number for number in range(max(start, 0), end) if self.statements[number].last >= first]
        is_lcov = bool(self.statements) and self.statements[0].indent < 0
        return found or [max(0, end - 1) if is_lcov else min(end, len(self.statements) - 1)]

    def around(self, after: int) -> int | None:
        """The statement that an insertion after this line is within."""
        number = bisect_right(self._firsts, after) - 1
        return number if number >= 0 and after < self.statements[number].last else None

    def neighbour(self, after: int, indent: int, text: str) -> int:
        """The statement that runs just when one that is inserted here would."""
        following = bisect_right(self._firsts, after)
        if following < len(self.statements):
            each = self.statements[following]
            is_beside = each.indent == indent and each.kind in ("code", "import") and not _CLAUSE.match(text)
            if is_beside or text.startswith("@") or (each.indent < 0 and each.kind == "code"):
                return following
        earlier = (number for number in range(following - 1, -1, -1) if self.statements[number].indent <= indent)
        number = next(earlier, 0)
        is_first = self.statements[number].indent < indent and following < len(self.statements)
        return following if is_first and self.statements[following].indent >= indent else number

    def function_of(self, number: int) -> int:
        """The innermost `def` around it, or -1."""
        number = self.statements[number].scope
        while number >= 0 and self.statements[number].kind != "def":
            number = self.statements[number].scope
        return number

    def class_around(self, beside: int, indent: int) -> int:
        """The `class` of a statement that is inserted beside this one, or -1."""
        while beside >= 0 and (self.statements[beside].indent >= indent or self.statements[beside].kind != "class"):
            beside = self.statements[beside].scope
        return beside

    def own(self, statement: Statement) -> int:
        blocks = self.source.blocks
        return union(1 << blocks[line] for line in range(statement.first, statement.last + 1) if line in blocks)

    def within(self, number: int) -> int:
        """Of all that is in a `def` or a `class`."""
        end = number + 1
        while end < len(self.statements) and self.statements[end].scope >= number:
            end += 1
        return union(map(self.own, self.statements[number + 1 : end]))


class Reach:
    def __init__(self, index: Index) -> None:
        self.files = {name: File(source) for name, source in index.sources.items()}

    def users(self, names: Iterable[str], home: File | None, depth: int = _DEPTH, is_at_home: bool = False) -> int:
        mask = 0
        for name in names:
            is_common = is_at_home or self._definitions[name] > _MAX_DEFINITIONS
            for file, number in self._uses.get(name, ()):
                if file is home or not is_common:
                    mask |= self.of(file, number, depth - 1)
        return mask

    def of(self, file: File, number: int, depth: int = _DEPTH) -> int:
        each = file.statements[number]
        if each.kind == "def":
            return file.within(number) | (file.own(each) if each.indent < 0 else 0)
        if file.function_of(number) >= 0 or each.indent < 0:
            return file.own(each)
        if depth <= 0:
            return 0
        if each.kind == "import":
            return union(
                self.of(*use, depth - 1) for name in each.defines for use in self._uses[name] if use[0] is file
            )
        inner = file.within(number) if each.kind == "class" else 0
        if each.scope < 0:
            return inner | self.users(each.defines, file, depth)
        owner = self.of(file, each.scope, depth)  # a field counts only if its class is in use
        return owner and (inner | self.users(each.defines, file, depth) or owner)

    def near(self, file: File, number: int) -> int:
        """Of its function; or for what runs at start-up, of its class, and of the functions that it names."""
        each = file.statements[number]
        if each.kind == "def":
            return self.users(each.defines, file)
        if (function := file.function_of(number)) >= 0:
            return self.of(file, function) or self.users(each.defines, file)
        named = (self.of(*found) for name in each.uses for found in self._functions.get(name, ())[:_MAX_DEFINITIONS])
        return union(named) | (self.of(file, each.scope) | self.users(each.defines, file) if each.scope >= 0 else 0)

    @cached_property
    def _uses(self) -> dict[str, list[tuple[File, int]]]:
        uses = defaultdict(list)
        for file in self.files.values():
            for number, each in enumerate(file.statements):
                for name in each.uses:
                    uses[name].append((file, number))
        return uses

    @cached_property
    def _definitions(self) -> dict[str, int]:
        counts: dict[str, int] = defaultdict(int)
        for file in self.files.values():
            for name in {name for each in file.statements if each.kind != "import" for name in each.defines}:
                counts[name] += 1
        return counts

    @cached_property
    def _functions(self) -> dict[str, list[tuple[File, int]]]:
        functions = defaultdict(list)
        for file in self.files.values():
            for number, each in enumerate(file.statements):
                if each.kind in ("def", "class") and each.defines:
                    functions[each.defines[0]].append((file, number))
        return functions
