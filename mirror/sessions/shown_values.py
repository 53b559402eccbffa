"""Keeps the values that a write and its reply showed, in case a target misses the write or it races."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import islice

from mirror.compare import traits
from mirror.sessions.field import Field
from mirror.sessions.names import Role, role_of_name

_MAX_VALUES = 100  # of one body
_MAX_NAME = 50  # characters
_MIN_TEXT = 3  # characters
_NUMBER_STARTS = tuple("0123456789+-.")
_MAX_NUMBER = 130  # characters; `as_number` reads no longer text


class ShownValues:
    """Holds the texts that may be numbers, and the hashes of all others. Few writes are ever asked for them."""

    __slots__ = ("_digests", "_possible_numbers")

    def __init__(self, in_request: list[Field], in_reply: list[Field]) -> None:
        self._digests: list[int] = []
        self._possible_numbers: list[tuple[str, str, Role, str]] = []  # each field's side, name, role and text
        for side, fields in (("request", in_request), ("reply", in_reply)):
            for field in islice([field for field in fields if field.name], _MAX_VALUES):
                text = field.text
                if text.startswith(_NUMBER_STARTS) and len(text) <= _MAX_NUMBER:
                    self._possible_numbers.append((side, field.name[:_MAX_NAME], role_of_name(field.name), text))
                elif len(text) >= _MIN_TEXT:
                    self._digests.append(hash(text))

    def amounts(self) -> Iterator[tuple[str, Decimal]]:
        """Yields the numbers other than ids and times, each with its side and its field's name."""
        for side, name, role, text in self._possible_numbers:
            number = traits.as_number(text)
            if number is not None and role != Role.ID and traits.instant(number) is None:
                yield f"{side} {name}", number

    def digests(self) -> list[int]:
        """Returns the hashes of the values that are not numbers."""
        texts = (text for *_, text in self._possible_numbers if len(text) >= _MIN_TEXT)
        return self._digests + [hash(text) for text in texts if traits.as_number(text) is None]
