"""Describes one changed statement, or one run of inserted statements, and the code that shows it to have run."""

import re
from dataclasses import dataclass, field

from mirror.replay.code.patch import Hunk

_TEST_OR_DOC_PATH = re.compile(
    r"(?i)(?:.*/)?(?:(?:tests?|__tests__|spec|docs?|\.github)/.*|test_[^/]*|[^/]*(?:_test|\.test|\.spec)\.\w+|[^/]*\.(?:md|rst)"
    r"|(?:readme|changelog|changes|license)(?:\.txt)?|mirror-(?:accepted|noise)\.toml)"
)


@dataclass(slots=True, eq=False)
class Change:
    """Holds one change of a diff. Its three sets of blocks are bit masks over the index's blocks, the surest first."""

    path: str
    lines: list[int]  # in the new file; a removal has the line that follows it
    old_text: str = ""
    new_text: str = ""
    hunk: Hunk | None = None  # None if the whole file counts as one change
    clues: dict[str, float] = field(default_factory=dict)  # the terms in and around it, with their weights
    is_rename: bool = False  # whether it only replaces a name, as other changes do too
    is_traced: bool = False  # whether the index can tell which requests reach it
    blocks: int = 0  # a request that runs one of these reaches the change
    nearby_blocks: int = 0  # those of the function or class around it
    file_blocks: int = 0  # those of its whole file
    conditional_lines: set[int] = field(default_factory=set)  # those of its lines that are under a new condition
    defines: set[str] = field(default_factory=set)  # the names by which other changes can reach it
    mentions: set[str] = field(default_factory=set)  # the names that it uses and the old code did not
    route_segments: set[str] | None = None  # the literal path segments of the route that it adds, if it adds one

    @property
    def text(self) -> str:
        return f"{self.old_text}\n{self.new_text}"

    @property
    def is_test_or_doc(self) -> bool:
        """Tells whether the file is named like a test, a doc or a file of `mirror`, and no request runs it."""
        return not self.file_blocks and is_test_or_doc_path(self.path)


def is_test_or_doc_path(path: str) -> bool:
    return bool(_TEST_OR_DOC_PATH.fullmatch(path))
