"""Every setting, by table. config.example.toml explains each."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from mirror.compare.rules import Rule as CompareRule
from mirror.config import openapi, values
from mirror.config.accepted import DEFAULT_FILE
from mirror.config.headers import Header, parse_headers
from mirror.config.serving import ProxySettings, UpstreamSettings
from mirror.config.values import setting
from redact import Policy, Rule
from redact.places import Place
from redact.routes import Route

T = TypeVar("T")

_routes = values.list_of(Route.parse)
_places = values.list_of(Place.parse)


def _selectors(key: str) -> Callable[[object], tuple[str, ...]]:
    def checked(text: str) -> str:
        Rule.from_table({key: [text]})
        return text

    # A pattern may hold a comma, so a variable gives one pattern, or a JSON array of them.
    return values.list_of(checked, split=key != "patterns")


def _rules(section: str, parse: Callable[[dict[str, object]], T]) -> Callable[[object], tuple[T, ...]]:
    def parse_all(tables: object) -> tuple[T, ...]:
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise ValueError(f"write each rule as a [[{section}.rules]] table")
        rules = []
        for number, table in enumerate(tables, 1):
            try:
                rules.append(parse(table))
            except ValueError as error:
                raise ValueError(f"rule {number}: {error}") from None
        return tuple(rules)

    return parse_all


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
    second_asks: int = setting(values.whole, 12)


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
    rules: tuple[Rule, ...] = setting(_rules("redact", Rule.from_table), [])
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
    rules: tuple[CompareRule, ...] = setting(_rules("compare", CompareRule.from_table), [])
    routes: tuple[Route, ...] = setting(_routes, [])
    openapi: tuple[Route, ...] | None = setting(openapi.read_routes)
    accepted: Path = setting(values.path, DEFAULT_FILE)
    min_compared: int = setting(values.positive, 1)
    max_changed: float = setting(values.share, 0)
    max_failed: float = setting(values.share, 0)
    max_lost: float = setting(values.share, 0.5)
    fail_on_reworded: bool = setting(values.switch, False)


@dataclass(frozen=True, slots=True)
class SummarySettings:
    url: str | None = setting(values.endpoint)
    model: str = setting(values.text, "")
    timeout: float = setting(values.duration, "60s")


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
    summary: SummarySettings
    log: LogSettings
