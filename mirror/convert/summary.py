"""Holds what became of one file's entries, as `--format json` prints it."""

from msgspec import UNSET, Struct, UnsetType

from mirror.convert.drafting import DraftedEntry
from mirror.convert.entry import AMBIGUOUS, MALFORMED, TOO_LARGE
from mirror.convert.logs.reader import Recognition
from mirror.reasons import Reason
from redact import RedactedRequest

_LOST = (AMBIGUOUS, MALFORMED, TOO_LARGE, Reason.INTERNAL_ERROR)


class Problem(Struct):
    """Where a skipped entry is, and what is wrong with it."""

    line: int
    reason: str
    why: str


class Summary(Struct):
    """`read` is `imported` plus `skipped`."""

    file: str
    format: str
    read: int = 0
    imported: int = 0
    skipped: int = 0
    reasons: dict[str, int] = {}
    with_reply: int = 0
    without_body: int = 0  # imported requests that are never sent, since a part is unknown or too large
    problems: list[Problem] = []
    log: Recognition | None = None  # if the file is a log
    requests: list[RedactedRequest] | UnsetType = UNSET  # the first few, in a dry run

    def count_imported(self, entry: DraftedEntry) -> None:
        self.imported += 1
        if entry.lacks_body:
            self.without_body += 1
        if entry.tracked and entry.tracked.is_whole:
            self.with_reply += 1

    def count_skipped(self, reason: str) -> None:
        self.skipped += 1
        self.reasons[str(reason)] = self.reasons.get(reason, 0) + 1

    @property
    def lost(self) -> int:
        """How many entries were skipped although they may have been wanted. A report counts them as unreadable."""
        return sum(self.reasons.get(reason, 0) for reason in _LOST)
