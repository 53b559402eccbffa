"""Redacts the parts of HTTP messages."""

from redact.bodies import Bodies
from redact.edits import PLAIN, Edit, apply
from redact.formats import headers, url
from redact.messages import Body, Headers, RedactedRequest, RedactedResponse, Request, Response, header
from redact.names import Topics
from redact.nodes import LOGIN_REPLY, Node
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
        redacted = RedactedRequest(request.method, self.target(request.target), *self._message(request, "request"))
        if self.scan.has_password:
            self._topics |= {LOGIN_REPLY}
        return redacted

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
