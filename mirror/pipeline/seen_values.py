"""Remembers the values at differing places, to tell one that is new from one that was given before."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from mirror.compare import traits, values
from mirror.compare.difference import Aspect, RawDifference
from mirror.compare.options import Context
from mirror.compare.replies import Reply
from mirror.pipeline.digest_table import DigestTable
from redact import Request, Response

MAX_VALUES = 20_000  # in each of four tables, 0.6 MB; the one that was seen longest ago is forgotten first
_MAX_TOKENS = 50  # in one reply
_TOKEN = re.compile(rb"(?<![\w-])(?=[\w-]{0,200}\d)[\w-]{16,200}")
# Each table has a number for each digest, from when it was first seen:
# - `_EXPECTED`, for the old version's value: 1 if that was in the reply to a write.
# - `_ACTUAL`, for the candidate's value: the digest of the old version's.
# - `_PLAIN`, for a place with both values: the digest of the request's target.
# - `_OTHER`, for the candidate's value: the digest of what a second server of the old version gave.
_EXPECTED, _ACTUAL, _PLAIN, _OTHER = range(4)
_READS = ("GET", "HEAD")
_DISTINCTIVE = re.compile(r"(?=.*[^\W\d_]{3}).{8,1000}")  # a short value or a number comes again by chance


# What was remembered, in order: a table, a digest, and the number for it.
Journal = list[tuple[int, int, int]]


class _Values(NamedTuple):
    """The two values of a difference, or of one of the array elements that it stands for."""

    difference: RawDifference
    expected: str
    actual: str


class SeenValues:
    """Keeps only digests, by Python's keyed string hash, and they never leave the process and its forks."""

    def __init__(self) -> None:
        self._tables = [DigestTable(MAX_VALUES) for _ in (_EXPECTED, _ACTUAL, _PLAIN, _OTHER)]
        self._expected, self._actual = self._tables[_EXPECTED], self._tables[_ACTUAL]
        self._journal: Journal | None = None

    def start_journal(self) -> Journal:
        """Returns a list that gets whatever is remembered from now on. A fork sends it to its parent, for `merge`."""
        self._journal = []
        return self._journal

    def merge(self, journal: Journal) -> None:
        for entry in journal:
            self._remember(*entry)

    def mark(self, differences: list[RawDifference], request: Request, expected: Reply, context: Context) -> None:
        """Gives an exchange's differences the traits that the request and earlier exchanges show."""
        self._mark_constants(differences, request, context)
        pairs = list(_distinctive_values(differences, context))
        if not pairs:
            return
        request_text = _text_of(request)
        is_write = request.method not in _READS
        # One value may stand at several places of a reply, so all are looked up before any is remembered.
        for pair in pairs:
            add_traits(pair.difference, *self._traits_of(pair, request_text, expected, is_write))
        for difference, old, new in pairs:
            self._remember(_EXPECTED, hash(old), int(is_write))
            self._remember(_ACTUAL, hash(new), hash(old))
            if traits.RANDOM in difference.traits and traits.SIGNS.intersection(difference.traits) == {traits.RANDOM}:
                add_traits(difference, traits.NEW)

    def mark_reused_alone(
        self, differences: list[RawDifference], departures: list[RawDifference], context: Context, is_recorded: bool
    ) -> None:
        """Marks where the candidate repeats a random value, and neither of two servers of the old version does.

        `departures` lead from the expected reply to the baseline's, or if `is_recorded`, from the recording to it.
        """
        random = [difference for difference in differences if traits.RANDOM in difference.traits]
        others = {}
        for departure in departures if random else ():
            for element in departure.by_position or (departure,):
                if element.aspect == Aspect.VALUE:
                    old, new = values.differing_parts(element, context)
                    path, other = (element.actual_path, old) if is_recorded else (element.path, new)
                    others[path, element.slot] = other
        for difference in random:
            for element in difference.by_position or (difference,):
                old, new = values.differing_parts(element, context)
                other = others.get(
                    (element.path, element.slot), old if traits.OTHER_AGREED in difference.traits else None
                )
                if other is None:
                    continue
                other_digest = hash(str(other))
                first_other = self._remember(_OTHER, hash(str(new)), other_digest)
                if traits.REUSED in difference.traits and first_other != other_digest:
                    add_traits(difference, traits.REUSED_ALONE)

    def note_issued(self, request: Request, reply: Response) -> None:
        """Remembers the tokens in the reply to a write whose values were paired, and so showed as no difference."""
        if request.method not in _READS and isinstance(reply.body, bytes):
            for token in islice(_TOKEN.finditer(reply.body), _MAX_TOKENS):
                self._remember(_EXPECTED, hash(token[0].decode()), 1)

    def _mark_constants(self, differences: list[RawDifference], request: Request, context: Context) -> None:
        """Marks the values that do not depend on the request, as a server's name does not."""
        for difference in differences:
            if is_plain_value(difference):
                digest = hash(repr((difference.steps, values.differing_parts(difference, context))))
                if self._remember(_PLAIN, digest, hash(request.target)) != hash(request.target):
                    add_traits(difference, traits.CONSTANT)

    def _traits_of(self, pair: _Values, request_text: str, expected: Reply, is_write: bool) -> Iterator[str]:
        difference, old, new = pair
        if self._expected.get(hash(new)) is not None:
            yield traits.MIXED_UP
        if traits.RANDOM not in difference.traits:
            return
        if new.encode() in (expected.data or b""):
            yield traits.MIXED_UP
        if old in request_text:
            yield traits.ECHOED
        was_written = self._expected.get(hash(old))
        if was_written is not None:
            yield traits.REPEATED
            if was_written and not is_write:
                yield traits.ISSUED
        if self._actual.get(hash(new)) not in (None, hash(old)):
            yield traits.REUSED

    def _remember(self, table_number: int, digest: int, number: int) -> int:
        """Keeps the number from the first time that the digest was seen, and returns that."""
        table = self._tables[table_number]
        first = table.get(digest)
        if first is None:
            first = number
        table.put(digest, first)
        if self._journal is not None:
            self._journal.append((table_number, digest, number))
        return first


def is_plain_value(difference: RawDifference) -> bool:
    """Whether two values differ in which nothing explains that, and which have no telling look."""
    if difference.aspect != Aspect.VALUE or difference.kind not in ("value", "markup"):
        return False
    return traits.SIGNS.issuperset(difference.traits) and traits.LOOKS.isdisjoint(difference.traits)


def add_traits(difference: RawDifference, *added: str) -> None:
    difference.traits = tuple(dict.fromkeys((*difference.traits, *added)))


def remove_trait(difference: RawDifference, removed: str) -> None:
    difference.traits = tuple(trait for trait in difference.traits if trait != removed)


def _distinctive_values(differences: list[RawDifference], context: Context) -> Iterator[_Values]:
    for difference in differences:
        is_random = traits.RANDOM in difference.traits
        if not (is_random or is_plain_value(difference)):
            continue
        for element in difference.by_position or (difference,):
            old, new = values.differing_parts(element, context)
            if is_random or (isinstance(old, str) and isinstance(new, str) and _DISTINCTIVE.fullmatch(new)):
                yield _Values(difference, str(old), str(new))


def _text_of(request: Request) -> str:
    """Leaves out cookies: a target that was sent another server's cookie rightly answers with one of its own."""
    headers = [value for name, value in request.headers if name.lower() not in ("cookie", "referer")]
    body = request.body.decode("latin-1") if isinstance(request.body, bytes) else ""
    return "\n".join([request.target, *headers, body])
