"""Tests the gates on the demo's shop, and the live page in Chromium."""

import asyncio
import logging
import secrets
import threading

import pytest

from mirror.demo.tour import TRAFFIC, shop
from tests.support.admin import ADMIN
from tests.support.browser import Browser
from tests.support.http import reply, request
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def shops(monkeypatch):
    """Yields the URLs of production, of a copy of it, and of the bad version."""
    monkeypatch.setattr(logging.getLogger("aiohttp.server"), "disabled", True)
    urls = []
    ended = threading.Event()

    async def run():
        async with shop(new=False) as old, shop(new=False) as good, shop(new=True) as bad:
            urls.extend((old, good, bad))
            await asyncio.to_thread(ended.wait, 600)

    thread = threading.Thread(target=asyncio.run, args=(run(),))
    thread.start()
    yield eventually(lambda: urls)
    ended.set()
    thread.join(20)


@pytest.mark.timeout(600)
def test_the_demo_s_bad_version_fails_both_gates_and_a_good_one_passes(serve, shops):
    old, good, bad = shops
    sidecar = serve(old, None, *ADMIN)
    traffic = [request(f"GET {path}") for path in TRAFFIC * 2]

    def gates(seen):
        return sidecar.admin.gate(seen)["verdict"], sidecar.admin.hook()[0], sidecar.admin.hook("/rollback")[0]

    for url, expected in ((bad, ("fail", 412, 200)), (good, ("pass", 200, 412))):
        sidecar.reload(f'candidate.url = "{url}"')
        assert gates(0) == ("inconclusive", 412, 412)
        for start in range(0, len(traffic), 20):  # no faster than they are compared, so that none is lost
            sidecar.admin.gate(start)
            sidecar.ask_all(traffic[start : start + 20])
        assert gates(len(traffic)) == expected


def test_the_live_page_follows_the_traffic_behind_a_token_and_loads_nothing_else(serve, upstream, cleanup, tmp_path):
    token = secrets.token_hex(8)
    markup = "</pre></script><img src=/pixel onerror=ran=true>"
    candidate = upstream(
        lambda received: reply({"note": markup if "7" in received.target else "x", "id": secrets.token_hex(16)})
    )
    primary = upstream(lambda _received: reply({"note": "x", "id": secrets.token_hex(16)}))
    sidecar = serve(primary, candidate, *ADMIN, env={"MIRROR_ADMIN_TOKEN": token, "MIRROR_REDACT_KEEP": "$.note"})
    browser = cleanup.enter_context(Browser(tmp_path))
    browser.open(sidecar.admin.url.replace("//", f"//any:{token}@"))
    eventually(lambda: browser.run("document.title").startswith("mirror: inconclusive, nothing was compared"))
    sidecar.ask_all([request(f"GET /orders/{number}") for number in range(10)])
    eventually(lambda: browser.run("document.title").startswith("mirror: fail, 1 changed of 10 compared"))
    assert browser.run("document.querySelector('.sides div + div pre').textContent") == f'"{markup}"'
    assert browser.run("document.querySelector('#noise code').textContent") == "$.id"
    assert browser.run("document.querySelector('#history rect.changed').getBoundingClientRect().height") > 1
    browser.run("document.querySelector('.finding summary').click()")
    sidecar.ask(request())
    eventually(lambda: "11 compared" in browser.run("document.title"))
    assert browser.run("[document.querySelector('.finding').open, window.ran ?? false]") == [False, False]
    assert browser.run("document.documentElement.scrollWidth <= innerWidth")
    loaded = browser.run("performance.getEntriesByType('resource').map(entry => entry.name)")
    assert set(loaded) == {sidecar.admin.url + "/"}
    sidecar.stop()
    eventually(lambda: "the sidecar does not answer" in browser.run("document.getElementById('state').textContent"))
