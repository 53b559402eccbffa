"""Reads the pull request from a CI system's variables, and shows a result in that system's own ways."""

import contextlib
import hashlib
import secrets
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from mirror.ci.comment import Endpoints
from mirror.ci.result import Annotation
from mirror.errors import UsageError
from mirror.report.formats.markdown import code

RUN_FOLDER = Path("mirror-run")
_CODE_QUALITY_FILE = RUN_FOLDER / "code-quality.json"
_MAX_ANNOTATIONS = 10  # of each level; GitHub shows no more for one step
_FORK = "a fork's pull request gets no secrets. To replay it, push its commits to a branch of this repository"
_NOT_UPLOADED = (
    "The commands above need this run's records, which were not uploaded. "
    "Run `mirror ci` in your own clone, and use the commands that it prints."
)
_DEPENDABOT = "Dependabot's runs get only Dependabot secrets. Add the capture's credentials to those too"


class CiSystem:
    """Stands for a system of which nothing is known, or a developer's own machine. Subclasses fill in what they can."""

    target = ""  # a commit of the branch that the pull request goes into
    head = ""  # the pull request's last commit
    job = ""  # tells this job from the others of the same pull request
    job_url = ""
    endpoints: Endpoints | None = None  # None unless the job runs for a pull request
    why_no_secrets = ""
    token_advice = ""

    @contextlib.contextmanager
    def plain_log(self) -> Iterator[None]:
        """Keeps the system from obeying anything that is printed within the block."""
        yield

    def show(self, markdown: str, annotations: Sequence[Annotation]) -> None:
        """Shows a result in all ways other than the comment. Raises OSError."""

    def download_advice(self, artifact: str) -> str:
        """Says in Markdown how a reader gets the run's records, which the report's commands need."""
        return ""

    def footer(self, name: str) -> str:
        """Says in Markdown which commit and job a result is from."""
        commit = f"Commit {self.head[:7]}" if self.head else ""
        log = f"[the job's log]({self.job_url})" if self.job_url else ""
        return " · ".join(filter(None, [commit, name and code(name), log])) + "\n"


class _Repository(msgspec.Struct):
    id: int


class _Branch(msgspec.Struct):
    sha: str
    repo: _Repository | None = None  # None if the fork was deleted


class _PullRequest(msgspec.Struct):
    number: int
    base: _Branch
    head: _Branch


class _MergeGroup(msgspec.Struct):
    base_sha: str


class _Event(msgspec.Struct):
    pull_request: _PullRequest | None = None
    merge_group: _MergeGroup | None = None


class GitHub(CiSystem):
    token_advice = "give the job `pull-requests: write`; a fork's pull request never gets that"

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._summary_file = variables.get("GITHUB_STEP_SUMMARY")
        self._repository = variables.get("GITHUB_REPOSITORY", "")
        self._run_id = variables.get("GITHUB_RUN_ID", "")
        self.job = f"{variables.get('GITHUB_WORKFLOW')}/{variables.get('GITHUB_JOB')}"
        if server := variables.get("GITHUB_SERVER_URL"):
            self.job_url = f"{server}/{self._repository}/actions/runs/{self._run_id}"
        event = _read_event(variables.get("GITHUB_EVENT_PATH"))
        if event.merge_group:
            self.target = event.merge_group.base_sha
        if pull_request := event.pull_request:
            self.target = pull_request.base.sha
            self.head = pull_request.head.sha
            if pull_request.head.repo != pull_request.base.repo:
                self.why_no_secrets = _FORK
            elif variables.get("GITHUB_ACTOR") == "dependabot[bot]":
                self.why_no_secrets = _DEPENDABOT
            if api := variables.get("GITHUB_API_URL"):
                repository = f"{api}/repos/{self._repository}"
                self.endpoints = Endpoints(
                    user=f"{api}/user",
                    pull_request=f"{repository}/pulls/{pull_request.number}",
                    comments=f"{repository}/issues/{pull_request.number}/comments",
                    comment=f"{repository}/issues/comments",
                    update_method="PATCH",
                )

    @contextlib.contextmanager
    def plain_log(self) -> Iterator[None]:
        token = secrets.token_hex(16)
        print(f"::stop-commands::{token}", flush=True)
        try:
            yield
        finally:
            print(f"::{token}::", flush=True)

    def show(self, markdown: str, annotations: Sequence[Annotation]) -> None:
        for level in ("error", "warning"):
            for annotation in [annotation for annotation in annotations if annotation.level == level][
                :_MAX_ANNOTATIONS
            ]:
                print(_workflow_command(annotation))
        if self._summary_file:
            with open(self._summary_file, "a", encoding="utf-8") as summary:
                summary.write(markdown)

    def download_advice(self, artifact: str) -> str:
        if not artifact:
            return _NOT_UPLOADED
        command = ["gh", "run", "download", self._run_id, "--repo", self._repository, "--name", artifact]
        return (
            f"The commands above need this run's records: {code(shlex.join([*command, '--dir', str(RUN_FOLDER)]), 500)}"
        )


def _read_event(path: str | None) -> _Event:
    try:
        return msgspec.json.decode(Path(path).read_bytes(), type=_Event) if path else _Event()
    except ValueError:
        raise UsageError(f"GITHUB_EVENT_PATH: {path} does not hold a GitHub event") from None


def _workflow_command(annotation: Annotation) -> str:
    properties = {"title": annotation.title}
    if annotation.path:
        properties |= {"file": annotation.path, "line": str(annotation.line)}
    listed = ",".join(f"{name}={_percent_encode(value, ':,')}" for name, value in properties.items())
    return f"::{annotation.level} {listed}::{_percent_encode(annotation.message)}"


def _percent_encode(text: str, separators: str = "") -> str:
    return text.translate({ord(character): f"%{ord(character):02X}" for character in f"%\r\n{separators}"})


class GitLab(CiSystem):
    token_advice = "MIRROR_CI_TOKEN must be an access token with the `api` scope; a job's own token cannot comment"

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.job = variables.get("CI_JOB_NAME", "")
        self.job_url = variables.get("CI_JOB_URL", "")
        number = variables.get("CI_MERGE_REQUEST_IID")
        if not number:
            return
        self.target = variables.get("CI_MERGE_REQUEST_DIFF_BASE_SHA", "")
        # Only a merged results pipeline has the first variable. There, the second names the merge.
        self.head = variables.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or variables.get("CI_COMMIT_SHA", "")
        project = variables.get("CI_MERGE_REQUEST_PROJECT_ID")
        if variables.get("CI_PROJECT_ID") != project:
            self.why_no_secrets = _FORK
        if api := variables.get("CI_API_V4_URL"):
            merge_request = f"{api}/projects/{project}/merge_requests/{number}"
            notes = f"{merge_request}/notes"
            self.endpoints = Endpoints(f"{api}/user", merge_request, notes, notes, update_method="PUT")

    def show(self, markdown: str, annotations: Sequence[Annotation]) -> None:
        """Writes a Code Quality report, which GitLab shows in the merge request."""
        issues = [_code_quality_issue(annotation) for annotation in annotations if annotation.path]
        RUN_FOLDER.mkdir(exist_ok=True)
        _CODE_QUALITY_FILE.write_bytes(msgspec.json.encode(issues))

    def download_advice(self, artifact: str) -> str:
        return f"The commands above need this run's records, which are in the job's artifacts under `{RUN_FOLDER}`."


def _code_quality_issue(annotation: Annotation) -> dict[str, object]:
    identity = msgspec.json.encode([annotation.title, annotation.path, annotation.line])
    return {
        "check_name": annotation.title,
        "description": annotation.message,
        "fingerprint": hashlib.sha256(identity).hexdigest(),
        "severity": "major" if annotation.level == "error" else "minor",
        "location": {"path": annotation.path, "lines": {"begin": annotation.line}},
    }


def detect(variables: Mapping[str, str]) -> CiSystem:
    if variables.get("GITHUB_ACTIONS") == "true":
        return GitHub(variables)
    if variables.get("GITLAB_CI") == "true":
        return GitLab(variables)
    return CiSystem()
