"""Parses and reads the values that a target's `headers` and `fields` settings put in its requests."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from mirror.config import commands, files, values
from mirror.config.conditions import Condition, parse_condition
from mirror.wire.fields import from_pairs
from redact.model.places import Place

_RESERVED_HEADERS = {
    "host": "use the `host` setting",
    **dict.fromkeys(("content-length", "transfer-encoding", "connection"), "it frames the request"),
}
_SOURCES = ("file", "env", "command")
_DEFAULT_REFRESH = {"file": "5s", "command": "5m"}
_COMMAND_TIMEOUT = 30.0  # seconds


@dataclass(frozen=True, slots=True)
class SuppliedValue:
    """One such value. It is written in the settings, or comes from a file, a variable or a command."""

    name: str  # a header's name, or a place as the user wrote it
    source: str  # `text`, or one of `_SOURCES`
    reference: str = field(repr=False)  # the text itself, or the path, variable or command
    prefix: str = ""
    refresh_interval: float | None = None  # seconds after which it is read again
    place: Place | None = None  # None for a header
    is_always_sent: bool | None = None  # whether anonymous requests get the header too; None if the traffic decides
    when: Condition | None = None  # which requests get it, in place of the later values with its name

    def is_chosen(self, withheld: Collection[str]) -> bool:
        """Tells whether a request gets it. `withheld` has the names and the `when` keys of those that it does not."""
        if self.when and self.when.key in withheld:
            return False
        return bool(self.place or self.is_always_sent) or self.name.lower() not in withheld

    def read(self) -> str:
        """Returns the current value, for a header as bytes read as Latin-1. Raises ValueError, without quoting it."""
        try:
            content = self._read_source().strip()
            if not content and self.source != "text":
                raise ValueError(f"{self.reference} is empty")
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None
        value = self.prefix + content
        if self.place is None:
            value = os.fsencode(value).decode("latin-1")
        try:
            from_pairs([("name", os.fsencode(value).decode("latin-1"))])
        except ValueError:
            raise ValueError(f"{self.name}: the value must be one line") from None
        return value

    def _read_source(self) -> str:
        if self.source == "file":
            return files.read_text(values.path(self.reference))
        if self.source == "command":
            return commands.output_of(self.reference, _COMMAND_TIMEOUT)
        if self.source == "text":
            return self.reference
        if self.reference not in os.environ:
            raise ValueError(f"the variable {self.reference} is not set")
        return os.environ[self.reference]


def parse_headers(table: object) -> tuple[SuppliedValue, ...]:
    if not isinstance(table, dict):
        raise ValueError('it must be a table, like { Authorization = { env = "TOKEN" } }')
    for name in table:
        if values.header_name(name).lower() in _RESERVED_HEADERS:
            raise ValueError(f"{name} cannot be set: {_RESERVED_HEADERS[name.lower()]}")
    return tuple(parsed for name, value in table.items() for parsed in _parse_choices(name, value, None))


def parse_fields(table: object) -> tuple[SuppliedValue, ...]:
    if not isinstance(table, dict):
        raise ValueError('it must be a table, like { "POST /login form.password" = { env = "PASSWORD" } }')
    return tuple(parsed for name, value in table.items() for parsed in _parse_choices(name, value, _parse_place(name)))


def _parse_place(name: str) -> Place:
    try:
        return Place.parse(name)
    except ValueError as error:
        raise ValueError(f"{error}, in quotes") from None


def _parse_choices(name: str, value: object, place: Place | None) -> Iterator[SuppliedValue]:
    """Parses one value, or a list of them of which a request gets the first whose `when` it meets."""
    choices = value if isinstance(value, list) and value else [value]
    for number, choice in enumerate(choices, 1):
        parsed = _parse_value(name, choice, place)
        if isinstance(choice, dict) and "when" in choice:
            try:
                when = parse_condition(choice["when"])
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
            yield replace(parsed, when=when)
        elif number < len(choices):
            raise ValueError(f"{name}: only the last value of a list may be without `when`")
        else:
            yield parsed


def _parse_value(name: str, value: object, place: Place | None) -> SuppliedValue:
    if isinstance(value, str):
        return SuppliedValue(name, "text", value, place=place)
    sources = [source for source in ("text", *_SOURCES) if source in value] if isinstance(value, dict) else []
    options = ("prefix", "every", "when") if place else ("prefix", "every", "when", "always")
    if not isinstance(value, dict) or len(sources) != 1 or value.keys() - {*sources, *options}:
        advice = '"text", { file = "PATH" }, { env = "NAME" } or { command = "COMMAND" }'
        raise ValueError(f"{name}: write {advice}; `prefix`, `every` and `when` may be added")
    [source] = sources
    every = value.get("every", _DEFAULT_REFRESH.get(source))
    prefix = values.text(value.get("prefix", ""))
    reference = values.text(value[source])
    interval = values.duration(every) if every else None
    is_always_sent = values.switch(value["always"]) if "always" in value else None
    return SuppliedValue(name, source, reference, prefix, interval, place, is_always_sent)
