"""`hook comment`."""

import contextlib
import os
from pathlib import Path

import click

from libclash.support.errors import UsageError


@click.command()
@click.argument("reports", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="REPORT...")
@click.option("--repo", envvar="GITHUB_REPOSITORY", metavar="OWNER/NAME", help="The repository [the workflow's].")
@click.option("--pr", type=click.IntRange(min=1), metavar="NUMBER", help="The pull request [the workflow event's].")
@click.option("--commit", metavar="SHA", help="Find the open pull request whose head this is.")
@click.option("--login", metavar="NAME", help="Whose comment to update. Needed only with an app's token: NAME[bot].")
@click.option(
    "--api-url", envvar="GITHUB_API_URL", default="https://api.github.com", metavar="URL", help="GitHub's REST API."
)
@click.option("--dry-run", is_flag=True, help="Print the comment and send nothing.")
def comment(
    reports: tuple[Path, ...],
    repo: str | None,
    pr: int | None,
    commit: str | None,
    login: str | None,
    api_url: str,
    dry_run: bool,
) -> None:
    """Post JSON reports to a pull request, keeping one comment up to date.

    The token comes from GITHUB_TOKEN or GH_TOKEN. A REPORT of - is standard input.
    Exits 0 once the comment is there, whatever the reports' verdict.
    """
    from libclash.commands.gate import stored
    from libclash.commands.gate.comment import PullRequest, body, post
    from libclash.commands.gate.github_api import GitHub

    text = body([stored.read(path) for path in reports])
    if dry_run:
        click.echo(text, nl=False)
        return
    token = os.environ.get("GITHUB_TOKEN", "").strip() or os.environ.get("GH_TOKEN", "").strip()
    if not token:
        raise UsageError("set GITHUB_TOKEN to a token that may write to pull requests")
    if not repo:
        raise UsageError("name the repository with --repo OWNER/NAME")
    event = None if pr or commit else os.environ.get("GITHUB_EVENT_PATH")
    pull = PullRequest.of_event(repo, Path(event)) if event else PullRequest(repo, pr, commit or None)
    with contextlib.closing(GitHub(api_url, token)) as github:
        click.echo(post(github, pull, text, login))
