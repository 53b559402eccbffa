"""Turns a diff into a list of changed statements, each with the blocks of the index that reach it."""

from collections.abc import Iterator, Sequence

from mirror.replay.code import new_code
from mirror.replay.code.alignment import Alignment, PathMatcher, outdated_files
from mirror.replay.code.change import Change
from mirror.replay.code.edits import Edit, LogicalLine, find_edits
from mirror.replay.code.index import MODULE_SCOPE, Index
from mirror.replay.code.lookup import BlockLookup, IndexedFile, StatementRef
from mirror.replay.code.new_code import DEFINITION_START
from mirror.replay.code.patch import FileDiff, Hunk
from mirror.replay.code.renames import mark_renames

MAX_LINES = 50_000  # of all hunks together; past these, a whole file counts as one change


class Changes:
    """Holds all changes of a diff. Without an index they have no blocks, and only their clues can guide ranking."""

    def __init__(self, diffs: Sequence[FileDiff], index: Index | None) -> None:
        self.all: list[Change] = []
        self.stale_paths: set[str] = set()  # the files that have changed since the index was made
        self._lookup = BlockLookup(index) if index else None
        matcher = PathMatcher(index) if index else None
        paths = [matcher.indexed_path(diff) if matcher else None for diff in diffs]
        # Indexed files go first, and small ones before large, so that `MAX_LINES` cuts off the least useful.
        by_use = sorted(zip(paths, diffs, strict=True), key=lambda pair: (pair[0] is None, pair[1].line_count))
        lines_left = MAX_LINES
        for path, diff in by_use:
            file = self._lookup.files[path] if self._lookup and path else None
            if file and diff.blob and file.source.blob and not file.source.blob.startswith(diff.blob):
                self.stale_paths.add(diff.path)
            lines_left -= diff.line_count
            is_only_moved = not diff.hunks and diff.old and diff.old != diff.new
            if lines_left < 0 or diff.is_binary or is_only_moved:
                self.all.append(Change(diff.path, [], file_blocks=file.all_blocks if file else 0))
            elif file:
                self.all += self._indexed_changes(diff, file)
            else:
                self.all += self._unindexed_changes(diff)
        new_code.follow_references(self.all)
        mark_renames(self.all)
        if index:
            self.stale_paths.update(outdated_files(index, filter(None, paths)))

    def _unindexed_changes(self, diff: FileDiff) -> Iterator[Change]:
        is_new_module = self._lookup is not None and diff.old is None and diff.path.endswith(".py")
        for hunk in diff.hunks:
            for change, edit in _hunk_changes(diff.path, hunk, starts_in_string=None):
                if is_new_module and not change.is_test_or_doc:
                    new_code.describe_definitions(change, edit.new)
                if not edit.is_bare_string:
                    yield change

    def _indexed_changes(self, diff: FileDiff, file: IndexedFile) -> Iterator[Change]:
        assert self._lookup
        alignment = Alignment(file.source)
        locator = _Locator(self._lookup, file, alignment)
        for hunk in diff.hunks:
            is_aligned = alignment.align(hunk)
            starts_in_string = None
            if is_aligned:
                start = alignment.indexed_line(hunk.old_start)
                starts_in_string = any(first < start <= last for first, last in file.source.strings)
            for change, edit in _hunk_changes(diff.path, hunk, starts_in_string):
                change.file_blocks = file.all_blocks
                is_code = not edit.is_bare_string
                if not file.statements:  # a template, of which only the whole is known to run
                    change.is_traced = True
                    change.blocks = file.all_blocks
                elif is_aligned:
                    is_code = locator.locate(change, edit)
                if is_code:
                    yield change
        if alignment.has_moved:
            self.stale_paths.add(diff.path)


class _Locator:
    """Finds the indexed statements that one file's edits touch, and gives their blocks to the changes."""

    def __init__(self, lookup: BlockLookup, file: IndexedFile, alignment: Alignment) -> None:
        self._lookup = lookup
        self._file = file
        self._alignment = alignment

    def locate(self, change: Change, edit: Edit) -> bool:
        """Fills in the change, and tells whether it changes code and not just a docstring."""
        file = self._file
        indexed_line = self._alignment.indexed_line
        is_python = change.path.endswith(".py")
        is_docstring = edit.is_bare_string
        if edit.old:
            numbers = file.statements_on(indexed_line(edit.old.first), indexed_line(edit.old.last))
            is_docstring = is_docstring and all(file.statements[number].kind == "text" for number in numbers)
        else:
            after_line = indexed_line(edit.after_old_line)
            inserted = edit.new[0]
            number = file.statement_around(after_line)
            if number is not None and not self._starts_body(number, inserted):
                is_docstring = file.statements[number].kind == "text"
            else:
                number = file.statement_beside(after_line, inserted.indent, inserted.text)
                if is_python and self._is_new_definition(number, edit.new):
                    self._add_definition(change, edit.new, number)
                    return not is_docstring
            numbers = [number]

        if self._only_adds_imports(edit, numbers):
            change.defines = set(change.mentions)
            return True
        for number in numbers:
            if file.statements[number].kind == "text" and not is_docstring:  # code took a docstring's place
                number = max(file.statements[number].scope, 0)
            self._add_statement(change, number)
        if is_python and edit.old and DEFINITION_START.match(edit.old.text):  # it may have been renamed
            change.defines |= new_code.defined_names(edit.new) - new_code.defined_names([edit.old])
        if not any(map(self._alignment.has_line, edit.touched_old_lines)):
            change.is_traced = False
        return not is_docstring

    def _add_definition(self, change: Change, lines: list[LogicalLine], beside: int) -> None:
        """A new method may override an inherited one, and a new function or constant may shadow another."""
        file = self._file
        lookup = self._lookup
        new_code.describe_definitions(change, lines)
        first = lines[0]
        if first.indent:
            change.nearby_blocks = lookup.blocks_using((f".{name}" for name in change.defines), file)
            owner = file.enclosing_class(beside, first.indent)
            if owner != MODULE_SCOPE:
                class_blocks = lookup.blocks_reaching(file, owner)
                change.nearby_blocks |= class_blocks
                change.blocks = 0 if DEFINITION_START.match(first.text) else class_blocks
        else:
            change.nearby_blocks = lookup.blocks_using(change.defines, file)
            change.blocks = lookup.blocks_using(change.defines, file, same_file_only=True)
        if change.blocks:
            change.is_traced = True

    def _add_statement(self, change: Change, number: int) -> None:
        file = self._file
        lookup = self._lookup
        function = file.own_or_enclosing_function(number)
        is_in_function = function != MODULE_SCOPE
        change.blocks |= lookup.blocks_reaching(file, number)
        change.nearby_blocks |= lookup.blocks_near(file, number)
        startup_origin = None if change.blocks else lookup.startup_functions.get(StatementRef(file, function))
        if startup_origin:
            change.nearby_blocks |= lookup.blocks_reaching(*startup_origin)
        elif change.blocks or is_in_function:
            change.is_traced = True
            if is_in_function and not file.body_blocks(function):  # it never ran, but the diff may begin to call it
                change.defines.update(name.lstrip(".") for name in file.statements[function].defines)

    def _only_adds_imports(self, edit: Edit, numbers: list[int]) -> bool:
        file = self._file
        are_imports = all(
            file.statements[number].kind == "import" and file.enclosing_function(number) == MODULE_SCOPE
            for number in numbers
        )
        return are_imports and new_code.used_names([edit.old]) <= new_code.used_names(edit.new)

    def _starts_body(self, header: int, inserted: LogicalLine) -> bool:
        """Tells whether a line that is inserted within a compound statement's header really begins its body.

        A header's lines run up to its body, so they take in the comments before that.
        """
        statements = self._file.statements
        if header + 1 == len(statements):
            return False
        return statements[header + 1].indent == inserted.indent > statements[header].indent

    def _is_new_definition(self, beside: int, lines: list[LogicalLine]) -> bool:
        """Tells whether these lines are inserted outside every function, and are more than a decorator."""
        file = self._file
        function = file.own_or_enclosing_function(beside)
        while function != MODULE_SCOPE and file.statements[function].indent >= lines[0].indent:
            function = file.enclosing_function(function)
        return function == MODULE_SCOPE and not lines[-1].text.startswith("@")


def _hunk_changes(path: str, hunk: Hunk, starts_in_string: bool | None) -> Iterator[tuple[Change, Edit]]:
    """Yields each edit of the hunk with a change that holds all that the diff alone can tell."""
    conditions = new_code.NewConditions(hunk)
    local_names = new_code.local_names(hunk)
    for whole_edit in find_edits(hunk, path, starts_in_string):
        is_python_insertion = not whole_edit.old and path.endswith(".py")
        for edit in _split_insertion(whole_edit) if is_python_insertion else [whole_edit]:
            added = [number for line in edit.new for number in line.numbers if number in hunk.added]
            old_text = edit.old.text if edit.old else ""
            new_text = "\n".join(line.text for line in edit.new)
            change = Change(path, added or [max(edit.new_line, 1)], old_text, new_text, hunk)
            change.mentions = new_code.used_names(edit.new) - new_code.used_names([edit.old]) - local_names
            change.route_segments = new_code.route_segments(edit.new)
            change.conditional_lines = conditions.conditional_lines(edit)
            yield change, edit


def _split_insertion(edit: Edit) -> list[Edit]:
    """Cuts an insertion where it leaves the block that it began in, and around each definition."""
    parts: list[list[LogicalLine]] = []
    for line in edit.new:
        if not parts or _starts_new_part(line, parts[-1]):
            parts.append([])
        parts[-1].append(line)
    return [Edit(None, part, edit.after_old_line, part[0].first) for part in parts]


def _starts_new_part(line: LogicalLine, part: list[LogicalLine]) -> bool:
    first = part[0]
    if line.indent != first.indent:
        return line.indent < first.indent
    if part[-1].text.startswith("@"):
        return False
    return bool(DEFINITION_START.match(line.text) or DEFINITION_START.match(first.text))
