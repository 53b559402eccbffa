"""Remembers where production first showed each long word, which tells a new value from one that was seen before."""

import re
from urllib.parse import unquote
from weakref import ref

from msgspec import Struct

from mirror.sessions import names
from mirror.sessions.fields import Fields
from mirror.sessions.names import MIN_WORD
from mirror.sessions.steps import Origin, Step
from redact import Request, Response

_WORD = re.compile(rf"[A-Za-z0-9_-]{{{MIN_WORD},}}+")
# A token in base64 is one word too, since its `+` and `/` may leave no piece that is long enough.
_WORD_OR_BASE64 = re.compile(rf"[A-Za-z0-9_+/-]{{{MIN_WORD - 2},}}+={{0,2}}")
_BASE64 = re.compile(r"(?=.*[A-Z])(?=.*[+/=])(?:[A-Za-z0-9+/=]{4}){3,}")
# A mask has an `x` for each character that a word may have. It is searched many times faster than the text.
_AS_MASK = re.sub(rb"[A-Za-z0-9_+/=-]", b"x", bytes(range(256)))
_LONG_RUN_IN_MASK = re.compile(b"x" * MIN_WORD + b"x*+")
_MAX_SEARCHED = 256 * 1024  # characters of one message
_ENTRY_SIZE = 400  # bytes for one word, with its share of a `Sighting`


class Sighting(Struct, gc=False):
    """The message in which production first showed a word."""

    time: float
    record_id: str
    origin: ref[Origin]  # weak, since its session may be named by a long credential
    is_in_reply: bool


class Sightings:
    """Holds the hashes of words in two generations. When the newer one is full, the older one is forgotten."""

    def __init__(self, memory: int) -> None:
        self._generation_size = memory // (2 * _ENTRY_SIZE)
        self._newer: dict[int, Sighting] = {}
        self._older: dict[int, Sighting] = {}

    def note(self, step: Step) -> list[str]:
        """Notes the words of the step's request and of the primary's reply.

        Returns the words in the request that a reply was the first to show.
        """
        sent_back = []
        origin = step.origin
        if request_words := words_in(step.request):
            sent_back = self._note(request_words, Sighting(step.primary.started, origin.id, ref(origin), False))
        if step.reply and (reply_words := words_in(step.reply)):
            step.reply_words = reply_words
            self._note(reply_words, Sighting(step.primary.time, origin.id, ref(origin), True))
        if len(self._newer) > self._generation_size:
            self._older = self._newer
            self._newer = {}
        return sent_back

    def first(self, value: str) -> Sighting | None:
        """Returns the message by which production had shown all the words of a value, if one of them is random."""
        words = _WORD.findall(value) or _words(value)
        sightings = []
        for word in words:
            sighting = self._newer.get(hash(word)) or self._older.get(hash(word))
            if sighting is None:
                return None
            sightings.append(sighting)
        if not any(names.is_random(word, MIN_WORD) for word in words):
            return None
        return max(sightings, key=lambda sighting: sighting.time)

    def was_shown_before(self, value: str, step: Step) -> bool:
        """Whether the value stood in the step's request, or in an exchange that came before it."""
        sighting = self.first(value)
        if sighting is None:
            return False
        if sighting.origin() is step.origin:
            return not sighting.is_in_reply
        return sighting.time <= step.primary.started

    def _note(self, words: list[str], sighting: Sighting) -> list[str]:
        """Returns the words that a reply was the first to show."""
        newer = self._newer
        from_replies = []
        for word in words:
            digest = hash(word)
            first = newer.get(digest)
            if first is None:
                first = newer[digest] = self._older.get(digest, sighting)
            if first.is_in_reply:
                from_replies.append(word)
        return from_replies


def words_in(fields: Fields[Request] | Fields[Response]) -> list[str]:
    """Returns the long words of a message, without parsing its body."""
    text = " ".join([*fields.head_parts.values(), fields.text[:_MAX_SEARCHED]])
    if "%" in text and ("%2" in text or "%3" in text):
        text = unquote(text)
    mask = text.encode("ascii", "replace").translate(_AS_MASK)
    runs = {text[run.start() : run.end()] for run in _LONG_RUN_IN_MASK.finditer(mask)}
    return _words(" ".join(runs)) if runs else []


def _words(text: str) -> list[str]:
    if text.islower() or not ("+" in text or "/" in text or "=" in text):  # then none of it is base64
        return _WORD.findall(text)
    runs = _WORD_OR_BASE64.findall(text)
    return [*_WORD.findall(" ".join(runs)), *filter(_BASE64.fullmatch, runs)]
