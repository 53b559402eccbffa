"""What a hunk changes in meaning: Python by statement, other text by line. Layout and comments are no change."""

import ast
import difflib
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

from mirror.replay.code.patch import Hunk

_TOKEN = re.compile(
    r"""(?P<skip>[ \t\f]+|\#[^\n]*|\\\n)|[A-Za-z]{0,2}(?:(?P<text>\"\"\"|''')(?:\\.|.)*?(?:(?P=text)|\Z)"""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|\w+|.""",
    re.DOTALL,
)
_COMMENTED = re.compile(r".*\.(?:[cm]?[jt]sx?|go|rs|java|kt|scala|cs|swift|php|c|cc|cpp|h|hpp|dart)")
# What makes a clause parse alone: before it, and after it.
_CLAUSES = {
    "elif": ("if 0: pass\n", ""),
    "else": ("if 0: pass\n", ""),
    "except": ("try: pass\n", ""),
    "finally": ("try: pass\n", ""),
    "try": ("", "\nfinally: pass"),
    "@": ("", "\ndef f(): pass"),
}
_MAX_ALIGNED = 2000  # statements in a hunk, past which frequent ones are not aligned


@dataclass(slots=True)
class Unit:
    """A logical line."""

    first: int
    last: int
    indent: int
    text: str
    tokens: list[str] = field(default_factory=list)
    is_text: bool = False  # a string alone, which is a docstring unless it stands within a statement


@dataclass(slots=True)
class Edit:
    old: Unit | None  # None for an insertion
    new: list[Unit]
    after: int  # the old line after which it stands
    at: int  # the new line at which it stands


def edits(hunk: Hunk, path: str, in_string: bool | None) -> Iterator[Edit]:
    """`in_string` says whether the hunk begins within a triple-quoted string, if that is known."""
    sides = [
        (b"\n".join(hunk.side(mark)).decode(errors="replace").removeprefix("\ufeff"), start)
        for mark, start in ((b"-", hunk.old_start), (b"+", hunk.new_start))
    ]
    if path.endswith(".py"):
        old, new = (list(_statements(text, start, bool(in_string))) for text, start in sides)
        for side in (old, new) if in_string is None else ():  # what looks like a text may lie between two
            for earlier, unit in zip([None, *side], side, strict=False):
                unit.is_text &= earlier.tokens[-1] == ":" if earlier else hunk.new_start <= 1
        alike = {(unit.indent, unit.text) for unit in old} & {(unit.indent, unit.text) for unit in new}
        is_new = not old or not new
        keys = [
            [
                (unit.indent, unit.text if is_new or (unit.indent, unit.text) in alike else _meaning(unit))
                for unit in side
            ]
            for side in (old, new)
        ]
    else:
        old, new = (list(_lines(text, start, bool(_COMMENTED.fullmatch(path)))) for text, start in sides)
        has_indents = path.endswith((".yaml", ".yml"))
        keys = [[(unit.indent * has_indents, " ".join(unit.text.split())) for unit in side] for side in (old, new)]
    before = _old_lines_before(hunk)
    matcher = difflib.SequenceMatcher(None, keys[0], keys[1], autojunk=len(new) > _MAX_ALIGNED)
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        if tag == "equal":
            continue
        added = new[new_start:new_end]
        at = new[new_start].first if new_start < len(new) else new[-1].last if new else hunk.new_start
        for number, unit in enumerate(old[start:end]):
            yield Edit(unit, added[number : number + 1], unit.first - 1, at)
        if rest := added[end - start :]:
            after = old[end - 1].last if end > start else before[rest[0].first]
            # A repeated line can be aligned in another way than git did.
            after = max(after, old[end - 1].last) if end else after
            yield Edit(None, rest, min(after, old[end].first - 1) if end < len(old) else after, rest[0].first)


def _old_lines_before(hunk: Hunk) -> dict[int, int]:
    old, new, result = hunk.old_start - 1, hunk.new_start, {}
    for line in hunk.lines:
        if line[:1] != b"-":
            result[new] = old
            new += 1
        old += line[:1] != b"+"
    return result


def _lines(text: str, start: int, has_comments: bool) -> Iterator[Unit]:
    in_comment = has_comments and bool(re.match(r"\s*\*[\s/]", text))
    for number, line in enumerate(text.split("\n"), start):
        bare = line.strip()
        if has_comments and (bare.startswith("/*") or (in_comment and bare.startswith("*"))):
            _, end, bare = bare.partition("*/")
            in_comment = not end
        elif bare:
            in_comment = False
        if bare and not (has_comments and bare.startswith("//")):
            yield Unit(number, number, len(line) - len(line.lstrip()), bare)


def _statements(text: str, line: int, in_string: bool) -> Iterator[Unit]:
    """Where the hunk begins within brackets, each line is a unit until they close."""
    if in_string:
        text = (match[0] if (match := re.search("\"\"\"|'''", text)) else '"""') + text
    unit, depth, begin, line_start = None, 0, 0, 0
    for token in _TOKEN.finditer(text + "\n"):
        word = token[0]
        if word == "\n" and depth <= 0:
            if unit:
                unit.text = text[begin : token.start()]
                yield unit
            unit, depth, line_start = None, 0, token.end()
        elif word != "\n" and not token["skip"]:
            if unit is None:
                unit, begin = Unit(line, line, token.start() - line_start, ""), token.start()
            unit.is_text = not unit.tokens and bool(token["text"])
            unit.tokens.append(word)
            unit.last = line + word.rstrip("\n").count("\n")
            depth += (word in "([{") - (word in ")]}")
        line += word.count("\n")
    if unit:
        unit.text = text[begin:]
        yield unit


def _meaning(unit: Unit) -> str:
    tokens = unit.tokens
    before, after = _CLAUSES.get(tokens[0], ("", ""))
    if tokens[-1] != ",":  # which would be an element of something larger
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.dump(ast.parse(before + unit.text + "\n pass" * (tokens[-1] == ":") + after))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            pass
    kept = [
        each
        for each, following in zip(tokens, [*tokens[1:], ")"], strict=True)
        if each != "," or following not in ")]}"
    ]
    return " ".join(each.replace("'", '"') if each[-1] == "'" and '"' not in each else each for each in kept)
