"""Stands in for the parts of GitHub's and GitLab's REST APIs that deal with a pull request's comments."""

import json
import re
import secrets
from urllib.parse import parse_qs, urlsplit

from tests.support.http import reply

OWN_ID = 41
_MAX_BODY = 65_536  # characters


class GitHubApi:
    """Pass `answer` to an `Upstream`. The token is a workflow's, unless `is_personal` is set."""

    pull_request = "/repos/shop/api/pulls/7"
    comments_path = "/repos/shop/api/issues/7/comments"
    update = ("PATCH", r"/repos/shop/api/issues/comments/(\d+)")
    author_key = "user"

    def __init__(self, head="", is_personal=False):
        self.token = secrets.token_hex(16)
        self.head = head
        self.comments = []
        self.is_personal = is_personal
        self.is_read_only = False

    @property
    def bodies(self):
        return [comment["body"] for comment in self.comments]

    def add(self, body, author_id=OWN_ID, kind="Bot"):
        comment = {"id": 1000 + len(self.comments), "body": body, self.author_key: {"id": author_id, "type": kind}}
        self.comments.append(comment)
        return comment

    def answer(self, request):
        url = urlsplit(request.target)
        if request.get("authorization") != f"Bearer {self.token}":
            return reply({"message": "Bad credentials"}, status=401)
        if not request.get("user-agent") or (self.is_read_only and request.method != "GET"):
            return reply({"message": "Forbidden"}, status=403)
        if request.method == "GET":
            return self._read(url.path, {name: int(values[0]) for name, values in parse_qs(url.query).items()})
        body = json.loads(request.body)["body"]
        if len(body) > _MAX_BODY:
            return reply({"message": "Validation Failed"}, status=422)
        if (request.method, url.path) == ("POST", self.comments_path):
            return reply(self.add(body, kind="User" if self.is_personal else "Bot"), status=201)
        if request.method == self.update[0] and (match := re.fullmatch(self.update[1], url.path)):
            [comment] = [comment for comment in self.comments if comment["id"] == int(match[1])]
            comment["body"] = body
            return reply(comment)
        return reply({"message": "Not Found"}, status=404)

    def _read(self, path, query):
        if path == "/user":
            return reply({"id": OWN_ID}) if self.is_personal else reply({"message": "Not accessible"}, status=403)
        if path == self.pull_request:
            return reply(self._pull_request())
        if path == self.comments_path:
            size = min(query.get("per_page", 30), 100)
            start = (query.get("page", 1) - 1) * size
            return reply(json.dumps(self.comments[start : start + size]).encode())
        return reply({"message": "Not Found"}, status=404)

    def _pull_request(self):
        return {"number": 7, "head": {"sha": self.head}}

    def variables(self, url, folder, base="0" * 40, is_fork=False, actor="someone"):
        """Returns what a job gets, and writes its event into `folder`."""
        head = {"sha": self.head, "repo": {"id": 2 if is_fork else 1}}
        event = {"pull_request": {"number": 7, "base": {"sha": base, "repo": {"id": 1}}, "head": head}}
        (folder / "event.json").write_text(json.dumps(event))
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTOR": actor,
            "GITHUB_API_URL": url,
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_JOB": "replay",
            "GITHUB_REPOSITORY": "shop/api",
            "GITHUB_RUN_ID": "99",
            "GITHUB_SERVER_URL": "https://code.test",
            "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
            "GITHUB_WORKFLOW": "Replay",
            "MIRROR_CI_TOKEN": self.token,
        }


class GitLabApi(GitHubApi):
    pull_request = "/projects/5/merge_requests/7"
    comments_path = f"{pull_request}/notes"
    update = ("PUT", rf"{comments_path}/(\d+)")
    author_key = "author"

    def __init__(self, head=""):
        super().__init__(head, is_personal=True)

    def _pull_request(self):
        return {"iid": 7, "sha": self.head}

    def variables(self, url, folder, base="0" * 40, is_fork=False):
        return {
            "GITHUB_ACTIONS": "",
            "GITLAB_CI": "true",
            "CI_API_V4_URL": url,
            "CI_COMMIT_SHA": self.head,
            "CI_JOB_NAME": "replay",
            "CI_JOB_URL": "https://code.test/shop/api/-/jobs/99",
            "CI_MERGE_REQUEST_DIFF_BASE_SHA": base,
            "CI_MERGE_REQUEST_IID": "7",
            "CI_MERGE_REQUEST_PROJECT_ID": "5",
            "CI_PROJECT_ID": "6" if is_fork else "5",
            "MIRROR_CI_TOKEN": self.token,
        }
