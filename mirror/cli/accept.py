"""`mirror accept` adds findings to the file of accepted changes, or removes the entries that no longer match."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import msgspec

from mirror.capture.filter import Filter, parse_finding_id
from mirror.capture.hidden_names import hide_in_place
from mirror.capture.keyring import Keyring
from mirror.capture.manifest import SUFFIX
from mirror.capture.reader import Capture
from mirror.cli.output import warn
from mirror.cli.settings import settings_for
from mirror.config import accepted, files, learned
from mirror.config.accepted import Accepted
from mirror.config.locations import display_path
from mirror.config.settings import Settings
from mirror.errors import UsageError
from mirror.report.filtered_capture import FilteredCapture
from mirror.report.formats.phrases import describe_scope, list_first, printable, routes_to_show, title
from mirror.report.model import Finding, Scope
from mirror.report.routes import OTHER_ROUTES

_MAX_REPORT = 256  # mebibytes


class _Results(msgspec.Struct):
    """Holds what this command needs of a report."""

    findings: list[Finding]
    unused: list[str] = []


def run(arguments: argparse.Namespace) -> int:
    if bool(arguments.ids) == arguments.prune:
        raise UsageError("give the ids of the findings to accept, or else --prune; see `mirror accept --help`")
    settings = settings_for(arguments, warn)
    path = settings.compare.accepted
    entries = accepted.read(path, may_be_missing=True)
    results = _read_results(arguments.sources, settings, entries)
    lines = _prune(path, entries, results) if arguments.prune else _accept(path, entries, results, arguments)
    print("\n".join(map(printable, lines)))
    return 0


def _accept(path: Path, entries: list[Accepted], results: list[_Results], arguments: argparse.Namespace) -> list[str]:
    findings = [part for result in results for finding in result.findings for part in (finding, *finding.parts)]
    wanted = dict.fromkeys(map(parse_finding_id, arguments.ids))
    found_ids = {finding.id for finding in findings}
    if unknown := [finding_id for finding_id in wanted if finding_id not in found_ids]:
        where = ", ".join(map(display_path, arguments.sources))
        raise UsageError(
            f"no finding {', '.join(unknown)} in {where}; copy its id from a report with the same settings"
        )
    added: list[Accepted] = []
    lines = []
    for finding in (finding for finding_id in wanted for finding in findings if finding.id == finding_id):
        if OTHER_ROUTES in finding.routes:
            warn(f"{finding.id} is also on routes that are not listed; add them to {path} by hand")
        scope = Scope() if arguments.any_value else finding.scope
        routes = finding.routes if arguments.any_value else routes_to_show(finding)
        done = "accepted already"
        if entry := _new_entry(finding, scope, routes, arguments.reason, [*entries, *added]):
            added.append(entry)
            done = f"accepted on {list_first(entry.routes, 5)}; {describe_scope(finding.kind, scope)}"
        lines.append(f"{title(finding)} [{finding.id}]: {done}")
    if added:
        accepted.append(path, added)
        lines.append(f"Wrote {path}. Commit it with the change.")
    return lines


def _new_entry(
    finding: Finding, scope: Scope, routes: list[str], reason: str, entries: Sequence[Accepted]
) -> Accepted | None:
    """Returns the entry for those of the routes on which none of `entries` accepts as much, if there are any."""
    entry = Accepted(
        finding.id,
        (),
        reason,
        finding.kind,
        hide_in_place(finding.place),
        finding.transition,
        at=tuple(scope.at),
        old=tuple(scope.old),
        new=tuple(scope.new),
    )
    known = {route for other in entries if other.is_as_wide_as(entry) for route in other.routes}
    missing = [] if "*" in known else sorted(set(routes) - known - {OTHER_ROUTES})
    return msgspec.structs.replace(entry, routes=tuple(missing)) if missing else None


def _prune(path: Path, entries: list[Accepted], results: list[_Results]) -> list[str]:
    """Removes the entries that every one of the reports points out."""
    labels = set.intersection(*(set(result.unused) for result in results))
    stale = [entry for entry in entries if entry.label in labels]
    if not stale:
        return [f"Nothing to remove from {path}: each entry matches, or has a route that was not compared."]
    accepted.remove(path, stale)
    return [*(f"Removed: {entry.label}" for entry in stale), f"Wrote {path}."]


def _read_results(sources: list[Path], settings: Settings, entries: list[Accepted]) -> list[_Results]:
    """Returns the results of each saved report, and those of all the captures together."""
    reports = [path for path in sources if path.suffix.lower() == ".json" and not path.name.endswith(SUFFIX)]
    results = list(map(_read_saved_report, reports))
    if captures := [path for path in sources if path not in reports]:
        noise = learned.read(settings.compare.learned, settings.compare.decisions)
        capture = Capture(captures, warn, keyring=Keyring(settings.capture.identity))
        report = FilteredCapture(capture, Filter(), settings, noise).report(entries)
        results.append(_Results(report.findings, report.unused))
    return results


def _read_saved_report(path: Path) -> _Results:
    try:
        return msgspec.json.decode(files.read_text(path, _MAX_REPORT), type=_Results)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not what `--format json` prints: {error}") from None
    except ValueError as error:
        raise UsageError(f"--from: {error}") from None
