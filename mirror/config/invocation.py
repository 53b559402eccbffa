"""Defines what a later command needs to know of how a run was started. It holds addresses and paths, and no secret."""

from msgspec import Struct


class Invocation(Struct, omit_defaults=True, frozen=True):
    """Each of the two tables gives the values of some flags, by the flag's name without its dashes."""

    folder: str = ""  # the working directory, from which a config file's relative paths start
    targets: dict[str, list[str]] = {}  # where the requests went, and which writes were allowed
    files: dict[str, list[str]] = {}  # absolute paths
