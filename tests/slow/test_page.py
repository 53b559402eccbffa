"""Tests the HTML report in Chromium."""

import json
import re
import subprocess

import pytest
from selectolax.lexbor import LexborHTMLParser

from mirror.report.formats import html
from tests.support.browser import chromium
from tests.support.http import reply
from tests.support.records import compared, fold

pytestmark = pytest.mark.slow

MEASURE = """<script>
const boxes = selector => [...document.querySelectorAll(selector)].map(element => element.getBoundingClientRect());
const [old, candidate] = boxes(".sides div");
document.title = JSON.stringify({
  fits: document.documentElement.scrollWidth <= innerWidth,
  sideBySide: old.top == candidate.top && old.right <= candidate.left && old.width > 100,
  stacked: old.bottom <= candidate.top && old.width > 0.7 * innerWidth,
  dots: boxes("svg circle").filter(dot => dot.width > 0 && dot.left >= 0 && dot.right <= innerWidth).length,
  ran: window.ran || false,
});
</script>"""


@pytest.mark.parametrize("width", [500, 1280])
def test_the_page_is_laid_out_loads_nothing_and_runs_nothing(upstream, tmp_path, width):
    markup = "</pre></svg><img src=/pixel><script>ran=true</script>" + "long" * 100
    records = [
        compared({"a": markup, markup[:50]: 1}, {"a": markup + "er"}, target=path)
        for path in ("/a", "/<b>" + "/w" * 90)
    ]
    # Without its security policy, so that the escaping is tested on its own, and the script can measure.
    page, removed = re.subn(r"<meta http-equiv=.*default-src 'none'.*>", "", html.render(fold(records)))
    server = upstream(reply((page + MEASURE).encode(), "Content-Type: text/html"))
    command = chromium(tmp_path, width)
    dom = subprocess.run([*command, "--dump-dom", server.url], capture_output=True, check=True, timeout=90).stdout
    measured = json.loads(LexborHTMLParser(dom).css_first("title").text())
    assert measured == {"fits": True, "sideBySide": width > 640, "stacked": width <= 640, "dots": 4, "ran": False}
    assert (removed, server.lines) == (1, ["GET /"])
