"""Runs the pipeline's compare and seal phases on answers that a test has made up."""

from mirror.capture.requests import recorded_answer, restore_request
from mirror.capture.seal import Sealer
from mirror.config.load import RawSetting, load
from mirror.pipeline.job import Job
from mirror.pipeline.phases import Phases
from mirror.sessions.tracker import Tracker
from redact import Key, Redactor

SECRET = b"k" * 32
REDACTOR = Redactor(Key(SECRET))
_DEFAULTS = load(None, {})


def settings_with(**values):
    """Returns settings in which `candidate__rate=1` stands for `candidate.rate = 1`."""
    return load(None, {}, [RawSetting(name.replace("__", "."), value, "test") for name, value in values.items()])


def seal_live(request, primary, answers, settings=_DEFAULTS):
    """Compares the targets' answers with the primary's, and returns the sealed record."""
    return _compare_and_seal(Job(request, primary, seq=1), answers, settings)


def seal_replayed(record, answers, settings=_DEFAULTS):
    """Compares the targets' answers as a replay of the record would, and returns the sealed record."""
    return _compare_and_seal(
        Job(restore_request(record.request), recorded_answer(record), record=record), answers, settings
    )


def _compare_and_seal(job, answers, settings):
    """Nothing is sent, so these phases have no sender."""
    tracker = Tracker(settings, is_redacted=job.record is not None)
    phases = Phases(settings, tracker, Sealer(REDACTOR, "run", settings), None, None)
    phases.track(job, is_write=False, is_allowed=True)
    comparison = phases.compare(job, answers)
    phases.compare_recheck(job, comparison, answers)
    return phases.seal(job, comparison)
