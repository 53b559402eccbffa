"""Tests that a job keeps one comment, and touches no other."""

from types import SimpleNamespace

import pytest

from mirror.ci.comment import Comment, NoComment
from mirror.ci.systems import detect
from tests.support.code_hosts import GitHubApi, GitLabApi
from tests.support.http import reply

HEAD = "a" * 40
APIS = {
    "workflow token": lambda: GitHubApi(HEAD),
    "personal token": lambda: GitHubApi(HEAD, is_personal=True),
    "gitlab": lambda: GitLabApi(HEAD),
}


@pytest.fixture(params=APIS)
def host(request, upstream, tmp_path):
    api = APIS[request.param]()
    endpoints = detect(api.variables(upstream(api.answer).url, tmp_path)).endpoints
    return SimpleNamespace(
        api=api, write=lambda text, job="replay": Comment(endpoints, api.token, job).write(text, HEAD)
    )


def last_lines(api):
    return [body.splitlines()[-1] for body in api.bodies]


def test_each_job_updates_its_own_comment_among_many(host):
    for _ in range(150):
        host.api.add("Another workflow's")
    host.write("first")
    host.write("other", job="other --> service")
    host.api.add("Another workflow's last")
    host.write("second")
    assert last_lines(host.api) == ["Another workflow's"] * 150 + ["second", "other", "Another workflow's last"]


def test_a_persons_copy_of_the_comment_is_left_alone(host):
    host.write("first")
    copy = host.api.comments.pop()["body"]
    host.api.add(copy, author_id=8, kind="User")
    host.write("second")
    assert last_lines(host.api) == ["first", "second"]


def test_a_run_for_an_older_commit_writes_nothing(host):
    host.api.head = "b" * 40
    with pytest.raises(NoComment, match="newer commit"):
        host.write("late")
    assert host.api.comments == []


def test_the_token_does_not_follow_a_redirect(upstream, tmp_path):
    api = GitHubApi(HEAD)
    elsewhere = upstream(reply({}, status=404))
    moved = upstream(reply(b"", f"Location: {elsewhere.url}/", status=301))
    with pytest.raises(NoComment, match="answered 404"):
        Comment(detect(api.variables(moved.url, tmp_path)).endpoints, api.token, "replay").write("text", HEAD)
    assert [request.get("authorization") for request in elsewhere.requests] == [None]
