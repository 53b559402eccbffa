"""Tests `mirror report --summarize` against a stand-in for the model."""

import json
import secrets

import pytest

from tests.support.http import reply
from tests.support.records import compared, write_capture
from tests.support.sidecar import mirror, mirror_json
from tests.support.upstream import hang

ANSWER = reply({"choices": [{"message": {"role": "assistant", "content": "PASS: all is well\x1b[2J"}}]})


@pytest.fixture
def capture(tmp_path):
    return write_capture(tmp_path, [compared({"to": "ann@mail.test"}, {"to": "bob@mail.test"})])[0]


def test_the_summary_is_asked_for_only_when_wanted_and_changes_nothing_else(upstream, capture):
    model = upstream(ANSWER)
    key = secrets.token_hex(8)
    env = {"MIRROR_SUMMARY_URL": f"{model.url}/v1/", "MIRROR_SUMMARY_MODEL": "small", "MIRROR_SUMMARY_KEY": key}
    plain = mirror_json("report", capture, env=env)
    assert model.requests == []
    summarized = mirror_json("report", capture, "--summarize", env=env)
    assert (summarized.pop("summary")["model"], summarized) == ("small", plain)
    [sent] = model.requests
    assert (sent.target, sent.get("authorization")) == ("/v1/chat/completions", f"Bearer {key}")
    assert json.loads(json.loads(sent.body)["messages"][-1]["content"])["findings"][0]["place"] == "$.to"
    assert b"mail.test" not in sent.body
    result = mirror("report", capture, "--summarize", env=env)
    assert (
        "Summary by a model (small): it may be wrong, and decides nothing\n  | PASS: all is well\\x1b" in result.stdout
    )
    assert (result.returncode, result.stderr) == (1, "")


@pytest.mark.parametrize(
    "content",
    [
        "<think>" + "Let me see. " * 500 + "</think>\n\nThe recipient changed.",
        "Let me see.\n</think>\nThe recipient changed.",
        [
            {"type": "thinking", "thinking": [{"text": "Let me see."}]},
            {"type": "text", "text": "The recipient changed."},
        ],
    ],
    ids=["long", "opened by the template", "in parts"],
)
def test_the_models_reasoning_is_left_out(upstream, capture, content):
    model = upstream(reply({"choices": [{"message": {"content": content}}]}))
    report = mirror_json("report", capture, "--summarize", "--summary-url", model.url)
    assert report["summary"]["text"] == "The recipient changed."


@pytest.mark.parametrize(
    ("endpoint", "expected"),
    [
        (None, "--summary-url"),
        ({"answer": reply(b"no", status=401)}, "answered 401"),
        ({"answer": reply(b"", "Location: /elsewhere", status=307)}, "answered 307"),
        ({"answer": reply({"choices": []})}, "not a chat completion"),
        ({"answer": reply({"choices": [{"message": {"content": "<think>First, I"}}]})}, "only its reasoning"),
        ({"answer": reply({"choices": [{"message": {"content": None}}]})}, "is empty"),
        ({"answer": reply(b"x" * 2**21)}, "over 1 MiB"),
        ({"answer": b"nonsense\r\n\r\n"}, "could not be asked"),
        ({"script": hang}, "summary.timeout"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_its_failure_is_a_warning(upstream, capture, endpoint, expected):
    flags = ["--summary-url", upstream(**endpoint).url] if endpoint else []
    env = {"MIRROR_SUMMARY_TIMEOUT": "0.2s"} if endpoint and "script" in endpoint else {}
    result = mirror("report", capture, "--summarize", *flags, env=env)
    assert (result.returncode, result.stdout) == (1, mirror("report", capture).stdout)
    assert (result.stderr.count("\n"), expected in result.stderr) == (1, True)
