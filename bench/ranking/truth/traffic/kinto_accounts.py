"""Draws sessions of Kinto users, who log in, make a bucket and a collection, and then read and write in them."""

import base64
import json
import random
from collections.abc import Iterator

from bench.ranking.truth.traffic.sampling import Visit, zipf

_USERS = 40
_ACTIONS = range(8, 36)  # of one user, after the first writes
_TITLES = ("amber", "birch", "cedar", "Grove", "héron", "two words")
_SCHEMA = {"type": "object", "properties": {"title": {"type": "string"}, "rank": {"type": "integer"}}}
_LISTINGS = ("", "?_sort=-rank", "?_limit=2", "?min_rank=3", "?_since=1700000000000", "?_fields=title", "?like_title=e")

_Step = tuple[str, str, object, dict[str, str]]  # the method, the path, the JSON body and further headers


def traffic() -> list[Visit]:
    """Returns the requests of all users, with each user's in order and the users interleaved."""
    rng = random.Random("traffic kinto_accounts")
    sessions = [list(_session(rng, number)) for number in range(_USERS)]
    turns = [iterator for session in sessions for iterator in [iter(session)] * len(session)]
    rng.shuffle(turns)
    return [next(turn) for turn in turns]


def _session(rng: random.Random, number: int) -> Iterator[Visit]:
    name = f"member{100 + number}"
    password = f"{rng.getrandbits(64):016x}"
    login = {"Authorization": "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()}
    user = _User(rng, number)
    for method, path, body, headers in [*user.first_writes(), *(user.action() for _ in range(rng.choice(_ACTIONS)))]:
        yield _visit(method, path, body, login | headers)


def _visit(method: str, path: str, body: object, headers: dict[str, str]) -> Visit:
    common = {"Host": "data.example.test", "Accept": "application/json"}
    if body is not None:
        common["Content-Type"] = "application/json"
    text = "" if body is None else json.dumps(body)
    return Visit(method, f"/v1{path}", tuple((common | headers).items()), text)


class _User:
    def __init__(self, rng: random.Random, number: int) -> None:
        self._rng = rng
        self._bucket = f"/buckets/{1000 + number}"
        self._collection = f"{self._bucket}/collections/tasks"
        self._records = f"{self._collection}/records"
        self._record_count = 0

    def first_writes(self) -> Iterator[_Step]:
        yield "PUT", self._bucket, {"data": {"title": self._rng.choice(_TITLES)}}, {}
        options = zipf(self._rng, ({}, {"schema": _SCHEMA}, {"cache_expires": 60}))
        yield "PUT", self._collection, {"data": options}, {}
        yield self._create()

    def action(self) -> _Step:
        """Draws a request. The list is in order of popularity."""
        rng = self._rng
        record = f"{self._records}/{rng.randint(1, self._record_count)}"
        group = f"{self._bucket}/groups/team"
        merge_patch = {"Content-Type": "application/merge-patch+json"}
        json_patch = {"Content-Type": "application/json-patch+json"}
        batch = {"defaults": {"method": "POST", "path": self._records}, "requests": [{"body": self._record()}] * 2}
        steps: list[_Step | None] = [
            ("GET", self._records + zipf(rng, _LISTINGS), None, {}),
            None,  # a new record
            ("GET", record, None, {}),
            ("PATCH", record, {"data": {"rank": rng.randint(1, 9)}}, {}),
            ("POST", self._records, self._record(), {}),
            ("GET", "/", None, {}),
            ("DELETE", record, None, {}),
            ("PUT", record, self._record(), {"If-Match": zipf(rng, ("*", '"1"'))}),
            ("GET", f"{self._bucket}/history?_limit=5", None, {}),
            ("PATCH", self._collection, {"permissions": {"read": ["system.Authenticated"]}}, {}),
            ("POST", "/batch", batch, {}),
            ("PUT", group, {"data": {"members": ["account:member100"]}}, {}),
            ("PATCH", record, {"data": {"tags": None}}, merge_patch),
            ("PUT", record, self._record(), {"If-None-Match": "*"}),
            ("GET", "/permissions?resource_name=bucket", None, {}),
            ("PATCH", record, [{"op": "add", "path": "/data/done", "value": True}], json_patch),
            ("POST", self._records, {"data": {"rank": "first"}}, {}),
            ("PATCH", record, {"data": {"rank": 1}}, {"Response-Behavior": zipf(rng, ("light", "diff"))}),
            ("DELETE", f"{self._records}?min_rank=7", None, {}),
            ("GET", "/accounts", None, {}),
            ("DELETE", group, None, {}),
            ("POST", self._records, {"data": []}, {}),
        ]
        return zipf(rng, steps) or self._create()

    def _create(self) -> _Step:
        self._record_count += 1
        return "PUT", f"{self._records}/{self._record_count}", self._record(), {}

    def _record(self) -> object:
        rng = self._rng
        return {"data": {"title": rng.choice(_TITLES), "rank": rng.randint(1, 9), "tags": ["new"][: rng.randrange(2)]}}
