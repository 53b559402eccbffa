"""Parses JSON, headers and times as other tools write them, which is not always as the standards say."""

import json
import re
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from mirror.convert.entry import MALFORMED, Skip, to_bytes, to_wire

T = TypeVar("T")

NOT_UTF8 = "it is not UTF-8; save the file as UTF-8"

_MAX_SECONDS = 1e11  # since the epoch; a larger number is in a smaller unit
_MONTHS = "janfebmaraprmayjunjulaugsepoctnovdec"
_EPOCH_TIME = re.compile(r"\d{9,}(?:\.\d+)?(?:e\+?\d\d?)?")
_LOG_TIME = re.compile(
    r"\[?(\d\d?)/([A-Za-z]{3})/(\d{4})[: ](\d\d):(\d\d):(\d\d)(\.\d+)?(?: ?([+-])(\d\d):?(\d\d))?\]?"
)
_C_TIME = re.compile(r"\[?[A-Za-z]{3} ([A-Za-z]{3} +\d\d?) ([\d:]{8})(\.\d+)?( UTC| GMT| [+-]\d{4})? (\d{4})\]?")
_ESCAPE = re.compile(rb"\\x([0-9A-Fa-f]{2})|\\.")


class _Number(str):
    """A JSON number as it was written."""

    __slots__ = ()


def decode(data: bytes, kind: type[T]) -> T:
    """Parses JSON into a type. Bytes that are not UTF-8 stay in its strings, for `to_bytes`. Raises Skip."""
    try:
        try:
            return msgspec.json.decode(data, type=kind, strict=False)
        except ValueError:
            return msgspec.convert(_decode_flawed(data), kind, strict=False)
    except msgspec.ValidationError as error:
        # The rest of msgspec's message may quote a value.
        where = re.search(r"missing required field `\w+`|at `[\w$.\[\]]{1,80}`\Z", str(error))
        raise Skip(MALFORMED, f"a field is not as the format has it ({where[0] if where else 'at `$`'})") from None
    except (ValueError, RecursionError):
        raise Skip(MALFORMED, "it is not valid JSON, or is cut short") from None


def raw_member(data: bytes, name: str) -> bytes:
    """Returns the JSON of an object's member, with its numbers as they are written. `a.b` names one further inside."""
    try:
        members = {key: bytes(raw) for key, raw in msgspec.json.decode(data, type=dict[str, msgspec.Raw]).items()}
    except ValueError:
        flawed = _decode_flawed(data, parse_int=_Number, parse_float=_Number, parse_constant=_Number)
        members = {key: to_bytes(_encode(value)) for key, value in flawed.items()}
    if name in members:
        return members[name]
    for key, value in members.items():
        if name.startswith(f"{key}.") and value.startswith(b"{"):
            return raw_member(value, name.removeprefix(f"{key}."))
    return b"null"


def compact(data: bytes) -> bytes:
    """Takes what `raw_member` returns. If that is not strictly JSON, it is compact already."""
    try:
        return msgspec.json.format(data, indent=-1)
    except ValueError:
        return data


def is_broken_json(data: bytes) -> bool:
    """Returns whether data only begins like JSON, as a body that was cut short or replaced by `[FILTERED]` does."""
    if not data.startswith((b"{", b"[")):
        return False
    try:
        json.JSONDecoder(strict=False).raw_decode(data.decode("latin-1"))
    except (ValueError, RecursionError):
        return True
    return False


def is_json_document(data: bytes) -> bool:
    """Returns whether data is one JSON object or array."""
    try:
        return isinstance(json.loads(data.decode("latin-1"), strict=False), dict | list)
    except (ValueError, RecursionError):
        return False


def require_utf8(data: bytes) -> None:
    """Raises Skip."""
    try:
        data.decode()
    except UnicodeError:
        raise Skip(MALFORMED, NOT_UTF8) from None


def _decode_flawed(data: bytes, **hooks: Any) -> Any:
    """Accepts NaN, half a surrogate pair, raw control characters, and nginx's escapes such as `\\x22`."""

    def as_json(escape: re.Match[bytes]) -> bytes:
        if not escape[1]:
            return escape[0]
        byte = bytes.fromhex(escape[1].decode())
        return b"\\u00" + escape[1] if byte.isascii() else byte

    return json.loads(_ESCAPE.sub(as_json, data).decode(errors="surrogateescape"), strict=False, **hooks)


def _encode(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_encode(key)}:{_encode(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_encode, value)) + "]"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)


def parse_pairs(pairs: Any) -> list[tuple[str, str]]:
    """Reads names and values from an object, whose values may be lists, or from a list of pairs. Raises Skip."""
    if isinstance(pairs, dict) and pairs.keys() >= {"name", "value"}:  # A list of one has lost its brackets.
        pairs = [pairs]
    try:
        items = pairs.items() if isinstance(pairs, dict) else [_parse_pair(item) for item in pairs or ()]
    except (TypeError, ValueError, KeyError):
        raise Skip(MALFORMED, "its headers, cookies or parameters are not names with values") from None
    return [
        (name, value if isinstance(value, str) else json.dumps(value))
        for name, values in items
        for value in (values if isinstance(values, list) else [values])
        if value is not None
    ]


def parse_headers(headers: Any) -> list[tuple[str, str]]:
    """Does what `parse_pairs` does, and gives the values in wire form."""
    return [(name, to_wire(value)) for name, value in parse_pairs(headers)]


def _parse_pair(item: Any) -> tuple[str, Any]:
    """Takes `{"name": …, "value": …}`, `"Name: value"` or `[name, value]`."""
    if isinstance(item, dict):
        item = (item["name"] if "name" in item else item["key"], "" if item.get("value") is None else item["value"])
    elif isinstance(item, str):
        item = item.split(":", 1)
    name, value = item
    if not isinstance(name, str):
        raise TypeError("a name must be text")
    return name, value


def parse_time(value: object) -> float | None:
    """Returns seconds since the epoch, from RFC 3339, an HTTP or C date, a log's time, or a number in s to ns."""
    return _parse_time(str(value)[:60])


@lru_cache(256)  # The entries of one second have the same time.
def _parse_time(written: str) -> float | None:
    text = written.strip()
    try:
        if _EPOCH_TIME.fullmatch(text):
            candidates = (float(text) / per_second for per_second in (1, 1e3, 1e6, 1e9))
            return next((seconds for seconds in candidates if seconds < _MAX_SECONDS), None)
        if match := _LOG_TIME.fullmatch(text):
            return _parse_log_time(match)
        if match := _C_TIME.fullmatch(text):
            day_and_month, clock, fraction, zone, year = match.groups("")
            return _parse_http_date(f"{day_and_month} {year} {clock}{zone}") + float(fraction or 0)
        if text[:1].isalpha():
            return _parse_http_date(text)
        moment = datetime.fromisoformat(text.upper().replace("/", "-").replace(" - ", " ").removesuffix(" UTC"))
        return _timestamp(moment)
    except (ValueError, OverflowError):
        return None


def _parse_http_date(text: str) -> float:
    return _timestamp(parsedate_to_datetime(text))


def _timestamp(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _parse_log_time(match: re.Match[str]) -> float:
    """`strptime` would be slower, and would take the months' names from the locale."""
    day, month_name, year, hour, minute, second, fraction, sign, zone_hours, zone_minutes = match.groups("0")
    month = _MONTHS.index(month_name.lower()) // 3 + 1
    local = datetime(int(year), month, int(day), int(hour), int(minute), int(second), tzinfo=UTC)
    offset = timedelta(hours=int(zone_hours), minutes=int(zone_minutes))
    moment = local + offset if sign == "-" else local - offset
    return moment.timestamp() + float(fraction)
