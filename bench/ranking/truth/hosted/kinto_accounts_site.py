"""Runs Kinto with accounts on its memory backend. Its users write all of their own data."""

import base64
import logging
import random
import uuid
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any
from unittest import mock

import bcrypt
import kinto
from kinto_site import IS_ASGI, mask_noise, serve

__all__ = ["IS_ASGI", "build", "mask_noise", "seed", "serve"]

_SETTINGS = {
    "kinto.includes": "kinto.plugins.accounts kinto.plugins.history",
    "kinto.userid_hmac_secret": "benchmark",
    "kinto.experimental_permissions_endpoint": "true",
    "kinto.experimental_collection_schema_validation": "true",
    "kinto.account_cache_ttl_seconds": "1000000",
    "kinto.paginate_by": "20",
    "multiauth.policies": "account",
    "multiauth.policy.account.use": "kinto.plugins.accounts.AccountsPolicy",
}
_CHEAP_SALT = b"$2b$04$" + b"." * 22


def build() -> Any:
    """The clock and the new ids depend only on a request's position, so that a fault in one shifts no other's."""
    logging.disable(logging.CRITICAL)
    position = 0
    logins = set()
    ids = random.Random(0)
    replacements = {
        "kinto.core.utils.msec_time": lambda: 1_700_000_000_000 + 1000 * position,
        "kinto.core.storage.generators.uuid4": lambda: uuid.UUID(int=ids.getrandbits(128), version=4),
        "kinto.plugins.history.listener.datetime": mock.Mock(now=lambda zone: datetime(2024, 1, 1, tzinfo=UTC)),
    }
    for name, replacement in replacements.items():
        mock.patch(name, replacement).start()
    app = kinto.main({}, **_SETTINGS)

    def counting_app(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        nonlocal position
        position += 1
        ids.seed(position)
        if "HTTP_AUTHORIZATION" in environ and environ["HTTP_AUTHORIZATION"] not in logins:
            logins.add(environ["HTTP_AUTHORIZATION"])
            _add_account(app, environ["HTTP_AUTHORIZATION"])
        return app(environ, start_response)

    return counting_app


def _add_account(app: Any, authorization: str) -> None:
    """Stands for seed data that has an account for each user, under the real name and under the pseudonym."""
    name, _, password = base64.b64decode(authorization.removeprefix("Basic ")).decode().partition(":")
    account = {"id": name, "password": bcrypt.hashpw(password.encode(), _CHEAP_SALT).decode()}
    app.registry.storage.create(resource_name="account", parent_id=name, obj=account)


def seed() -> None:
    """Does nothing, since the traffic writes all the data."""
