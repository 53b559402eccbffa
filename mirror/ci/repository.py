"""Asks git for a change's base commit and its diff, and checks that commit out beside the candidate."""

import contextlib
import os
import subprocess
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from mirror.errors import UsageError
from mirror.replay.code import patch

# The user's own git settings must not change what a diff looks like.
_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-relative", "--src-prefix=a/", "--dst-prefix=b/")
_FETCH_ADVICE = "fetch more history (GitHub: `fetch-depth: 0` for actions/checkout; GitLab: `GIT_DEPTH: 0`)"


def base_of_pull_request(target: str, head: str) -> str:
    """Returns the commit to compare with. `target` is a commit of the target branch, and `head` the newest one."""
    parents = _text("rev-parse", "HEAD^@").split()
    if len(parents) == 2 and parents[1] == head:  # The CI system has merged the pull request into its target.
        return parents[0]
    if head and not _succeeds("merge-base", "--is-ancestor", "--end-of-options", head, "HEAD"):
        raise UsageError(
            f"the checkout does not show the pull request's commit {head[:7]}; check that out, or {_FETCH_ADVICE}"
        )
    return merge_base(target)


def merge_base(target: str) -> str:
    """Returns the last commit that the checkout shares with a branch or a commit."""
    try:
        return _text("merge-base", "--end-of-options", target, "HEAD")
    except UsageError:
        raise UsageError(
            f"git finds no commit that {target} and the checkout share; check the name, or {_FETCH_ADVICE}"
        ) from None


def diff_from(base: str) -> bytes:
    """Returns the diff up to the files as they are on disk, since those are what the candidate runs."""
    return _git(*_DIFF, base, "--")


def subfolder() -> str:
    """Returns the path from the repository's root to the current folder."""
    return _text("rev-parse", "--show-prefix")


@contextlib.contextmanager
def checkout(commit: str, root: Path) -> Iterator[Path]:
    """Checks a commit out in `root`, and yields the folder there that corresponds to the current one."""
    _git("worktree", "add", "--quiet", "--detach", str(root), commit)
    try:
        folder = root / subfolder()
        if not folder.is_dir():
            raise UsageError(f"the base commit has no folder {subfolder()}, so there is no old version to compare with")
        yield folder
    finally:
        _succeeds("worktree", "remove", "--force", str(root))


def line_numbers_in(commit: str) -> Callable[[str, int], int]:
    """Returns a function that tells where a line of a file in the checkout stands in a commit's version of it.

    A CI system tests a merge, in which the target branch's own edits have moved the pull request's lines.
    """

    @cache
    def hunks_of(path: str) -> list[patch.Hunk]:
        diff = _git(*_DIFF, "--unified=0", "-R", commit, "--", f":(top,literal){path}")
        return [hunk for file in patch.parse(diff) for hunk in file.hunks]

    def line_number(path: str, line: int) -> int:
        earlier = (hunk for hunk in hunks_of(path) if hunk.old_start + len(hunk.old_lines()) <= line)
        return line + sum(len(hunk.new_lines()) - len(hunk.old_lines()) for hunk in earlier)

    return line_number


def _text(*arguments: str) -> str:
    return os.fsdecode(_git(*arguments)).removesuffix("\n")


def _succeeds(*arguments: str) -> bool:
    return _run(arguments).returncode == 0


def _git(*arguments: str) -> bytes:
    result = _run(arguments)
    if result.returncode:
        raise UsageError(f"git {arguments[0]} failed: {os.fsdecode(result.stderr).strip()}")
    return result.stdout


def _run(arguments: tuple[str, ...]) -> "subprocess.CompletedProcess[bytes]":
    try:
        return subprocess.run(["git", *arguments], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except FileNotFoundError:
        raise UsageError("git is not installed, and `mirror ci` needs it") from None
