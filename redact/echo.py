"""A value found once in an exchange is removed wherever else it stands there, if it is unambiguous."""

from collections.abc import Iterator

from ahocorasick_rs import AhoCorasick, Implementation, MatchKind

from redact.edits import encodable

_FEW = 16  # values, for which plain searches cost less than building an automaton
_MIN_LENGTH = 6
_ANYWHERE = 16  # a value this long is one even in the middle of a word
_MAX_LENGTH = 8192


def is_unambiguous(value: str) -> bool:
    return _MIN_LENGTH <= len(value) <= _MAX_LENGTH


def may_recur(found: dict[str, str], texts: list[str]) -> bool:
    if len(found) > _FEW:
        return True
    everything = "\0".join(texts)
    return any(value in everything for value in found)


class Echo:
    def __init__(self, found: dict[str, str]) -> None:
        self._found = list(found.items())
        values = [encodable(value) for value in found]
        self._automaton = AhoCorasick(values, MatchKind.LeftmostLongest, False, Implementation.ContiguousNFA)

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        for index, start, end in self._automaton.find_matches_as_indexes(encodable(text)):
            if end - start >= _ANYWHERE or not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
                yield start, end, self._found[index][1]
