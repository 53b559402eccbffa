"""Rations rechecks: a read that differed is sent again to see whether the targets vary by themselves."""

from collections.abc import Iterable

from mirror.compare import traits
from mirror.compare.difference import RawDifference
from mirror.pipeline.digest_table import DigestTable

_PAUSE = 1.05  # seconds, so that a value that follows the clock's second has changed
_ROUTES = 20  # a place gets this many times its allowance over all routes, before its rechecks are thinned
_THINNING = 10  # past the allowance, one in this many differences is rechecked
_MAX_COUNTERS = 50_000  # past that, the one that was used longest ago starts again


class Rechecks:
    """Counts how often each place has differed. It keeps only hashes, because the places are raw."""

    def __init__(self, allowance: int) -> None:
        """The first `allowance` differences at a place on a route are all rechecked."""
        self.is_enabled = allowance > 0
        self._allowance = allowance
        self._seen = DigestTable(_MAX_COUNTERS)

    def choose(self, route: str, differences: Iterable[RawDifference]) -> float | None:
        """Counts an exchange's unexplained differences. Returns the seconds before its recheck, or None for none."""
        numbers = []
        for difference in differences:
            site = (difference.place, difference.scope, difference.slot, difference.aspect)
            # A request id differs in every reply. Past the allowance, it is enough that it is never seen twice.
            is_thinned = traits.NEW not in difference.traits
            number = self._count((route, site), self._allowance, is_thinned)
            if number and self._count(site, self._allowance * _ROUTES, is_thinned):
                numbers.append(number)
        return _pause_before(min(numbers, default=0))

    def choose_uncompared(self, route: str) -> float | None:
        """Does the same for an exchange that has not been compared yet. Its whole route has one allowance."""
        return _pause_before(self._count(route, self._allowance, is_thinned=True))

    def _count(self, key: object, allowance: int, is_thinned: bool) -> int:
        """Counts one difference, and returns the number of its recheck, from 1, or 0 if it gets none."""
        digest = hash(key)
        seen = (self._seen.get(digest) or 0) + 1
        self._seen.put(digest, seen)
        if seen <= allowance:
            return seen
        return seen // _THINNING if is_thinned and seen % _THINNING == 0 else 0


def _pause_before(number: int) -> float | None:
    """Every other recheck goes at once, to tell a clock from chance. The number 0 stands for no recheck."""
    if not number:
        return None
    return _PAUSE if number % 2 else 0
