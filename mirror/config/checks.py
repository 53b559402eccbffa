"""Checks, before anything starts, that the settings fit together and that the files they name can be used."""

import os
import re
import socket
import ssl
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from pathlib import Path

from mirror.config.locations import check_s3_installed, is_s3
from mirror.config.serving import ProxySettings, UpstreamSettings, tls_files
from mirror.config.settings import Settings, TargetSettings
from mirror.config.supplied import SuppliedValue
from mirror.errors import UsageError
from mirror.wire.address import Address
from redact.model.routes import Route

_LOOPBACK = re.compile(r"localhost(?::|\Z)|127\.|\[::1\]|0\.0\.0\.0")
_MAX_FILE_NAME = 255  # bytes
_WRITES_WARNING = (
    "writes are sent, and even a login writes: each target must have data of its own, "
    "with mail, payments and webhooks off"
)
_WRITES_WITH_CALLS_WARNING = (
    "writes are sent: each target must have data of its own, and only the network can stop a call that does not use "
    "its outbound address"
)


def check_serving(settings: Settings) -> list[str]:
    """Checks the settings for `serve`. Raises UsageError, or returns warnings."""
    proxy = settings.proxy
    if proxy.out_of_path:
        _check_out_of_path(settings)
    else:
        _check_in_path(settings)
    if proxy.queue_limit < 3 * proxy.copy_limit:
        raise UsageError("proxy.queue_limit must hold one whole exchange; make it at least 3 times proxy.copy_limit")
    if settings.capture.store:
        if not settings.capture.enabled:
            raise UsageError("capture.store has nothing to ship while capture.enabled is false")
        check_s3_installed()
    _check_recording(settings)
    _check_tls("proxy", proxy)
    _check_tls("primary", settings.primary)
    return [*check_targets(settings), *_check_loops(settings), *_check_admin(settings)]


def check_targets(settings: Settings) -> list[str]:
    """Checks the candidate and the baseline, without running their commands. Raises UsageError, or returns warnings."""
    _check_outbound(settings)
    _check_descriptors(settings)
    for table, target in _targets(settings).items():
        if target.url:
            _check_tls(table, target)
            _check_readable(f"{table}.headers", target.headers)
            _check_readable(f"{table}.fields", target.fields)
    if not ((settings.candidate.url or settings.baseline.url) and settings.candidate.allow_writes):
        return []
    _check_servers_differ(settings)
    answers_calls = any(target.url and target.outbound for target in _targets(settings).values())
    return [_WRITES_WITH_CALLS_WARNING if answers_calls else _WRITES_WARNING]


def check_origin(settings: Settings, origin: str, warn: Callable[[str], None]) -> None:
    """Refuses to replay a write to `origin`, the address at which it was recorded.

    A loopback address gets only a warning, because the capture may come from another machine.
    """
    for table, target in _targets(settings).items():
        if target.url and settings.primary.url is None and target.url.authority == origin:
            if not _LOOPBACK.match(origin):
                raise UsageError(
                    f"{table}.url is the address of the capture's primary, and would get its writes again; "
                    "name a copy, or if this is one, set primary.url to where production is now"
                )
            warn(f"{table}.url is the address of the capture's primary, and gets its writes; it must be a copy")


def _check_in_path(settings: Settings) -> None:
    if settings.primary.url is None:
        raise UsageError("primary.url is not set; pass --primary URL")
    if settings.primary.url.is_same_socket(settings.proxy.listen):
        raise UsageError("primary.url is the proxy's own address; give proxy.listen another port")
    if settings.baseline.url and not settings.candidate.url:
        raise UsageError("baseline.url is of no use without a candidate; pass --candidate URL")


def _check_out_of_path(settings: Settings) -> None:
    if settings.primary.url:
        raise UsageError("proxy.out_of_path relays nothing; remove primary.url, and pass a copy of it as --baseline")
    if settings.baseline.url is None:
        raise UsageError("proxy.out_of_path needs a copy of the old version to compare with; pass --baseline URL")


def _check_recording(settings: Settings) -> None:
    if settings.primary.outbound and settings.proxy.out_of_path:
        raise UsageError("primary.outbound needs the proxy in the requests' path; remove it, or proxy.out_of_path")
    if settings.candidate.outbound and not settings.primary.outbound:
        raise UsageError("candidate.outbound has nothing to answer with; pass --primary-outbound HOST:PORT too")


def _check_descriptors(settings: Settings) -> None:
    for file in settings.grpc.proto:
        from mirror.protobuf.schemas import Schemas

        try:
            Schemas().add(file.content)
        except ValueError as error:
            raise UsageError(f"grpc.proto: {file.path}: {error}") from None


def _check_outbound(settings: Settings) -> None:
    listeners = {table: server.outbound for table, server in _servers(settings).items() if server.outbound}
    for table, address in listeners.items():
        if not settings.outbound.record:
            raise UsageError(f"{table}.outbound needs outbound.record; list the services, like 'api.example.com:443'")
        if not (address.is_local or settings.outbound.allow_remote):
            raise UsageError(
                f"{table}.outbound is not on loopback, so other machines could use it; "
                "if they should, set outbound.allow_remote = true"
            )
        if any(address.is_same_socket(service) for service in (*settings.outbound.record, *settings.outbound.safe)):
            raise UsageError(f"{table}.outbound is the address of a service in [outbound]; give it another port")
    for (first_table, first), (second_table, second) in combinations(listeners.items(), 2):
        if (first.port or first.path) and first.is_same_socket(second):
            raise UsageError(f"{second_table}.outbound is the same as {first_table}.outbound; give each its own port")
    for route in settings.outbound.token_routes:
        try:
            Route.parse(route)
        except ValueError as error:
            raise UsageError(f"outbound.token_routes: {error}") from None
    for safe in settings.outbound.safe:
        if any(safe.is_same_socket(service) for service in settings.outbound.record):
            raise UsageError(f"{safe.authority} is in both outbound.record and outbound.safe; keep it in one")
    has_both = settings.candidate.url and settings.baseline.url
    if has_both and bool(settings.candidate.outbound) != bool(settings.baseline.outbound):
        raise UsageError("the targets' calls are answered for both or for neither; set the other one's `outbound` too")


def _targets(settings: Settings) -> dict[str, TargetSettings]:
    return {"candidate": settings.candidate, "baseline": settings.baseline}


def _servers(settings: Settings) -> dict[str, UpstreamSettings]:
    return {"primary": settings.primary, **_targets(settings)}


def _check_readable(setting: str, supplied_values: Iterable[SuppliedValue]) -> None:
    for supplied in supplied_values:
        if supplied.source != "command":
            try:
                supplied.read()
            except ValueError as error:
                raise UsageError(f"{setting}: {error}") from None


def _check_servers_differ(settings: Settings) -> None:
    for (first_table, first), (second_table, second) in combinations(_servers(settings).items(), 2):
        if first.url is None or second.url is None:
            continue
        are_virtual_hosts = first.host != second.host and not first.url.is_same_socket(second.url)
        if not are_virtual_hosts and _reach_same_socket(first.url, second.url):
            raise UsageError(
                f"{second_table}.url leads to the {first_table}, which would get each write twice; name a copy"
            )


def _reach_same_socket(first: Address, second: Address) -> bool:
    """Compares two addresses after following symbolic links and resolving names."""
    if first.path or second.path:
        return bool(first.path and second.path) and os.path.realpath(first.path) == os.path.realpath(second.path)
    if first.is_same_socket(second):
        return True
    # Without a `host` setting, two names behind one address get the same recorded Host, and are one site.
    return first.port == second.port and bool(_resolve(first) & _resolve(second))


def _resolve(address: Address) -> set[object]:
    try:
        return {address_info[4][0] for address_info in socket.getaddrinfo(address.host, address.port)}
    except OSError:
        return set()


def check_folder(name: str, folder: Path) -> None:
    """Checks that records can be written to this folder, without making it. `name` is the setting that names it."""
    if is_s3(folder):
        raise UsageError(f"{name}: `serve` writes to a disk first; pass that folder, and the bucket as --store")
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    too_long = any(len(os.fsencode(part)) > _MAX_FILE_NAME for part in folder.parts)
    if too_long or not os.path.isdir(existing) or not os.access(existing, os.W_OK | os.X_OK):
        raise UsageError(f"{name}: cannot write records to {folder}; pass --dir with a folder that can be written")


def _check_loops(settings: Settings) -> Iterator[str]:
    """Checks for a target that is the proxy or the primary."""
    for table, target in _targets(settings).items():
        to_proxy = target.url and target.url.is_same_socket(settings.proxy.listen)
        if to_proxy and not target.marker:
            raise UsageError(f"{table}.url is the proxy's own address, and would loop; name the {table} itself")
        if to_proxy or (target.url and settings.primary.url and target.url.is_same_socket(settings.primary.url)):
            if settings.candidate.allow_writes:
                raise UsageError(f"{table}.url leads to the primary, which would get each write twice; name a copy")
            yield f"{table}.url leads to the primary, which will get each mirrored request again"


def _check_admin(settings: Settings) -> Iterator[str]:
    admin = settings.admin
    if admin.listen is None:
        return
    for table, server in _servers(settings).items():
        if server.url and server.url.is_same_socket(admin.listen):
            raise UsageError(f"{table}.url is the admin port; give admin.listen another port")
    if (admin.listen.port or admin.listen.path) and admin.listen.is_same_socket(settings.proxy.listen):
        raise UsageError("admin.listen is the proxy's own address; give it another port")
    if not (admin.read_token() or admin.listen.is_local):
        yield "the admin port is not on loopback and has no token, so its page and report are off; set admin.token_file"


def _check_tls(table: str, settings: ProxySettings | UpstreamSettings) -> None:
    files = tls_files(settings)
    for key, path in files.items():
        if not (os.path.isfile(path) and os.access(path, os.R_OK)):
            raise UsageError(f"{table}.{key}: cannot read {path}; name a PEM file")
    if settings.cert_key_file and not settings.cert_file:
        raise UsageError(f"{table}.cert_key_file needs {table}.cert_file")
    try:
        if settings.tls_context() is None and files:
            raise UsageError(f"{table}.{next(iter(files))} is set, but {table}.url is not https; change one of them")
    except ssl.SSLError:
        names = ", ".join(f"{table}.{key}" for key in files)
        raise UsageError(f"{names}: not usable; give PEM certificates, and the unencrypted key that matches") from None
