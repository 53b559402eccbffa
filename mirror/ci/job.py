"""Sets a replay up for a pull request: the diff, the coverage index, and a server for each version."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mirror.ci import repository
from mirror.ci.servers import Version, free_addresses, serving
from mirror.config.settings import Settings
from mirror.errors import UsageError

_WAIT = 120  # seconds for a server to start, unless `replay.wait` is set
_INDEX_AGE = 24 * 3600  # seconds; an index of an earlier commit is still useful
_INDEX_BUDGET = "10m"
_FRESH = "true"  # the reset command of a version that has just been restored: it does nothing


@contextlib.contextmanager
def prepared(
    settings: Settings, base: str, index_arguments: Sequence[str], warn: Callable[[str], None]
) -> Iterator[Settings]:
    """Yields the settings for the replay, while both versions are running.

    `index_arguments` are those of `mirror index` that name the capture and decide what may be sent.
    """
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mirror-", ignore_cleanup_errors=True)))
        diff = repository.diff_from(base)
        if not diff:
            raise UsageError(f"the checkout does not differ from its base, {base[:7]}; check the change out")
        (work / "change.diff").write_bytes(diff)
        settings = _with_defaults(settings, work / "change.diff")
        index = settings.ci.keep / "index.gz"
        if settings.ci.start:
            baseline, candidate = _versions(settings, stack.enter_context(repository.checkout(base, work / "baseline")))
            if settings.ci.index and not (settings.replay.index or _is_recent(index)):
                _build_index(index, baseline, settings, index_arguments, warn)
            for version in (baseline, candidate):
                stack.enter_context(serving(version, settings.ci, settings.replay.wait or _WAIT))
            settings = replace(
                settings,
                baseline=replace(settings.baseline, url=baseline.address, reset=settings.baseline.reset or _FRESH),
                candidate=replace(settings.candidate, url=candidate.address, reset=settings.candidate.reset or _FRESH),
            )
        if settings.ci.index and not settings.replay.index and index.exists():
            settings = replace(settings, replay=replace(settings.replay, index=index))
        targets = ["candidate", "baseline"] if settings.baseline.url else ["candidate"]
        yield replace(settings, invocation=settings.invocation.portable(targets))


def _with_defaults(settings: Settings, diff: Path) -> Settings:
    keep = settings.ci.keep
    keep.mkdir(mode=0o700, parents=True, exist_ok=True)
    replay = settings.replay
    replay = replace(
        replay,
        diff=replay.diff or diff,
        history=replay.history or keep / "history.json",
        cache=replay.cache or keep / "cache",
        wait=replay.wait or _WAIT,
    )
    return replace(settings, replay=replay)


def _versions(settings: Settings, baseline_folder: Path) -> tuple[Version, Version]:
    first, second = free_addresses(2)
    return (
        Version("baseline", baseline_folder, settings.baseline.url or first, settings.baseline.outbound),
        Version("candidate", Path.cwd(), settings.candidate.url or second, settings.candidate.outbound),
    )


def _is_recent(index: Path) -> bool:
    return index.exists() and time.time() - index.stat().st_mtime < _INDEX_AGE


def _build_index(
    index: Path, baseline: Version, settings: Settings, arguments: Sequence[str], warn: Callable[[str], None]
) -> None:
    """Indexes in a process of its own, which takes over Ctrl-C and SIGTERM as every sender does."""
    wait = settings.replay.wait or _WAIT
    flags = [f"--baseline={baseline.address}", f"--budget={_INDEX_BUDGET}", f"--wait={wait:f}s", f"--out={index}"]
    with serving(baseline, settings.ci, wait, is_traced=True):
        command = [sys.executable, "-P", "-m", "mirror", "index", *flags, *arguments]
        if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False).returncode:
            warn("going on without a new index; if the application has no middleware, set ci.index = false")
