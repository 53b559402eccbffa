"""One changed statement, or one run of inserted ones."""

import re
from dataclasses import dataclass, field

_ASIDE = re.compile(
    r"(?i)(?:.*/)?(?:(?:tests?|docs?|\.github)/.*|test_[^/]*|[^/]*(?:_test|\.test|\.spec)\.\w+|[^/]*\.(?:md|rst)"
    r"|(?:readme|changelog|changes|license)(?:\.txt)?)"
)


@dataclass(slots=True, eq=False)
class Change:
    path: str
    lines: list[int]  # in the new file; for a removal, the line that follows it
    text: str = ""  # old and new
    heading: str = ""
    is_traced: bool = False  # whether the index can tell which requests reach it
    reach: int = 0  # masks of blocks, from the surest
    near: int = 0
    file: int = 0
    branched: set[int] = field(default_factory=set)  # its lines under a new condition
    defines: set[str] = field(default_factory=set)  # names under which other changes can reach it
    mentions: set[str] = field(default_factory=set)  # names that it has begun to use
    segments: set[str] | None = None  # the literal ones of the route that it adds

    @property
    def is_aside(self) -> bool:
        """A test or a page of the docs."""
        return not self.file and bool(_ASIDE.fullmatch(self.path))
