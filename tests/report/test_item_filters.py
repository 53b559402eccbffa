"""A place selects list items by a key, in the filter syntax of RFC 9535."""

import pytest

from redact import Request, Rule
from redact.model.places import Place, format_steps, parse_steps
from tests.support.http import reply, request
from tests.support.records import captured, compared, fold, found, settings
from tests.support.redaction import redact_json, with_policy
from tests.support.sidecar import mirror, mirror_json


@pytest.mark.parametrize(
    ("written", "respelt"),
    [
        ("$.a[?@.key=='x'].b", "$.a[?@.key=='x'].b"),
        ('$.a[?(@.key == "x")]', "$.a[?@.key=='x']"),
        ("$.a[ ? ((7 == @['n m'].o) && @.p==true) ]", "$.a[?@['n m'].o==7 && @.p==true]"),
        (r"""$[?@=='it\'s "\u00e9" ]\\']""", r"""$[?@=='it\'s "é" ]\\']"""),
        ("$.a[?@.n==-1.50][?@.m==null]", "$.a[?@.n==-1.50][?@.m==null]"),
    ],
)
def test_a_filter_is_read_in_any_spelling_and_written_in_one(written, respelt):
    assert format_steps(parse_steps(written)) == respelt
    assert parse_steps(respelt) == parse_steps(written)


@pytest.mark.parametrize(
    "selector",
    ["key=x", "?@.key=x", "?@.key==x", "?(@.a==1", "?@.a==1)", "?@.a==01", "?@.a>1", "?@.a==1||@.a==2", r"?@.a=='\q'"],
)
def test_any_other_selector_is_refused_with_an_example(selector):
    with pytest.raises(ValueError, match=r"\[\?@\.key=='value'\]"):
        parse_steps(f"$.tags[{selector}]")


def test_a_setting_that_cannot_apply_a_filter_refuses_it():
    with pytest.raises(ValueError, match="has a filter"):
        Place.parse("$.tags[?@.key=='a']")


def tags(**values):
    return {"tags": [{"key": key, "value": value} for key, value in values.items()]}


LOAD = "$.tags[?(@.key=='load')]"
VALUE = [("value", "$.tags[*].value")]


@pytest.mark.parametrize("is_set_later", [False, True])
@pytest.mark.parametrize(
    ("compare", "old", "new", "findings"),
    [
        ({"ignore": [LOAD]}, tags(size=1, load=1), tags(size=1, load=2), []),
        ({"ignore": [LOAD]}, tags(load=1, size=1), tags(load=2, size=2), VALUE),
        ({"ignore": [LOAD]}, tags(size=1), tags(size=1, load=2), []),
        ({"ignore": [LOAD]}, tags(size=1), tags(size=1, load=2, cost=2), [("added", "$.tags[*]")]),
        ({"ignore": [LOAD]}, tags(load=1), tags(cost=1), [("value", "$.tags[*].key")]),
        ({"ignore": ["$..[?@.value==1]"]}, tags(size=2), tags(size=2, load=True), [("added", "$.tags[*]")]),
        ({"ignore": ["$.a[?@=='beta']"]}, {"a": ["x"]}, {"a": ["x", "beta"]}, []),
        ({"rules": [{"place": LOAD, "tolerance": 1}]}, tags(size=1, load=1), tags(size=1, load=2), []),
        ({"rules": [{"place": LOAD, "tolerance": 1}]}, tags(size=1, load=1), tags(size=2, load=1), VALUE),
        ({"rules": [{"place": f"{LOAD}.value", "unordered": True}]}, tags(load=["a", "b"]), tags(load=["b", "a"]), []),
        ({"decisions": [LOAD]}, tags(size=1, load=1), tags(size=1, load=2), [("decision", "$.tags[*].value")]),
        ({"decisions": [LOAD]}, tags(size=1, load=1), tags(size=2, load=1), VALUE),
    ],
)
def test_a_rule_with_a_filter_covers_only_the_items_that_it_selects(compare, old, new, findings, is_set_later):
    record = compared(old, new) if is_set_later else compared(old, new, settings=settings(**compare))
    assert found(fold([record], **compare)) == findings


def test_a_report_names_the_item_in_a_place_that_a_rule_takes():
    record = compared(tags(size=1, load=1), tags(size=1, load=2))
    [finding] = fold([record]).findings
    assert (finding.place, finding.examples[0].at) == ("$.tags[*].value", "$.tags[?@.key=='load'].value")
    assert fold([record], ignore=finding.scope.at).verdict == "pass"


@pytest.mark.parametrize(
    ("selector", "replaced"),
    [
        ("@.key=='cost'", [False, True, False]),
        ("@.n==2.0", [False, False, True]),
        ("@.n=='2'", [False, False, False]),
        ("@.is_private==true", [True, False, False]),
    ],
)
def test_a_redaction_rule_with_a_filter_replaces_only_in_the_items_that_it_selects(selector, replaced):
    redactor = with_policy(rules=[Rule(places=[f"$.tags[?{selector}].value"], action="constant")])
    items = [
        {"value": "on", "key": "team", "is_private": True},
        {"value": "on", "key": "cost"},
        {"value": "on", "n": 2},
    ]
    for _ in range(4):  # A shape that recurs would get a plan.
        assert [item["value"] != "on" for item in redact_json({"tags": items}, redactor)["tags"]] == replaced


def test_a_filter_keeps_only_what_it_surely_selects():
    redactor = with_policy(keep=["$[?@.key=='support'].email", "$[?@.is_public==true]"])
    items = [{"key": "support"}, {"key": "owner"}, {"is_public": False}]
    redacted = redact_json([item | {"email": "ann@shop.test"} for item in items], redactor)
    assert [item["email"] == "ann@shop.test" for item in redacted] == [True, False, False]


def test_a_record_does_not_quote_the_value_in_a_rules_filter():
    redactor = with_policy(rules=[Rule(places=["$.users[?@.email=='miller@shop.test'].plan"])])
    sealed = captured(Request("GET", "/"), {"users": [{"email": "miller@shop.test", "plan": "gold"}]}, redactor)
    assert "place $.users[?…]" in [replacement.rule for replacement in sealed.record.redaction.places]
    assert b"miller" not in sealed.line
    assert b"gold" not in sealed.line


@pytest.mark.long
def test_a_replay_repeats_a_redaction_with_a_filter(serve, upstream, tmp_path):
    mirror("keygen", "--key-file", tmp_path / "key")
    flags = ("--key-file", tmp_path / "key")
    primary = upstream(reply(tags(size="large", cost="high")))
    sidecar = serve(primary, None, *flags, config="[redact]\nplaces = [\"$.tags[?@.key=='cost'].value\"]")
    sidecar.ask(request())
    sidecar.stop()
    assert b"high" not in next(sidecar.capture.glob("*.jsonl")).read_bytes()
    replay = ("replay", sidecar.capture, *flags, "--config", sidecar.folder / "mirror.toml", "--candidate")
    assert mirror_json(*replay, primary.url)["verdict"] == "pass"
    changed = mirror_json(*replay, upstream(reply(tags(size="large", cost="lowest"))).url)
    assert changed["verdict"] == "fail"
    assert "lowest" not in str(changed)
