"""The record, format 1: one line of a segment. record.schema.json says the same to other tools."""

import random
import time
from datetime import UTC, datetime
from decimal import Decimal
from secrets import token_hex
from typing import Any, Literal

import msgspec
from msgspec import Struct

from redact import RedactedRequest, RedactedResponse, Replacement

FORMAT = 1

_random = random.Random()  # seeded by the system, and no call to it for each id


class Difference(Struct, omit_defaults=True):
    kind: str
    place: str
    expected: Any
    actual: Any
    traits: list[str] = []
    transition: str = ""
    aspect: str = "value"
    spot: str = ""  # tells apart values that share a place: `SCOPE` or `SCOPE.SLOT`, each a keyed digest
    at: str = ""
    count: int = 1
    positions: dict[int, tuple[Any, Any]] = {}  # the two values in each of the first elements that differ so


class Variation(Struct, omit_defaults=True, frozen=True, order=True):
    place: str
    aspect: str = "value"
    spot: str = ""
    positions: tuple[int, ...] = ()


class Pair(Struct, frozen=True):
    """Two answers of one version to the same request."""

    places: tuple[Variation, ...]
    ticked: bool  # whether the clock's second changed between them


# The names of pairs.
PRIMARY = "primary"  # its reply, and the one to the same request a moment before
BASELINE = "baseline"  # the primary's reply and the baseline's
BASELINE_AGAIN = "baseline_again"
CANDIDATE_AGAIN = "candidate_again"

Against = Literal["primary", "baseline", "recorded"]


class Comparison(Struct, omit_defaults=True):
    against: Against
    outcome: Literal["equal", "differed", "failed", "skipped"]
    replies: dict[str, RedactedResponse]
    differences: list[Difference]
    reason: str | None = None  # beside `differed`: why the rest was not compared
    departure: str = ""  # beside such a reason: how the targets departed from production
    paired: list[str] = []
    varied: dict[str, Pair] = {}
    duration_ms: float | None = None  # the candidate's
    crowded_ms: float = 0  # at most this much of it is our own doing
    baseline_ms: float | None = None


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
    origin: str | None = None  # the primary's host and port
    scheme: str | None = None  # of the URL that an imported file gave
    shard: tuple[int, int] | None = None  # I and N of the replay that wrote it
    session: str | None = None  # a keyed digest
    needs: list[str] = []  # the ids of the records that handed out what its request uses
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


def new_id() -> str:
    return f"r_{_random.getrandbits(96):024x}"


def unique_name() -> str:
    """Sorts by time, and is unique across machines."""
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{token_hex(6)}"
