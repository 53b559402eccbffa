"""Keeps one comment on a pull request up to date, through GitHub's or GitLab's REST API."""

import hashlib
import http.client
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import msgspec

T = TypeVar("T")

_PAGE_SIZE = 100  # the most that either API gives
_MAX_PAGES = 50
_MAX_REPLY_BYTES = 128 << 20  # a page of comments of the largest size
_TIMEOUT = 30  # seconds


class NoComment(Exception):
    """Says why the comment was not written. The message holds neither the token nor anything that the API sent."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True)
class Endpoints:
    """The URLs of one pull request in an API."""

    user: str  # gives the token's own account
    pull_request: str
    comments: str  # lists and creates them
    comment: str  # an id after this names one comment
    update_method: str


class _Account(msgspec.Struct):
    id: int
    type: str = ""


class _Comment(msgspec.Struct):
    id: int
    body: str | None = None
    user: _Account | None = None  # GitHub's name for the author
    author: _Account | None = None  # GitLab's


class _Commit(msgspec.Struct):
    sha: str


class _PullRequest(msgspec.Struct):
    head: _Commit | None = None  # GitHub's name for the last commit
    sha: str | None = None  # GitLab's


class Comment:
    """The comment of one job. It is known by its author, and by a marker made of the job's name."""

    def __init__(self, endpoints: Endpoints, token: str, job: str) -> None:
        self._endpoints = endpoints
        self._token = token
        digest = hashlib.sha256(job.encode(errors="backslashreplace")).hexdigest()[:16]
        self._marker = f"<!-- mirror ci {digest} -->"

    def write(self, text: str, commit: str) -> None:
        """Creates or replaces the comment with the result for a commit. Raises NoComment."""
        endpoints = self._endpoints
        pull_request = self._call("GET", endpoints.pull_request, _PullRequest)
        if (pull_request.head.sha if pull_request.head else pull_request.sha) != commit:
            raise NoComment("the pull request has a newer commit, whose result must not be overwritten")
        body = {"body": f"{self._marker}\n{text}"}
        if existing := self._find():
            self._call(endpoints.update_method, f"{endpoints.comment}/{existing.id}", _Comment, body)
        else:
            self._call("POST", endpoints.comments, _Comment, body)

    def _find(self) -> _Comment | None:
        own_id = self._own_id()
        for comment in self._all():
            author = comment.user or comment.author
            is_own = author and (author.type == "Bot" if own_id is None else author.id == own_id)
            if is_own and (comment.body or "").startswith(self._marker):
                return comment
        return None

    def _own_id(self) -> int | None:
        """Returns None for the token of a GitHub workflow or app, which may not ask for its account."""
        try:
            return self._call("GET", self._endpoints.user, _Account).id
        except NoComment as failure:
            if failure.status != 403:
                raise
            return None

    def _all(self) -> Iterator[_Comment]:
        for page in range(1, _MAX_PAGES + 1):
            comments = self._call(
                "GET", f"{self._endpoints.comments}?per_page={_PAGE_SIZE}&page={page}", list[_Comment]
            )
            yield from comments
            if len(comments) < _PAGE_SIZE:
                return
        raise NoComment(f"the pull request has over {_MAX_PAGES * _PAGE_SIZE} comments")

    def _call(self, method: str, url: str, reply_type: type[T], body: object = None) -> T:
        if not (self._token.isascii() and self._token.isprintable()):
            raise NoComment("the token has characters that a header cannot carry")
        headers = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "mirror"}
        try:
            request = urllib.request.Request(url, msgspec.json.encode(body) if body else None, headers, method=method)
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
            with urllib.request.urlopen(request, timeout=_TIMEOUT) as reply:
                return msgspec.json.decode(reply.read(_MAX_REPLY_BYTES), type=reply_type)
        except urllib.error.HTTPError as error:
            error.close()
            raise NoComment(f"the API answered {error.code}", error.code) from None
        except (OSError, http.client.HTTPException) as error:
            raise NoComment(f"the API could not be reached ({type(error).__name__})") from None
        except ValueError:
            raise NoComment("the API's address or reply is not understood") from None
