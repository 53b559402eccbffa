"""Replaces what is left of a free text, once the values with a pseudonym of their own have been found in it."""

import re
from collections.abc import Sequence

from redact.engine import text_units
from redact.engine.kinds import KINDS, Kind
from redact.engine.nodes import FREE_TEXT, PlaceNode
from redact.engine.patterns import Pattern
from redact.engine.readable import Role
from redact.engine.text_editor import SETTLED, TextEditor
from redact.engine.text_units import Span
from redact.engine.treatments import NAME_ON_PAGE
from redact.engine.value_checks import is_generated
from redact.model.edits import PLAIN
from redact.model.formats import query
from redact.model.formats.query import Expectation
from redact.model.tree import Malformed
from redact.pseudonyms.people import WORD

PARAMETER = KINDS["parameter"]

_EXPECTATIONS = {Role.QUERY: Expectation.LIKELY, Role.SEARCH: Expectation.SEARCH, Role.PROSE: Expectation.UNLIKELY}
_WORDS = re.compile(rf"{WORD.pattern}(?:.*{WORD.pattern})?", re.DOTALL)  # from the first word to the last
_GAP = "\0"  # stands where a part of a unit was replaced or kept by itself
_TOKEN_LIKE = re.compile(r"[\w+/=.-]{8,}")
_SHORT_HEX = re.compile(r"(?![0-9]*+\Z|[a-f]*+\Z)[0-9a-f]{8,15}")
_REFERENCE = re.compile(r"[A-Za-z0-9_-]{10,}+|(?=.*[A-Z])[A-Za-z0-9+/]{16,}+=*+")
_PREFIXED_ID = re.compile(r"[a-z]{2,8}_(?=.*[A-Z0-9])[A-Za-z0-9]{12,}")
_CHANGE = re.compile(r"(?=[a-z][A-Z]|[A-Za-z][0-9]|[0-9][A-Za-z])")  # of the class of character
_MIN_CHANGES = 3
_NAME_LIKE = re.compile(r"[^\W\d_]+(?: [^\W\d_]+){1,2}")
_SMALL_NUMBER = re.compile(r"(?<![0-9][ ./-])\b[0-9]{1,2}\b(?![ ./-][0-9])")


class FreeTextEditor(TextEditor):
    """Finds the units of a text that have no reason to stay, and replaces them."""

    def _replace_all(self, reason: str) -> None:
        """Replaces all that is left of a text that a page shows, or that a user's rule names."""
        text = self._text
        is_on_page = self._node.steps[0] == "html"
        if is_on_page:
            self._replace_quoted_request(reason)
        self._replace_tokens(0, len(text), reason)
        # What looks like a full name may recur in a script, and what was typed into a form recurs in links.
        value = text.strip()
        was_typed = str(self._node.steps[-1]).startswith("<input") and len(text) > 3
        if value.istitle() and (was_typed or _NAME_LIKE.fullmatch(value)):
            self._scanner.detections.found.append((value, NAME_ON_PAGE, ""))
        # A small number that stands alone stays, because its pseudonym would collide with those of others.
        if self._node.rule is None:
            for number in _SMALL_NUMBER.finditer(text):
                if self._is_free(*number.span()):
                    self._set_state(*number.span(), SETTLED)
        for number in text_units.NUMBER_ON_PAGE.finditer(text) if is_on_page and self._scanner.key.scheme > 1 else ():
            self._replace_unit(*number.span(1), reason)
            self._set_state(*number.span(), SETTLED)
        for start, end in text_units.page_units(text, str(self._node.steps[-1])) if is_on_page else [(0, len(text))]:
            self._replace_unit(start, end, reason)

    def _parts_of_own_text(self) -> list[tuple[Span, str]] | None:
        """Returns what is to be replaced if the text is the service's own, and otherwise None."""
        is_whole_value = self._scanner.nesting == 1 and not self._node.rule
        return self._scanner.parts_of_own_text(self._text, self._node.steps) if is_whole_value else None

    def _find_free_text(self) -> list[Span]:
        """Returns the units of a text that has no reason to stay as a whole. Parts of it may have one."""
        text = self._text
        node = self._node
        is_free_text = self._scanner.is_free_text
        if node.role is Role.SCRIPT:
            literal_node = node.in_role(Role.UNKNOWN)
            return [span for span in text_units.string_literals(text) if is_free_text(text[slice(*span)], literal_node)]
        units = self._scan_query(0, len(text), node)
        if units is not None:
            return units
        if node.steps != ("body",) or self._scanner.nesting > 1:
            return [(0, len(text))]
        units = []
        for name, (start, end) in text_units.lines(text):
            line_node = node.with_label(name)
            if is_free_text(text[start:end], line_node):
                in_query = self._scan_query(start, end, line_node)
                units += [(start, end)] if in_query is None else in_query
        return units

    def _scan_query(self, start: int, end: int, node: PlaceNode) -> list[Span] | None:
        """Scans the literals of a query, and returns its comments and search terms, or None if it is no query."""
        try:
            literals = query.literals(self._text[start:end], _EXPECTATIONS.get(node.role, Expectation.POSSIBLE))
        except Malformed:
            return None
        units = []
        for literal in literals:
            span = (start + literal.start, start + literal.end)
            if literal.field is None or not self._is_free(*span):  # What is left of a literal is text.
                units.append(span)
            else:
                place = node.without_kinds.in_role(Role.UNKNOWN if literal.is_label else Role.DATA)
                leaf = (self._text[slice(*span)], 0, PLAIN)
                self._claim(*span, self._scanner.scan_tree(leaf, place.with_label(literal.field)))
        return units

    def _replace_free_text(self, units: Sequence[Span]) -> None:
        if self._node.steps == ("body",):
            self._replace_quoted_request(FREE_TEXT)
        for kept in text_units.KEPT_IN_TEXT.finditer(self._text):
            if self._is_free(*kept.span()):
                self._set_state(*kept.span(), SETTLED)
        for start, end in units:
            self._replace_tokens(start, end, FREE_TEXT)
            self._replace_unit(start, end, FREE_TEXT)

    def _replace_tokens(self, start: int, end: int, reason: str) -> None:
        """Gives each generated token its own pseudonym, so that one which is new in every reply shows as such."""
        for match in _TOKEN_LIKE.finditer(self._text, start, end):
            token = match[0].rstrip(".")
            if kind := _token_kind(token, self._scanner.key.scheme):
                self._replace_if_free(match.start(), match.start() + len(token), kind, reason)

    def _replace_quoted_request(self, reason: str) -> None:
        """Gives a value from the request its own pseudonym, which is what a replay's target will quote here."""
        for start, end, kind, action in self._scanner.quotations_of_request(self._text):
            self._replace_if_free(start, end, kind, reason, action)

    def _replace_parameters(self, patterns: Sequence[Pattern]) -> None:
        """Replaces the values that a database's error quotes. Those that a pattern knows have been replaced."""
        for pattern in patterns:
            for start, end in pattern.spans(self._text) if pattern.kind == PARAMETER.name else ():
                self._replace_unit(start, end, f"pattern {pattern.name}", PARAMETER)
                self._set_state(start, end, SETTLED)

    def _replace_unit(self, start: int, end: int, reason: str, kind: Kind = KINDS["text"]) -> None:
        """Replaces what is left of a unit of text, all as one value."""
        text = self._text
        spans = [words.span() for span in self._unsettled_spans(start, end) if (words := _WORDS.search(text, *span))]
        if not spans:
            return
        old = _GAP.join([text[start:end].replace(_GAP, " ") for start, end in spans])
        new = self._scanner.replace(old, self._node, kind, reason)
        if new is not None:
            pieces = new.split(_GAP) if _GAP in new else [new] * len(spans)  # A constant stands for each piece.
            self._edits += [(*span, piece) for span, piece in zip(spans, pieces, strict=True)]


def _token_kind(token: str, scheme: int) -> Kind | None:
    """Returns the kind of a generated token. All tokens of one generator must get pseudonyms of one shape."""
    if scheme > 1 and _SHORT_HEX.fullmatch(token):
        return KINDS["short_reference"]
    if "/" not in token and is_generated(token):
        return KINDS["secret"]
    if scheme == 1 or not _REFERENCE.fullmatch(token):
        return None
    is_hex = not token.strip("0123456789abcdef") and not token.isdigit()
    is_mixed = len(_CHANGE.findall(token)) >= _MIN_CHANGES
    return KINDS["reference"] if is_hex or is_mixed or _PREFIXED_ID.fullmatch(token) else None
