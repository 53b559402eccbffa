"""The replies that the proxy makes itself."""

from http import HTTPStatus

from mirror.reasons import Failure

_STATUS = {
    Failure.CONNECT_TIMEOUT: 504,
    Failure.TIMEOUT: 504,
    Failure.NO_DESCRIPTORS: 503,
    Failure.SHUTDOWN: 503,
    Failure.BAD_REQUEST: 400,
    Failure.CLIENT_LEFT: 400,
    Failure.CLIENT_TIMEOUT: 408,
}


def status_for(failure: Failure) -> int:
    return _STATUS.get(failure, 502)


def refusal(status: int, problem: str, to_head_request: bool = False) -> bytes:
    body = f"{problem}\n"
    head = (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: text/plain\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    return (head if to_head_request else head + body).encode()
