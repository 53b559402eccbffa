"""Tests that every format is well formed, and that text from traffic stays harmless in it."""

import json
import os
import shlex
import subprocess
from importlib.resources import files
from xml.etree import ElementTree

import jsonschema
import msgspec
import pytest
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from mirror.config.accepted import Accepted
from mirror.report.formats import html, junit, markdown, text
from mirror.report.formats import json as json_format
from mirror.report.model import Summary
from redact import Request
from tests.support.records import compared, fold

ODD = "<img/:src=x>`|``[a](b)@team]]>&amp;'\"$(touch%20made)\\"
CONTROLS = "\x1b[2J\n# \x00\x9b\u202e\uffff"


@pytest.fixture(scope="module")
def odd_report():
    records = [
        compared({ODD + CONTROLS: 1, "a": ODD + CONTROLS, "b": 1}, {"a": "seven", "b": 2}, target=f"/{ODD}\x9b"),
        compared({"t": 1.5}, {"t": 2.5}, {"t": 3.5}),
    ]
    entries = [Accepted(fold(records).findings[-1].id, ("*",), ODD + CONTROLS)]
    report = fold(records, entries, ignore=["$['<b>']"])
    report.summary = Summary(ODD, ODD + CONTROLS)
    return report


def test_json_fits_its_schema(odd_report):
    schema = json.loads((files("mirror.report") / "report.schema.json").read_text())
    printed = json.loads(json_format.render(odd_report))
    jsonschema.validate(printed, schema)
    assert set(printed) | {"replay", "unsettled", "gaps", "calls"} == set(schema["properties"])


def test_traffic_cannot_drive_the_terminal(odd_report):
    assert "\\x1b[2J\\n" in text.render(odd_report)
    assert text.render(odd_report).replace("\n", "").isprintable()


def test_traffic_stays_text_in_html(odd_report):
    page = LexborHTMLParser(html.render(odd_report))
    assert (page.css("img, script, a:not([href^='#']), [src]"), len(page.css(".finding"))) == ([], 3)
    assert ODD.partition(";")[0] in page.css_first("#routes").text()


def test_traffic_stays_text_in_junit(odd_report):
    [suite] = ElementTree.fromstring(junit.render(odd_report))
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["5", "3", "0", "1"]
    assert ODD in suite.find("testcase[@classname='mirror.findings']/failure").text


def test_an_inconclusive_report_is_no_green_test_run():
    assert ElementTree.fromstring(junit.render(fold([]))).get("errors") == "1"


@pytest.mark.parametrize("values", [False, True])
def test_traffic_stays_code_in_markdown_and_values_are_left_out(odd_report, values):
    report = msgspec.structs.replace(odd_report, summary=Summary("", ODD))
    page = LexborHTMLParser(MarkdownIt("commonmark").enable("table").render(markdown.render(report, values)))
    assert (page.css("img, a, b, h1"), "seven" in page.text()) == ([], values)
    assert {len(row.css("td")) for row in page.css("tbody tr")} == {7, 5}
    page.strip_tags(["code"])
    assert "@team" not in page.text()


@pytest.mark.long
def test_markdown_fits_a_comment():
    wide = "".join(chr(0x1F600 + n % 50) for n in range(300))
    records = [
        compared({f"{wide[n]}{wide[:70]}{n}": wide}, {}, target=f"/{'%7C' * 20}/{'x' * (n % 60)}") for n in range(300)
    ]
    rendered = markdown.render(fold(records), values=True)
    assert len(rendered.encode()) < 65_536
    assert "more findings" in rendered


def test_the_curl_command_quotes_the_request_and_adds_nothing_of_its_own():
    sent = Request("PUT", "/a[1]?b='c'", [("Host", "shop.test"), ("X-Empty", "")], b"one\n")
    command = fold([compared({"n": 1}, {"n": 2}, target=sent)]).findings[0].examples[0].curl
    assert shlex.split(command) == [
        *("printf", "one\\n", "|", "curl", "-i", "-X", "PUT", "--globoff", "${CANDIDATE:?}/a[1]?b='c'"),
        *("-H", "Host: shop.test", "-H", "X-Empty;", "-H", "X-Mirror: 1"),
        *("-H", "Accept:", "-H", "User-Agent:", "-H", "Content-Type:", "--data-binary", "@-"),
    ]


@pytest.mark.long  # it needs curl
@pytest.mark.parametrize(
    "sent",
    [
        Request("GET", "/a/../b?x[]={1}&y='$HOME'!", [("Host", "shop.test"), ("X-A", ODD), ("X-Empty", "")]),
        Request("GET", "/caf\xc3\xa9#x", [("Host", "shop.test"), ("X-A", "\xe9\tb"), ("Accept-Encoding", "gzip")]),
        Request("POST", "/", [("Host", "shop.test"), ("Content-Type", "text/plain")], f"@{ODD}é".encode()),
        Request("PUT", "/", [("Host", "shop.test")], b"-%s \\n '\n\t\n"),
        Request("OPTIONS", "*", [("Host", "shop.test")]),
    ],
    ids=lambda sent: sent.method,
)
def test_the_curl_command_sends_the_recorded_request(upstream, tmp_path, sent):
    sealed = compared({"n": 1}, {"n": 2}, target=sent)
    candidate = upstream()
    command = fold([sealed]).findings[0].examples[0].curl
    environment = {"PATH": os.environ["PATH"], "CANDIDATE": candidate.url}
    subprocess.run(["sh", "-c", command], cwd=tmp_path, env=environment, check=True, capture_output=True, timeout=30)
    [seen] = candidate.requests
    stored = sealed.record.request
    assert (seen.method, seen.target, seen.body) == (
        stored.method,
        stored.target,
        stored.body.decoded() if stored.body else b"",
    )
    assert [line.decode("latin-1").strip() for line in seen.lines if not line.startswith(b"Content-Length")] == [
        f"{name}: {value}".strip() for name, value in [*stored.headers, ("X-Mirror", "1")]
    ]
    assert (command.isprintable(), os.listdir(tmp_path)) == (True, [])
