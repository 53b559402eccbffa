"""Words for why a replay stopped, and for what it covered."""

from collections.abc import Callable, Iterator

from mirror.capture.manifest import Coverage, Lines
from mirror.report.formats.phrases import counted, cut, some
from mirror.report.model import Replay

_MAX_FILES = 10
_MAX_RANGES = 12


def stop(replay: Replay) -> str:
    coverage = replay.coverage
    if coverage is None:
        return f"The replay stopped: {replay.stopped}."
    is_stable = replay.stopped == "stable"
    why = f", as {counted(coverage.quiet, 'random draw')} showed nothing new" * is_stable
    return f"The replay stopped: {replay.stopped}{why}. It compared {shares(coverage)}."


def shares(coverage: Coverage) -> str:
    parts = [
        (coverage.requests, "request" if coverage.order == "recorded" else "distinct request"),
        (coverage.routes, "route"),
    ]
    texts = [f"{share.covered} of {counted(share.total, noun)}" for share, noun in parts]
    if (lines := coverage.lines) and lines.total:
        texts.append(f"{lines.covered} of {counted(lines.total, 'changed line')}")
    return ", ".join(texts[:-1]) + f" and {texts[-1]}, in {coverage.order} order"


def remarks(coverage: Coverage, show: Callable[[str], str] = cut) -> Iterator[str]:
    """`show` is for the names of files."""
    if lines := coverage.lines:
        if lines.unreached:
            yield f"Changed lines that no replayable request reaches: {_files(lines.unreached, show)}"
        if lines.unsent:
            yield f"Changed lines whose requests were not compared: {_files(lines.unsent, show)}"
        if lines.unsure:
            yield f"Changed lines under a new condition, which may not have been met: {_files(lines.unsure, show)}"
        if lines.untraced:
            yield f"Changes for which no index or map names the requests: {some(lines.untraced, _MAX_FILES, show)}"
        if lines.stale:
            names = some(lines.stale, 3, show)
            yield f"The index is stale, so lines may be misplaced: it has another version of {names}."
        if lines.guessed:
            yield f"The index lacks {counted(lines.guessed, 'request')}, so what they reach is a guess."
    yield from coverage.notes


def _files(files: list[Lines], show: Callable[[str], str]) -> str:
    texts = []
    for each in files[:_MAX_FILES]:
        ranges = [str(first) if first == last else f"{first}-{last}" for first, last in each.lines]
        texts.append(f"{show(each.file)} {some(ranges, _MAX_RANGES)}")
    return "; ".join(texts + [f"and {counted(len(files) - _MAX_FILES, 'more file')}"] * (len(files) > _MAX_FILES))


def sentences(replay: Replay | None, show: Callable[[str], str] = cut) -> list[str]:
    return [stop(replay), *(remarks(replay.coverage, show) if replay.coverage else ())] if replay else []
