"""What a replay sends before a pick, what it says when that is not enough, and what a dry run foresees."""

import pytest

from mirror.replay.code import patch
from mirror.replay.code.changes import Changes
from mirror.replay.plan_inputs import PlanInputs
from tests.support.board import Board, Recorder, one_more_point
from tests.support.fakes import FakeTarget
from tests.support.http import reply
from tests.support.records import response, write_capture
from tests.support.replays import dry_run
from tests.support.runs import replay_records
from tests.support.sidecar import counts, mirror, mirror_json

WRITES = {"candidate__allow_writes": ["*"]}
DIFF = "--- a/export.py\n+++ b/export.py\n@@ -5 +5 @@\n-limit = 1\n+limit = 2\n"


def diff_inputs(folder):
    (folder / "change.diff").write_text(DIFF)
    return PlanInputs(changes=Changes(patch.read(folder / "change.diff"), None))


def mapped_to(route):
    return {"replay__map": [{"files": ["export.py"], "routes": [route]}]}


def replay_last(folder, recorder, fault=None, has_baseline=True, **values):
    """Replays only the last record, and returns the report and the candidate's requests."""
    candidate = FakeTarget(Board(500, fault))
    baseline = FakeTarget(Board(300)) if has_baseline else None
    inputs = PlanInputs(filtered_ids={recorder.records[-1].record.id})
    values |= WRITES | {"candidate__second_asks": 0}
    return replay_records(folder, recorder.records, candidate, baseline, inputs=inputs, **values), candidate.lines


def test_ten_users_who_browse_before_the_changed_route_cost_twenty_requests(tmp_path):
    recorder = Recorder()
    for number in range(10):
        token = recorder.log_in(f"user{number}")
        recorder.browse(token, 12)
        recorder.send("POST /exports", token, format="csv")
        recorder.send("POST /logout", token)
    candidate = FakeTarget(Board())
    values = WRITES | mapped_to("POST /exports") | {"replay__max_requests": 30}
    replay_records(tmp_path, recorder.records, candidate, FakeTarget(Board()), inputs=diff_inputs(tmp_path), **values)
    assert candidate.lines[:2] == ["POST /login", "POST /exports"]
    assert candidate.lines.count("POST /exports") == candidate.lines.count("POST /login") == 10


def test_a_logout_waits_for_the_requests_that_it_would_break(tmp_path):
    recorder = Recorder()
    for name in ("ann", "bob"):
        token = recorder.log_in(name)
        recorder.browse(token, 12)
        recorder.send("POST /logout", token)
    targets = FakeTarget(Board()), FakeTarget(Board())
    report = replay_records(tmp_path, recorder.records, *targets, replay__order="ranked", **WRITES)
    assert counts(report) == {"matched": 28}


@pytest.mark.parametrize("has_baseline", [True, False])
def test_a_read_brings_the_writes_that_made_and_changed_what_it_shows_and_no_others(tmp_path, has_baseline):
    recorder = Recorder()
    ann, bob, eve = map(recorder.log_in, ("ann", "bob", "eve"))
    recorder.add_project(eve, 1)
    recorder.add_project(ann, 2)
    path = recorder.add_project(ann, 3)
    recorder.send(f"PATCH {path}", bob, urgent=True)
    recorder.send("PUT /settings", ann, unit="weeks")
    recorder.send("PUT /settings", ann, unit="hours")
    recorder.browse(ann, 3)
    recorder.send(f"GET {path}/tasks", ann)
    report, lines = replay_last(tmp_path, recorder, one_more_point, has_baseline)
    assert lines == [
        *["POST /login"] * 2,
        "POST /projects",
        "POST /projects/500/tasks",
        "PATCH /projects/500",
        "PUT /settings",
        "GET /projects/500/tasks",
    ]
    assert report["verdict"] != "pass"
    if has_baseline:
        [finding] = report["findings"]
        assert (finding["examples"][0]["expected"], finding["examples"][0]["actual"]) == (6, 7)


@pytest.mark.parametrize("has_baseline", [True, False])
def test_a_missed_dependency_gives_neither_a_pass_nor_a_finding(tmp_path, has_baseline):
    recorder = Recorder()
    recorder.add_project(recorder.log_in("ann"))
    recorder.send("GET /stats", recorder.log_in("bob"))
    report, lines = replay_last(tmp_path, recorder, has_baseline=has_baseline)
    assert lines == ["POST /login", "GET /stats"]
    assert (report["verdict"], report["findings"]) == ("inconclusive", [])


def test_a_read_brings_the_writes_to_what_was_created_within_its_object(tmp_path):
    def cards():
        ids = iter([70, 81, 92, 93])
        return lambda request: response({"id": next(ids)} if request.target.endswith("s") else {"left": 0})

    recorder = Recorder(cards())
    for line in ("POST /boards", "POST /boards/70/cards", "POST /boards", "POST /boards/92/cards"):
        recorder.send(line)
    for line in ("POST /cards/81/finish", "POST /cards/93/finish", "GET /boards/70/summary"):
        recorder.send(line)
    inputs = PlanInputs(filtered_ids={recorder.records[-1].record.id})
    candidate, baseline = FakeTarget(cards()), FakeTarget(cards())
    replay_records(tmp_path, recorder.records, candidate, baseline, inputs=inputs, **WRITES)
    assert [line for line in candidate.lines if line.startswith("POST")] == [
        "POST /boards",
        "POST /boards/70/cards",
        "POST /cards/81/finish",
    ]


@pytest.mark.parametrize(("users", "expected"), [(1, 1), (4, 0)])
def test_a_read_that_shows_no_object_brings_a_setting_that_few_users_change(tmp_path, users, expected):
    recorder = Recorder()
    for number in range(users):
        recorder.send("PUT /settings", recorder.log_in(f"user{number}"), unit="hours")
    recorder.send("GET /stats", recorder.log_in("bob"))
    _, lines = replay_last(tmp_path, recorder)
    assert lines.count("PUT /settings") == expected


def logged_in_reads():
    recorder = Recorder(lambda _request: response({"ok": True}))
    for number in range(20):
        recorder.send(f"GET /pages/{number}")
    for number in range(5):
        recorder.send(f"GET /exports/{number}", "c0ffee" * 6)
    return recorder.records


def refuse_exports(request):
    return response({}, status=401) if "exports" in request.target else response({"ok": True})


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_changed_line_that_only_refused_or_unsent_requests_reach_is_no_pass(tmp_path, method):
    recorder = Recorder(lambda _request: response({"ok": True}))
    recorder.send("GET /pages/1")
    recorder.send(f"{method} /exports")
    recorder.send("GET /pages/2")
    targets = FakeTarget(refuse_exports), FakeTarget(refuse_exports)
    report = replay_records(tmp_path, recorder.records, *targets, inputs=diff_inputs(tmp_path), **mapped_to("/exports"))
    assert report["verdict"] == "inconclusive"
    assert "1 of 1 changed lines reached by no compared request" in report["why"]


@pytest.fixture
def mapped_diff(tmp_path):
    (tmp_path / "change.diff").write_text(DIFF)
    (tmp_path / "mirror.toml").write_text('[[replay.map]]\nfiles = ["export.py"]\nroutes = ["/exports/*"]\n')
    return "--diff", tmp_path / "change.diff", "--config", tmp_path / "mirror.toml"


@pytest.mark.long
def test_merged_shards_agree_that_an_uncompared_line_is_no_pass(tmp_path, upstream, mapped_diff):
    def answer(request):
        return reply({}, status=401) if "exports" in request.target else reply({"ok": True})

    flags = [*write_capture(tmp_path, logged_in_reads()), *mapped_diff, "--dir", tmp_path / "run"]
    for shard in ("1/2", "2/2"):
        mirror(
            "replay", *flags, "--candidate", upstream(answer).url, "--baseline", upstream(answer).url, "--shard", shard
        )
    report = mirror_json("report", tmp_path / "run")
    assert (report["verdict"], report["counts"]["matched"]) == ("inconclusive", 20)
    assert "reached by no compared request" in report["why"]


@pytest.mark.long
def test_a_dry_run_counts_a_request_as_covered_only_if_it_has_a_credential(tmp_path, mapped_diff):
    flags = [*write_capture(tmp_path, logged_in_reads()), *mapped_diff]
    listing = dry_run(*flags)
    assert (listing["without_credential"], listing["coverage"]["lines"]["covered"]) == (5, 0)
    with (tmp_path / "mirror.toml").open("a") as config:
        config.write('[candidate.headers]\nAuthorization = "Bearer tester"\n')
    listing = dry_run(*flags)
    assert (listing["without_credential"], listing["coverage"]["lines"]["covered"]) == (0, 1)


@pytest.mark.long
@pytest.mark.parametrize(("method", "fewest", "most"), [("PUT", 30, 50), ("GET", 300, 400)])
def test_a_dry_run_sends_writes_alone_and_reads_side_by_side(tmp_path, method, fewest, most):
    recorder = Recorder(lambda _request: response({"ok": True}))
    for number in range(600):
        recorder.send(f"{method} /pages/{number}", took=2)
    flags = ("--allow-writes", "*", "--budget", "100s", "--order", "recorded")
    listing = dry_run(*write_capture(tmp_path, recorder.records), *flags)
    assert listing["stopped"] == "budget"
    assert fewest <= listing["coverage"]["requests"]["covered"] <= most
