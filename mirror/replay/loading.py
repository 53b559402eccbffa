"""From files to a plan, within a share of the budget."""

import contextlib
import time
from collections.abc import Callable, Sequence

from mirror.capture.manifest import Manifest
from mirror.capture.reader import Capture
from mirror.config.accepted import Accepted
from mirror.config.settings import Settings
from mirror.replay.alarm import Interruption, OutOfTime, alarm
from mirror.replay.catalog.catalog import Catalog
from mirror.replay.guidance import Guidance, read_guidance
from mirror.replay.plan import Plan

_LOADING_SHARE = 1 / 3  # of the budget
_UNGUIDED = "The budget was too short to read the diff, the index and the history, so they were not used."


def load_plan(
    catalog: Catalog,
    capture: Capture,
    settings: Settings,
    accepted: Sequence[Accepted],
    repeat: Manifest | None,
    deadline: float,
    interruption: Interruption,
    warn: Callable[[str], None],
) -> Plan | None:
    """None if the whole budget has run out."""
    own, now = settings.replay, time.monotonic()
    share = min(own.seconds * _LOADING_SHARE, deadline - now)
    guidance = None
    with contextlib.suppress(OutOfTime), alarm(now + share / 2):
        guidance = read_guidance(own, accepted, warn)
    is_in_order = own.wanted_order == "recorded" or (settings.candidate.allow_writes and not settings.baseline.url)
    if not interruption.has_come:
        catalog.load(capture, now + share, not is_in_order, warn)
    with contextlib.suppress(OutOfTime), alarm(0 if interruption.has_come else deadline):
        used = guidance or Guidance()
        used.repeat = repeat
        plan = Plan(catalog, settings, used)
        plan.notes += [_UNGUIDED] * (guidance is None and bool(own.diff or own.index or own.history))
        return plan
    return None
