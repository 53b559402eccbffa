"""Loads the settings for the command that is running, with its flags and their variables."""

import argparse
import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mirror.cli.flags import FLAGS
from mirror.config.invocation import Invocation
from mirror.config.load import RawSetting, load, misspelt_variables
from mirror.config.settings import Settings
from mirror.wire.address import Address

SUMMARY_KEY = "MIRROR_SUMMARY_KEY"
_CONFIG = "MIRROR_CONFIG"


def config_file(arguments: argparse.Namespace) -> Path | None:
    return arguments.config or (Path(os.environ[_CONFIG]) if os.environ.get(_CONFIG) else None)


def settings_for(arguments: argparse.Namespace, warn: Callable[[str], None]) -> Settings:
    flags = FLAGS[arguments.command]
    overrides = [
        RawSetting(flag.setting, os.environ[flag.variable], flag.variable)
        for flag in flags
        if os.environ.get(flag.variable)
    ]
    for flag in flags:
        value = getattr(arguments, flag.name)
        if value is not None:
            overrides.append(RawSetting(flag.setting, value, f"--{flag.name}"))
    settings = load(config_file(arguments), os.environ, overrides)
    flag_variables = [flag.variable for command_flags in FLAGS.values() for flag in command_flags]
    for advice in misspelt_variables(os.environ, [_CONFIG, SUMMARY_KEY, *flag_variables]):
        warn(advice)
    hosts = getattr(arguments, "host", None) or []
    return replace(settings, invocation=_invocation(settings, config_file(arguments), overrides, hosts))


def _invocation(settings: Settings, config: Path | None, overrides: list[RawSetting], hosts: list[str]) -> Invocation:
    candidate, baseline = settings.candidate, settings.baseline
    targets: dict[str, Sequence[object]] = {
        "candidate": [candidate.url],
        "baseline": [baseline.url],
        "allow-writes": [route.text for route in candidate.allow_writes],
        "candidate-outbound": [_as_listener(candidate.outbound)],
        "baseline-outbound": [_as_listener(baseline.outbound)],
    }
    openapi = [os.path.expanduser(str(raw.value)) for raw in overrides if raw.name == "compare.openapi"]
    files: dict[str, Sequence[object]] = {
        "config": [config],
        "openapi": openapi[-1:],
        "learned": [settings.compare.learned] if os.path.exists(settings.compare.learned) else [],
        "identity": settings.capture.identity,
        "key-file": [settings.redact.key_file],
        "proto": [file.path for file in settings.grpc.proto],
    }
    folder = ""
    with contextlib.suppress(FileNotFoundError):  # A deployment may delete the folder in which `serve` was started.
        folder = os.getcwd()
    return Invocation(
        folder,
        _given(targets, str),
        _given(files, lambda path: os.path.normpath(os.path.join(folder, str(path)))),
        hosts=hosts,
    )


def _given(flags: Mapping[str, Sequence[object]], as_text: Callable[[object], str]) -> dict[str, list[str]]:
    return {name: list(map(as_text, values)) for name, values in flags.items() if any(values)}


def _as_listener(address: Address | None) -> str:
    if address is None or address.path:
        return str(address or "")
    return f"[{address.host}]:{address.port}" if ":" in address.host else f"{address.host}:{address.port}"
