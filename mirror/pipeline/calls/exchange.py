"""Compares the calls of any two answers to one request, and adds what each such pair shows about noise."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from mirror.capture.differences import RawComparison
from mirror.capture.record import BASELINE, BASELINE_AGAIN, CANDIDATE_AGAIN, PRIMARY
from mirror.compare import traits
from mirror.compare.calls import CallDifference
from mirror.compare.options import CompareOptions
from mirror.exchange import Answer, CallKind, Equivalence, OutboundCall
from mirror.pipeline.calls.cache import CallCache
from mirror.pipeline.calls.credentials import NAME_IN_TOKEN_REQUEST
from mirror.pipeline.calls.differences import DOUBLED, Compared, Recorded, compare_calls
from mirror.pipeline.calls.messages import with_numbers, with_values
from mirror.pipeline.calls.pairing import is_read
from mirror.pipeline.job import Job
from mirror.pipeline.seen_values import add_traits, remove_trait
from mirror.sessions import steps

_CANDIDATE = "candidate"


def own_values(step: steps.Step, target: int) -> dict[str, str]:
    """Returns the target's own id or token for each of production's in this exchange that it is known to differ in."""
    issued = [*(use.issued for use in step.uses), *(value for _, value in step.issued_values)]
    pairs = ((value.text, value.target_values.get(target)) for value in issued)
    return {text: own.text for text, own in pairs if own and own.text != text}


class ExchangeCalls:
    """Compares any two answers of one exchange by their calls, with production's ids in place of a target's own."""

    def __init__(self, job: Job, options: CompareOptions, cache: CallCache) -> None:
        assert job.answers
        self._answers = answers = job.answers
        self._options = options
        self._cache = cache
        self._step = job.step
        again = answers.recheck
        self._targets = {
            id(answer): target
            for of_one_try in filter(None, (answers, again))
            for target, answer in enumerate((of_one_try.candidate, of_one_try.baseline))
        }
        self._calls: dict[int, list[OutboundCall]] = {}
        self.all_calls: list[OutboundCall] = []

    def calls_of(self, answer: Answer) -> list[OutboundCall]:
        if id(answer) not in self._calls:
            calls = answer.calls.made if answer.calls else []
            if back := {own: text for text, own in self._own_values(answer).items()}:
                calls = [replace(call, request=with_values(call.request, back)) for call in calls]
            self._calls[id(answer)] = calls
            self.all_calls += calls
        return self._calls[id(answer)]

    def compare(self, first: Answer, second: Answer, recorded: Recorded | None = None) -> Compared:
        """Leaves out what only a cache, or the credentials in a request for a token, set apart."""
        old, new = self._own_values(first), self._own_values(second)
        pairs = {(old.get(text, text), new.get(text, text)) for text in old.keys() | new.keys()}
        options = replace(self._options, equivalence=partial(_are_equivalent, pairs, self._options.equivalence))
        differences, is_complete = compare_calls(self.calls_of(first), self.calls_of(second), options, recorded)
        if recorded and new and any(difference.raw.kind == "value" for difference in differences):
            # A short id within a text, as in `Order 12`, is hidden in the text's pseudonym.
            back = {own: text for text, own in new.items()}
            guessed = [replace(call, request=with_numbers(call.request, back)) for call in self.calls_of(second)]
            again = compare_calls(self.calls_of(first), guessed, options, recorded)
            if set(map(_site, again.differences)) < set(map(_site, differences)):
                differences, is_complete = again
        server = BASELINE if self._targets.get(id(second)) == steps.BASELINE else _CANDIDATE
        return Compared(
            [difference for difference in differences if not self._is_expected(difference, server)], is_complete
        )

    def add_pairs(self, result: RawComparison, expected: Answer) -> None:
        """Adds where two answers of one version differ in their calls, for each pair that the replies made."""
        assert result.calls
        answers, again = self._answers, self._answers.recheck
        pairs = {
            PRIMARY: (expected, answers.earlier),
            BASELINE: (expected, answers.baseline),
            BASELINE_AGAIN: (answers.baseline, again and again.baseline),
            CANDIDATE_AGAIN: (answers.candidate, again and again.candidate),
        }
        for name, (first, second) in pairs.items():
            if name in result.varied and first and second and _has_raw_calls(first) and _has_raw_calls(second):
                variations = self.compare(first, second).differences
                result.calls.varied[name] = [
                    difference for difference in variations if traits.FRESH not in difference.raw.traits
                ]
                self._mark_agreement(result.calls.differences, name, variations, second)

    def _mark_agreement(
        self, found: list[CallDifference], pair: str, variations: list[CallDifference], other: Answer
    ) -> None:
        varied = set(map(_site, variations))
        apart = None
        for difference in found:
            if _site(difference) not in varied:
                if traits.FRESH not in difference.raw.traits and pair != BASELINE_AGAIN:
                    remove_trait(difference.raw, traits.NEW)
                    if pair != CANDIDATE_AGAIN:
                        add_traits(difference.raw, traits.OTHER_AGREED if pair == BASELINE else traits.REPEAT_AGREED)
            elif pair == BASELINE:
                if apart is None:
                    apart = set(map(_site, self.compare(other, self._answers.candidate).differences))
                if _site(difference) not in apart and (difference.call.kind, None, None) not in apart:
                    add_traits(difference.raw, traits.SHARED)

    def _own_values(self, answer: Answer) -> Mapping[str, str]:
        target = self._targets.get(id(answer))
        return {} if target is None else own_values(self._step, target)

    def _is_expected(self, found: CallDifference, server: str) -> bool:
        """Whether it is in a credential, which is judged apart, or one server had the result from an earlier call."""
        if found.replies:
            is_credential = found.raw.kind == "value" and NAME_IN_TOKEN_REQUEST.search(str(found.raw.path[-1]))
            return bool(is_credential) and self._cache.is_token_request(found.call)
        if not self._cache.is_cacheable(found.call) or (found.transition == DOUBLED and is_read(found.call)):
            return False
        return self._cache.has_made(server, found.call) if found.expected else not found.call.failure


def _site(found: CallDifference) -> tuple[CallKind, object, object]:
    """Says where a difference is, so that those of two comparisons can be held against each other."""
    kind = found.call.kind
    return (kind, found.raw.steps, found.raw.slot) if found.replies else (kind, None, None)


def _has_raw_calls(answer: Answer) -> bool:
    calls = answer.calls
    return calls is not None and not calls.lost and all(call.replaced is None for call in calls.made)


def _are_equivalent(
    pairs: Collection[tuple[str, str]], others: Equivalence | None, expected: Any, actual: Any, is_nameless: bool
) -> bool:
    return (str(expected), str(actual)) in pairs or bool(others and others(expected, actual, is_nameless))
