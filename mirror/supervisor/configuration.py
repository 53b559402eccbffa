"""Reads and checks all that `serve` takes from files, at its start and at each reload. It blocks on the disk."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from mirror.config import accepted, learned
from mirror.config.checks import check_folder, check_serving
from mirror.config.keys import find_secret, key_warnings
from mirror.config.serving import ServingSettings, tls_files
from mirror.config.settings import Settings
from mirror.decide.learned import advice_on_keys
from mirror.errors import UsageError
from mirror.wire.address import Address
from redact import Key

_NEEDS_RESTART = (
    *("proxy.listen", "proxy.out_of_path", "proxy.processes", "admin.listen"),
    *("capture.enabled", "capture.dir", "capture.store"),
    *("primary.outbound", "candidate.outbound", "baseline.outbound", "outbound.allow_remote"),
    *("outbound.linger", "outbound.late_wait"),
)

# For each file, values that change when it does. They are None if it is missing, and empty if it is no regular file.
_FileVersions = dict[Path, tuple[int, ...] | None]


@dataclass(frozen=True, slots=True, repr=False)
class Configuration:
    """The settings, together with the contents of the files that they name."""

    settings: Settings
    serving: ServingSettings
    secret: bytes  # the key for pseudonyms
    token: str  # for the admin port
    accepted: list[accepted.Accepted]
    noise: list[learned.Entry]
    warnings: list[str]


class ConfigurationSource:
    """Reads the configuration, and notices when one of its files changes."""

    def __init__(
        self, load: Callable[[Callable[[str], None]], Settings], file: Path | None, inherited: Mapping[str, Address]
    ) -> None:
        """`load` reads the settings, and is given a function for warnings.

        `inherited` has the addresses of the sockets that were passed in, by the name of their table in the config.
        """
        self._load = load
        self._file = file
        self._config_files = [file] if file else []
        self._inherited = inherited
        self._versions_read: _FileVersions = {}
        self._versions_seen: _FileVersions = {}

    def read(self, running: Configuration | None = None) -> Configuration:
        """Returns the configuration, or raises UsageError. At a reload, `running` is the one that is in effect."""
        # The versions are noted before the files are read, so that a change during the reading is not missed.
        self._versions_read = _file_versions([*self._versions_read, *self._config_files])
        if running and self._file and os.path.exists(self._file) and not os.path.isfile(self._file):
            raise UsageError(f"{self._file} is not a regular file, so it cannot be read again")
        warnings: list[str] = []
        settings = self._load_settings(warnings.append)
        if running:
            settings = _keep_restart_settings(running.settings, settings, warnings.append)
        elif settings.capture.enabled:  # only at the start, as a full or broken disk must not block a reload
            check_folder("capture.dir", settings.capture.dir)
        key_file = settings.redact.key_file
        warnings += [*check_serving(settings), *key_warnings(key_file, settings.capture.dir)]
        serving = _read_certificates(settings)
        if settings.primary.outbound:
            serving = _add_outbound(serving, settings, running, warnings.append)
        if running and not key_file and not running.settings.redact.key_file:
            secret = running.secret  # the default key is read only once
        else:
            secret = find_secret(key_file, settings.capture.dir)
        if settings.admin.listen is None:
            return Configuration(settings, serving, secret, "", [], [], warnings)
        entries = accepted.read(settings.compare.accepted)
        noise = learned.read(settings.compare.learned, settings.compare.decisions)
        if advice := advice_on_keys(noise, [Key(secret).id]):
            warnings.append(advice)
        return Configuration(settings, serving, secret, settings.admin.read_token(), entries, noise, warnings)

    def has_changed(self) -> bool:
        """Tells whether a file has changed since the last `read`, and has then stayed the same since the last call.

        It waits for that because an editor may be half-way through writing the file.
        """
        previous = self._versions_seen
        self._versions_seen = _file_versions(list(self._versions_read))
        return self._versions_seen != self._versions_read and self._versions_seen == previous

    def _load_settings(self, warn: Callable[[str], None]) -> Settings:
        """Loads the settings, and from then on watches the files that they name."""
        settings = self._load(warn)
        for table, address in self._inherited.items():
            name = "primary.outbound" if table == "primary" else f"{table}.listen"
            settings = _replace_setting(settings, name, address)
        versions = _file_versions([*self._config_files, *_referenced_files(settings)])
        self._versions_read = {path: self._versions_read.get(path, version) for path, version in versions.items()}
        return settings


def _read_certificates(settings: Settings) -> ServingSettings:
    """Returns the serving processes' settings with the certificates' bytes, and checks that those bytes load."""
    try:
        serving = ServingSettings.with_certificates(settings.proxy, settings.primary)
        with serving.open_tables() as tables:
            for table in tables:
                table.tls_context()
    except (ValueError, OSError):
        raise UsageError("a certificate changed while it was being read; try again") from None
    return serving


def _add_outbound(
    serving: ServingSettings, settings: Settings, running: Configuration | None, warn: Callable[[str], None]
) -> ServingSettings:
    """Adds what a serving process needs to relay production's calls. The CA's own key is no part of that."""
    from mirror.outbound.authority import issue_leaves, read_extra_roots, reissue_leaves  # X.509 is slow to import

    leaves = reissue_leaves(settings, running.serving.leaves, warn) if running else issue_leaves(settings, warn)
    return replace(serving, outbound=settings.outbound, leaves=leaves, extra_roots=read_extra_roots(settings.outbound))


def _referenced_files(settings: Settings) -> Iterator[Path]:
    for table in (settings.proxy, settings.primary, settings.candidate, settings.baseline):
        yield from tls_files(table).values()
    yield from filter(None, (settings.redact.key_file, settings.admin.token_file, settings.outbound.ca_file))
    yield from (file.path for file in settings.grpc.proto)
    if settings.admin.listen:
        yield settings.compare.accepted
        yield settings.compare.learned


def _file_versions(paths: list[Path]) -> _FileVersions:
    return {path: _file_version(path) for path in paths}


def _file_version(path: Path) -> tuple[int, ...] | None:
    """Follows symbolic links, because Kubernetes updates a mounted file by pointing a link elsewhere."""
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) if path.is_file() else ()


def _keep_restart_settings(running: Settings, wanted: Settings, warn: Callable[[str], None]) -> Settings:
    """Returns the wanted settings, but with the running value of each that only a restart can change."""
    if bool(running.proxy.cert_file) != bool(wanted.proxy.cert_file):
        raise UsageError("proxy.cert_file: turning TLS on or off takes a restart")
    for name in _NEEDS_RESTART:
        table, _, key = name.partition(".")
        value = getattr(getattr(running, table), key)
        if value != getattr(getattr(wanted, table), key):
            warn(f"{name} stays as it is until a restart")
            wanted = _replace_setting(wanted, name, value)
    return wanted


def _replace_setting(settings: Settings, name: str, value: object) -> Settings:
    table, _, key = name.partition(".")
    return replace(settings, **{table: replace(getattr(settings, table), **{key: value})})
