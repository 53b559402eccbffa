"""A recorded request as it is sent again."""

import base64

from redact import RedactedRequest, Request, content


def restore(recorded: RedactedRequest) -> Request:
    """With its charset and compression applied again. Raises ValueError where the record does not allow that."""
    body = recorded.body
    if body is None or body.omitted:
        return Request(recorded.method, recorded.target, recorded.headers, body or b"", recorded.trailers)
    try:
        data = base64.b64decode(body.base64 or "") if body.text is None else body.text.encode(body.charset or "utf-8")
        data = content.compress(data, body.encoding or "")
    except (LookupError, content.Unreadable):
        raise ValueError("unknown charset or encoding") from None
    return Request(recorded.method, recorded.target, recorded.headers, data, recorded.trailers)
