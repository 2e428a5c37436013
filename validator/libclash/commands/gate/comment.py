"""`hook comment`: keep one comment on a pull request up to date."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from libclash.commands.gate.github_api import GitHub, GitHubError
from libclash.model.results import Report
from libclash.reports import markdown
from libclash.support.errors import UsageError

MARKER = "<!-- libclash comment 1 -->"
MOST_BYTES = 65_000
"""GitHub refuses a body of more than 65,536 characters."""
_MOST_REPORTS = 100
_ACTIONS_LOGIN = "github-actions[bot]"


@dataclass(frozen=True)
class PullRequest:
    """Named by its number, or else by its head commit."""

    repository: str
    number: int | None = None
    commit: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]+/(?!\.\.?$)[\w.-]+", self.repository, re.ASCII):
            raise UsageError(f"--repo must be OWNER/NAME, not '{self.repository}'")
        if self.number is None and self.commit is None:
            raise UsageError("name the pull request with --pr NUMBER or --commit SHA")
        if self.commit is not None and not re.fullmatch(r"[0-9a-fA-F]{7,64}", self.commit):
            raise UsageError(f"--commit must be a commit's hash, not '{self.commit}'")

    @classmethod
    def of_event(cls, repository: str, event_file: Path) -> "PullRequest":
        """Return the one that set off a workflow. A workflow_run event lists none for a fork, so its commit is used."""
        try:
            event = json.loads(event_file.read_bytes())
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot read the workflow's event from {event_file}: {error}") from error
        number = _dig(event, "pull_request", "number") or _dig(event, "issue", "number")
        commit = _dig(event, "workflow_run", "head_sha")
        return cls(repository, number if type(number) is int else None, commit if type(commit) is str else None)


def body(reports: Sequence[Report]) -> str:
    """Failed reports come first. Each gets an equal share of the room that the shorter ones leave."""
    if len(reports) > _MOST_REPORTS:
        raise UsageError(f"one comment holds at most {_MOST_REPORTS} reports")
    ordered = sorted(reports, key=lambda report: report.passed)
    parts = [markdown.render(report, MOST_BYTES) for report in ordered]
    room = MOST_BYTES - len(MARKER) - 2 * len(parts)
    for done, index in enumerate(sorted(range(len(parts)), key=lambda index: len(parts[index]))):
        parts[index] = markdown.render(ordered[index], room // (len(parts) - done))
        room -= len(parts[index].encode())
    return f"{MARKER}\n\n" + "\n".join(parts)


def post(github: GitHub, pull: PullRequest, text: str, login: str | None = None) -> str:
    """Create or edit our comment, and say which was done."""
    repository = f"/repos/{pull.repository}"
    number = pull.number or _number_of_commit(github, repository, pull.commit or "")
    where = f"{pull.repository}#{number}"
    comments = f"{repository}/issues/{number}/comments"
    login = login or _own_login(github)
    ours = next((comment for comment in github.listing(comments) if _is_ours(comment, login)), None)
    if ours is None:
        author = _dig(github.call("POST", comments, {"body": text}), "user", "login")
        if str(author).lower() != login.lower():
            raise GitHubError(f"commented on {where} as {author}, not {login}. Give --login '{author}' from now on.")
        return f"Commented on {where}"
    if ours["body"].replace("\r\n", "\n").strip() == text.strip():
        return f"The comment on {where} is up to date"
    github.call("PATCH", f"{repository}/issues/comments/{ours['id']}", {"body": text})
    return f"Updated the comment on {where}"


def _dig(value: Any, *keys: str) -> Any:
    """Return a value from nested JSON objects, or None if it is not there."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _own_login(github: GitHub) -> str:
    try:
        return str(github.call("GET", "/user").get("login"))
    except GitHubError as error:
        if error.status != 403:
            raise
        return _ACTIONS_LOGIN  # A workflow's token may not ask who it is.


def _is_ours(comment: dict[str, Any], login: str) -> bool:
    """Anyone can paste the marker, and our own login may quote it."""
    marked = str(comment.get("body")).startswith(MARKER) and type(comment.get("id")) is int
    return marked and str(_dig(comment, "user", "login")).lower() == login.lower()


def _number_of_commit(github: GitHub, repository: str, commit: str) -> int:
    for pull in github.listing(f"{repository}/pulls"):
        number = pull.get("number")
        if type(number) is int and str(_dig(pull, "head", "sha")).startswith(commit.lower()):
            return number
    raise GitHubError(f"no open pull request has {commit} as its head. It may have been closed, or pushed to since.")
