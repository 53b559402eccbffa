"""Reads and checks all that `serve` takes from files, at its start and at each reload. It blocks on the disk."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from mirror.config import accepted
from mirror.config.checks import check_folder, check_serving
from mirror.config.keys import find_secret, key_warnings
from mirror.config.serving import ServingSettings, tls_files
from mirror.config.settings import Settings
from mirror.errors import UsageError
from mirror.wire.address import Address

_FIXED = ("proxy.listen", "proxy.processes", "admin.listen", "capture.enabled", "capture.dir", "capture.store")

Stamps = dict[Path, tuple[int, ...] | None]


@dataclass(frozen=True, slots=True, repr=False)
class Configuration:
    settings: Settings
    serving: ServingSettings
    secret: bytes
    token: str
    accepted: list[accepted.Accepted]
    warnings: list[str]


class Source:
    def __init__(
        self, load: Callable[[Callable[[str], None]], Settings], file: Path | None, inherited: Mapping[str, Address]
    ) -> None:
        """`inherited` has the addresses of sockets that were passed in, by table."""
        self._load, self._file, self._inherited = load, file, inherited
        self._as_read: Stamps = {}
        self._as_seen: Stamps = {}

    def read(self, running: Configuration | None = None) -> Configuration:
        """Raises UsageError."""
        self._as_read = _stamps([*self._as_read, *filter(None, [self._file])])
        if running and self._file and os.path.exists(self._file) and not os.path.isfile(self._file):
            raise UsageError(f"{self._file} is not a regular file, so it cannot be read again")
        warnings: list[str] = []
        settings = self._load(warnings.append)
        for table, address in self._inherited.items():
            settings = _with(settings, f"{table}.listen", address)
        named = [*filter(None, [self._file]), *_files(settings)]
        self._as_read = {path: self._as_read.get(path, stamp) for path, stamp in _stamps(named).items()}
        if running:
            settings = _as_fixed(running.settings, settings, warnings.append)
        elif settings.capture.enabled:  # later, a full or broken disk must not stand in the way of a reload
            check_folder("capture.dir", settings.capture.dir)
        key_file, folder = settings.redact.key_file, settings.capture.dir
        warnings += [*check_serving(settings), *key_warnings(key_file, folder)]
        try:
            serving = ServingSettings.pin(settings.proxy, settings.primary)
            with serving.unpacked() as tables:
                for each in tables:
                    each.tls_context()
        except (ValueError, OSError):
            raise UsageError("a certificate changed while it was being read; try again") from None
        is_default = running and not key_file and not running.settings.redact.key_file
        secret = running.secret if running and is_default else find_secret(key_file, folder)
        if settings.admin.listen is None:
            return Configuration(settings, serving, secret, "", [], warnings)
        entries = accepted.read(settings.compare.accepted)
        return Configuration(settings, serving, secret, settings.admin.read_token(), entries, warnings)

    def has_changed(self) -> bool:
        """Since the last reading, and not since the last call: an editor may be half-way through a file."""
        before, self._as_seen = self._as_seen, _stamps(list(self._as_read))
        return self._as_read != self._as_seen == before


def _files(settings: Settings) -> Iterator[Path]:
    for table in (settings.proxy, settings.primary, settings.candidate, settings.baseline):
        yield from tls_files(table).values()
    yield from filter(None, (settings.redact.key_file, settings.admin.token_file))
    if settings.admin.listen:
        yield settings.compare.accepted


def _stamps(paths: list[Path]) -> Stamps:
    """Through links, since Kubernetes updates a mounted file by turning one."""

    def stamp(path: Path) -> tuple[int, ...] | None:
        try:
            status = path.stat()
        except OSError:
            return None
        return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) if path.is_file() else ()

    return {path: stamp(path) for path in paths}


def _as_fixed(running: Settings, wanted: Settings, warn: Callable[[str], None]) -> Settings:
    if bool(running.proxy.cert_file) != bool(wanted.proxy.cert_file):
        raise UsageError("proxy.cert_file: turning TLS on or off takes a restart")
    for name in _FIXED:
        table, _, key = name.partition(".")
        if (value := getattr(getattr(running, table), key)) != getattr(getattr(wanted, table), key):
            warn(f"{name} stays as it is until a restart")
            wanted = _with(wanted, name, value)
    return wanted


def _with(settings: Settings, name: str, value: object) -> Settings:
    table, _, key = name.partition(".")
    return replace(settings, **{table: replace(getattr(settings, table), **{key: value})})
