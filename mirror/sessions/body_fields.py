"""Lists the values in a body as fields. Messages with equal bodies can share the result."""

from collections.abc import Callable, Iterable
from copy import copy
from itertools import compress, islice
from operator import ne

from mirror.sessions import extraction
from mirror.sessions.extraction import MAX_FIELDS
from mirror.sessions.field import Field, FieldKey, with_keys
from mirror.sessions.layout import (
    Layout,
    Slot,
    Slots,
    find_layout,
    find_slots,
    number_starts,
    shape_of,
    slot_field,
    token_name_indexes,
)
from mirror.sessions.names import names_a_token
from redact.model.content import Unreadable
from redact.model.document import Document
from redact.model.formats.outline import Outline
from redact.model.lazy import cached_property
from redact.model.tree import Malformed

_LARGE_BODY = 4000  # characters, from which a shape seldom comes again, so only the parts that matter are walked


class BodyFields:
    """The fields of one body. They are extracted on first use."""

    def __init__(self, document: Document) -> None:
        self.text, self.charset = _text_and_charset(document)  # both are empty if the body is not text
        self.document = document
        self._found_layout: Layout | None = None

    @cached_property
    def all(self) -> list[Field]:
        """Where the fields cannot cover the body, the last one is its whole text."""
        if not self.text:
            return []
        outline = self._outline()
        layout = outline and self._layout(outline)
        if outline and layout:
            return self._in_slots(outline, layout.all_slots)
        return self._collect(extraction.body_fields(self.document))

    @cached_property
    def tokens(self) -> list[Field]:
        """The fields that are named like tokens. Of JSON it extracts only those, and else it has all fields.

        They equal those in `all`, but need not be the same objects.
        """
        outline = self._outline()
        slots = outline and self._token_slots(outline)
        if not (outline and slots):
            return self.all
        return [field for field in self._in_slots(outline, slots) if names_a_token(field.name)]

    @cached_property
    def by_key(self) -> dict[FieldKey, Field]:
        return {field.key: field for field in self.all}

    @cached_property
    def tokens_by_key(self) -> dict[FieldKey, Field]:
        return {field.key: field for field in self.tokens}

    def json_value_start(self, index: int) -> int:
        """Returns where the value in the slot with this index begins."""
        strings = self._string_starts
        return strings[index] if index < len(strings) else self._number_starts[index - len(strings)]

    def changed(
        self, other: "BodyFields", min_length: int, is_wanted: Callable[[Field], bool]
    ) -> list[tuple[Field, Field]] | None:
        """Returns each wanted field of at least this length that the other body has changed, with its counterpart.

        They have no keys. Returns None unless both bodies are JSON of one shape, and no such changed field has pieces.
        """
        outline, other_outline = self._outline(), other._outline()
        if not (outline and other_outline):
            return None
        if len(self.text) > _LARGE_BODY:
            has_same_shape = shape_of(outline) == shape_of(other_outline)
        else:
            has_same_shape = self._layout(outline) is other._layout(other_outline)
        if not has_same_shape:
            return None
        values = outline.strings + outline.numbers
        is_changed = map(ne, values, other_outline.strings + other_outline.numbers)
        wanted = [index for index in compress(range(len(values)), is_changed) if len(values[index]) >= min_length]
        slots = self.slots_around(outline, wanted)
        if slots is None:
            return None
        wanted_indexes = set(wanted)
        pairs = []
        for slot in slots:
            if slot[0] in wanted_indexes:
                field = slot_field(outline, slot)
                if not slot[1].is_key and extraction.pieces(field):
                    return None
                if is_wanted(field) and (counterpart := slot_field(other_outline, slot)).text != field.text:
                    pairs.append((field, counterpart))
        return pairs

    def slots_around(self, outline: Outline, wanted: list[int]) -> list[Slot] | None:
        """Returns at least the slots at these sorted indexes, and those under a token's name at one of them.

        Returns None unless the body is valid JSON.
        """
        if len(self.text) > _LARGE_BODY and self._found_layout is None:
            return find_slots(self.document, outline, wanted)
        layout = self._layout(outline)
        return layout.slots if layout else None

    def release_views(self) -> None:
        """Frees what was kept to extract more fields. It takes several times the body's size."""
        self.document = copy(self.document)  # which leaves its views behind
        self._found_layout = None

    @cached_property
    def _string_starts(self) -> list[int]:
        assert self.document.outline
        return self.document.outline.string_starts()

    @cached_property
    def _number_starts(self) -> list[int]:
        return number_starts(self.text)

    def _outline(self) -> Outline | None:
        """Returns None unless the body begins like JSON, and for a GraphQL call, whose query names its variables."""
        if not self.text or '"variables"' in self.text:
            return None
        try:
            return None if self.document.multipart else self.document.outline
        except Unreadable:
            return None

    def _layout(self, outline: Outline) -> Layout | None:
        """Returns None unless the body is valid JSON."""
        if self._found_layout is None:
            self._found_layout = find_layout(self.document, outline)
        return self._found_layout

    def _token_slots(self, outline: Outline) -> Slots | None:
        """Returns the slots that are named like tokens or may have such pieces, or None if the JSON is not valid."""
        with_pieces = extraction.strings_with_token_pieces(outline)
        if not with_pieces and len(self.text) <= _LARGE_BODY:
            layout = self._layout(outline)
            return layout.token_slots if layout else None
        wanted = with_pieces | token_name_indexes(outline)
        walked = self.slots_around(outline, sorted(wanted)) if wanted else []
        if walked is None:
            return None
        slots = [(index, place) for index, place in walked if index in with_pieces or names_a_token(place.name)]
        return Slots(slots, len(outline.strings))

    def _in_slots(self, outline: Outline, slots: Slots) -> list[Field]:
        fields = slots.fields(outline)
        if len(fields) <= MAX_FIELDS and not extraction.any_has_pieces(fields):
            return fields
        return self._collect(extraction.with_pieces(fields, slots.key_parts))

    def _collect(self, extracted: Iterable[Field]) -> list[Field]:
        fields: list[Field] = []
        try:
            fields += islice(extracted, MAX_FIELDS + 1)
            if len(fields) > MAX_FIELDS:
                fields[-1] = extraction.whole_body(self.text)
        except (Malformed, Unreadable):
            fields.append(extraction.whole_body(self.text))
        return with_keys(fields)


def _text_and_charset(document: Document) -> tuple[str, str]:
    if not document.raw:
        return "", ""
    try:
        parts = document.multipart
    except Unreadable:  # a malformed multipart body is searched as plain text
        parts = None
    if parts:
        return parts.text, "latin-1"
    try:
        source = document.source
    except Unreadable:
        return "", ""
    return source.text, source.charset


NO_BODY = BodyFields(Document(b""))
