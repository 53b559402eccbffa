"""Finds the blocks and definitions of a source file in any language, by its indentation."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

_MAX_LINE = 400  # characters; the rest of a longer line is ignored
_MAX_DECORATOR_LINES = 20
_TAB_SIZE = 4
_NO_LINE = -1

NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_COMMENT = re.compile(r"#(?!\[)|//|/\*|\*(?:[\s/]|$)|<!--|\{#")
_DOCSTRING = re.compile(r'(?ms)^[ \t]*r?""".*?"""')
_HEADER_CONTINUATION = re.compile(r"\{$|\).*[:{]$|\)$")  # `{` on a line of its own, or the end of the parameters
_DECORATOR = re.compile(r"@\w|#\[|\[[A-Z]")
_MODIFIERS = r"(?:(?:export|default|public|private|protected|internal|static|final|abstract|async|pub|open|data) )*"
_TYPE = re.compile(_MODIFIERS + r"(?:class|interface|module|struct|type|trait|enum|record|object|impl) (?:\w+::)*(\w+)")
_FUNCTION = re.compile(
    rf"(?:\{{%-? )?{_MODIFIERS}(?:defp?|function\*?|func|fn|fun|macro) (?:\([^)]*\) )?(?:self\.|&)?(\w+)"
)
# A method of Java, C# or JavaScript has no keyword. Unlike a call, it has a type before it or a body after it.
_METHOD = re.compile(r"(?:[\w<>\[\],.?]+ )+(\w+) ?\([^;]*$|(\w+) ?\([^()]*\)(?:: [^=]+)? \{$")
_STATEMENT = re.compile(
    r"(?:if|elif|else|elsif|unless|for|foreach|while|switch|match|case|when|try|catch|except|with|using|return|yield"
    r"|await|throw|raise|new|go|defer|assert|not|and|or|in|echo|synchronized|lambda|from|import)\b"
)
_ASSIGNMENT = re.compile(r"(?:[\w<>\[\],?]+ )*(?:[$@]?\w+(?:\.|->))*[$@]?(\w+)(?:: [^=]+?)? ?(?::|\+|\|\|)?=(?![=>~])")
_FUNCTION_VALUE = re.compile(r"[^=:]*[=:] ?(?:async )?(?:function\b|func\(|(?:\([^()]*\)|\w+)(?:: [^=]+)? =>)")
_PROPERTY = re.compile(r"(\w+):")
_DEFAULT_IMPORT = re.compile(r"import (?:\* as )?(\w+) from\b")


class Definition(NamedTuple):
    name: str
    kind: str  # `function`, `type` or `value`


class SourceText:
    """Holds a file's lines without their indentation and without comment lines. They are numbered from 0."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        if path.endswith(".py"):
            text = _DOCSTRING.sub(lambda docstring: "\n" * docstring[0].count("\n"), text)
        raw_lines = [line[:_MAX_LINE].expandtabs(_TAB_SIZE).rstrip() for line in text.split("\n")]
        self._indents = [len(line) - len(line.lstrip()) for line in raw_lines]
        self.lines = ["" if _COMMENT.match(line) else line for line in map(str.lstrip, raw_lines)]

    def enclosing(self, number: int) -> Iterator[int]:
        """Yields the first line of each block or statement around a line, the innermost first."""
        while (number := self._parents[number]) != _NO_LINE:
            yield number

    def body(self, number: int) -> range:
        """Returns the lines of the block or statement that a line begins, without that line."""
        return range(number + 1, self._last_lines[number] + 1)

    def decorators(self, number: int) -> range:
        """Returns the lines of the decorators, annotations or attributes before a definition."""
        first = number
        for earlier in reversed(range(max(0, number - _MAX_DECORATOR_LINES), number)):
            line = self.lines[earlier]
            if self._indents[earlier] == self._indents[number] and _DECORATOR.match(line):
                first = earlier
            elif not line or (self._indents[earlier] <= self._indents[number] and line[0] not in ")]"):
                break
        return range(first, number)

    def decorated(self, number: int) -> int:
        """Returns the line that a decorator applies to. Any other line is returned as it is."""
        while _DECORATOR.match(self.lines[number]) and self._last_lines[number] + 1 < len(self.lines):
            if self.definition(number):
                break
            number = self._last_lines[number] + 1
        return number

    def definition(self, number: int) -> Definition | None:
        """Returns what the line defines or assigns, if anything."""
        line = self.lines[number]
        if found := _FUNCTION.match(line):
            return Definition(found[1], "function")
        if found := _TYPE.match(line):
            return Definition(found[1], "type")
        if found := _DEFAULT_IMPORT.match(line):
            return Definition(found[1], "value")
        if _STATEMENT.match(line):
            return None
        if _FUNCTION_VALUE.match(line) and (found := _ASSIGNMENT.match(line) or _PROPERTY.match(line)):
            return Definition(found[1], "function")
        if found := _ASSIGNMENT.match(line):
            return Definition(found[1], "value")
        if self.body(number) and (found := _METHOD.match(line)):
            return Definition(found[1] or found[2], "function")
        return None

    def lines_using(self, name: str) -> list[int]:
        whole_word = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
        return [number for number, line in enumerate(self.lines) if name in line and whole_word.search(line)]

    @cached_property
    def _parents(self) -> list[int]:
        parents = []
        open_lines: list[int] = []  # the latest line at each depth
        for number, line in enumerate(self.lines):
            if not line:
                parents.append(open_lines[-1] if open_lines else _NO_LINE)
                continue
            indent = self._indents[number]
            continues_header = bool(_HEADER_CONTINUATION.match(line))
            deepest_parent = indent if continues_header else indent - 1
            while open_lines and self._indents[open_lines[-1]] > deepest_parent:
                open_lines.pop()
            parents.append(open_lines[-1] if open_lines else _NO_LINE)
            if not continues_header:
                open_lines.append(number)
        return parents

    @cached_property
    def _last_lines(self) -> list[int]:
        last_lines = list(range(len(self.lines)))
        for number in reversed(range(len(self.lines))):
            parent = self._parents[number]
            if self.lines[number] and parent != _NO_LINE:
                last_lines[parent] = max(last_lines[parent], last_lines[number])
        return last_lines
