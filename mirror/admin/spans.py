"""Reads `since` and `window`."""

from collections.abc import Mapping

from mirror.config import admin, values


def start_of(given: Mapping[str, str], now: float, window: float, canary_began: float) -> float:
    """The time from which evidence counts. `since` takes the place of the default window. Raises ValueError."""
    try:
        starts = [values.moment(given["since"], now)] if given.get("since") else []
    except ValueError as error:
        raise ValueError(f"since {error}") from None
    if given.get("window"):
        try:
            starts.append(now - admin.window(given["window"]))
        except ValueError:
            raise ValueError("window must be a duration of at most 24h, like 90s or 5m") from None
    return max(*(starts or [now - window]), canary_began)
