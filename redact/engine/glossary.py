"""Translates the words of a field's name into English, by the glossaries in rules/languages.toml."""

from functools import lru_cache
from typing import NamedTuple

from redact import rules
from redact.model.names import words

_UMLAUTS_WRITTEN_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_MAX_PHRASE_WORDS = 5
# These lengths are in letters. Shorter pieces of foreign words turn up in English ones, as `ort` does in `report`.
_MIN_PART = 3  # of a part that is not the last of its compound
_MIN_HEAD = 6  # of the known end of a compound whose beginning is unknown
_MAX_COMPOUND = 48
_MAX_CACHED_WORDS = 4096
_MAX_CACHED_NAMES = 1024  # Each new name is asked about a dozen times in a row.


class _Term(NamedTuple):
    """Holds the English for one foreign word or phrase. A word that no glossary has stands for itself."""

    english: tuple[str, ...]
    is_head_first: bool = False


class Glossary:
    """Holds rules/languages.toml, indexed for looking words up."""

    def __init__(self, descriptors: frozenset[str]) -> None:
        """`descriptors` are English words such as `id` and `type`, which are the head of a name at either end."""
        self._descriptors = descriptors
        self._terms: dict[str, _Term] = {}
        self.words = self._terms.keys()
        self._links: set[str] = set()
        self._split_cached = lru_cache(_MAX_CACHED_WORDS)(self._split)
        self._readings_cached = lru_cache(_MAX_CACHED_NAMES)(self._readings)
        for language in rules.read("languages").values():
            self._links.update(language.get("links", "").split())
            for english, foreign in language["words"].items():
                term = _Term(tuple(english.split("_")), language.get("is_head_first", False))
                for spelling in f"{foreign} {foreign.translate(_UMLAUTS_WRITTEN_OUT)}".split():
                    self._add("".join(words(spelling)), term, language.get("endings", "").split())

    def readings(self, name: list[str]) -> list[list[str]]:
        """Returns the name itself, and then each way to say it in English: `nom_du_client` gives `person name`."""
        return self._readings_cached(*name)

    def _readings(self, *name_words: str) -> list[list[str]]:
        name = list(name_words)
        terms = self._translate(name)
        english = _join(terms)
        if english == name or not terms:
            return [name]
        if len(terms) == 1 or not any(term.is_head_first for term in terms) or english[-1] in self._descriptors:
            return [name, english]
        turned = _join(terms[::-1])
        # Programmers also put such words in the English order, as in `cliente_nome`.
        return [name, turned] if turned[-1] in self._descriptors else [name, turned, english]

    def _add(self, word: str, term: _Term, endings: list[str]) -> None:
        self._terms[word] = term
        if len(word) > _MIN_PART:
            for ending in endings:
                self._terms.setdefault(word + ending, term)

    def _translate(self, name: list[str]) -> list[_Term]:
        terms: list[_Term] = []
        start = 0
        while start < len(name):
            ends = range(min(start + _MAX_PHRASE_WORDS, len(name)), start, -1)
            end = next((end for end in ends if "".join(name[start:end]) in self._terms), start + 1)
            word = "".join(name[start:end])
            parts = self._split_cached(word)
            terms += [_Term((word[-_MAX_COMPOUND:],))] if parts is None else parts
            start = end
        if _join(terms) == name:
            return terms
        return [term for term in terms if term.english[0] not in self._links]

    def _split(self, word: str) -> list[_Term] | None:
        """Splits a compound into its longest known parts. In a script without spaces, any character may be unknown.

        It returns None for a word with no known part. Most are such, and the cache then holds only the word.
        """
        if term := self._terms.get(word):
            return [term]
        word = word[-_MAX_COMPOUND:]
        tails: dict[int, list[_Term]] = {len(word): []}  # the terms from each position on, the last position first
        for start in reversed(range(len(word))):
            for end in tails:
                is_long_enough = end - start >= _MIN_PART or end == len(word) or not word.isascii()
                if is_long_enough and (term := self._terms.get(word[start:end])):
                    tails[start] = [term, *tails[end]]
                    break
            else:
                if not word.isascii():
                    tails[start] = [_Term((word[start],)), *tails[start + 1]]
        if 0 in tails:
            return tails[0]
        for start in range(1, len(word) - _MIN_HEAD + 1):
            if head := self._terms.get(word[start:]):
                return [_Term((word[:start],)), head]
        return None


def _join(terms: list[_Term]) -> list[str]:
    return [word for term in terms for word in term.english]
