"""Reads `since` and `window`."""

import contextlib
import re
from collections.abc import Mapping
from datetime import UTC, datetime

from mirror.config import admin, values


def start_of(given: Mapping[str, str], now: float, window: float, canary_began: float) -> float:
    """The time from which evidence counts. `since` takes the place of the default window. Raises ValueError."""
    starts = [_moment(given["since"].strip(), now)] if given.get("since") else []
    if given.get("window"):
        try:
            starts.append(now - admin.window(given["window"]))
        except ValueError:
            raise ValueError("window must be a duration of at most 24h, like 90s or 5m") from None
    return max(*(starts or [now - window]), canary_began)


def _moment(text: str, now: float) -> float:
    if re.fullmatch(r"\d{1,11}(?:\.\d{1,9})?", text, re.ASCII):
        return float(text)
    with contextlib.suppress(ValueError):
        return now - values.duration(text)
    try:
        moment = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)\Z", r"\1+\2", text.upper()))  # a raw +
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise ValueError("since must be a time like 2026-12-25T10:00:00Z, Unix seconds, or an age like 5m") from None
