"""The record, format 1: one line of a segment. record.schema.json says the same to other tools."""

import time
from datetime import UTC, datetime
from decimal import Decimal
from secrets import token_hex
from typing import Any, Literal

import msgspec
from msgspec import Struct

from redact import RedactedRequest, RedactedResponse, Replacement

FORMAT = 1


class Difference(Struct):
    kind: str
    place: str
    expected: Any = None
    actual: Any = None
    traits: list[str] = []
    transition: str = ""


class Comparison(Struct, omit_defaults=True):
    against: Literal["primary", "baseline", "recorded"]
    outcome: Literal["equal", "differed", "failed", "skipped"]
    replies: dict[str, RedactedResponse]
    differences: list[Difference]
    reason: str | None = None  # beside `differed`: why the rest was not compared
    varied: list[str] = []  # places where the primary and the baseline differed from each other
    duration_ms: float | None = None  # the candidate's


class Redaction(Struct):
    scheme: int
    key: str
    policy: str
    places: list[Replacement]


class Record(Struct, omit_defaults=True, kw_only=True):
    v: int
    id: str
    run: str
    source: str
    seq: int
    time: str
    route: str
    request: RedactedRequest
    response: RedactedResponse | None
    error: str | None = None
    comparison: Comparison | None
    redaction: Redaction


encode = msgspec.json.Encoder(decimal_format="number").encode
decode = msgspec.json.Decoder(Record, float_hook=Decimal).decode


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def unique_name() -> str:
    """Sorts by time, and is unique across machines."""
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{token_hex(6)}"
