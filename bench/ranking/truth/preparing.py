"""Runs the steps that make the ground truth, in order. Each step skips what is already done."""

import contextlib
import fcntl
import itertools
import json
import time
from collections.abc import Iterator
from pathlib import Path

from bench.ranking.truth import brute_force, capturing, hosting, indexing, reach
from bench.ranking.truth.applications import Workspace, write_atomically
from bench.ranking.truth.changes.generator import ChangeGenerator

_HARMLESS_CHECKS = 3


def prepare(app: str, work: Path, detected: int) -> None:
    """Goes on until WORK/APP/changes holds that many detected changes."""
    workspace = Workspace(app, work)
    workspace.changes.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        with _lock(workspace, "set-up", wait=True):
            for step in (hosting.install, capturing.make_capture, capturing.list_requests, reach.cover):
                step(workspace)
            forks = stack.enter_context(hosting.forking(workspace))
            brute_force.measure(workspace, forks)
            indexing.make_index(workspace)
            generator = ChangeGenerator(workspace, stack.enter_context(hosting.checkout(workspace)))
            judge = brute_force.BruteForce(workspace, forks)
            _check_harmless_edits(workspace, generator, judge)
        fault_reach = reach.Reach(workspace)
        for number in itertools.count(1):
            result = workspace.changes / f"{number:04}.json"
            if result.exists():
                continue
            if len(list(filter(_is_detected, workspace.changes.glob("*.json")))) >= detected:
                return
            with _lock(workspace, result.stem, wait=False) as is_ours:
                if is_ours and not result.exists():
                    _try_change(result, generator, judge, fault_reach)


def _try_change(
    result: Path, generator: ChangeGenerator, judge: brute_force.BruteForce, fault_reach: reach.Reach
) -> None:
    started = time.monotonic()
    patch = result.with_suffix(".patch")
    diff, fault = generator.change(int(result.stem))
    write_atomically(patch, diff)
    outcome, findings = judge.run_change(patch, fault_reach.requests(fault))
    write_atomically(result, json.dumps({"outcome": outcome, "fault": fault, "findings": findings}))
    print(f"{time.strftime('%X')} {result.stem} {outcome} in {time.monotonic() - started:.1f}s", flush=True)


def _is_detected(result: Path) -> bool:
    with result.open() as file:
        return file.read(32).startswith('{"outcome": "detected"')


def _check_harmless_edits(workspace: Workspace, generator: ChangeGenerator, judge: brute_force.BruteForce) -> None:
    """Checks that a change without its fault alters no reply."""
    if workspace.harmless_check.exists():
        return
    patch = workspace.folder / "harmless.patch"
    numbers = list(range(1, _HARMLESS_CHECKS + 1))
    for number in numbers:
        patch.write_bytes(generator.change(number, faulty=False)[0])
        outcome, _ = judge.run_change(patch)
        if outcome != "undetected":
            raise RuntimeError(f"{patch} has no fault, but its outcome is {outcome}")
    patch.unlink()
    write_atomically(workspace.harmless_check, json.dumps({"harmless without their fault": numbers}))


@contextlib.contextmanager
def _lock(workspace: Workspace, name: str, wait: bool) -> Iterator[bool]:
    """Yields whether this process got the lock. Several processes may share the work."""
    (workspace.folder / "locks").mkdir(exist_ok=True)
    with (workspace.folder / "locks" / name).open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            yield False
        else:
            yield True
