"""Redacts each part of an HTTP message: target, headers and body."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from redact import content
from redact.content import Unreadable
from redact.edits import Edit, apply, encodable
from redact.formats import form, headers, json, url
from redact.messages import Body, Headers, RedactedRequest, RedactedResponse, Request, Response, header
from redact.nodes import Node, Outline
from redact.places import ANY, Steps
from redact.scan import Scan
from redact.tree import Malformed

_CREDENTIALS = frozenset({"authorization", "proxy-authorization", "x-authorization", "x-forwarded-authorization"})
# A digest of the raw body would let a reader confirm a guess at what was replaced.
_DIGESTS = frozenset({"content-md5", "digest", "content-digest", "repr-digest", "x-amz-content-sha256"})


class Parts:
    def __init__(self, scan: Scan, outline: Outline) -> None:
        self.scan = scan
        self._outline = outline

    def request(self, request: Request) -> RedactedRequest:
        return RedactedRequest(request.method, self.target(request.target), *self._message(request, "request"))

    def response(self, response: Response) -> RedactedResponse:
        return RedactedResponse(response.status, *self._message(response, "response"))

    def target(self, target: str) -> str:
        text = headers.WIRE.decode(target)
        credentials, path, query = url.parse(text)
        edits = self.scan.tree([credentials, path], self._outline.root("request", "path"))
        edits += self.scan.tree(query, self._outline.root("request", "query"))
        return apply(target, headers.WIRE.lift(edits, target, 0)) if edits else target

    def headers(self, pairs: Headers, side: str) -> list[tuple[str, str]]:
        return [(name, self._header(name.lower(), value, side)) for name, value in pairs]

    def body(self, data: bytes, content_type: str, content_encoding: str, side: str) -> tuple[Body | None, bool]:
        """The body, and whether it differs from what was sent."""
        if not data:
            return None, False
        size = len(data)
        try:
            data = content.decompress(data, content_encoding)
            text, charset = content.decode(data, content_type)
            edits = self._document(text, content.media_type(content_type), side)
        except Unreadable as reason:
            return Body(omitted=str(reason), bytes=size, digest=self.scan.key.digest(data)), True
        except Exception:  # noqa: BLE001  fail closed: whatever went wrong, nothing of this body is kept
            return Body(omitted="redactor_error", bytes=size, digest=self.scan.key.digest(data)), True
        encoding = ", ".join(content.codings(content_encoding)) or None
        return Body(apply(text, edits), None if charset == "utf-8" else charset, encoding), bool(edits)

    def derive(self, steps: Sequence[str | None], values: Sequence[Any]) -> tuple[Steps, list[Any]]:
        root = str(steps[0])
        if root == "header":
            return tuple(steps), [value and self._header(str(steps[1]), value, "response") for value in values]
        node = self._outline.root("response", root)
        for step in steps[1:]:
            node = node.child(ANY if step and self.scan.search(step, node.child(ANY)) else step)
        return node.steps, [self._derive_value(value, node) for value in values]

    def _derive_value(self, value: Any, node: Node) -> Any:
        if isinstance(value, list):
            return [self._derive_value(item, node.child(None)) for item in value]
        if isinstance(value, dict):
            return {
                encodable(apply(name, self.scan.search(name, node))): self._derive_value(item, node.child(name))
                for name, item in value.items()
            }
        if value is None or isinstance(value, bool):
            return value
        edits = self.scan.value(str(value), node, node.kind)
        text = encodable(apply(str(value), edits))
        if isinstance(value, str) or (edits and json.NUMBER.escape(text, "") != text):
            return text
        return Decimal(text) if edits else value

    def _message(
        self, message: Request | Response, side: str
    ) -> tuple[list[tuple[str, str]], Body | None, list[tuple[str, str]]]:
        pairs, trailers = self.headers(message.headers, side), self.headers(message.trailers, side)
        body: Body | None
        if isinstance(message.body, Body):
            body, changed = Body(omitted=message.body.omitted or "not_read", bytes=message.body.bytes), True
        else:
            content_type, encoding = (
                header(message.headers, "content-type"),
                header(message.headers, "content-encoding"),
            )
            body, changed = self.body(message.body, content_type, encoding, side)
        if body and changed:
            pairs, trailers = _describing(body, pairs), _describing(body, trailers)
        return pairs, body, trailers

    def _header(self, name: str, value: str, side: str) -> str:
        text = headers.WIRE.decode(value)
        node = self._outline.root(side, "header").child(name)
        if name in ("cookie", "set-cookie"):
            edits = self.scan.tree(headers.cookies(text, name == "set-cookie"), self._outline.root(side, "cookie"))
        elif name in _CREDENTIALS:
            edits = self.scan.tree(headers.credentials(text), node)
        elif name == "host":  # it routes the replayed request, and names a server
            return value
        else:
            edits = self.scan.value(text, node, node.kind)
        return apply(value, headers.WIRE.lift(edits, value, 0)) if edits else value

    def _document(self, text: str, media_type: str, side: str) -> list[Edit]:
        if "json" in media_type or text.lstrip("\ufeff \t\r\n")[:1] in ("{", "["):
            try:
                return self.scan.tree(json.parse(text), self._outline.root(side, "$"))
            except Malformed:
                raise Unreadable("malformed") from None
        if media_type == "application/x-www-form-urlencoded":
            return self.scan.tree(form.parse(text), self._outline.root(side, "form"))
        raise Unreadable("unknown_type")


def _describing(body: Body, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """The headers with their claims about the raw body corrected, or removed."""
    result = []
    for name, value in pairs:
        if name.lower() == "content-length" and body.text is not None:
            if not body.encoding:
                result.append((name, str(len(body.text.encode(body.charset or "utf-8", "replace")))))
        elif name.lower() not in _DIGESTS:
            result.append((name, value))
    return result
