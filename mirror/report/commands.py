"""Writes the commands that a report offers for each finding. Their paths are absolute, so they work from any folder."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mirror.capture.manifest import Manifest
from mirror.config.invocation import Invocation
from mirror.config.locations import display_path, is_s3
from mirror.config.settings import Settings
from mirror.report.model import Finding, Report

_TARGET_FLAGS = ("candidate", "baseline", "allow-writes", "candidate-outbound", "baseline-outbound")
_ACCEPT_FILES = ("config", "openapi", "learned", "identity")
_REPRO_FILES = (*_ACCEPT_FILES, "key-file", "proto")


def add_commands(
    report: Report,
    settings: Settings,
    sources: Sequence[Path],
    manifests: Iterable[Manifest] = (),
    has_findings: bool = True,
) -> None:
    """Sets `repro` and `accept` on each finding and its parts.

    `sources` hold the report's records, and `manifests` say how their runs were started. Without `has_findings`, the
    sources hold only the requests, as after a replay that wrote no records.
    """
    invocation = _combine(settings.invocation, manifests)
    from_sources = _flags({"from": [_path(source, settings.invocation) for source in sources]}, ["from"])
    repro_flags = [*from_sources, *_target_flags(invocation), *_file_flags(invocation, _REPRO_FILES)]
    if not has_findings:  # The sources may be other tools' files, which must be read in the same way again.
        repro_flags += _import_flags(settings)
    accepted_file = shlex.quote(_path(settings.compare.accepted, settings.invocation))
    accept_flags = [*from_sources, "--accepted", accepted_file, *_file_flags(invocation, _ACCEPT_FILES)]
    for finding in with_parts(report.findings):
        record_flags = [] if has_findings else ["--record", shlex.quote(finding.examples[0].id)]
        finding.repro = " ".join(["mirror repro", finding.id, *record_flags, *repro_flags])
        if has_findings:
            finding.accept = " ".join(["mirror accept", finding.id, *accept_flags, "--reason TEXT"])


def saved_test_command(finding_id: str, folder: Path, settings: Settings) -> str:
    """Returns the command that runs a saved regression test, in any clone of the repository."""
    invocation = settings.invocation.portable(["candidate", "baseline"] if settings.baseline.url else ["candidate"])
    flags = [*_target_flags(invocation), *_file_flags(invocation, _REPRO_FILES)]
    return " ".join(["mirror repro", finding_id, "--from", shlex.quote(_path(folder, invocation)), *flags])


def general_repro(finding: Finding) -> str:
    """Returns the command in a form that is the same in every run."""
    return f'mirror repro {finding.id} --from "${{CAPTURE:?}}" --candidate "${{CANDIDATE:?}}"'


def with_parts(findings: list[Finding]) -> list[Finding]:
    return [part for finding in findings for part in (finding, *finding.parts)]


def _combine(current: Invocation, manifests: Iterable[Manifest]) -> Invocation:
    """Completes this command's flags with those of the latest run, but not with files that only its machine has."""
    runs = [manifest for manifest in manifests if manifest.invocation.targets]
    if not runs:
        return current
    earlier = max(runs, key=lambda manifest: (manifest.started, manifest.run)).invocation
    files = {name: paths for name, paths in earlier.files.items() if all(map(os.path.isfile, paths))}
    folder = current.folder if "config" in current.files else earlier.folder
    return Invocation(folder, earlier.targets, files | current.files)


def _target_flags(invocation: Invocation) -> list[str]:
    """A target whose address is not known is left to a variable of the reader's shell."""
    targets = {"candidate": [], **invocation.targets}
    unknown = [f'--{name} "${{{name.upper()}:?}}"' for name in _TARGET_FLAGS if targets.get(name) == []]
    return [*unknown, *_flags(targets, _TARGET_FLAGS)]


def _import_flags(settings: Settings) -> list[str]:
    log = settings.access_log
    values = {
        "host": settings.invocation.hosts,
        "log-format": [log.format] if log.format else [],
        "log-key": [f"{part}={key}" for part, key in log.keys],
    }
    return _flags(values, list(values))


def _file_flags(invocation: Invocation, names: Sequence[str]) -> list[str]:
    words = _flags(invocation.files, names)
    if "config" in invocation.files and os.path.isdir(invocation.folder):
        words += ["--chdir", shlex.quote(invocation.folder)]
    return words


def _flags(values_by_name: Mapping[str, list[str]], names: Sequence[str]) -> list[str]:
    return [f"--{name} {shlex.quote(value)}" for name in names for value in values_by_name.get(name, ())]


def _path(path: Path, invocation: Invocation) -> str:
    if is_s3(path):
        return display_path(path)
    return os.path.relpath(path) if invocation.is_portable else os.path.abspath(path)
