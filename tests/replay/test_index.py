"""`mirror index`, and how a replay uses the index to find the requests that run a change."""

import gzip
import json
from importlib.resources import files

import jsonschema
import pytest

from mirror import middleware
from tests.support.http import reply
from tests.support.project import SHOP, TARGETS, Project
from tests.support.records import write_capture
from tests.support.replays import dry_run, gets, targets
from tests.support.sidecar import mirror, mirror_json, read_records

pytestmark = pytest.mark.long


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize("kind", ["wsgi", "asgi", "aiohttp"])
def test_the_request_that_runs_a_changed_statement_goes_first(project, kind):
    assert "Indexed 6 requests of 6" in project.make_index(kind).stdout
    diff = project.edit("total -= 50", "total -= 60").decode()
    first = dry_run(project.capture, "--diff", "-", "--index", project.index, input=diff)["requests"][0]
    assert (first["target"], first["input"], first["why"]) == ("/price/20", "diff", "runs shop.py:11")
    assert b"cents" not in gzip.decompress(project.index.read_bytes())


def test_the_middleware_does_nothing_unless_it_is_switched_on(project):
    assert middleware.wsgi(print) is middleware.asgi(print) is print
    result = project.make_index(is_traced=False)
    assert (result.returncode, project.index.exists()) == (2, False)
    assert "MIRROR_TRACE=1" in result.stderr


def test_a_baseline_that_turns_every_request_away_gives_no_index(project, upstream):
    service = upstream(lambda seen: reply({"v": 1, "process": 1}, status=200 if "well-known" in seen.target else 401))
    result = mirror("index", project.capture, "--baseline", service.url, "--out", project.index)
    assert (result.returncode, "6 of 6 requests were turned away" in result.stderr) == (2, True)


def test_the_report_says_which_changed_lines_were_not_reached(project, tmp_path):
    project.make_index()
    text = SHOP.replace("-= 50", "-= 60").replace("ValueError", "KeyError").replace("FEE * 2", "FEE * 3")
    (tmp_path / "diff").write_bytes(project.diff({"shop.py": text, "page.html": "Hi\n", "README.md": "Hi\n"}))
    with project.serving() as url:
        flags = ["--baseline", url, "--candidate", url, "--diff", tmp_path / "diff", "--index", project.index]
        flags += ["--wait", "30s", "--max-requests", 1, "--dir", tmp_path / "run"]
        report = mirror_json("replay", project.capture, *flags)
    jsonschema.validate(report, json.loads((files("mirror.report") / "report.schema.json").read_text()))
    lines = report["replay"]["coverage"]["lines"]
    assert (lines["covered"], lines["total"], lines["untraced"]) == (1, 3, ["page.html"])
    assert lines["unreached"] == [{"file": "shop.py", "lines": [[13, 13]]}]
    assert lines["unsent"] in [[{"file": "shop.py", "lines": [[line, line]]}] for line in (11, 19)]
    for form in ("text", "markdown", "html"):
        printed = " ".join(mirror("report", tmp_path / "run", "--format", form).stdout.split())
        assert "no replayable request reaches" in printed
        assert "1 of 3 changed lines" in printed


def test_a_branch_that_a_refused_request_may_take_is_unsent_unless_the_index_has_it(project, upstream, tmp_path):
    project.make_index()
    (tmp_path / "diff").write_bytes(project.edit("ValueError", "KeyError"))
    (later := tmp_path / "later").mkdir()
    capture = write_capture(later, gets(*TARGETS, "/price/99"))
    flags = ["--diff", tmp_path / "diff", "--index", project.index]
    for refused, kind in [("/price/99", "unsent"), ("/price/2", "unreached")]:
        url = upstream(lambda seen, refused=refused: reply({}, status=403 if seen.target == refused else 200)).url
        report = mirror_json("replay", *capture, "--baseline", url, "--candidate", url, *flags)
        assert report["replay"]["coverage"]["lines"][kind] == [{"file": "shop.py", "lines": [[13, 13]]}]


def test_a_stale_index_is_pointed_out(project):
    project.make_index()
    project.commit({"shop.py": "import os\n" + SHOP})
    arguments = (project.capture, "--diff", "-", "--index", project.index, "--dry-run")
    printed = mirror("replay", *arguments, input=project.edit("-= 50", "-= 60").decode()).stdout
    assert "/price/20" in printed.splitlines()[0]
    assert "The index is stale" in printed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_lcov_serves_another_language(project, tmp_path, encoding):
    project.commit({"src/app.js": "function price(n) {\n  if (n > 10)\n    return 50;\n  return n;\n}\n"})
    sections = [
        f"TN:{record['id']}\nSF:/build/src/app.js\nFN:1,price\nDA:2,1\nDA:3,{int(is_rare)}\nDA:4,1\nend_of_record\n"
        for record in read_records(project.capture)
        for is_rare in [record["request"]["target"] == "/price/20"]
    ]
    (tmp_path / "lcov.info").write_text("".join(sections) + "TN:other\nSF:a\nDA:1,1\n", encoding)
    result = mirror("index", project.capture, "--lcov", tmp_path / "lcov.info", "--out", project.index)
    assert "1 test with no record" in result.stderr
    diff = project.diff({"src/app.js": "function price(n) {\n  if (n > 10)\n    return 60;\n  return n;\n}\n"}).decode()
    assert targets(dry_run(project.capture, "--diff", "-", "--index", project.index, input=diff))[0] == "/price/20"


def test_a_map_leads_from_a_file_to_its_routes(project, tmp_path):
    (tmp_path / "a.toml").write_text('[[replay.map]]\nfiles = ["*.html"]\nroutes = ["GET /hello/*"]')
    diff = project.diff({"page.html": "<p>Hi</p>\n"}).decode()
    listing = dry_run(project.capture, "--diff", "-", "--config", tmp_path / "a.toml", "--max-requests", 1, input=diff)
    [first] = listing["requests"]
    assert (first["target"], first["why"]) == ("/hello/you", "mapped to page.html")
    assert listing["coverage"]["lines"]["covered"] == 1
    (tmp_path / "a.toml").write_text('[[replay.map]]\nfiles = ["*.html"]\nroutes = ["GET /helo/*"]')
    [note] = dry_run(project.capture, "--diff", "-", "--config", tmp_path / "a.toml", input=diff)["coverage"]["notes"]
    assert "replay.map gives for page.html" in note


def test_with_no_index_the_diff_s_words_lead_and_no_request_is_excluded(project):
    listing = dry_run(project.capture, "--diff", "-", input=project.diff({"hello.go": "x := 1\n"}).decode())
    assert (targets(listing)[0], sorted(targets(listing))) == ("/hello/you", sorted(TARGETS))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an index"),
        (gzip.compress(b'{"v": 1}' * 9)[:15], "not an index"),
        (json.dumps({"v": 1, "sources": {}, "traces": [], "requests": {"1": 0}, "kinds": {}}).encode(), "damaged"),
        (b'{"v": 2}', "upgrade"),
    ],
    ids=["empty", "cut short", "inconsistent", "newer"],
)
def test_a_bad_index_is_refused(project, content, message):
    project.index.write_bytes(content)
    result = mirror("replay", project.capture, "--index", project.index, "--dry-run")
    assert (result.returncode, message in result.stderr) == (2, True)
