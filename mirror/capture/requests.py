"""A recorded request as it is sent again."""

from redact import RedactedRequest, Request, content


def restore(recorded: RedactedRequest) -> Request:
    """With its charset and compression applied again. Raises ValueError where the record does not allow that."""
    body = recorded.body
    if body is None or body.omitted:
        return Request(recorded.method, recorded.target, recorded.headers, body or b"", recorded.trailers)
    try:
        data = content.compress(body.decoded(), body.encoding or "")
    except content.Unreadable:
        raise ValueError("unknown encoding") from None
    return Request(recorded.method, recorded.target, recorded.headers, data, recorded.trailers)
