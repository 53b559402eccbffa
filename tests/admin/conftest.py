import pytest

from tests.support.admin import ADMIN
from tests.support.http import reply


@pytest.fixture
def judged(serve, upstream):
    """A sidecar with an admin port. Its `candidate` answers as production does, until a test says otherwise."""

    def start(config="", answer=None, **options):
        answer = answer or reply({"total": 1})
        candidate = upstream(answer)
        sidecar = serve(upstream(answer), candidate, *ADMIN, config=config, **options)
        sidecar.candidate = candidate
        return sidecar

    return start
