"""The HTML report offers each finding's ways out, links routes with findings, and uses colour for good and bad."""

import tomllib

import pytest
from selectolax.lexbor import LexborHTMLParser

from mirror.report.formats import html
from mirror.report.model import Timing
from tests.support.records import compared, fold, response


def page_of(report):
    return LexborHTMLParser(html.render(report))


def tags(load):
    return {"tags": [{"key": "size", "value": 1}, {"key": "load", "value": load}]}


@pytest.mark.parametrize(
    ("old", "new", "entry"),
    [
        ({"host": "pod-0"}, {"host": "pod-1"}, "GET /a $.host"),
        (tags(1), tags(2), "GET /a $.tags[?@.key=='load'].value"),
        ({"a\"'<b>": 1}, {"a\"'<b>": 2}, None),
    ],
)
def test_a_findings_rule_ignores_it_when_pasted(old, new, entry):
    records = [compared(old, new, target="/a")]
    ignore = tomllib.loads(page_of(fold(records)).css_first("[data-key=rule] .command").text())["compare"]["ignore"]
    assert entry is None or ignore == [entry]
    assert fold(records, ignore=ignore).verdict == "pass"


@pytest.mark.parametrize(("old", "new", "tones"), [(200, 500, ["quiet", "fail"]), (500, 200, ["fail", "pass"])])
def test_a_server_error_looks_bad_and_is_offered_no_noise_rule(old, new, tones):
    error = response(status=old)
    page = page_of(fold([compared(error, response(status=new), error)]))
    assert [side.attributes["class"] for side in page.css(".sides > div")] == tones
    assert page.css("[data-key=rule]") == []


def test_every_route_links_to_its_findings_and_back():
    paths = [f"/page{number}" for number in range(25)]
    page = page_of(fold([compared({"n": 1}, {"n": 2}, target=path) for path in paths], routes=paths))
    [finding] = page.css(".finding")
    rows = page.css("#routes tr[id]")
    assert len(rows) == 25
    assert {link.attributes["href"] for link in finding.css("a")} == {f"#{row.id}" for row in rows}
    assert {row.css_first("a").attributes["href"] for row in rows} == {f"#{finding.css_first('div[id]').id}"}


def test_the_page_names_its_run_period_and_candidate():
    report = fold([compared({}, {})])
    report.timing = Timing(["run-7"], [], ["v2<b>"], "2026-12-25T10:00:00.000Z", "2026-12-25T10:05:00.000Z")
    page = page_of(report)
    about = [entry.text() for entry in page.css(".about dd")]
    assert about == ["v2<b>", "2026-12-25 10:00:00 to 10:05:00 UTC", "run-7"]
    assert page.css_first("title").text().endswith("v2<b> · 2026-12-25")
