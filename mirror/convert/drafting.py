"""Does the part of an entry's import that depends on no other entry, and so can run on any core."""

from msgspec import Struct, msgpack

from mirror import crash
from mirror.capture.seal import Draft, Sealer
from mirror.config.settings import Settings
from mirror.convert.entry import Entry, Skip
from mirror.convert.hosts import HostFilter
from mirror.convert.source import RawEntry, Source
from mirror.exchange import Answer
from mirror.pipeline.selection import counts_as_write, is_excluded
from mirror.reasons import Failure, Reason
from mirror.sessions import identity
from redact import Body, Redactor, Request

OTHER_HOST = "other_host"

_ATTACHMENT_SIZE = 16 * 1024  # bytes that one counts as, so that a batch reads only a few
_MAX_REMEMBERED = 4096  # drafts; past this, all are forgotten
_MAX_REMEMBERED_SIZE = 1000  # bytes of an entry's request and log prefix


class DraftedEntry(Struct, gc=False):
    """Holds what the importer needs to put an entry in its place among the others. Only `draft` is redacted."""

    content: bytes  # its request, time and log prefix in MessagePack, from which its record's id is made
    time: float | None
    host: str | None
    method: str
    target: str
    lacks_body: bool  # whether the request had a body that the file does not give, or may have had one
    unwanted: str = ""  # the reason for leaving it out, if there is one
    draft: Draft | Skip | None = None  # None if it is unwanted
    credential: str | None = None
    # The entry itself, if it may issue values or start a session. Most lines of a log do not.
    tracked: Entry | None = None


class Drafter:
    """Parses, selects and redacts the entries of one file."""

    def __init__(self, source: Source, hosts: HostFilter, settings: Settings, redactor: Redactor) -> None:
        self._source = source
        self._hosts = hosts
        self._settings = settings
        self._sealer = Sealer(redactor, "", settings)
        self._drafts: dict[bytes, Draft | Skip] = {}  # by the raw exchange, as a log repeats many

    def draft(self, batch: list[tuple[int, RawEntry]]) -> list[DraftedEntry | Skip]:
        """Takes all entries through one step before the next, which keeps that step's code in the CPU's caches."""
        entries = [self._source.parse(raw) for _, raw in batch]
        results = [entry if isinstance(entry, Skip) else self._select(entry) for entry in entries]
        for entry, result in zip(entries, results, strict=True):
            if isinstance(entry, Entry) and isinstance(result, DraftedEntry) and not result.unwanted:
                may_recur = not entry.is_whole and len(result.content) <= _MAX_REMEMBERED_SIZE
                result.draft = self._redact_once(entry) if may_recur else self._redact(entry)
        return results

    def parse_again(self, raw: RawEntry) -> Entry:
        """Returns the entry that `draft` made of this."""
        entry = self._source.parse(raw)
        assert isinstance(entry, Entry)
        self._hosts.host_of(entry.request)
        return entry

    def _select(self, entry: Entry) -> DraftedEntry:
        request = entry.request
        content = msgpack.encode([request, entry.time, entry.log_prefix])[1:]  # without the array's own byte
        host = self._hosts.host_of(request)
        drafted = DraftedEntry(
            content, entry.time, host, request.method, request.target, isinstance(request.body, Body)
        )
        if host is not None and not self._hosts.accepts(host):
            drafted.unwanted = OTHER_HOST
        elif is_excluded(request, self._settings.capture):
            drafted.unwanted = Reason.EXCLUDED
        elif entry.is_whole or self._settings.sessions.by or self._may_write(request):
            drafted.tracked = entry
        else:
            drafted.credential = identity.credential(request)
        return drafted

    def _may_write(self, request: Request) -> bool:
        try:
            return counts_as_write(request, self._settings.candidate)
        except Exception:  # noqa: BLE001  Tracking meets the same error, and reports it.
            return True

    def _redact_once(self, entry: Entry) -> Draft | Skip:
        exchange = msgpack.encode([entry.request, entry.reply, entry.duration, entry.scheme])
        draft = self._drafts.get(exchange)
        if draft is None:
            if len(self._drafts) >= _MAX_REMEMBERED:
                self._drafts.clear()
            draft = self._drafts[exchange] = self._redact(entry)
        return draft

    def _redact(self, entry: Entry) -> Draft | Skip:
        try:
            return self._sealer.draft_imported(entry.request, answer_of(entry, entry.time or 0), entry.scheme)
        except Exception as error:  # noqa: BLE001  one entry must not take the others with it
            return internal_error(error)


def answer_of(entry: Entry, time: float) -> Answer:
    """Returns the primary's answer to an entry that began at `time`."""
    return Answer(entry.reply, "" if entry.is_whole else Failure.NOT_RECORDED, time + entry.duration, entry.duration)


def internal_error(error: Exception) -> Skip:
    return Skip(Reason.INTERNAL_ERROR, "an error in mirror: {error} at {at}".format_map(crash.describe(error)))


def size_of(numbered: tuple[int, RawEntry]) -> int:
    """Returns about how many bytes a raw entry takes."""
    _, raw = numbered
    if isinstance(raw, bytes):
        return len(raw) + _ATTACHMENT_SIZE * raw.count(b'"_file"')
    return len(msgpack.encode(raw)) if isinstance(raw, Entry) else 0
