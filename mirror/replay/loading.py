"""From files to a plan, within a share of the budget."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mirror.capture.filter import Filter
from mirror.capture.manifest import Manifest
from mirror.capture.reader import Capture
from mirror.config.accepted import Accepted
from mirror.config.settings import Settings
from mirror.replay.alarm import Interruption, OutOfTime, alarm
from mirror.replay.catalog.catalog import Catalog
from mirror.replay.guidance import Guidance, read_guidance
from mirror.replay.plan import Plan
from mirror.report.reading import Reading

LOADING_SHARE = 1 / 3  # of the budget
_UNGUIDED = "The budget was too short to read the diff, the index and the history, so they were not used."


@dataclass(slots=True)
class Given:
    """What a replay is to send from."""

    capture: Capture
    wanted: Filter
    repeat: Manifest | None = None
    is_whole: bool = True  # unless the time ended before a file was imported
    unreadable: int = 0  # entries of imported files
    import_key: str = ""


def load_plan(
    catalog: Catalog,
    given: Given,
    settings: Settings,
    accepted: Sequence[Accepted],
    deadline: float,
    interruption: Interruption,
    warn: Callable[[str], None],
) -> Plan | None:
    """None if the whole budget has run out."""
    own, now = settings.replay, time.monotonic()
    share = min(own.seconds * LOADING_SHARE, deadline - now)
    guidance = None
    with contextlib.suppress(OutOfTime), alarm(now + share / 2):
        guidance = read_guidance(own, accepted, warn)
    used = guidance or Guidance()
    used.repeat = given.repeat
    is_in_order = own.wanted_order == "recorded" or (settings.candidate.allow_writes and not settings.baseline.url)
    is_whole = given.is_whole
    if given.wanted:
        used.wanted, is_whole = set(), False
        with contextlib.suppress(OutOfTime), alarm(0 if interruption.has_come else now + share / 2):
            for record, _ in Reading(given.capture, given.wanted, settings).records(not is_in_order):
                used.wanted.add(record.id)
            is_whole = given.is_whole
    if not interruption.has_come:
        catalog.load(given.capture, now + share, not is_in_order, warn)
    catalog.whole &= is_whole
    with contextlib.suppress(OutOfTime), alarm(0 if interruption.has_come else deadline):
        plan = Plan(catalog, settings, used)
        plan.notes += [_UNGUIDED] * (guidance is None and bool(own.diff or own.index or own.history))
        return plan
    return None
