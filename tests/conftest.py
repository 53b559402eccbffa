import contextlib
import os

import pytest

from tests.support.sidecar import Sidecar
from tests.support.upstream import Upstream


@pytest.fixture(autouse=True)
def own_environment(tmp_path_factory, monkeypatch):
    """No test reads the user's settings, key or cache."""
    for name in [name for name in os.environ if name.startswith("MIRROR_")]:
        monkeypatch.delenv(name)
    for name in ("state", "cache"):
        monkeypatch.setenv(f"XDG_{name.upper()}_HOME", str(tmp_path_factory.mktemp(name)))


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def upstream(cleanup):
    return lambda *args, **kwargs: cleanup.enter_context(Upstream(*args, **kwargs))


@pytest.fixture
def serve(cleanup, tmp_path_factory):
    return lambda *args, **kwargs: cleanup.enter_context(Sidecar(tmp_path_factory.mktemp("sidecar"), *args, **kwargs))
