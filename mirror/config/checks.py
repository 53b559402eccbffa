"""What is checked before anything starts: settings against each other, and the files that they name."""

import os
import ssl
from collections.abc import Iterator
from pathlib import Path

from mirror.config.serving import ProxySettings, UpstreamSettings
from mirror.config.settings import Settings
from mirror.errors import UsageError

_WRITES = "writes are sent to the candidate: it must have its own data, with mail, payments and webhooks off"


def check_serving(settings: Settings) -> list[str]:
    """Raises UsageError, or returns warnings."""
    proxy, primary = settings.proxy, settings.primary.url
    if primary is None:
        raise UsageError("primary.url is not set; pass --primary URL")
    if primary.is_same_socket(proxy.listen):
        raise UsageError("primary.url is the proxy's own address; give proxy.listen another port")
    if proxy.queue_limit < 3 * proxy.copy_limit:
        raise UsageError("proxy.queue_limit must hold one whole exchange; make it at least 3 times proxy.copy_limit")
    if settings.baseline.url and not settings.candidate.url:
        raise UsageError("baseline.url is of no use without a candidate; pass --candidate URL")
    _check_tls("proxy", proxy)
    _check_tls("primary", settings.primary)
    check_folder("capture.dir", settings.capture.dir)
    return [*check_targets(settings), *_check_loops(settings)]


def check_targets(settings: Settings) -> list[str]:
    for table, target in (("candidate", settings.candidate), ("baseline", settings.baseline)):
        if target.url:
            _check_tls(table, target)
            try:
                for header in target.headers:
                    header.read()
            except ValueError as error:
                raise UsageError(f"{table}.headers: {error}") from None
    return [_WRITES] if settings.candidate.url and settings.candidate.allow_writes else []


def check_folder(name: str, folder: Path) -> None:
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    too_long = any(len(os.fsencode(part)) > 255 for part in folder.parts)
    if too_long or not os.path.isdir(existing) or not os.access(existing, os.W_OK | os.X_OK):
        raise UsageError(f"{name}: cannot write records to {folder}; pass --dir with a folder that can be written")


def _check_loops(settings: Settings) -> Iterator[str]:
    for table, target in (("candidate", settings.candidate), ("baseline", settings.baseline)):
        to_proxy = target.url and target.url.is_same_socket(settings.proxy.listen)
        if to_proxy and not target.marker:
            raise UsageError(f"{table}.url is the proxy's own address, and would loop; name the {table} itself")
        if to_proxy or (target.url and settings.primary.url and target.url.is_same_socket(settings.primary.url)):
            if settings.candidate.allow_writes:
                raise UsageError(f"{table}.url leads to the primary, which would get each write twice; name a copy")
            yield f"{table}.url leads to the primary, which will get each mirrored request again"


def _check_tls(table: str, settings: ProxySettings | UpstreamSettings) -> None:
    named = {key: path for key in ("ca_file", "cert_file", "cert_key_file") if (path := getattr(settings, key, None))}
    for key, path in named.items():
        if not (os.path.isfile(path) and os.access(path, os.R_OK)):
            raise UsageError(f"{table}.{key}: cannot read {path}; name a PEM file")
    if settings.cert_key_file and not settings.cert_file:
        raise UsageError(f"{table}.cert_key_file needs {table}.cert_file")
    try:
        if settings.tls_context() is None and named:
            raise UsageError(f"{table}.{next(iter(named))} is set, but {table}.url is not https; change one of them")
    except ssl.SSLError:
        names = ", ".join(f"{table}.{key}" for key in named)
        raise UsageError(f"{names}: not usable; give PEM certificates, and the unencrypted key that matches") from None
