"""Runs the worker's `Run` and a `Replay` in this process, on the fake clock and against fake targets."""

import contextlib
import json
import math
import signal

from mirror.capture.reader import Capture
from mirror.process.messages import Copy, MessageCopy
from mirror.reasons import Reason
from mirror.replay.budget import Budget
from mirror.replay.plan import Plan
from mirror.replay.plan_inputs import PlanInputs
from mirror.replay.run import Replay
from mirror.report.fold import Fold
from mirror.report.formats.json import render
from mirror.wire.fields import from_pairs
from mirror.worker.run import Run
from mirror.worker.settings import WorkerSettings
from redact import Redactor, Response
from tests.support.fakes import FakeClock, fake_transports
from tests.support.pipeline import REDACTOR, SECRET, settings_with
from tests.support.records import response

OK = response({"ok": True})


def _settings(has_baseline, values):
    urls = {"candidate__url": "http://candidate.test"}
    if has_baseline:
        urls["baseline__url"] = "http://baseline.test"
    return settings_with(**urls | values)


class LiveRun:
    """Stands in for the serving process, the supervisor and the sink around a real `Run`."""

    def __init__(self, candidate, baseline=None, *, forks=None, **values):
        self.clock = FakeClock()
        self.config = WorkerSettings(_settings(baseline is not None, values), SECRET, "run", 1)
        self.outbound = None
        self.submitted = 0
        self.has_backlog = False  # whether the intake has more copies
        self.ended = []  # the number of each copy that reached the sink
        self.records = []
        self.warnings = []
        self.errors = []
        self.outside_calls = []
        self._unrecorded = []
        self._forks = forks
        self._open_transport = fake_transports(self.clock, candidate, baseline)

    def play(self, script):
        """Starts the run, awaits `script()`, closes the run, and returns the report as parsed JSON."""

        async def main():
            self.run = Run(
                self.config,
                self,
                self,
                self.clock,
                self._open_transport,
                self._forks,
                has_backlog=lambda: self.has_backlog,
                outbound=self.outbound,
            )
            await script()
            await self.run.close()

        self.clock.run(main())
        with contextlib.closing(Fold(self.config.settings)) as fold:
            for record in self.records:
                fold.add(record)
            for outcome, reason in self._unrecorded:
                fold.count(outcome, reason)
            fold.add_outside_calls(self.outside_calls)
            return json.loads(render(fold.report()))

    def mirror(self, requests, reply=OK, interval=0.01):
        """Plays requests that all got one reply. Each is a line, or a tuple of a line and header pairs."""

        async def script():
            for request in requests:
                self.submit(*((request,) if isinstance(request, str) else request), reply=reply)
                await self.clock.sleep(interval)

        report = self.play(script)
        assert not self.errors
        return report

    def submit(self, line, *headers, reply=OK, took=0.001, body=b"", ago=0):
        """Hands over the copy of an exchange that ended `ago` seconds ago. Its link's number is its own.

        With a reply of None, it is a request that another proxy mirrored.
        """
        took = 0 if reply is None else took
        reply = reply if isinstance(reply, Response | None) else response(reply)
        method, target = line.encode().split()
        copy = Copy(
            time=self.clock.time() - took - ago,
            started=self.clock.monotonic() - took - ago,
            seq=self.submitted,
            duration=took,
            marked=False,
            method=method,
            target=target,
            request=MessageCopy(from_pairs([("Host", "shop.test"), *headers]), body, len(body)),
            status=reply.status if reply else 204,
            reply=reply and MessageCopy(from_pairs(reply.headers), reply.body),
            error="",
        )
        self.submitted += 1
        self.run.submit(copy.seq, copy)

    def warn(self, name, **_details):
        self.warnings.append(name)

    def expect(self, _job):
        pass

    def wants_record(self, job, reason):
        return True

    def write(self, job, sealed):
        self.ended.append(job.link)
        self.records.append(sealed.record)

    def count(self, job, outcome, reason):
        self.count_copy(job.link, None, outcome, reason)

    def count_stub(self, stub, request, reason, is_missed_write=False):
        """A stub is in no total."""

    def count_copy(self, link, copy, outcome, reason):
        self.ended.append(link)
        self._unrecorded.append((outcome, reason))

    def report_error(self, job, error):
        return self.log_error(error)

    def log_error(self, error):
        self.errors.append(error)
        return Reason.INTERNAL_ERROR


class _TimerlessBudget(Budget):
    """Sets no timer, since no time passes on the fake clock during work."""

    def _set_timer(self, seconds):
        pass


def replay_records(
    folder,
    records,
    candidate,
    baseline=None,
    *,
    warnings=None,
    inputs=None,
    forks=None,
    on_start=None,
    key=None,
    **values,
):
    """Replays sealed records, and returns the report as parsed JSON. Unless it is given a list, it may not warn."""
    settings = _settings(baseline is not None, values)
    clock = FakeClock()
    warned = [] if warnings is None else warnings
    redactor = Redactor(key or REDACTOR.key, settings.redact.policy)
    replay = Replay(settings, redactor, warned.append, clock, fake_transports(clock, candidate, baseline))
    if on_start:
        on_start(replay)
    (folder / "records.jsonl").write_bytes(b"".join(record.line for record in records))
    with contextlib.closing(replay.catalog.reader):
        with restoring_sigalrm():
            replay.catalog.load(Capture([folder / "records.jsonl"], warned.append), math.inf, False, warned.append)
        plan = Plan(replay.catalog, settings, inputs or PlanInputs())
        end = clock.monotonic() + settings.replay.effective_budget
        stopped = clock.run(replay.send(plan, _TimerlessBudget(lambda: end, clock), lambda: False, forks))
        report = json.loads(render(replay.finish(plan, stopped, 0)))
    assert settings.replay.shard or (inputs and inputs.filtered_ids) or report["counts"]["seen"] == len(records)
    assert warnings is not None or not warned
    return report


@contextlib.contextmanager
def restoring_sigalrm():
    """A budget takes over SIGALRM, which pytest-timeout needs."""
    handler = signal.getsignal(signal.SIGALRM)
    timer = signal.getitimer(signal.ITIMER_REAL)
    try:
        yield
    finally:
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)
