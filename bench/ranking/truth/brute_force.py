"""Sends the distinct requests to a changed version, and compares each answer with that of the unchanged one."""

import contextlib
import json
import pickle
import random
from collections import Counter
from functools import cache
from pathlib import Path

from bench.ranking.truth.applications import Workspace, write_atomically
from bench.ranking.truth.hosting import Answer, Forks
from mirror.compare import traits
from mirror.compare.options import CompareOptions
from mirror.compare.replies import Reply, compare
from redact import Response

Findings = dict[str, list[str]]

_BROAD_SAMPLE = 100  # a change that alters more than half of this many random requests is broad
_OPTIONS = CompareOptions()


def measure(workspace: Workspace, forks: Forks) -> None:
    """Stores the unchanged answers, on which runs in opposite orders must agree, and each request's least time."""
    if workspace.costs.exists():
        return
    first, second = (
        {record_id: (seconds, answer) for record_id, seconds, answer in forks.answers(workspace.read_requests(step))}
        for step in (1, -1)
    )
    if not len(first) == len(second) == len(json.loads(workspace.requests.read_text())):
        raise RuntimeError(f"the unchanged {workspace.name} did not answer every request")
    noisy = [record_id for record_id in first if first[record_id][1] != second[record_id][1]]
    if noisy:
        raise RuntimeError(
            f"two runs of the unchanged {workspace.name} differ on {len(noisy)} requests, as on {noisy[0]}"
        )
    write_atomically(workspace.replies, pickle.dumps({record_id: answer for record_id, (_, answer) in first.items()}))
    costs = {record_id: round(min(first[record_id][0], second[record_id][0]), 6) for record_id in first}
    write_atomically(workspace.costs, json.dumps(costs))


class BruteForce:
    """Finds out which requests show a change, by sending all that its fault can affect."""

    def __init__(self, workspace: Workspace, forks: Forks) -> None:
        self._forks = forks
        self._requests = workspace.read_requests()
        ids = [record_id for record_id, *_ in self._requests]
        has_writes = workspace.application.has_writes  # otherwise the order is random already
        self._sample_ids = set(random.Random(0).sample(ids, _BROAD_SAMPLE) if has_writes else ids[:_BROAD_SAMPLE])
        self._expected: dict[str, Answer] = pickle.loads(workspace.replies.read_bytes())
        self._limit = 10 + 4 * round(sum(json.loads(workspace.costs.read_text()).values()))
        self._parsed = cache(_reply)

    def run_change(self, patch: Path, reached_ids: set[str] | None = None) -> tuple[str, Findings]:
        """Returns the outcome, which is `detected`, `undetected`, `broad` or `broken`, and each request's findings.

        With `reached_ids`, only those requests are sent.
        """
        requests = [request for request in self._requests if reached_ids is None or request[0] in reached_ids]
        findings: Findings = {}
        names_by_delta: dict[object, list[str]] = {}
        answered = 0
        with contextlib.closing(self._forks.answers(requests, patch, self._limit)) as answers:
            for record_id, _, answer in answers:
                answered += 1
                expected = self._expected[record_id]
                if answer == expected:
                    continue
                delta = _delta(expected, answer)
                if delta not in names_by_delta:
                    names_by_delta[delta] = self._finding_names(expected, answer)
                if names_by_delta[delta]:
                    findings[record_id] = names_by_delta[delta]
                if record_id in self._sample_ids and 2 * len(findings.keys() & self._sample_ids) > _BROAD_SAMPLE:
                    return "broad", {}
        if answered < len(requests):
            return "broken", {}
        return "detected" if findings else "undetected", findings

    def _finding_names(self, expected: Answer, actual: Answer) -> list[str]:
        differences = compare(self._parsed(expected), _reply(actual))
        # As in a report, wording and markup beside a real change are its consequence.
        real = [
            difference
            for difference in differences
            if difference.kind != "markup" and traits.MESSAGE not in difference.traits
        ]
        return sorted(
            {
                f"{difference.kind} {difference.place} {difference.transition}".strip()
                for difference in real or differences
            }
        )


def _reply(answer: Answer) -> Reply:
    return Reply(Response(answer[0], list(answer[1]), answer[2]), 0, _OPTIONS)


def _delta(expected: Answer, actual: Answer) -> object:
    """Returns what differs between two answers. Pairs with an equal delta are compared only once."""
    headers = frozenset(field for field in set(expected[1]) ^ set(actual[1]) if field[0] != "content-length")
    old_lines, new_lines = (Counter(answer[2].splitlines()) for answer in (expected, actual))
    lines = (frozenset(old_lines - new_lines), frozenset(new_lines - old_lines))
    return (expected[0], actual[0], headers, lines) if any(lines) or expected[2] == actual[2] else (expected, actual)
