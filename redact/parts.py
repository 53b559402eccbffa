"""Redacts the parts of HTTP messages, and what is derived from them."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from redact.bodies import Bodies
from redact.edits import PLAIN, Edit, apply, encodable
from redact.formats import headers, json, url
from redact.messages import Body, Headers, RedactedRequest, RedactedResponse, Request, Response, header
from redact.names import Topics
from redact.nodes import Node
from redact.places import ANY, Steps
from redact.scan import Scan

# They name a server or a format, and a replay needs them as they are.
_VERBATIM = frozenset(
    {"host", "origin", "x-forwarded-host", "x-forwarded-server", "accept", "content-type", "content-length"}
)


class Parts:
    def __init__(self, scan: Scan, topics: Topics = frozenset()) -> None:
        self.scan = scan
        self._topics = topics
        self._root = scan.book.root

    def request(self, request: Request) -> RedactedRequest:
        return RedactedRequest(request.method, self.target(request.target), *self._message(request, "request"))

    def response(self, response: Response) -> RedactedResponse:
        return RedactedResponse(response.status, *self._message(response, "response"))

    def target(self, target: str) -> str:
        text = target if target.isascii() else headers.WIRE.decode(target)
        edits = self.url(text)
        return apply(target, edits if text is target else headers.WIRE.lift(edits, target, 0))

    def url(self, text: str) -> list[Edit]:
        credentials, path, query = url.parse(text)
        edits = self.scan.tree([credentials, path], self._root("request", "path"))
        return edits + self.scan.tree(query, self._root("request", "query", self._topics))

    def headers(self, pairs: Headers, side: str) -> list[tuple[str, str]]:
        root, clean, result = self._root(side, "header"), self.scan.book.clean, []
        for name, value in pairs:
            node = root.child(lower := name.lower())
            is_plain = not (node.kinds or node.rule or lower in headers.SYNTAXES or self.scan.echoes)
            if lower in _VERBATIM and node.rule is None:
                result.append((name, value))
            elif is_plain and value in clean and value.isascii():
                self.scan.kept.append(value)
                result.append((name, value))
            elif (new := self._header(node, value)) == value or new.strip(", "):  # otherwise it was dropped
                result.append((name, new))
        return result

    def bodies(self, side: str) -> Bodies:
        return Bodies(self.scan, side, self._topics)

    def derive(self, steps: Sequence[str | None], values: Sequence[Any]) -> tuple[Steps, list[Any]]:
        node = self._root("response", str(steps[0]), self._topics if steps[0] == "$" else frozenset())
        if steps[0] == "status":
            return node.steps, list(values)
        if steps[0] == "header":
            return tuple(steps), [value and self._header(node.child(steps[1]), value) for value in values]
        shown = [steps[0]]
        for step in steps[1:]:
            shown.append(ANY if step and self.scan.in_name(step, node) else step)
            node = node.child(shown[-1])
        return tuple(shown), [self._derive_value(value, node) for value in values]

    def _derive_value(self, value: Any, node: Node) -> Any:
        if isinstance(value, list):
            return [self._derive_value(item, node.child(None)) for item in value]
        if isinstance(value, dict):
            names = [(name, self.scan.in_name(name, node)) for name in value]
            return {
                encodable(apply(name, edits)): self._derive_value(value[name], node.child(ANY if edits else name))
                for name, edits in names
            }
        if value is None or isinstance(value, bool):
            return value
        # What its siblings said about the value is known only to the pass over the whole body.
        old = format(value, "f") if isinstance(value, Decimal) and abs(value.adjusted()) < 50 else str(value)
        edits = self.scan.changed.get((node.steps, old)) or self.scan.value(old, node, node.kinds)
        new = encodable(apply(old, edits))
        if isinstance(value, str) or (edits and not json.is_number(new)):
            return new
        return Decimal(new) if edits else value

    def _message(
        self, message: Request | Response, side: str
    ) -> tuple[list[tuple[str, str]], Body | None, list[tuple[str, str]]]:
        pairs = self.headers(message.headers, side)
        trailers = self.headers(message.trailers, side) if message.trailers else []
        body: Body | None = None
        changed = False
        if isinstance(message.body, Body):
            body, changed = Body(omitted=message.body.omitted or "not_read", bytes=message.body.bytes), True
        elif message.body:
            content_type, encoding = (
                header(message.headers, "content-type"),
                header(message.headers, "content-encoding"),
            )
            body, changed = self.bodies(side).redact(message.body, content_type, encoding)
        if body and changed:
            pairs, trailers = _describing(body, pairs), _describing(body, trailers)
        return pairs, body, trailers

    def _header(self, node: Node, value: str) -> str:
        name, is_default = str(node.steps[1]), node.rule is None or node.why == "allow-list"
        if name in _VERBATIM and is_default:
            return value
        text = value if value.isascii() else headers.WIRE.decode(value)
        is_whole = node.rule is not None and node.rule.action != "pseudonym"
        tree = headers.SYNTAXES[name](text) if name in headers.SYNTAXES and not is_whole else (text, 0, PLAIN)
        if name in ("cookie", "set-cookie") and is_default:
            node = self._root(node.side, "cookie")
        edits = self.scan.tree(tree, node)
        return apply(value, edits if text is value else headers.WIRE.lift(edits, value, 0))


def _describing(body: Body, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """The headers with their claims about the raw body corrected, or removed."""
    result = []
    for name, value in pairs:
        lower = name.lower()
        if lower == "content-length" and body.text is not None:
            if not body.encoding:
                result.append((name, str(len(body.decoded()))))
        elif lower not in headers.DIGESTS:
            result.append((name, value))
    return result
