"""Excuses the differences that the learned file covers, unless a run shows them far more often than it says."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from mirror.capture.hidden_names import hide_in_place
from mirror.compare import traits
from mirror.config.learned import ANY_ROUTE, Entry, Rate, Signature, why_never_noise
from mirror.decide.accepted import RouteNames, covers_route
from mirror.decide.bounded import BoundedDict
from mirror.decide.facts import DifferenceKey, ExchangeFacts, NoiseReason
from mirror.decide.places import parse_place
from redact.model.places import BODY_ROOTS

_MAX_COUNTED = 200_000  # pairs of an entry and a route; past these, an entry excuses nothing on a route
_MAX_CACHED = 20_000  # lookups of a route among an entry's
_MAX_NOTES = 5
_DEVIATIONS = 2  # standard deviations that a rate may be off by chance
_RATE_SLACK = 1.5  # how much more often noise may show in other traffic
_MAX_CHANCE_UNSEEN = 0.05  # below this chance, noise that did not show is taken to be absent

# A difference with one of these traits is learned together with it, so that a token which stops being random counts.
_CONDITIONS = (traits.FRESH, traits.PAIRED, traits.FILE_TIME, traits.RECENT, traits.RANDOM)
# An entry with the condition on the right also covers a difference with the trait on the left. Whether two values are
# paired depends on whether the run saw them being issued, and a stored time is fresh for its first seconds.
_WIDER_CONDITIONS = {
    traits.FRESH: (traits.RECENT,),
    traits.RECENT: (traits.PAIRED,),
    traits.GUESSED: (traits.PAIRED,),
    traits.ISSUED: (traits.PAIRED,),
    traits.PAIRED: (traits.RECENT, traits.RANDOM),
}
_TIMES = (traits.FRESH, traits.RECENT, traits.FILE_TIME)  # whether two clocks agree depends on the run's latency
# A time or an id that differs once differs in every later read, wherever its row then stands in a list. So how often
# and at which elements it differed tells of the traffic, and not of the version.
FOLLOW_THE_WRITES = (*_TIMES, traits.PAIRED)
_SIGNS_OF_FAULT = frozenset({traits.ECHOED, traits.MIXED_UP, traits.OTHER_AGREED, traits.REUSED})
_NO_EVIDENCE_OF_NOISE = (NoiseReason.IGNORED, NoiseReason.RULE, NoiseReason.DOUBTED)


class _Match(NamedTuple):
    entry: int  # an index into the file's entries
    template: str  # the one of the entry's routes that applies


class _Excess(NamedTuple):
    """Describes an entry that a run did not apply on a route, since the value differed far more often there."""

    place: str
    route: str
    learned: Rate
    seen: Rate


class LearnedExcuses:
    """Applies the entries to one run. Give `count` all of its exchanges, in any order, before any other call."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self._has_noise_in_bodies = any(parse_place(entry.signature.place)[0] in BODY_ROOTS for entry in entries)
        self._indexes = {entry.signature: index for index, entry in enumerate(entries)}
        for index, entry in enumerate(entries):
            if entry.replay_spot:
                self._indexes.setdefault(entry.signature._replace(spot=entry.replay_spot), index)
        self._template_for = lru_cache(_MAX_CACHED)(lambda index, route: best_template(entries[index].routes, route))
        self._compared = Counter[str]()  # by merged route, of which the fold has a bounded number
        # The exchanges that an entry would excuse, by merged route. A list lets a count be updated in place.
        self._differed = BoundedDict[tuple[_Match, str], list[int]](_MAX_COUNTED, lambda: [0])
        self._used: set[int] = set()
        self._excesses: dict[tuple[_Match, str], _Excess] | None = None

    def count(self, facts: ExchangeFacts, route: RouteNames, count: int) -> None:
        if not self._entries or not is_compared(facts):
            return
        self._compared[route.merged] += count
        needed = set()
        for difference in facts.differences:
            if match := self._match(difference, route):
                self._used.add(match.entry)
                if not difference.noise:
                    needed.add(match)
        for match in needed:
            self._differed.entry((match, route.merged))[0] += count

    def apply(self, facts: ExchangeFacts, route: RouteNames) -> ExchangeFacts:
        """Returns the facts with the differences that the file excuses marked as noise."""
        if not (self._entries and facts.differences):
            return facts
        return replace(facts, differences=tuple(self._apply_to(difference, route) for difference in facts.differences))

    def _apply_to(self, difference: DifferenceKey, route: RouteNames) -> DifferenceKey:
        if self._excuses(difference, route):
            return replace(difference, noise=NoiseReason.LEARNED)
        # Nothing can be learned inside a large body, which may hold the same noise as the others.
        if self._has_noise_in_bodies and traits.LARGE in difference.signs:
            return difference if traits.OTHER_AGREED in difference.signs else difference.obscured()
        return difference

    def notes(self, key_ids: Collection[str]) -> list[str]:
        """Returns what a report must say about entries that were not applied."""
        excesses = sorted(set(self._find_excesses().values()))
        notes = [
            f"The learned file does not excuse {excess.place} on {excess.route}: it differed in {excess.seen} "
            f"exchanges, and in only {excess.learned} when it was learned."
            for excess in excesses[:_MAX_NOTES]
        ]
        if len(excesses) > _MAX_NOTES:
            notes.append(f"The same holds for {len(excesses) - _MAX_NOTES} more of its entries.")
        if advice := advice_on_keys(self._entries, key_ids):
            notes.append(advice)
        return notes

    def unused(self, key_ids: Collection[str]) -> list[str]:
        """Returns a label for each entry that should have matched on the routes that were compared, and has not."""
        labels = set()
        compared_on = lru_cache(None)(self._compared_on)
        for index, entry in enumerate(self._entries):
            if index in self._used or entry.signature.only in _TIMES or is_of_other_key(entry, key_ids):
                continue
            # `*` says nothing here, as most routes may not have the place at all.
            rates = {route: rate for route, rate in entry.routes.items() if rate.differed}
            if len(rates) > 1:
                rates.pop(ANY_ROUTE, None)
            chances = {route: (1 - rate.share) ** compared_on(route) for route, rate in rates.items()}
            if math.prod(chances.values()) < _MAX_CHANCE_UNSEEN:
                route = min(sorted(chances), key=chances.__getitem__)
                labels.add(f"learned {entry.signature.place} ({entry.signature.kind}) on {route}")
        return sorted(labels)

    def _excuses(self, difference: DifferenceKey, route: RouteNames) -> bool:
        match = None if difference.noise else self._match(difference, route)
        if match is None or (match, route.merged) not in self._differed.kept():
            return False
        return (match, route.merged) not in self._find_excesses()

    def _match(self, difference: DifferenceKey, route: RouteNames) -> _Match | None:
        if why_not_learned(difference):
            return None
        for signature in _covering_signatures(difference):
            index = self._indexes.get(signature)
            template = None if index is None else self._template_for(index, route)
            if index is None or template is None:
                continue
            entry = self._entries[index]
            is_at_steady_element = not set(entry.steady_elements).isdisjoint(difference.positions)
            has_new_sign = not signs_of_fault(difference).issubset(entry.signs)
            if entry.routes[template].differed and not is_at_steady_element and not has_new_sign:
                return _Match(index, template)
        return None

    def _find_excesses(self) -> dict[tuple[_Match, str], _Excess]:
        """Weighs each route alone, and all those of a template together, since each may have little traffic."""
        if self._excesses is not None:
            return self._excesses
        self._excesses = {}
        differed = self._differed.kept()
        compared_on = lru_cache(None)(self._compared_on)
        totals = Counter[_Match]()
        for (match, _), [count] in differed.items():
            totals[match] += count
        for (match, route), [count] in differed.items():
            entry = self._entries[match.entry]
            learned = entry.routes[match.template]
            if not is_rare(learned) or entry.signature.only in FOLLOW_THE_WRITES:
                continue
            on_route = Rate(count, self._compared[route])
            on_template = Rate(totals[match], max(totals[match], on_route.compared, compared_on(match.template)))
            for name, seen in ((route, on_route), (match.template, on_template)):
                if _plausible_shares(seen)[0] > _highest_share(learned):
                    self._excesses[match, route] = _Excess(entry.signature.place, name, learned, seen)
        return self._excesses

    def _compared_on(self, template: str) -> int:
        if "{" not in template and template != ANY_ROUTE:
            return self._compared[template]
        return sum(count for route, count in self._compared.items() if covers_route(template, route, frozenset()))


def is_compared(facts: ExchangeFacts) -> bool:
    """Returns whether more than the statuses of an exchange were compared."""
    is_status_changed = any(difference.kind == "status" for difference in facts.differences)
    return facts.outcome in ("equal", "differed") and not is_status_changed


def shows_noise(difference: DifferenceKey) -> bool:
    """Returns whether there is anything to learn: not under a user's rule, or after a missed write."""
    return difference.noise not in _NO_EVIDENCE_OF_NOISE


def signs_of_fault(difference: DifferenceKey) -> frozenset[str]:
    return _SIGNS_OF_FAULT.intersection(difference.signs)


def signature_of(difference: DifferenceKey) -> Signature:
    only = next((trait for trait in _CONDITIONS if trait == difference.noise or trait in difference.signs), "")
    place = hide_in_place(difference.place)  # The learned file is committed.
    return Signature(place, difference.spot, difference.kind, difference.aspect, difference.transition, only)


def why_not_learned(difference: DifferenceKey) -> str:
    """Returns what a difference is if no file may excuse it, or else an empty string."""
    return "a whole body" if difference.is_whole else why_never_noise(signature_of(difference))


def is_of_other_key(entry: Entry, key_ids: Collection[str]) -> bool:
    """Returns whether the entry's spot cannot match, as none of the run's keys made it. No key means none is known."""
    return bool(entry.key and key_ids) and entry.key not in key_ids


def advice_on_keys(entries: Sequence[Entry], key_ids: Collection[str]) -> str:
    """Returns what to tell a user whose file was learned under another key, or else an empty string."""
    foreign = [entry for entry in entries if is_of_other_key(entry, key_ids)]
    if not foreign or any(entry.key in key_ids for entry in entries):
        return ""
    return (
        f"{len(foreign)} entries of the learned file were made with another key ({min(entry.key for entry in foreign)})"
        ", and excuse nothing. Pass that --key-file, or run `mirror learn` with this one."
    )


def best_template(routes: Mapping[str, Rate], route: RouteNames) -> str | None:
    """Returns the most specific of an entry's routes and templates that covers the route."""
    for name in (route.own, route.merged):
        if name in routes:
            return name
    covering = (template for template in routes if covers_route(template, route.own, route.fixed_segments))
    return min(covering, key=lambda template: (template == ANY_ROUTE, template.count("{"), template), default=None)


def is_rare(rate: Rate) -> bool:
    """Returns whether a later run can differ so much more often that the entry does not excuse it."""
    return _highest_share(rate) < 1


def shows_absence(rate: Rate, compared: int) -> bool:
    """Returns whether noise of this rate would hardly have stayed unseen in so many exchanges."""
    return (1 - rate.share) ** compared < _MAX_CHANCE_UNSEEN


def _covering_signatures(difference: DifferenceKey) -> Iterator[Signature]:
    """Yields its own signature, and then wider ones. What differs without a trait, or as a whole text, covers more."""
    signature = signature_of(difference)
    wider = [only for trait in (difference.noise, *difference.signs) for only in _WIDER_CONDITIONS.get(trait, ())]
    for only in dict.fromkeys((signature.only, *wider, "")):
        for spot in dict.fromkeys((signature.spot, signature.spot.partition(".")[0])):
            yield signature._replace(spot=spot, only=only)


def _highest_share(learned: Rate) -> float:
    return _RATE_SLACK * _plausible_shares(learned)[1]


def _plausible_shares(rate: Rate) -> tuple[float, float]:
    """Returns the lowest and the highest true share that may have given this rate: Wilson's score interval."""
    squared = _DEVIATIONS**2
    middle = rate.differed + squared / 2
    margin = _DEVIATIONS * math.sqrt(rate.differed * (1 - rate.share) + squared / 4)
    return (middle - margin) / (rate.compared + squared), (middle + margin) / (rate.compared + squared)
