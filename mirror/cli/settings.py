"""The settings for one call."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

from mirror.cli.arguments import FLAGS
from mirror.config.load import Given, load, misspelt_variables
from mirror.config.settings import Settings

SUMMARY_KEY = "MIRROR_SUMMARY_KEY"
_CONFIG = "MIRROR_CONFIG"


def config_file(arguments: argparse.Namespace) -> Path | None:
    return arguments.config or (Path(os.environ[_CONFIG]) if os.environ.get(_CONFIG) else None)


def settings_for(arguments: argparse.Namespace, warn: Callable[[str], None]) -> Settings:
    flags = FLAGS[arguments.command]
    given = [
        Given(flag.setting, os.environ[flag.variable], flag.variable) for flag in flags if os.environ.get(flag.variable)
    ]
    given += [
        Given(flag.setting, value, f"--{flag.name}")
        for flag in flags
        if (value := getattr(arguments, flag.name)) is not None
    ]
    settings = load(config_file(arguments), os.environ, given)
    for advice in misspelt_variables(
        os.environ, [_CONFIG, SUMMARY_KEY, *(flag.variable for each in FLAGS.values() for flag in each)]
    ):
        warn(advice)
    return settings
