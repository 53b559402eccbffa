"""Redacts protobuf's JSON form by its schema, which says what each value is and what may take its place."""

import re
from base64 import b64encode
from contextlib import suppress

from redact.engine.kinds import KINDS, Kind
from redact.engine.labels import LABELLING_MEMBERS, label_members
from redact.engine.member_names import MAX_NAME, only_facts
from redact.engine.nodes import DEBUG_REDACT, PlaceNode
from redact.engine.readable import Role
from redact.engine.scan import Scanner
from redact.engine.vocabulary import vocabulary
from redact.model.decoded import INTEGER_RANGES, TYPE_URL, UNKNOWN_FIELD, FieldType, Schema, from_base64
from redact.model.document import Document
from redact.model.edits import PLAIN, Edit, apply
from redact.model.formats import json
from redact.model.messages import Replacement
from redact.model.names import words
from redact.model.places import ANY
from redact.model.tree import STRUCTURE, Elements, Labelled, Leaf, Members, Tree
from redact.pseudonyms.protobuf import PLAIN_FIELD_MASK, fitted

_STRING = FieldType("string")
_JSON = FieldType("json")
_UNKNOWN = FieldType("unknown")
_UNSET = frozenset({"", "0", "0.0", "NaN", "Infinity", "-Infinity"})  # These numbers say nothing of anybody.
_UNSET_ENUM = re.compile(r".*(?:UNSPECIFIED|UNKNOWN)")  # as protobuf's style guide names the default
_CONTROL = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]{2,}")
_ID_WORDS = ("id", "ids", "uuid", "uuids", "guid", "guids")
_MAX_BINARY_ID = 16  # bytes, as a UUID has
_IPV4_SIZE = 4  # bytes


class ProtobufScan:
    """Scans one body. Its methods return edits to the JSON."""

    def __init__(self, scanner: Scanner, schema: Schema) -> None:
        self._scanner = scanner
        self._schema = schema
        self._is_below_mark = False  # whether the scan is inside a field that is marked `debug_redact`

    def find_edits(self, document: Document, root: PlaceNode) -> list[Edit]:
        return self._scan(document.tree_with_literals, self._schema.root, root)

    def _scan(self, tree: Tree, field: FieldType, node: PlaceNode) -> list[Edit]:
        if field.is_sensitive and not self._is_below_mark:
            self._is_below_mark = True
            edits = self._scan(tree, field, node)
            self._is_below_mark = False
            return edits
        if self._is_below_mark:
            node = node.marked_sensitive
        if isinstance(tree, Labelled):
            return self._scan(tree.value, field, node.with_label(tree.label))
        if field.kind == "json" and not self._is_below_mark:
            return self._scanner.scan_tree(_without_literals(tree), node)
        if isinstance(tree, tuple):
            return self._scan_value(tree, field, node)
        if isinstance(tree, Elements):
            element_node = node.child(None)
            return [edit for element in tree.values for edit in self._scan(element, field, element_node)]
        assert isinstance(tree, Members)
        if field.kind == "json":
            return self._scan_map(tree, _STRING, _JSON, node)
        if field.kind == "map":
            return self._scan_map(tree, field.fields["key"], field.fields["value"], node)
        return self._scan_message(tree, field, node)

    def _scan_message(self, members: Members, message: FieldType, node: PlaceNode) -> list[Edit]:
        """The names are the schema's, and stay. So is the name of the type, which counts as a label."""
        names = members.names
        values = members.values if LABELLING_MEMBERS.isdisjoint(names) else label_members(members)
        if names and names[0] == TYPE_URL and isinstance(values[0], tuple):
            raw, start, codec = values[0]
            if packed := self._schema.packed.get(codec.decode(raw)):
                message = packed
                values = [(raw.rpartition("/")[0], start, codec), *values[1:]]
        node = node.with_label(message.name)
        nodes, _, edits = self._scanner.scan_names(
            Members(members.codec, names, [STRUCTURE] * len(names), members.values), node
        )
        for name, value, child in zip(names, values, nodes, strict=True):
            if _is_unset(value, message.fields.get(name)):  # Most fields of most messages are.
                continue
            if name == TYPE_URL and isinstance(value, tuple):  # No rule replaces it whole, as a replay needs it.
                raw, start, codec = value
                edits += codec.lift(self._scanner.search_text(codec.decode(raw), child), raw, start)
            else:
                edits += self._scan(value, _UNKNOWN if name.startswith(UNKNOWN_FIELD) else message.fields[name], child)
        return edits

    def _scan_map(self, members: Members, key_type: FieldType, value_type: FieldType, node: PlaceNode) -> list[Edit]:
        edits = []
        keys = list(map(members.codec.decode, members.names))
        new_keys = [self._redact_key(key, key_type.kind, node) for key in keys]
        taken = {key for key, new_key in zip(keys, new_keys, strict=True) if key == new_key}
        for position, (key, new_key, value) in enumerate(zip(keys, new_keys, members.values, strict=True)):
            if new_key == key:
                edits += self._scan(value, value_type, node.child(key))
                continue
            while new_key in taken:  # Short values and constants can share a stand-in, and an entry would be lost.
                new_key = fitted(self._scanner.key, f"{new_key}-{position}", key_type.kind)
            taken.add(new_key)
            raw, start = members.names[position], members.starts[position]
            edits.append((start, start + len(raw), members.codec.escape(new_key, raw)))
            edits += self._scan(value, value_type, node.child(ANY).with_label(key))
        return edits

    def _redact_key(self, key: str, kind: str, map_node: PlaceNode) -> str:
        """A map's keys are data. So a key needs the reason that a value does, unless it is a known field name."""
        if map_node.is_kept or kind == "bool":
            return key
        is_field_name = " " not in key and vocabulary().kinds(words(key[:MAX_NAME]))
        node = map_node.of_names(Role.KEY if is_field_name else Role.UNKNOWN)
        if self._is_below_mark:
            edits = self._scanner.scan_value(key, node.marked_sensitive, ())
        else:
            edits = self._scanner.search_text(key, node, is_field_name=True)
        return fitted(self._scanner.key, apply(key, edits), kind) if edits else key

    def _scan_value(self, leaf: Leaf, field: FieldType, node: PlaceNode) -> list[Edit]:
        raw, _, codec = leaf
        kind = field.kind
        if codec is json.LITERAL:
            return self._scan_literal(leaf, node)
        if kind in ("string", "json"):
            return self._scanner.scan_leaf(leaf, node, node.kinds)
        if kind == "bytes":
            return _edits_for(leaf, redact_bytes(self._scanner, raw, node))
        if kind == "unknown":
            return _edits_for(leaf, _replace(self._scanner, raw, node, KINDS["unknown_field"], "not in the schema"))
        if kind == "enum":
            return self._scan_enum(leaf, field, node)
        if raw in _UNSET:
            return []
        if kind == "field_mask" and PLAIN_FIELD_MASK.fullmatch(raw):
            node = node.without_kinds.in_role(Role.SYNTAX)
        return self._scan_and_fit(leaf, kind, node)

    def _scan_literal(self, leaf: Leaf, node: PlaceNode) -> list[Edit]:
        """A marked boolean is stored as false. That is listed for either value, or the list would give it away."""
        raw, start, _ = leaf
        if raw == "null" or node.rule_reason != DEBUG_REDACT:
            return []
        self._scanner.detections.replaced.append(Replacement(node.place, "fact", "constant", DEBUG_REDACT))
        return [(start, start + len(raw), "false")]

    def _scan_enum(self, leaf: Leaf, enum: FieldType, node: PlaceNode) -> list[Edit]:
        """A value that the schema lists stays, unless a rule says otherwise or it is a fact about a person."""
        raw, start, codec = leaf
        facts = only_facts(node.kinds) if node.kinds else ()
        if not (facts or node.rule) or _UNSET_ENUM.fullmatch(raw):
            return []
        number = str(enum.numbers.get(raw, raw))
        new = _replace(self._scanner, number, node, KINDS["enum_value"], facts[0][1] if facts else "")
        if new is None:
            return []
        return [(start - codec.quotes, start + len(raw) + codec.quotes, new or codec.dropped)]

    def _scan_and_fit(self, leaf: Leaf, kind: str, node: PlaceNode) -> list[Edit]:
        raw, _, codec = leaf
        kinds = node.kinds
        if kinds:
            kinds += tuple((KINDS["numeric_ip"], reason) for guess, reason in kinds if guess.name == "ip")
        edits = self._scanner.scan_leaf((raw, 0, codec), node, kinds)
        if not edits:
            return []
        if edits[0][2] == codec.dropped:
            return _edits_for(leaf, "")
        return _edits_for(leaf, fitted(self._scanner.key, codec.decode(apply(raw, edits)), kind))


def redact_bytes(scanner: Scanner, value: str, node: PlaceNode) -> str | None:
    """Takes base64, and returns what replaces it: base64, nothing if it is dropped, or None if it stays.

    Text in it is redacted as a string would be. Other bytes stay only as a short id, in a field that is named so.
    """
    if not value:
        return None
    try:
        data = from_base64(value)
    except ValueError:
        return _replace(scanner, value, node, KINDS["binary"], "binary")
    text = _text_in(data, node)
    if text is not None:
        edits = scanner.scan_tree((text, 0, PLAIN), node)
        return b64encode(apply(text, edits).encode(errors="replace")).decode() if edits else None
    if len(data) <= _MAX_BINARY_ID and not (node.kinds or node.rule) and _is_named_as_id(node):
        return None
    return _replace(scanner, value, node, KINDS["binary"], "binary")


def texts_in_base64(text: str) -> str:
    """Returns all that the `bytes` fields and the binary metadata in a record's text may hold, as lines."""
    lines = [""]
    for run in _BASE64_RUN.findall(text):
        with suppress(ValueError):
            lines.append(from_base64(run).decode())
    return "\n".join(lines)


def _is_unset(value: Tree, field: FieldType | None) -> bool:
    if isinstance(value, tuple):
        return not value[0] or (value[0] == "0" and field is not None and field.kind in INTEGER_RANGES)
    return isinstance(value, Members | Elements) and not value.values


def _text_in(data: bytes, node: PlaceNode) -> str | None:
    if len(data) == _IPV4_SIZE and any(kind.name == "ip" for kind, _ in node.kinds):
        return None
    try:
        text = data.decode()
    except UnicodeError:
        return None
    return None if _CONTROL.search(text) else text


def _is_named_as_id(node: PlaceNode) -> bool:
    name = next(step for step in reversed(node.steps) if step is not None)
    name_words = words(name.removesuffix("-bin"))
    return bool(name_words) and name_words[-1] in _ID_WORDS


def _replace(scanner: Scanner, value: str, node: PlaceNode, kind: Kind, reason: str) -> str | None:
    """Replaces a whole value, as the rule for its place says if there is one."""
    if node.rule is None:
        return scanner.replace(value, node, kind, reason)
    action = node.rule.action
    if action == "constant":  # The usual stand-in is a word, which fits none of these types.
        return scanner.replace(value, node, kind, node.rule_reason, action) and kind.pseudonym(scanner.key, "")
    return None if action == "keep" else scanner.replace(value, node, kind, node.rule_reason, action)


def _edits_for(leaf: Leaf, new: str | None) -> list[Edit]:
    """Returns the edit that replaces a whole value, or drops it if `new` is empty."""
    raw, start, codec = leaf
    if new is None:
        return []
    if not new:
        return [(start - codec.quotes, start + len(raw) + codec.quotes, codec.dropped)]
    return [(start, start + len(raw), new)]


def _without_literals(tree: Tree) -> Tree:
    """Returns the tree as the scan of any other JSON gets it."""
    if isinstance(tree, Members):
        return Members(tree.codec, tree.names, tree.starts, list(map(_without_literals, tree.values)))
    if isinstance(tree, Elements):
        return Elements(list(map(_without_literals, tree.values)))
    if isinstance(tree, Labelled):
        return Labelled(tree.label, _without_literals(tree.value))
    return None if isinstance(tree, tuple) and tree[2] is json.LITERAL else tree
