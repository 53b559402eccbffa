"""Takes in digests, and answers questions about a span of them."""

import importlib
import time
from typing import NamedTuple

import msgspec

from mirror.admin import gate
from mirror.admin.orders import GATE, PAGE, JudgeSettings, Question
from mirror.admin.thinning import thin
from mirror.admin.view import View
from mirror.admin.window import MAX_SLICES, Window
from mirror.report.digest import Digest

_KEPT = 3600.0  # seconds of evidence, or `gate.window` if that is longer
_REST = 4  # times as long as a fold took, its result is reused
_decode = msgspec.msgpack.Decoder(Digest).decode


class _Folded(NamedTuple):
    view: View
    first: float | None  # its first slice's
    until: float


class Judge:
    def __init__(self, given: JudgeSettings, room: int) -> None:
        self._room = room
        self._begin(given)
        self.configure(given)

    def _begin(self, given: JudgeSettings) -> None:
        self._given, self._window, self._began = given, Window(), time.time()
        self._ignored = set(given.settings.compare.ignore)
        self._used: set[str] = set()

    def configure(self, given: JudgeSettings) -> None:
        if given.epoch != self._given.epoch:
            self._begin(given)
        self._given, self._window.starts = given, given.starts
        self._ignored_later = [each for each in given.settings.compare.ignore if each not in self._ignored]
        self._folded: _Folded | None = None

    def take_in(self, content: bytes) -> None:
        digest, window, now = _decode(content), self._window, time.time()
        if digest.epoch != self._given.epoch:
            return
        for part in digest.parts:
            window.add(part)
        self._used |= digest.used
        window.forget(self._oldest(now))
        window.join(MAX_SLICES, now)
        if window.size > self._room:
            self._folded = None
            thin(window, self._room, now, lambda: View(window, 0, self._given, self._ignored_later).judged)

    def answer(self, question: Question) -> bytes:
        view = self._view(max(question.since, self._oldest(time.time())))
        ruling = gate.decide(view, self._given.settings, question, self._given.run)
        if question.wanted == GATE:
            return msgspec.json.encode(ruling)
        if question.wanted == PAGE:
            from mirror.admin import page

            return page.render(view, ruling, self._given.settings).encode()
        text: str = importlib.import_module(f"mirror.report.formats.{question.wanted}").render(view.report)
        return text.encode()

    def _oldest(self, now: float) -> float:
        return now - max(_KEPT, self._given.settings.gate.window)

    def _view(self, since: float) -> View:
        first, started = next((each.first for each in self._window.since(since)), None), time.monotonic()
        if self._folded and self._folded.first == first and started < self._folded.until:
            return self._folded.view
        view = View(self._window, since, self._given, self._ignored_later)
        view.since = max(since, min(self._began, first or self._began))
        view.report.unused = [each for each in view.report.unused if each not in self._used | view.used]
        self._folded = _Folded(view, first, time.monotonic() + _REST * (time.monotonic() - started))
        return view
