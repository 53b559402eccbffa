"""A report names each place without evidence, with the one step that would settle it."""

import contextlib
import json
import re
from importlib.resources import files
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from mirror.config.accepted import Accepted
from mirror.config.load import load
from mirror.decide.facts import Cause, NoiseReason
from mirror.report import unsettled
from mirror.report.fold import Fold
from mirror.report.formats import html, junit, markdown, noise, text
from mirror.report.formats import json as json_format
from mirror.report.formats.unsettled import explain
from redact import Request
from tests.support.fakes import FakeTarget
from tests.support.records import captured, compared, fold, response
from tests.support.runs import OK, replay_records

SCHEMA = json.loads((files("mirror.report") / "report.schema.json").read_text())
WITH_BASELINE = '[baseline]\nurl = "http://baseline.test"\n'


def varying(make=lambda value: {"load": value}, target="/stats"):
    """Returns a record in which the candidate varies, and the old version was seen once."""
    return compared(make("0.15"), make("0.25"), target=target, again=make("0.35"))


def matches():
    return [compared(OK, OK, target="/items") for _ in range(3)]


def fold_with_config(records, folder, config):
    (folder / "mirror.toml").write_text(config, "utf-8")
    with contextlib.closing(Fold(load(folder / "mirror.toml", {}))) as result:
        for sealed in records:
            result.add(sealed.record)
        return result.report()


def page(markup):
    return response(markup.encode(), ("Content-Type", "text/html"))


def test_a_place_has_its_routes_its_count_and_both_values():
    report = fold([*matches(), varying(), varying(target="/other"), varying(target="/other?cvv=123")])
    [row] = report.unsettled
    assert (row.place, row.routes, row.count) == ("$.load", ["GET /other", "GET /stats"], 3)
    assert (row.example.expected, row.example.actual) == ("0.15", "0.25")
    jsonschema.validate(json.loads(json_format.render(report)), SCHEMA)


@pytest.mark.parametrize("render", [text.render, markdown.render, html.render, junit.render])
def test_every_format_names_the_place_and_its_step_before_the_noise(render):
    noisy = compared({"a": 1}, {"a": 2}, target="/items")
    printed = render(fold([noisy, varying()], ignore=["$.a"]))
    assert "GET /stats" in printed
    assert "mirror learn" in printed
    assert "--baseline" not in printed
    assert printed.index("$.load") < printed.index(noise.HEADING)


def test_markdown_shows_the_values_only_on_request():
    report = fold([varying()])
    assert ["0.25" in markdown.render(report, values) for values in (False, True)] == [False, True]


def test_a_replay_is_told_to_add_a_baseline(tmp_path):
    loads = iter(range(100))
    candidate = FakeTarget(lambda _request: response({"load": next(loads) + 0.5}))
    report = replay_records(tmp_path, [captured(Request("GET", "/stats"), {"load": 0.25})], candidate)
    assert [row["step"] for row in report["unsettled"]] == ["baseline"]


def test_a_run_whose_records_had_a_baseline_is_not_told_to_add_one():
    [row] = fold([compared(OK, OK, OK, target="/items"), varying()]).unsettled
    assert (row.step, row.ignore) == ("rule", ["GET /stats $.load"])


@pytest.mark.parametrize(
    ("make", "targets"),
    [
        (lambda value: {"rows": [{"load": value}]}, ["/hosts/7/stats.json", "/"]),
        (lambda value: {"a \"b\" 'c' \\ \x1b é \U0001f600 ```": value}, ["/a%20b/*"]),
        (lambda value: {"load": value}, ["/caf\xc3\xa9", "/a/**/b"]),
        (lambda value: {"load": value}, [f"/{letter}" for letter in "abcdefghijkl"]),
        (lambda value: response({}, ("X-Load", value)), ["/stats"]),
        (lambda value: page(f'<main id="top"><p>Hello</p><div><b class="load">{value}</b></div></main>'), ["/stats"]),
        (lambda value: response(f"<a><b c='{value}'/></a>".encode(), ("Content-Type", "text/xml")), ["/stats"]),
    ],
    ids=["array", "odd name", "odd route", "many routes", "header", "page", "xml"],
)
def test_the_printed_rule_can_be_pasted_and_settles_the_place(tmp_path, make, targets):
    records = [*matches(), *(varying(make, target) for target in targets)]
    report = fold_with_config(records, tmp_path, WITH_BASELINE)
    assert report.verdict == "inconclusive"
    rules = [
        re.search(r"(?ms)^ *\[compare\].*?^ *\]$", text.render(report))[0],
        LexborHTMLParser(html.render(report)).css_first("#unsettled .question > .paste pre").text(),
        LexborHTMLParser(MarkdownIt().render(markdown.render(report))).css_first("pre").text(),
    ]
    for rule in rules:
        settled = fold_with_config(records, tmp_path, WITH_BASELINE + rule)
        assert (settled.verdict, settled.unsettled, settled.unused) == ("pass", [], [])


def test_the_rule_hides_no_other_place_or_route(tmp_path):
    [row] = fold_with_config([varying()], tmp_path, WITH_BASELINE).unsettled
    for change in (compared({"n": 1}, {"n": 2}, target="/stats"), compared({"load": 1}, {"load": 2}, target="/other")):
        assert fold([varying(), change], ignore=row.ignore).verdict == "fail"


def test_no_rule_is_offered_that_would_hide_a_whole_body(tmp_path):
    record = varying(lambda value: response(f"load {value}\n".encode(), ("Content-Type", "text/plain")))
    [row] = fold_with_config([record], tmp_path, WITH_BASELINE).unsettled
    assert (row.place, row.step, row.ignore) == ("body", "learn", [])


def test_a_rewording_is_settled_by_the_printed_command():
    records = [*matches(), compared({"message": "The token is required"}, {"message": "The token has expired"})]
    report = fold(records)
    command = f"mirror accept {report.findings[0].id}"
    for render in (text.render, markdown.render, html.render, junit.render, json_format.render):
        assert command in render(report)
    assert command not in text.render(fold(records, [Accepted(report.findings[0].id, ("*",))]))


def test_junit_has_no_green_test_for_what_is_in_doubt():
    reworded = compared({"message": "The token is required"}, {"message": "The token has expired"}, target="/login")
    [suite] = ElementTree.fromstring(
        junit.render(fold([*matches(), compared(OK, OK, target="/stats"), varying(), reworded]))
    )
    assert [case.get("name") for case in suite if case.find("error") is None] == ["GET /items"]
    assert suite.get("errors") == "3"


def test_the_list_is_bounded_and_the_same_in_any_order(monkeypatch):
    monkeypatch.setattr(unsettled, "MAX_UNSETTLED", 3)
    monkeypatch.setattr(unsettled, "_MAX_ROUTES", 2)
    records = [varying(lambda value, name=name: {name: value}, f"/{path}") for name in "abcdefgh" for path in "wxyz"]
    report = fold(records)
    assert [len(row.routes) for row in report.unsettled] == [2, 2, 2]
    assert json_format.render(fold(reversed(records))) == json_format.render(report)
    assert any("without evidence" in note for note in report.notes)


def test_every_cause_step_and_excuse_has_words_and_is_in_the_schema():
    row = SCHEMA["properties"]["unsettled"]["items"]["properties"]
    assert (set(row["cause"]["enum"]), set(row["step"]["enum"])) == (set(Cause), set(unsettled.Step))
    assert set(NoiseReason) <= set(SCHEMA["properties"]["noise"]["items"]["properties"]["why"]["enum"])
    assert [cause for cause in Cause if explain(cause) == cause] == []
    assert [why for why in NoiseReason if noise.explain(why) == why] == []
