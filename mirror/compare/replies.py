"""Compares two whole replies."""

from mirror.compare import bodies, headers
from mirror.compare.difference import RawDifference
from mirror.compare.traits import Times
from redact import Response


def compare(expected: Response, actual: Response, times: Times) -> list[RawDifference]:
    """A changed status stands alone. A body that is not at hand is not compared: the caller must say so."""
    if expected.status != actual.status:
        return [RawDifference("status", ("status",), expected.status, actual.status)]
    before, after = bodies.decoded(expected), bodies.decoded(actual)
    same_body = before is not None and before == after
    found = list(
        headers.compare([*expected.headers, *expected.trailers], [*actual.headers, *actual.trailers], same_body, times)
    )
    if before is not None and after is not None and not same_body:
        found += bodies.compare(expected, before, actual, after, times)
    return found
