"""Builds the settings: flags override `MIRROR_*` variables, which override the file."""

import difflib
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_type_hints

from mirror.config import files
from mirror.config.settings import Settings
from mirror.errors import UsageError

_TABLES: dict[str, Any] = {name: cls for name, cls in get_type_hints(Settings).items() if name != "invocation"}
PARSERS = {f"{table}.{key.name}": key.metadata["parse"] for table, cls in _TABLES.items() for key in fields(cls)}
_VARIABLES = {"MIRROR_" + name.upper().replace(".", "_"): name for name in PARSERS}


@dataclass(frozen=True, slots=True)
class RawSetting:
    """One setting as the user wrote it, before it is parsed."""

    name: str  # `table.key`
    value: object
    origin: str  # where the user wrote it


def load(file: Path | None, environment: Mapping[str, str], flags: Iterable[RawSetting] = ()) -> Settings:
    """Returns the settings, or raises UsageError with the name of a bad one and where it was written."""
    from_file = _from_file(file) if file else ()
    from_variables = (
        RawSetting(name, environment[key], key) for key, name in _VARIABLES.items() if environment.get(key)
    )
    tables: dict[str, dict[str, object]] = {table: {} for table in _TABLES}
    for raw in (*from_file, *from_variables, *flags):
        table, _, key = raw.name.partition(".")
        try:
            tables[table][key] = PARSERS[raw.name](raw.value)
        except ValueError as error:
            raise UsageError(f"{raw.name} ({raw.origin}): {error}") from None
    return Settings(**{table: _TABLES[table](**keys) for table, keys in tables.items()})


def misspelt_variables(environment: Iterable[str], known: Iterable[str]) -> Iterator[str]:
    """Yields a warning for each variable that is nearly a setting's.

    Other `MIRROR_*` names pass, because Kubernetes sets its own for a service called mirror.
    """
    names = {*_VARIABLES, *known}
    for variable in environment:
        if variable.startswith("MIRROR_") and variable not in names:
            for near in difflib.get_close_matches(variable, names, n=1, cutoff=0.93):
                yield f"{variable} is not a setting; did you mean {near}?"


def _from_file(file: Path) -> Iterator[RawSetting]:
    try:
        document = tomllib.loads(files.read_text(file) + "\n")  # so that an error at the end names its line
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from None
    except ValueError as error:
        raise UsageError(f"--config: {error}") from None
    for table, keys in document.items():
        if not isinstance(keys, dict):
            name = f"{table}.url" if f"{table}.url" in PARSERS else _nearest(f".{table}")
            raise UsageError(f"{file}: {table} stands outside a table; did you mean {name}?")
        if table not in _TABLES:
            near = difflib.get_close_matches(table, _TABLES, n=1, cutoff=0)[0]
            raise UsageError(f"{file}: unknown table [{table}]; did you mean [{near}]?")
        for key, value in keys.items():
            if (name := f"{table}.{key}") not in PARSERS:
                raise UsageError(f"{file}: unknown setting {name}; did you mean {_nearest(name)}?")
            yield RawSetting(name, value, str(file))


def _nearest(name: str) -> str:
    """Returns the setting with the most similar key, and prefers one in the same table."""
    table, _, key = name.partition(".")

    def similarity(known: str) -> float:
        known_table, _, known_key = known.partition(".")
        return difflib.SequenceMatcher(None, key, known_key).ratio() + (0.25 if table == known_table else 0)

    return max(PARSERS, key=similarity)
