"""Headers to set on a target's requests. A value is text, or comes from a file or the environment."""

import os
from dataclasses import dataclass, field

from mirror.config import files, values
from mirror.wire.fields import from_pairs

_OURS = {"host": "use the `host` setting", "content-length": "", "transfer-encoding": "", "connection": ""}


@dataclass(frozen=True, slots=True)
class Header:
    name: str
    source: str  # `text`, `file` or `env`
    reference: str = field(repr=False)

    def read(self) -> str:
        """The value as Latin-1 text. Raises ValueError, whose message does not quote it."""
        if self.source == "env" and self.reference not in os.environ:
            raise ValueError(f"{self.name}: the variable {self.reference} is not set")
        if self.source == "file":
            value = files.read_text(values.path(self.reference))
        else:
            value = os.environ[self.reference] if self.source == "env" else self.reference
        value = os.fsencode(value.strip()).decode("latin-1")
        try:
            from_pairs([(self.name, value)])
        except ValueError:
            raise ValueError(f"{self.name}: the value must be one line") from None
        return value


def parse_headers(table: object) -> tuple[Header, ...]:
    if not isinstance(table, dict):
        raise ValueError('it must be a table, like { Authorization = { env = "TOKEN" } }')
    return tuple(_header(values.header_name(name), value) for name, value in table.items())


def _header(name: str, value: object) -> Header:
    if name.lower() in _OURS:
        raise ValueError(f"{name} cannot be set: {_OURS[name.lower()] or 'it frames the request'}")
    if isinstance(value, str):
        return Header(name, "text", value)
    if isinstance(value, dict) and list(value) in (["file"], ["env"]):
        [(source, reference)] = value.items()
        return Header(name, source, values.text(reference))
    raise ValueError(f'{name}: write "text", {{ file = "PATH" }} or {{ env = "NAME" }}')
