"""A diff as a list of changed statements, each with the blocks of the index that reach it."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from mirror.replay.code import new_code
from mirror.replay.code.alignment import Alignment, Names, outdated
from mirror.replay.code.change import Change
from mirror.replay.code.edits import Edit, Unit, edits
from mirror.replay.code.index import Index
from mirror.replay.code.new_code import OPENING
from mirror.replay.code.patch import FileDiff, Hunk
from mirror.replay.code.reach import File, Reach
from mirror.replay.code.startup import Place, startup_functions

MAX_LINES = 50_000  # of hunks; past these, a file counts as one change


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
        new_code.follow(self.all)
        self.stale.update(outdated(index, filter(None, names)) if index else ())

    def _of_file(self, diff: FileDiff, file: File | None) -> Iterator[Change]:
        alignment = Alignment(file.source) if file else None
        is_new = self._reach is not None and diff.old is None and diff.path.endswith(".py")
        for hunk in diff.hunks:
            is_found = bool(alignment and alignment.move_to(hunk))
            start = alignment.line(hunk.old_start) if alignment and is_found else 0
            in_string = None
            if file and is_found:
                in_string = any(first < start <= last for first, last in file.source.strings)
            branches, own_names = new_code.Branches(hunk), new_code.locals_in(hunk)
            for edit in (part for whole in edits(hunk, diff.path, in_string) for part in _parts(whole, diff.path)):
                change = _change(diff.path, hunk, edit)
                change.file, change.branched = file.mask if file else 0, branches.lines_of(edit)
                change.mentions -= own_names
                is_text = all(unit.is_text for unit in (edit.old, *edit.new) if unit)
                if file and alignment and is_found and file.statements:
                    is_text = not self._locate(change, edit, file, alignment, is_text)
                elif file and not file.statements:  # a template, of which only the whole is known to run
                    change.is_traced, change.reach = True, file.mask
                elif is_new and not change.is_aside:
                    new_code.describe(change, edit.new)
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
                self._locate_definition(change, edit.new, file, number)
                return not is_text
            numbers = [number]
        if _only_imports_more(edit, file, numbers):
            change.defines = set(change.mentions)
            return True
        for number in numbers:
            if file.statements[number].kind == "text" and not is_text:
                number = max(file.statements[number].scope, 0)
            self._add_statement(change, file, number)
        if change.path.endswith(".py") and edit.old and OPENING.match(edit.old.text):
            change.defines |= new_code.defined(edit.new) - new_code.defined([edit.old])
        beside = range(edit.old.first, edit.old.last + 1) if edit.old else (edit.after, edit.after + 1)
        change.is_traced &= any(map(alignment.knows, beside))
        return not is_text

    def _locate_definition(self, change: Change, units: list[Unit], file: File, beside: int) -> None:
        """A method may override one, and a function or a constant may take the place of another."""
        assert self._reach
        new_code.describe(change, units)
        if units[0].indent:
            change.near = self._reach.users((f".{name}" for name in change.defines), file)
            if (owner := file.class_around(beside, units[0].indent)) >= 0:
                of_class = self._reach.of(file, owner)
                change.near |= of_class
                change.reach = 0 if OPENING.match(units[0].text) else of_class
        else:
            change.near = self._reach.users(change.defines, file)
            change.reach = self._reach.users(change.defines, file, is_at_home=True)
        change.is_traced |= bool(change.reach)

    def _add_statement(self, change: Change, file: File, number: int) -> None:
        assert self._reach
        function = number if file.statements[number].kind == "def" else file.function_of(number)
        change.reach |= self._reach.of(file, number)
        change.near |= self._reach.near(file, number)
        if not change.reach and (origin := self._startup.get((file, function))):
            change.near |= self._reach.of(*origin)
        elif change.reach or function >= 0:
            change.is_traced = True
            if function >= 0 and not file.within(function):  # the diff may begin to call it
                change.defines.update(name.lstrip(".") for name in file.statements[function].defines)

    @cached_property
    def _startup(self) -> dict[Place, Place]:
        return startup_functions(self._reach.files.values() if self._reach else ())


def _size(diff: FileDiff) -> int:
    return sum(len(hunk.lines) for hunk in diff.hunks)


def _change(path: str, hunk: Hunk, edit: Edit) -> Change:
    added = "\n".join(unit.text for unit in edit.new)
    lines = [line for unit in edit.new for line in range(unit.first, unit.last + 1) if line in hunk.added]
    text = f"{edit.old.text if edit.old else ''}\n{added}"
    change = Change(path, lines or [max(edit.at, 1)], text, hunk.heading.decode(errors="replace"))
    change.mentions = new_code.names_in(edit.new) - new_code.names_in([edit.old])
    change.segments = new_code.route_segments(edit.new)
    return change


def _only_imports_more(edit: Edit, file: File, numbers: list[int]) -> bool:
    is_import = all(file.statements[number].kind == "import" and file.function_of(number) < 0 for number in numbers)
    return is_import and new_code.names_in([edit.old]) <= new_code.names_in(edit.new)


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
            or (is_boundary and any(OPENING.match(each.text) for each in (unit, first)))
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
