"""Defines the `[ci]` table."""

from dataclasses import dataclass
from pathlib import Path

from mirror.config import values
from mirror.config.values import setting


@dataclass(frozen=True, slots=True)
class CiSettings:
    base: str = setting(values.text, "")
    restore: str = setting(values.text, "")
    restore_timeout: float = setting(values.duration, "30m")
    start: str = setting(values.text, "")
    index: bool = setting(values.switch, True)
    keep: Path = setting(values.path, ".mirror")
