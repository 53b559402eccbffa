"""Every setting, by table. config.example.toml explains each."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mirror.config import values
from mirror.config.headers import Header, parse_headers
from mirror.config.serving import ProxySettings, UpstreamSettings
from mirror.config.values import setting
from redact import Policy, Rule
from redact.places import Place
from redact.routes import Route

_routes = values.list_of(Route.parse)
_places = values.list_of(Place.parse)


def _selectors(key: str) -> Callable[[object], tuple[str, ...]]:
    def checked(text: str) -> str:
        Rule.from_table({key: [text]})
        return text

    # A pattern may hold a comma, so a variable gives one pattern, or a JSON array of them.
    return values.list_of(checked, split=key != "patterns")


def _rules(tables: object) -> tuple[Rule, ...]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise ValueError("write each rule as a [[redact.rules]] table")
    rules = []
    for number, table in enumerate(tables, 1):
        try:
            rules.append(Rule.from_table(table))
        except ValueError as error:
            raise ValueError(f"rule {number}: {error}") from None
    return tuple(rules)


@dataclass(frozen=True, slots=True)
class TargetSettings(UpstreamSettings):
    timeout: float = setting(values.duration, "10s")
    headers: tuple[Header, ...] = setting(parse_headers, {})
    marker: bool = setting(values.switch, True)


@dataclass(frozen=True, slots=True)
class CandidateSettings(TargetSettings):
    label: str = setting(values.text, "")
    redact_requests: bool = setting(values.switch, False)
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
    names: tuple[str, ...] = setting(_selectors("names"), [])
    places: tuple[str, ...] = setting(_selectors("places"), [])
    patterns: tuple[str, ...] = setting(_selectors("patterns"), [])
    keep: tuple[str, ...] = setting(_selectors("places"), [])
    rules: tuple[Rule, ...] = setting(_rules, [])
    allow_list: bool = setting(values.switch, False)
    readable_html: bool = setting(values.switch, False)

    @property
    def policy(self) -> Policy:
        short = (
            [Rule(names=self.names, places=self.places, patterns=self.patterns)]
            if self.names or self.places or self.patterns
            else []
        )
        return Policy(
            rules=(*self.rules, *short), keep=self.keep, allow_list=self.allow_list, readable_html=self.readable_html
        )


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
