"""A shared to-do list behind a login, and the people who use it."""

import http.client
import itertools
import json
import random
import re
import secrets
import threading
import uuid
from datetime import UTC, datetime
from http.cookies import SimpleCookie
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.http import reply


class Todo:
    """An answer for `Upstream`. Ids count up from `first`, or are random. `fault` may change any reply's parts."""

    def __init__(self, auth, first=None, fault=None):
        self._auth, self._first, self._fault = auth, first, fault
        self._counters, self._lock = {}, threading.Lock()
        self._users, self._sessions, self._items = {}, {}, {}

    def __call__(self, seen):
        with self._lock:
            status, body, *headers = self._answer(seen)
        status, body = self._fault(seen, status, body) if self._fault else (status, body)
        if isinstance(body, str):
            return reply(body.encode(), "Content-Type: text/html", *headers, status=status)
        return reply(body, *headers, status=status)

    def _new_id(self, table):
        if self._first is None:
            return str(uuid.uuid4())
        return next(
            self._counters.setdefault(table, itertools.count(2 * self._first - 1 if table == "users" else self._first))
        )

    def _answer(self, seen):
        url, text = urlsplit(seen.target), seen.body.decode()
        given = json.loads(text) if text.startswith("{") else dict(parse_qsl(text))
        cookie = SimpleCookie(seen.get("cookie") or "").get("sid")
        session = self._sessions.get(cookie.value if cookie else (seen.get("authorization") or "")[7:], {})
        if (seen.method, url.path) == ("GET", "/login"):
            token, csrf = self._open(None)
            return (
                200,
                f'<form method=post><input type=hidden name=csrf value="{csrf}"></form>',
                f"Set-Cookie: sid={token}",
            )
        sent_csrf = given.get("csrf") or seen.get("x-csrf-token")
        if self._auth == "cookie" and seen.method != "GET" and sent_csrf != session.get("csrf", ""):
            return 403, {"error": "The form is stale"}
        if url.path == "/register":
            user = self._users[given["email"]] = {"id": self._new_id("users"), "password": given["password"]}
            return 201, {"id": user["id"], "email": given["email"]}
        if url.path == "/login":
            if self._users.get(given["email"], {}).get("password") != given["password"]:
                return 401, {"error": "Wrong password"}
            token, csrf = self._open(self._users[given["email"]]["id"])
            return (
                (200, {"csrf": csrf}, f"Set-Cookie: sid={token}") if self._auth == "cookie" else (200, {"token": token})
            )
        if not session.get("user"):
            return 401, {"error": "Log in first"}
        return self._of_items(seen.method, url, given, session["user"])

    def _open(self, user):
        token = secrets.token_urlsafe(24)
        self._sessions[token] = {"user": user, "csrf": secrets.token_hex(16)}
        return token, self._sessions[token]["csrf"]

    def _of_items(self, method, url, given, user):
        _, table, *key = url.path.split("/")
        if table == "users":
            return (200, {"id": user}) if key == [str(user)] else (403, {"error": "That is someone else"})
        if method == "POST":
            item = {
                "id": self._new_id("items"),
                "title": given["title"],
                "owner_id": user,
                "count": int(given["count"]),
            }
            self._items[str(item["id"])] = item | {"created_at": datetime.now(UTC).isoformat()}
            return 201, item, f"Location: /items/{item['id']}"
        if not key:
            page = int(dict(parse_qsl(url.query))["page"])
            return 200, {"page": page, "total": len(self._items), "items": [*self._items.values()][3 * page - 3 :][:20]}
        if key[0] not in self._items:
            return 404, {"error": "No such item"}
        if method == "DELETE":
            return 200, {"message": f"Item {self._items.pop(key[0])['id']} is gone"}
        if method == "PUT":
            self._items[key[0]]["title"] = given["title"]
        return 200, dict(self._items[key[0]])


def visit(url, auth, users=50, first=0):
    """Interleaves the users' requests, and returns how many there were."""
    rng, connection = random.Random(5), http.client.HTTPConnection(urlsplit(url).netloc, timeout=10)
    active, count = [_user(connection, auth, number) for number in range(first, first + users)], 0
    while active:
        if next(user := rng.choice(active), None) is None:
            active.remove(user)
        else:
            count += 1
    connection.close()
    return count


def _user(connection, auth, number):
    headers, csrf = {}, {}

    def ask(method, target, **fields):
        body = urlencode(fields | csrf) if auth == "cookie" else json.dumps(fields)
        sort = "application/x-www-form-urlencoded" if auth == "cookie" else "application/json"
        own = {"Content-Type": sort} if fields else {"X-CSRF-Token": csrf["csrf"]} if csrf and method != "GET" else {}
        connection.request(method, target, body if fields else None, headers | own)
        with connection.getresponse() as response:
            text = response.read().decode()
        assert response.status < 300, (method, target, text)
        if cookie := response.getheader("Set-Cookie"):
            headers["Cookie"] = cookie
        return json.loads(text) if text.startswith("{") else {"csrf": re.findall('value="(.*?)"', text)[0]}

    person = {"email": f"person{number}@mail.test", "password": secrets.token_hex(6)}
    if auth == "cookie":
        yield (csrf := ask("GET", "/login"))
    yield (me := ask("POST", "/register", **person))
    yield (session := ask("POST", "/login", **person))
    if auth == "cookie":
        csrf = session
    else:
        headers["Authorization"] = f"Bearer {session['token']}"
    yield ask("GET", f"/users/{me['id']}")
    yield (item := ask("POST", "/items", title=f"item {number}", count=number))
    yield ask("GET", f"/items/{item['id']}")
    yield ask("PUT", f"/items/{item['id']}", title=f"item {number + 1}, changed")
    yield ask("GET", f"/items?page={1 + number % 7}")
    yield ask("DELETE", f"/items/{item['id']}")
