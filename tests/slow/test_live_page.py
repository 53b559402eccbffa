"""Tests in Chromium that people can work in the live page."""

import os
import shlex
import signal
import time

import pytest

from tests.support.admin import ADMIN
from tests.support.browser import Browser
from tests.support.http import reply, request
from tests.support.sidecar import mirror
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

CONFIG = "[candidate]\nsecond_asks = 0\n[gate]\nmin_compared = 1\n"
LONG = {f"field{letter}{other}": 1 for letter in "abcdefg" for other in "abcdefg"}


def answer(received, is_candidate):
    name = received.target.strip("/")
    if name == "slow":
        time.sleep(0.2 if is_candidate else 0.01)
    if not is_candidate or name in ("slow", "same"):
        return reply({"host": 0})
    if name.startswith("broken"):
        return reply({}, status=500 + int(name[-1]))
    return reply({"host": 1} if name == "host" else {"host": 0, name: LONG})


@pytest.fixture
def sidecar(serve, upstream):
    primary, candidate = upstream(lambda seen: answer(seen, False)), upstream(lambda seen: answer(seen, True))
    return serve(primary, candidate, *ADMIN, config=CONFIG)


@pytest.fixture
def page(sidecar, cleanup, tmp_path):
    browser = cleanup.enter_context(Browser(tmp_path))
    browser.open(sidecar.admin.url)
    wait_for(browser, "h1", "nothing was compared")
    return browser


def text_of(page, selector):
    return page.run(f"document.querySelector({selector!r})?.textContent ?? ''")


def wait_for(page, selector, words):
    eventually(lambda: words in text_of(page, selector), 60)


def send(sidecar, *names):
    sidecar.ask_all([request(f"GET /{name}") for name in names])


def test_a_refresh_keeps_the_selection_the_focus_and_all_scrolling(sidecar, page):
    page.set_width(375, 600)
    send(sidecar, "long")
    wait_for(page, "h1", "of 1 compared")
    page.run("""
        window.value = document.querySelector('.sides div + div pre');
        window.finding = value.closest('.finding');
        value.scrollTop = 150;
        finding.querySelector('summary').focus();
        getSelection().selectAllChildren(finding.querySelector('[data-key=accept] .command'));
        scrollTo(0, scrollY + finding.getBoundingClientRect().top - 100);
    """)
    place = """[value.scrollTop, value.isConnected, document.activeElement.tagName, String(getSelection()),
        Math.round(finding.getBoundingClientRect().top / 5)]"""
    before = page.run(place)
    assert before[:3] == [150, True, "SUMMARY"]
    assert before[3].startswith("mirror accept")
    send(sidecar, "broken0", "broken1", "host", "extra", "extra", "extra", "long")
    wait_for(page, "h1", "of 8 compared")
    assert page.run("[...document.querySelectorAll('.finding')].indexOf(finding)") == 4
    assert page.run(place) == before
    assert page.run("document.documentElement.scrollWidth") <= 375
    assert page.run("[...document.querySelectorAll('.bar')].at(-1).getBoundingClientRect().right") <= 375


def test_the_page_says_when_it_is_paused_or_stale_and_recovers(sidecar, page):
    page.run("document.getElementById('pause').click()")
    assert text_of(page, "#state").startswith("Paused")
    send(sidecar, "host")
    page.run("document.getElementById('pause').click()")
    wait_for(page, "#verdict", "FAIL")
    page.run("window.realFetch = fetch; window.fetch = async () => new Response('behind', {status: 503})")
    wait_for(page, "#state", "answers 503 (behind)")
    assert page.run("document.title").startswith("mirror: stale since")
    page.run("scrollTo(0, 9999); getSelection().selectAllChildren(document.body); window.fetch = realFetch")
    assert page.run("document.getElementById('status').getBoundingClientRect().top") == 0
    wait_for(page, "#state", "Live")
    os.kill(sidecar.process.pid, signal.SIGSTOP)
    try:
        wait_for(page, "#state", "slow to answer")
    finally:
        os.kill(sidecar.process.pid, signal.SIGCONT)


def test_a_findings_command_and_rule_work_as_shown_from_any_folder(sidecar, page, tmp_path):
    send(sidecar, "host", "extra")
    wait_for(page, "h1", "2 changed")
    rule = text_of(page, ".finding [data-key=rule] .command")
    command = shlex.split(text_of(page, ".finding + .finding [data-key=accept] .command"))
    eventually(lambda: mirror(*command[1:], cwd=tmp_path).returncode == 0)
    wait_for(page, "h1", "1 accepted")
    sidecar.reload(CONFIG + rule)
    wait_for(page, "#verdict", "PASS")


def test_a_refused_config_a_reset_and_a_slow_route_are_explained(sidecar, page):
    sidecar.expects_errors = True
    sidecar.reload(CONFIG + "max_latency_ration = 1.2")
    wait_for(page, "#refused", "max_latency_ration")
    sidecar.reload(CONFIG + "max_latency_ratio = 1.2\n[compare]\ndecisions = ['$.paid']")
    wait_for(page, "#reset", "compare.decisions changed")
    assert text_of(page, "#refused") == ""
    for _ in range(20):
        send(sidecar, "slow")
    wait_for(page, "#slow", "GET /slow: a median of")
    assert "GET /slow (median" in sidecar.admin.gate()["why"]
    assert "slower" in text_of(page, "#latency table")
