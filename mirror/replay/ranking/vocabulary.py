"""Finds the routes, parameters, headers and fields of a capture that a term from the code may stand for."""

import re
from collections import defaultdict
from functools import cache
from http import HTTPStatus
from typing import NamedTuple

from mirror.replay.code.terms import ANY_SEGMENT, Terms, add_terms, name_terms
from mirror.replay.ranking.population import ANY_ROUTE, Population
from mirror.replay.ranking.weights import ROUTE_TRAIT

_SAMPLE_SIZE = 2000  # groups from which a term's share is estimated
_MAX_ROUTES = 2000  # that a path pattern is matched against
_REPLY_STRENGTH = 0.7  # a reply's field may be stored data, which no code names
_PLACE_PREFIX = re.compile(r"\A(?:reply\.)?(?:header|query|form|class|\$|path\[\d+\])")  # our own wording
_STATUS_PHRASES = {str(status.value): status.phrase for status in HTTPStatus}


class Meaning(NamedTuple):
    """Says what a term stands for in the capture."""

    features: frozenset[int]
    strength: float  # 1 if the term is the whole of a name, and less if it is only a part
    share: float  # of the request groups, those that have one of the features


class Vocabulary:
    def __init__(self, population: Population) -> None:
        self._population = population
        self._strengths: dict[str, dict[int, float]] = defaultdict(dict)  # by term and feature
        self._routes: dict[int, list[str]] = {}  # the segments, by the route's feature
        for feature, (trait, route) in enumerate(population.feature_names):
            if route == ANY_ROUTE:
                for term, strength in _trait_terms(trait).items():
                    self._strengths[term][feature] = strength
                if trait.startswith(ROUTE_TRAIT) and len(self._routes) < _MAX_ROUTES:
                    self._routes[feature] = list(filter(None, trait.partition("#")[0].split("/")[1:]))
        self._sample_size = min(len(population.groups), _SAMPLE_SIZE)
        self._sample_masks: dict[int, int] = defaultdict(int)  # by feature: a bit for each group that has it
        for position, group in enumerate(population.groups[:_SAMPLE_SIZE]):  # they are in random order
            for feature in group.features():
                self._sample_masks[feature] |= 1 << position
        self.meaning = cache(self._meaning)

    def _meaning(self, term: str) -> Meaning | None:
        strengths = self._routes_matching(term) if term.startswith("/") else self._strengths.get(term)
        if not strengths:
            return None
        mask = 0
        for feature in strengths:
            mask |= self._sample_masks[feature]
        return Meaning(frozenset(strengths), max(strengths.values()), max(mask.bit_count(), 1) / self._sample_size)

    def _routes_matching(self, pattern: str) -> dict[int, float]:
        """Prefers the routes that end as the pattern does. A prefix is often declared elsewhere."""
        wanted = pattern.split("/")[1:]
        if set(wanted) == {ANY_SEGMENT}:  # it could be the end of any route
            return {feature: 0.5 for feature, segments in self._routes.items() if len(segments) == len(wanted)}
        return {
            feature: 1.0
            for feature, segments in self._routes.items()
            if len(segments) >= len(wanted) and all(map(_is_same_segment, wanted, segments[-len(wanted) :]))
        }


def _is_same_segment(wanted: str, segment: str) -> bool:
    return wanted in (ANY_SEGMENT, segment, segment.rpartition(".")[0])


def _trait_terms(trait: str) -> Terms:
    """Returns the terms of the application's own names in a trait."""
    terms: dict[str, float] = {}
    place, _, detail = trait.partition(" ")
    if trait.startswith(ROUTE_TRAIT):
        names = [segment for segment in re.split("[ /#]", detail) if not segment.startswith("{")]
    elif place == "status":
        names = [detail, _STATUS_PHRASES.get(detail, "")]
    elif place in ("size", "body", "shape", "kind"):
        names = []
    elif place == "reply.error":
        names = [detail]
    else:
        name, _, value = _PLACE_PREFIX.sub("", place).partition("=")
        names = [value] if value else name.split(".")
        if place == "reply.header.content-type":
            names = [detail]
    for name in names:
        add_terms(terms, name_terms(name), _REPLY_STRENGTH if place.startswith("reply.$") else 1)
    return terms
