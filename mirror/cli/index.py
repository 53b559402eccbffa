"""`mirror index` learns which code each request of a capture runs."""

import argparse
import contextlib
import math
import time
from dataclasses import replace
from pathlib import Path

import uvloop

from mirror.capture.keyring import Keyring
from mirror.capture.reader import Capture
from mirror.cli.output import warn
from mirror.cli.replay import redactor_for
from mirror.cli.settings import settings_for
from mirror.config.checks import check_targets
from mirror.config.replay import ReplaySettings
from mirror.config.settings import Settings
from mirror.errors import UsageError
from mirror.replay.budget import Interruption
from mirror.replay.catalog.catalog import Catalog
from mirror.replay.code import index
from mirror.replay.code.index import IndexBuilder, Source
from mirror.replay.code.lcov import Lcov
from mirror.replay.indexer import Indexer
from mirror.replay.plan import Plan
from mirror.replay.plan_inputs import PlanInputs
from mirror.replay.readiness import check_baseline, prepare_targets
from mirror.report.formats.phrases import pluralize


def run(arguments: argparse.Namespace) -> int:
    settings = _for_indexing(settings_for(arguments, warn), arguments)
    if settings.baseline.url is None and not arguments.lcov:
        raise UsageError("baseline.url is not set; pass --baseline URL, or --lcov FILE")
    if arguments.out.is_dir():
        raise UsageError(f"--out: {arguments.out} is a folder; name a file")
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    capture = Capture(arguments.paths, warn, keyring=Keyring(settings.capture.identity))
    catalog = Catalog(settings)
    with contextlib.closing(catalog.reader):
        catalog.load(capture, math.inf, True, warn)
        if not catalog.by_id:
            raise UsageError("the capture has no record; there is nothing to index")
        plan = Plan(catalog, settings, PlanInputs())
        builder = IndexBuilder()
        if settings.baseline.url:
            builder, sources = _send(settings, plan, is_traced=not arguments.lcov)
    if arguments.lcov:
        sources = _read_lcov(arguments.lcov, catalog, builder)
    if not builder.requests:
        raise UsageError("no request could be indexed; only reads are sent, unless --allow-writes says otherwise")
    if not builder.files:
        raise UsageError("no request ran any traced code; give the middleware the application's folder as `source`")
    index.write(arguments.out, builder.build(sources))
    print(
        f"Indexed {pluralize(builder.requests, 'request')} of {len(plan.population.rows)}, "
        f"which run code in {pluralize(len(builder.files), 'file')}. Wrote {arguments.out}."
    )
    return 0


def _for_indexing(settings: Settings, arguments: argparse.Namespace) -> Settings:
    """Returns the settings without the candidate, and without the limits and the order that `[replay]` sets.

    Those are meant for replays. Only a limit from this command's own flags applies.
    """
    flags = vars(arguments)
    configured = settings.replay
    replay = ReplaySettings(
        budget=configured.budget if flags["budget"] else math.inf,
        max_requests=configured.max_requests if flags["max-requests"] else 0,
        cache=configured.cache,
        wait=configured.wait,
        ready_path=configured.ready_path,
        reset_timeout=configured.reset_timeout,
    )
    return replace(settings, replay=replay, candidate=replace(settings.candidate, url=None))


def _send(settings: Settings, plan: Plan, is_traced: bool) -> tuple[IndexBuilder, dict[str, Source]]:
    for warning in check_targets(settings):
        warn(warning)
    prepare_targets(settings)
    uvloop.run(check_baseline(settings.baseline, settings.baseline.connect_timeout))
    indexer = Indexer(settings, plan, redactor_for(settings), is_traced, warn)
    uvloop.run(indexer.run(time.monotonic() + settings.replay.effective_budget, Interruption()))
    message = (
        f"{indexer.unserved} of {indexer.sent} requests were turned away or got no reply; "
        "give the baseline test credentials and the capture's data"
    )
    if is_traced and indexer.unserved == indexer.sent > 0:
        raise UsageError(message)
    if indexer.unserved:
        warn(message)
    return indexer.builder, indexer.sources


def _read_lcov(paths: list[Path], catalog: Catalog, builder: IndexBuilder) -> dict[str, Source]:
    lcov = Lcov(catalog.by_id)
    unknown = 0
    for path in paths:
        for name, lines in lcov.tests(path):
            if row := catalog.by_id.get(name):
                builder.add(row, lines)
            else:
                unknown += 1
    if not builder.requests:
        raise UsageError(
            "--lcov: no coverage is named after a record of this capture; "
            "name each file or its folder after a record's id, or begin it with a line `TN:RECORD_ID`"
        )
    if unknown:
        warn(f"--lcov: {pluralize(unknown, 'test')} with no record of that name in the capture; skipped")
    return lcov.sources()
