"""Runs Kinto on its memory backend. The unchanged version writes the data once, and every version loads that."""

import base64
import itertools
import json
import logging
import pickle
import random
import re
import socket
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from unittest import mock

import calling
import kinto
import waitress

IS_ASGI = False
_STATE = Path("state.pickle")
_SETTINGS = {
    "kinto.includes": "kinto.plugins.history",
    "kinto.userid_hmac_secret": "benchmark",
    "kinto.experimental_permissions_endpoint": "true",
    "kinto.experimental_collection_schema_validation": "true",
    "kinto.paginate_by": "20",
    "kinto.blog.record_cache_expires_seconds": "120",
    "multiauth.policies": "basicauth",
}
_PUBLIC = {"read": ["system.Everyone"]}
_MEMBERS = {"read": ["system.Authenticated"]}
_WORDS = ("amber", "birch", "cedar", "delta", "ember", "fjord", "Grove", "héron", "island", "日本", "two words")
_TAGS = ("new", "sale", "red", "blue", "rare")
_NONCE = re.compile(r"(?<=_token=)[^&]+")


def _empty_app() -> Any:
    logging.disable(logging.CRITICAL)
    return kinto.main({}, **_SETTINGS)


def build() -> Any:
    mock.patch("kinto.core.utils.msec_time", return_value=1_800_000_000_000).start()  # it stamps `/permissions`
    app = _empty_app()
    storage = app.registry.storage
    permission = app.registry.permission
    storage._store, storage._timestamps, permission._store = pickle.loads(_STATE.read_bytes())
    return app


def serve(app: Any, listener: socket.socket) -> None:
    waitress.serve(app, sockets=[listener])


def mask_noise(headers: tuple[tuple[str, str], ...], body: bytes) -> tuple[Any, bytes]:
    """Masks the clock, and the next page's token, which holds a nonce."""
    return tuple((name, "DATE" if name == "expires" else _NONCE.sub("PAGE", value)) for name, value in headers), body


def seed() -> None:
    Path("version.json").write_text(json.dumps({"name": "kinto", "version": kinto.__version__}))
    app = _empty_app()
    rng = random.Random(1)
    clock = itertools.count(1_700_000_000_000, 1000)
    call = calling.wsgi(app)
    login = base64.b64encode(b"editor:editor").decode()
    headers = [("Host", "localhost"), ("Authorization", f"Basic {login}"), ("Content-Type", "application/json")]
    ids = (uuid.UUID(int=rng.getrandbits(128), version=4) for _ in itertools.count())
    with (
        mock.patch("kinto.core.utils.msec_time", side_effect=clock),
        mock.patch("kinto.core.storage.generators.uuid4", side_effect=ids),
        mock.patch("kinto.plugins.history.listener.datetime", now=lambda zone: datetime(2024, 1, 1, tzinfo=UTC)),
    ):
        for method, path, body in _writes(rng):
            status, _, reply = call(method, f"/v1{path}", headers, json.dumps(body) if body else "")
            if status >= 300:
                raise RuntimeError(f"{method} {path}: {status} {reply!r}")
    storage = app.registry.storage
    _STATE.write_bytes(pickle.dumps((storage._store, storage._timestamps, app.registry.permission._store)))


def _writes(rng: random.Random) -> Iterator[tuple[str, str, Any]]:
    schema = {"type": "object", "properties": {"title": {"type": "string"}, "rank": {"type": "integer"}}}
    buckets = {
        "shop": (_PUBLIC, {"items": (30, {}, {}), "offers": (12, {"cache_expires": 60}, {}), "empty": (0, {}, {})}),
        "blog": (_PUBLIC, {"posts": (18, {"schema": schema}, {}), "notes": (8, {"cache_expires": 0}, {})}),
        "team": ({}, {"open": (10, {}, _PUBLIC), "members": (8, {}, _MEMBERS), "mixed": (10, {}, {})}),
        "vault": ({}, {"items": (3, {}, {})}),
    }
    for bucket, (readers, collections) in buckets.items():
        bucket_path = f"/buckets/{bucket}"
        yield "PUT", bucket_path, {"data": {"title": bucket.title()}, "permissions": readers}
        for group in ("editors", "readers"):
            yield "PUT", f"{bucket_path}/groups/{group}", {"data": {"members": [f"account:{group[:-1]}"]}}
        for collection, (count, data, permissions) in collections.items():
            path = f"{bucket_path}/collections/{collection}"
            yield "PUT", path, {"data": {"title": collection.title(), **data}, "permissions": permissions}
            for number in range(1, count + 1):
                shared = _PUBLIC if collection == "mixed" and number % 2 else {}
                yield "PUT", f"{path}/records/r{number}", {"data": _record(rng, number), "permissions": shared}
            for number in range(4, count + 1, 9):
                yield "PATCH", f"{path}/records/r{number}", {"data": {"rank": number + 40}}
            for number in range(7, count + 1, 10):
                yield "DELETE", f"{path}/records/r{number}", None
            yield "GET", f"{path}/records", None  # the first read of an empty list gives it a timestamp


def _record(rng: random.Random, number: int) -> dict[str, Any]:
    record = {"title": rng.choice(_WORDS), "rank": number, "price": rng.randrange(0, 200) / 4}
    record |= {"active": rng.random() < 0.7, "tags": rng.sample(_TAGS, rng.randrange(4))}
    if rng.random() < 0.7:
        record["size"] = {"width": rng.randrange(1, 9), "unit": rng.choice(("cm", "in"))}
    if rng.random() < 0.6:
        record["extra"] = rng.choice((None, "", 0, 5, "five", True, [1, 2], {"a": 1}))
    return record
