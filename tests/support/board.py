"""A small application with users, projects and tasks, and a way to capture requests to it without a proxy."""

import base64
import itertools
import json
import secrets

from mirror.capture.record import new_id
from mirror.capture.seal import Lineage, Sealer
from mirror.exchange import Answer
from mirror.sessions.dependencies import DependencyTracker
from redact import Request
from redact.model.headers import header
from tests.support.http import reply
from tests.support.pipeline import REDACTOR, settings_with
from tests.support.records import response


def jwt(**claims):
    parts = (json.dumps(part).encode() for part in ({"alg": "HS256"}, claims))
    return ".".join([*(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts), secrets.token_hex(16)])


class Board:
    """Answers as a `FakeTarget`, or by `over_http` as an `Upstream`. Any user may log in, and ids count from `first`.

    `fault(line, body)` may return another body. A project's tasks show their points doubled once it is `urgent`.
    """

    def __init__(self, first=1, fault=None):
        self._ids = itertools.count(first)
        self._fault = fault or (lambda _line, body: body)
        self._tokens = {}
        self._projects = {}
        self._units = {}

    def __call__(self, request):
        status, body = self.answer(request, header(request.headers, "authorization"))
        return response(body, status=status)

    def over_http(self, request):
        status, body = self.answer(request, request.get("authorization") or "")
        return reply(body, status=status)

    def answer(self, request, authorization):
        fields = json.loads(request.body or "{}")
        if request.target == "/login":
            token = secrets.token_hex(16)
            self._tokens[f"Bearer {token}"] = fields["username"]
            return 200, {"token": token}
        if authorization not in self._tokens:
            return 401, {"error": "unauthorized"}
        if request.target == "/logout":
            del self._tokens[authorization]
            return 200, {"ok": True}
        status, body = self._answer_user(request.method, request.target.split("/")[1:], fields, authorization)
        return status, self._fault(f"{request.method} {request.target}", body) if status < 400 else body

    def _answer_user(self, method, path, fields, user):
        if path == ["settings"]:
            self._units[user] = fields["unit"]
            return 200, {"ok": True}
        if path == ["stats"]:
            return 200, {"projects": len(self._projects), "open": True}
        if path == ["projects"]:
            project = {"id": next(self._ids), "urgent": False, "tasks": []}
            self._projects[str(project["id"])] = project
            return 201, {"id": project["id"]}
        if path[0] != "projects":
            return 200, {"page": path[-1]}
        if (project := self._projects.get(path[1])) is None:
            return 404, {"error": "missing"}
        if method == "PATCH":
            project["urgent"] = fields["urgent"]
            return 200, {"ok": True}
        if method == "POST":
            project["tasks"].append({"id": next(self._ids), "points": fields["points"]})
            return 201, project["tasks"][-1]
        factor = 2 if project["urgent"] else 1
        tasks = [task | {"points": task["points"] * factor} for task in project["tasks"]]
        return 200, {"tasks": tasks, "unit": self._units.get(user, "days")}


class Recorder:
    """Sends requests to an application, and seals them with their sessions as `serve` does."""

    def __init__(self, application=None):
        self.records = []
        self._application = application or Board()
        settings = settings_with()
        self._sealer = Sealer(REDACTOR, "run", settings)
        self._tracker = DependencyTracker(settings.sessions)

    def send(self, line, token=None, *headers, took=0.001, **fields):
        """Returns the reply's JSON."""
        method, target = line.split()
        headers = [("Host", "board.test"), ("Content-Type", "application/json"), *headers]
        if token:
            headers.append(("Authorization", f"Bearer {token}"))
        request = Request(method, target, headers, json.dumps(fields).encode() if fields else b"")
        answer = Answer(self._application(request), "", 1e9 + len(self.records), took)
        step = self._tracker.add_exchange(new_id(), request, answer, method != "GET", True)
        lineage = Lineage(step.origin.id, step.origin.session, step.needs)
        self.records.append(self._sealer.seal_live(len(self.records), request, answer, None, lineage))
        return json.loads(answer.reply.body)

    def log_in(self, name):
        return self.send("POST /login", username=name, password=secrets.token_hex(8))["token"]

    def add_project(self, token, *points):
        """Creates a project with a task for each number, and returns its path."""
        path = f"/projects/{self.send('POST /projects', token, kind='team')['id']}"
        for number in points:
            self.send(f"POST {path}/tasks", token, points=number)
        return path

    def browse(self, token, count):
        for number in range(count):
            self.send(f"GET /pages/{number}", token)


def one_more_point(line, body):
    """A fault in the list of a project's tasks."""
    if line.startswith("GET") and "tasks" in body:
        return body | {"tasks": [task | {"points": task["points"] + 1} for task in body["tasks"]]}
    return body
