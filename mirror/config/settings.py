"""Every setting, by table. config.example.toml explains each."""

from dataclasses import dataclass
from pathlib import Path

from mirror.config import values
from mirror.config.headers import Header, parse_headers
from mirror.config.serving import ProxySettings, UpstreamSettings
from mirror.config.values import setting
from redact.places import Place
from redact.routes import Route

_routes = values.list_of(Route.parse)
_places = values.list_of(Place.parse)


@dataclass(frozen=True, slots=True)
class TargetSettings(UpstreamSettings):
    timeout: float = setting(values.duration, "10s")
    headers: tuple[Header, ...] = setting(parse_headers, {})
    marker: bool = setting(values.switch, True)


@dataclass(frozen=True, slots=True)
class CandidateSettings(TargetSettings):
    label: str = setting(values.text, "")
    sample: float = setting(values.share, 1)
    include: tuple[Route, ...] = setting(_routes, ["*"])
    exclude: tuple[Route, ...] = setting(_routes, [])
    allow_writes: tuple[Route, ...] = setting(_routes, [])
    writes: tuple[Route, ...] = setting(_routes, [])
    logout_is_write: bool = setting(values.switch, True)
    rate: float = setting(values.number, 0)
    concurrency: int = setting(values.positive, 64)


@dataclass(frozen=True, slots=True)
class CaptureSettings:
    dir: Path = setting(values.path, "captures")
    exclude: tuple[Route, ...] = setting(_routes, [])
    sample: float = setting(values.share, 1)
    segment_size: int = setting(values.size, "64MiB")
    segment_age: float = setting(values.duration, "10m")
    disk_cap: int = setting(values.size, "2GiB")


@dataclass(frozen=True, slots=True)
class RedactSettings:
    key_file: Path | None = setting(values.path)


@dataclass(frozen=True, slots=True)
class CompareSettings:
    ignore: tuple[Place, ...] = setting(_places, [])
    decisions: tuple[Place, ...] = setting(_places, [])


@dataclass(frozen=True, slots=True)
class ReplaySettings:
    dir: Path | None = setting(values.path)
    budget: float = setting(values.duration, "90s")
    max_requests: int = setting(values.whole, 0)
    concurrency: int = setting(values.positive, 8)


@dataclass(frozen=True, slots=True)
class LogSettings:
    level: str = setting(values.one_of("debug", "info", "warning", "error"), "info")
    format: str = setting(values.one_of("auto", "json", "text"), "auto")


@dataclass(frozen=True, slots=True)
class Settings:
    proxy: ProxySettings
    primary: UpstreamSettings
    candidate: CandidateSettings
    baseline: TargetSettings
    capture: CaptureSettings
    redact: RedactSettings
    compare: CompareSettings
    replay: ReplaySettings
    log: LogSettings
