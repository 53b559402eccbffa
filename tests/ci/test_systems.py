"""Tests what a job shows in GitHub's log, and how a job without a capture ends."""

import re

import pytest

from mirror.ci.result import Annotation
from mirror.ci.systems import GitHub
from tests.support.code_hosts import GitHubApi
from tests.support.sidecar import mirror


def test_text_in_an_annotation_stays_text(capsys):
    GitHub({}).show("", [Annotation("error", "a,b::c", "100%\n::notice::x\r", "dir,1/a:b.py", 3)])
    expected = "::error title=a%2Cb%3A%3Ac,file=dir%2C1/a%3Ab.py,line=3::100%25%0A::notice::x%0D\n"
    assert capsys.readouterr().out == expected


def test_no_more_annotations_are_printed_than_github_shows(capsys):
    GitHub({}).show("", [Annotation(level, "title", str(n)) for n in range(30) for level in ("error", "warning")])
    assert re.findall(r"::(\d+)\n", capsys.readouterr().out) == [str(n) for n in range(10)] * 2


@pytest.mark.parametrize(
    ("options", "path", "cause"),
    [
        ({"is_fork": True}, "missing", "a fork's pull request gets no secrets"),
        ({"actor": "dependabot[bot]"}, "empty", "Dependabot secrets"),
    ],
)
def test_a_run_without_a_capture_fails_the_check_and_says_why(upstream, tmp_path, options, path, cause):
    api = GitHubApi("a" * 40)
    api.is_read_only = True
    (tmp_path / "empty").mkdir()
    variables = api.variables(upstream(api.answer).url, tmp_path, **options)
    result = mirror("ci", path, "--start", "touch started", env=variables, cwd=tmp_path)
    assert result.returncode == 3
    assert re.search(f"^::error title=mirror%3A INCONCLUSIVE::.*{cause}", result.stdout, re.MULTILINE)
    assert "pull-requests: write" in result.stdout
    assert cause in (tmp_path / "summary.md").read_text()
    assert not (tmp_path / "started").exists()
