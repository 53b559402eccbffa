"""A diff as a list of changed statements, each with the blocks of the index that reach it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mirror.replay.code.alignment import Alignment, Names, outdated
from mirror.replay.code.edits import Edit, Unit, edits
from mirror.replay.code.index import Index
from mirror.replay.code.patch import FileDiff, Hunk
from mirror.replay.code.reach import File, Reach

MAX_LINES = 50_000  # of hunks; past these, a file counts as one change
_NAME = re.compile(r"[A-Za-z_]\w*")
_DEFINITION = re.compile(r"(?:async\s+def|def|class)\s+(\w+)|(\w+)\s*(?::[^=]+)?=(?!=)")
_OPENING = re.compile(r"(?:async\s+def|def|class)\b|@")
_ASIDE = re.compile(
    r"(?i)(?:.*/)?(?:(?:tests?|docs?|\.github)/.*|test_[^/]*|[^/]*(?:_test|\.test|\.spec)\.\w+|[^/]*\.(?:md|rst)"
    r"|(?:readme|changelog|changes|license)(?:\.txt)?)"
)


@dataclass(slots=True)
class Change:
    path: str
    lines: list[int]  # in the new file; for a removal, the line that follows it
    text: str = ""  # old and new
    heading: str = ""
    is_traced: bool = False  # whether the index can tell which requests reach it
    reach: int = 0  # masks of blocks, from the surest
    near: int = 0
    file: int = 0
    defines: set[str] = field(default_factory=set)  # new names, which only other changes can use
    added: str = ""

    @property
    def is_aside(self) -> bool:
        """A test or a page of the docs."""
        return not self.file and bool(_ASIDE.fullmatch(self.path))


class Changes:
    def __init__(self, files: Sequence[FileDiff], index: Index | None) -> None:
        self.stale: set[str] = set()  # files that have changed since the index was made
        self.all: list[Change] = []
        self._reach = Reach(index) if index else None
        find = Names(index).find if index else lambda _: None
        names = [find(file) for file in files]
        left = MAX_LINES
        for name, diff in sorted(zip(names, files, strict=True), key=lambda pair: (pair[0] is None, _size(pair[1]))):
            file = self._reach.files[name] if self._reach and name else None
            if file and diff.blob and file.source.blob and not file.source.blob.startswith(diff.blob):
                self.stale.add(diff.path)
            left -= _size(diff)
            if left < 0 or diff.is_binary or (not diff.hunks and diff.old and diff.old != diff.new):
                self.all.append(Change(diff.path, [], file=file.mask if file else 0))
            else:
                self.all += self._of_file(diff, file)
        self._follow_new_names()
        self.stale.update(outdated(index, filter(None, names)) if index else ())

    def _of_file(self, diff: FileDiff, file: File | None) -> Iterator[Change]:
        alignment = Alignment(file.source) if file else None
        is_new = self._reach is not None and diff.old is None and diff.path.endswith(".py")
        for hunk in diff.hunks:
            is_found = bool(alignment and alignment.move_to(hunk))
            start = alignment.line(hunk.old_start) if alignment and is_found else 0
            in_string = file is not None and any(first < start <= last for first, last in file.source.strings)
            for edit in (part for whole in edits(hunk, diff.path, in_string) for part in _parts(whole, diff.path)):
                change = _change(diff.path, hunk, edit)
                change.file = file.mask if file else 0
                is_text = all(unit.is_text for unit in (edit.old, *edit.new) if unit)
                if file and alignment and is_found and file.statements:
                    is_text = not self._locate(change, edit, file, alignment, is_text)
                elif file and not file.statements:  # a template, of which only the whole is known to run
                    change.is_traced, change.reach = True, file.mask
                elif is_new:
                    change.defines, change.is_traced = _defined(edit.new), not change.is_aside
                yield from [change] * (not is_text)
        if alignment and alignment.has_moved:
            self.stale.add(diff.path)

    def _locate(self, change: Change, edit: Edit, file: File, alignment: Alignment, is_text: bool) -> bool:
        """False for a docstring."""
        assert self._reach
        after = alignment.line(edit.after)
        if edit.old:
            numbers = file.at(alignment.line(edit.old.first), alignment.line(edit.old.last))
            is_text = is_text and all(file.statements[number].kind == "text" for number in numbers)
        elif (around := file.around(after)) is not None and not _is_header_s_end(file, around, edit.new[0]):
            numbers, is_text = [around], file.statements[around].kind == "text"
        else:
            first = edit.new[0]
            number = file.neighbour(after, first.indent, first.text)
            if change.path.endswith(".py") and _is_definition(file, number, edit.new):
                change.defines = _defined(edit.new)
                # A method may override one, and a constant may take the place of another.
                change.near = self._reach.users(change.defines, file)
                change.is_traced = bool(_OPENING.match(first.text))
                return not is_text
            numbers = [number]
        for number in numbers:
            if file.statements[number].kind == "text" and not is_text:
                number = max(file.statements[number].scope, 0)
            change.reach |= self._reach.of(file, number)
            change.near |= self._reach.near(file, number)
            change.is_traced |= file.function_of(number) >= 0 or file.statements[number].kind == "def"
        if change.path.endswith(".py") and edit.old and _OPENING.match(edit.old.text):
            change.defines = _defined(edit.new) - _defined([edit.old])
        change.is_traced |= bool(change.reach)
        return not is_text

    def _follow_new_names(self) -> None:
        """New code is reached where a change that names it is."""
        defining = defaultdict(list)
        for change in self.all:
            for name in change.defines:
                defining[name].append(change)
        pending = [change for change in self.all if change.reach] if defining else []
        while pending:
            caller = pending.pop()
            for name in defining.keys() & _NAME.findall(caller.added):
                for change in defining[name]:
                    if caller.reach & ~change.reach:
                        change.reach, change.is_traced = change.reach | caller.reach, True
                        pending.append(change)


def _size(diff: FileDiff) -> int:
    return sum(len(hunk.lines) for hunk in diff.hunks)


def _change(path: str, hunk: Hunk, edit: Edit) -> Change:
    added = "\n".join(unit.text for unit in edit.new)
    lines = [line for unit in edit.new for line in range(unit.first, unit.last + 1) if line in hunk.added]
    text = f"{edit.old.text if edit.old else ''}\n{added}"
    return Change(path, lines or [max(edit.at, 1)], text, hunk.heading.decode(errors="replace"), added=added)


def _parts(edit: Edit, path: str) -> Iterator[Edit]:
    """An insertion is cut where it leaves its block, and before each definition."""
    if edit.old or not path.endswith(".py"):
        yield edit
        return
    parts: list[list[Unit]] = []
    for unit in edit.new:
        first = parts[-1][0] if parts else None
        is_decorated = bool(parts) and parts[-1][-1].text.startswith("@")
        is_boundary = first and not is_decorated and unit.indent == first.indent
        if (
            first is None
            or unit.indent < first.indent
            or (is_boundary and any(_OPENING.match(each.text) for each in (unit, first)))
        ):
            parts.append([])
        parts[-1].append(unit)
    yield from (Edit(None, part, edit.after, part[0].first) for part in parts)


def _is_header_s_end(file: File, number: int, unit: Unit) -> bool:
    """A header's lines run up to its body, so they take in the comments before that."""
    following = file.statements[number + 1 : number + 2]
    return bool(following) and following[0].indent == unit.indent > file.statements[number].indent


def _is_definition(file: File, beside: int, units: list[Unit]) -> bool:
    """Whether these are inserted outside every function, and are more than a decorator."""
    function = beside if file.statements[beside].kind == "def" else file.function_of(beside)
    while function >= 0 and file.statements[function].indent >= units[0].indent:
        function = file.function_of(function)
    return function < 0 and not units[-1].text.startswith("@")


def _defined(units: list[Unit]) -> set[str]:
    matches = (_DEFINITION.match(unit.text) for unit in units if unit.indent == units[0].indent)
    return {match[1] or match[2] for match in matches if match}
