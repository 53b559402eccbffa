"""Takes one exchange through the pipeline and the report in this process, and times each phase."""

import asyncio
import contextlib
import gc
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from bench.cliffs.bodies import Shape
from mirror.capture.seal import Redacted, Sealer
from mirror.config.load import RawSetting, load
from mirror.config.settings import Settings
from mirror.exchange import Answer
from mirror.pipeline.clock import SystemClock
from mirror.pipeline.job import Job
from mirror.pipeline.pipeline import Pipeline
from mirror.pipeline.schedule import Schedule
from mirror.report.fold import Fold
from mirror.report.formats import html
from mirror.sessions.tracker import Tracker
from redact import Key, Redactor, Request, Response

PHASES = ("track", "correlate", "compare", "seal", "report")
_URLS = {"primary.url": "http://127.0.0.1:1", "candidate.url": "http://127.0.0.1:2"}


class Timing(NamedTuple):
    phases: Counter[str]  # seconds of CPU time
    total: float
    verdict: str


class _Candidate:
    """Implements `Transport`, and always gives one answer."""

    def __init__(self, shape: Shape, body: bytes) -> None:
        self._shape = shape
        self._body = body

    def fields(self, _withheld: object) -> dict:
        return {}

    def prepare(self, *_) -> Callable:
        async def send() -> Answer:
            return _answer(self._shape, self._body)

        return send


class NoPause(Schedule[Job]):
    def plan_recheck(self, job: Job, pause: float) -> float:
        return 0


class Records(list[Redacted]):
    """Implements `Sink`. An exchange that gets no record is a fault of the benchmark's."""

    def write(self, job: Job, sealed: Redacted) -> None:
        self.append(sealed)

    def report_error(self, job: Job, error: BaseException) -> None:
        raise SystemExit(repr(error)) from error


def settings_for(values: Mapping[str, object]) -> Settings:
    return load(None, {}, [RawSetting(name, value, "benchmark") for name, value in (_URLS | dict(values)).items()])


def _answer(shape: Shape, body: bytes) -> Answer:
    return Answer(Response(200, [("Content-Type", shape.content_type)], body), "", time.time(), 0.01)


def time_exchange(shape: Shape, expected: bytes, actual: bytes) -> Timing:
    """An exchange that differs is also rechecked, as the first ones on a route are."""
    spent = Counter[str]()

    def timed(name: str, phase: Callable) -> Callable:
        def run(*arguments, **keywords):
            began = time.process_time()
            result = phase(*arguments, **keywords)
            spent[name] += time.process_time() - began
            return result

        return run

    settings = settings_for(shape.settings)
    sealer = Sealer(Redactor(Key(b"k" * 32), settings.redact.policy), "run", settings)
    records = Records()

    async def exchange() -> None:
        tracker = Tracker(settings, is_redacted=False)
        candidate = _Candidate(shape, actual)
        pipeline = Pipeline(settings, SystemClock(), lambda *_: candidate, tracker, sealer, NoPause(), records)
        phases = pipeline._phases
        for method in ("track", "correlate", "compare", "compare_recheck", "seal"):
            setattr(phases, method, timed(method.removesuffix("_recheck"), getattr(phases, method)))
        pipeline.submit(Job(Request("GET", "/items", [("Host", "shop.test")]), _answer(shape, expected)))
        await pipeline.dispatch_next()
        await pipeline.drain()

    def report() -> str:
        with contextlib.closing(Fold(settings, [], [])) as fold:
            fold.add(records[0].record)
            result = fold.report()
        html.render(result)
        return result.verdict

    gc.collect()
    began = time.process_time()
    asyncio.run(exchange())
    verdict = timed("report", report)()
    return Timing(spent, time.process_time() - began, verdict)
