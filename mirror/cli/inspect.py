"""`mirror inspect`."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterator

import msgspec

from mirror.capture.record import parse_time
from mirror.cli.filters import reading_for
from mirror.cli.output import warn
from mirror.cli.settings import settings_for
from mirror.errors import UsageError
from mirror.report.contents import Contents, contents_of, listed
from mirror.report.formats.phrases import counted, cut, printable, some
from mirror.report.reading import Reading

_MAX_ROUTES, _MAX_ITEMS = 40, 12


def run(arguments: argparse.Namespace) -> int:
    settings = settings_for(arguments, warn)
    reading = reading_for(arguments, settings)
    if arguments.id:
        _show(reading, "r_" + arguments.id.strip().removeprefix("r_"), arguments.id)
        return 0
    contents, unrecorded = contents_of(reading.records(), settings.compare), Counter[str]()
    for (_, reason), count in reading.unrecorded().items():
        unrecorded[reason] += count
    contents.unrecorded, contents.unreadable = listed(unrecorded), reading.capture.unreadable
    if arguments.format == "json":
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(contents)) + b"\n")
    else:
        sys.stdout.write("".join(printable(line) + "\n" for line in _lines(contents)))
    return 0


def _show(reading: Reading, *names: str) -> None:
    """Once for each run that has it."""
    is_found = False
    for record, line in reading.records():
        if record.id in names:
            is_found, text = True, msgspec.json.format(line.strip()).decode(errors="replace")
            print("".join(each if each.isprintable() or each == "\n" else _escaped(each) for each in text))
    if not is_found:
        raise UsageError("--id: no record has that id; copy one from a report's example")


def _escaped(char: str) -> str:
    units = char.encode("utf-16-be").hex()
    return "".join(f"\\u{units[at : at + 4]}" for at in range(0, len(units), 4))


def _lines(contents: Contents) -> Iterator[str]:
    yield f"{counted(contents.records, 'record')}, {contents.bytes / 1e6:,.2f} MB"
    if contents.first and contents.last:
        yield f"From {contents.first[:19]}Z to {contents.last[:19]}Z; the newest is {_age(contents.last)} old"
    rows = {
        "hosts": contents.hosts,
        "statuses": contents.statuses,
        "outcomes": contents.outcomes,
        "redacted": contents.redacted,
        "bodies omitted": contents.omitted,
        "no whole reply": contents.errors,
        "no record": contents.unrecorded | ({"bad lines": contents.unreadable} if contents.unreadable else {}),
        "runs": contents.runs,
        "keys": contents.keys,
    }
    yield from [""] * any(rows.values())
    for name, tally in rows.items():
        if tally:
            yield f"  {name:<15} {some([f'{each} ({count})' for each, count in tally.items()], _MAX_ITEMS)}"
    yield from ["", counted(len(contents.routes), "route")] * bool(contents.routes)
    for route, count in list(contents.routes.items())[:_MAX_ROUTES]:
        yield f"  {count:>8}  {cut(route, 200)}"
    if len(contents.routes) > _MAX_ROUTES:
        yield "  --format json lists the others."


def _age(moment: str) -> str:
    seconds = max(0, time.time() - parse_time(moment))
    size, unit = next(
        (each for each in ((86400, "day"), (3600, "hour"), (60, "minute")) if seconds >= 2 * each[0]), (1, "second")
    )
    return counted(int(seconds / size), unit)
