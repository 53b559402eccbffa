"""The steps, in order. Each skips what is already done."""

import contextlib
import fcntl
import itertools
import json
import time
from collections.abc import Iterator
from pathlib import Path

from bench.ranking.truth import capturing, forcing, hosting, indexing
from bench.ranking.truth.applications import Home, write_whole
from bench.ranking.truth.changes.author import Author

_CARRIER_CHECKS = 3


def prepare(app: str, work: Path, detected: int) -> None:
    """Goes on until WORK/APP/changes holds that many detected changes."""
    home = Home(app, work)
    home.changes.mkdir(parents=True, exist_ok=True)
    with _locked(home, "set-up", wait=True):
        for step in (hosting.install, capturing.record, capturing.list_requests, forcing.measure, forcing.cover):
            step(home)
        indexing.make_index(home)
        author, judge = Author(home), forcing.Judge(home)
        _check_carriers(home, author, judge)
    for number in itertools.count(1):
        result = home.changes / f"{number:04}.json"
        if result.exists():
            continue
        if sum(map(_is_detected, home.changes.glob("*.json"))) >= detected:
            return
        with _locked(home, result.stem, wait=False) as is_ours:
            if is_ours and not result.exists():
                _try_change(number, result, author, judge)


def _try_change(number: int, result: Path, author: Author, judge: forcing.Judge) -> None:
    started, patch = time.monotonic(), result.with_suffix(".patch")
    diff, fault = author.change(number)
    write_whole(patch, diff)
    outcome, findings = judge.try_out(patch)
    write_whole(result, json.dumps({"outcome": outcome, "fault": fault, "findings": findings}))
    print(f"{time.strftime('%X')} {result.stem} {outcome} in {time.monotonic() - started:.1f}s", flush=True)


def _is_detected(result: Path) -> bool:
    with result.open() as file:
        return file.read(32).startswith('{"outcome": "detected"')


def _check_carriers(home: Home, author: Author, judge: forcing.Judge) -> None:
    """Without its fault, a change must alter no reply."""
    if home.carriers.exists():
        return
    patch, numbers = home.folder / "carrier.patch", list(range(1, _CARRIER_CHECKS + 1))
    for number in numbers:
        patch.write_bytes(author.change(number, faulty=False)[0])
        if (outcome := judge.try_out(patch)[0]) != "undetected":
            raise RuntimeError(f"{patch} has no fault, but its outcome is {outcome}")
    patch.unlink()
    write_whole(home.carriers, json.dumps({"harmless without their fault": numbers}))


@contextlib.contextmanager
def _locked(home: Home, name: str, wait: bool) -> Iterator[bool]:
    (home.folder / "locks").mkdir(exist_ok=True)
    with (home.folder / "locks" / name).open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            yield False
        else:
            yield True
