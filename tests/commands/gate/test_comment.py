"""`hook comment`, against a local server."""

import contextlib
import json
import time

import pytest

from helpers import reports as samples
from helpers.command import libclash
from helpers.github import ACTIONS, REPOSITORY, TOKEN, serving
from libclash import reports
from libclash.commands.gate.comment import MARKER, PullRequest, body, post
from libclash.commands.gate.github_api import GitHub, GitHubError, checked_address
from libclash.support.errors import UsageError

pytestmark = pytest.mark.quick

FAILED, PASSED = samples.of_findings(samples.finding()), samples.of_findings(passed=True)
PULL = ("--repo", REPOSITORY, "--pr", "7")
LIMITED = {"message": "You have exceeded a secondary rate limit"}


@pytest.fixture
def server(monkeypatch):
    """The only address and the only token that a test of this file can use."""
    for name in ("GH_TOKEN", "GITHUB_REPOSITORY", "GITHUB_EVENT_PATH"):
        monkeypatch.delenv(name, raising=False)
    with serving() as running:
        for name, value in {"GITHUB_API_URL": running.url, "GITHUB_TOKEN": TOKEN, "no_proxy": "127.0.0.1"}.items():
            monkeypatch.setenv(name, value)
        yield running


def comment(report, *arguments, exits=0, **env):
    done = libclash("hook", "comment", "-", *arguments, input=reports.render(report, "json"), env=env)
    assert done.returncode == exits, done.stderr
    assert TOKEN not in done.stdout + done.stderr
    return done.stdout + done.stderr


def post_with(server, waits=None, report=FAILED):
    with contextlib.closing(GitHub(server.url, TOKEN, sleep=[].append if waits is None else waits.append)) as github:
        return post(github, PullRequest(REPOSITORY, 7), body([report]))


def test_one_comment_is_created_left_alone_and_then_edited(server):
    assert "Commented on owner/name#7" in comment(FAILED, *PULL)
    assert "About libomp" in server.comments[0]["body"]
    assert "up to date" in comment(FAILED, *PULL)
    assert "Updated" in comment(PASSED, *PULL)
    assert server.writes == ["POST", "PATCH"]
    (only,) = server.comments
    assert "passed" in only["body"]


def test_only_a_comment_with_the_marker_and_our_login_is_edited(server):
    server.add("stranger", f"{MARKER} pasted")
    server.add(None, f"{MARKER} by a deleted account")
    server.add(server.login, f"> {MARKER} quoted")
    for number in range(230):
        server.add("stranger", f"comment {number}")
    before = [one["body"] for one in server.comments]
    ours = server.add(server.login, f"{MARKER} stale")
    post_with(server)
    assert [one["body"] for one in server.comments[:-1]] == before
    assert "About libomp" in ours["body"]
    assert sum("/comments?" in target for _, target in server.requests) == 3


def test_a_workflow_token_cannot_ask_for_its_login(server):
    server.login = ACTIONS
    post_with(server)
    post_with(server, report=PASSED)
    assert server.writes == ["POST", "PATCH"]


def test_an_app_is_told_to_give_its_login(server):
    server.login = "watcher[bot]"
    assert "--login 'watcher[bot]'" in comment(FAILED, *PULL, exits=2)
    assert "Updated" in comment(PASSED, *PULL, "--login", "watcher[bot]")


@pytest.mark.parametrize(
    "event", [{"pull_request": {"number": 7}}, {"issue": {"number": 7}}, {"workflow_run": {"head_sha": "ab" * 20}}]
)
def test_the_workflow_event_names_the_pull_request(server, event, tmp_path):
    server.pulls = [{"number": 100 + n, "head": {"sha": f"{n:040}"}} for n in range(120)]
    server.pulls.append({"number": 7, "head": {"sha": "ab" * 20}})
    (tmp_path / "event.json").write_text(json.dumps(event))
    comment(FAILED, GITHUB_REPOSITORY=REPOSITORY, GITHUB_EVENT_PATH=str(tmp_path / "event.json"))
    assert len(server.comments) == 1


def test_rate_limits_are_waited_out_as_github_asks(server):
    reset = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 300}
    server.interruptions = [
        ("POST", 429, {"Retry-After": 7}, LIMITED),
        ("POST", 403, {}, LIMITED),
        ("POST", 403, reset, {"message": "API rate limit exceeded"}),
    ]
    post_with(server, waits := [])
    assert waits[:2] == [7, 120]
    assert 200 < waits[2] <= 301
    assert len(server.comments) == 1


@pytest.mark.parametrize(
    ("interruptions", "message", "attempts"),
    [
        ([("POST", 429, {}, LIMITED)] * 9, "Gave up after 5 attempts", 5),
        ([("POST", 429, {"Retry-After": 3000}, LIMITED)], "lifts in 50 minutes", 1),
        ([("POST", 403, {}, {"message": "Resource not accessible"})], "pull-requests: write", 1),
        ([("POST", 502, {}, b"<html>")], "answered 502", 1),
        ([("GET", 200, {}, b"<html>")], "does not answer as GitHub", 0),
    ],
)
def test_what_waiting_cannot_cure_is_an_error(server, interruptions, message, attempts):
    server.interruptions = interruptions
    with pytest.raises(GitHubError, match=message):
        post_with(server)
    assert len(server.writes) == attempts


def test_a_read_is_tried_again_and_a_renamed_repository_is_followed(server):
    moved = {"Location": f"{server.url}/repositories/1/issues/7/comments"}
    server.interruptions = [("GET", 503, {}, b""), ("POST", 307, moved, {})]
    post_with(server)
    assert len(server.comments) == 1


@pytest.mark.parametrize(("status", "header", "form"), [(200, "Link", '<{}/x>; rel="next"'), (301, "Location", "{}/x")])
def test_the_token_goes_to_no_other_server(server, status, header, form):
    with serving() as other:
        server.interruptions = [("GET", status, {header: form.format(other.url)}, [])]
        assert "token will not be sent" in comment(FAILED, *PULL, "--login", "me", exits=2)
        assert other.requests == []


def test_an_error_that_quotes_the_token_is_masked(server):
    server.interruptions = [("GET", 401, {}, {"message": f"Bad credentials: {TOKEN}"})]
    assert "Bad credentials: ***" in comment(FAILED, *PULL, exits=2)


@pytest.mark.parametrize(
    "address", ["http://github.invalid", "https://user:secret@github.invalid", "github", "http://["]
)
def test_an_address_that_would_expose_the_token_is_refused(address):
    with pytest.raises(UsageError, match="https address"):
        checked_address(address)


def test_huge_reports_share_one_comment_and_the_failed_come_first(server, tmp_path):
    for name, report in {"a": PASSED, "b": samples.huge(300), "c": samples.huge(200)}.items():
        (tmp_path / name).write_text(reports.render(report, "json"))
    assert libclash("hook", "comment", "a", "b", "c", *PULL, cwd=tmp_path).returncode == 0
    text = server.comments[0]["body"]
    assert 60_000 < len(text.encode()) < 65_536
    assert [line.split()[-1] for line in text.splitlines() if line.startswith("## ")] == ["failed", "failed", "passed"]
    assert text.count("Cut to fit") == 2


def test_mentions_are_defused_and_loader_paths_are_not(server):
    comment(samples.full(samples.MARKUP + " @rpath/libomp.dylib @rpath-team"), *PULL)
    text = server.comments[0]["body"]
    assert "conda-forge-admin" in text
    assert "@conda-forge-admin" not in text
    assert "@rpath/libomp.dylib" in text
    assert "@rpath-team" not in text


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        (PULL, {"GITHUB_TOKEN": ""}, "set GITHUB_TOKEN"),
        (PULL, {"GITHUB_TOKEN": f"{TOKEN}\nmore"}, "no token has"),
        (["--pr", "7"], {}, "--repo"),
        (["--repo", REPOSITORY], {}, "--pr NUMBER"),
        (["--repo", "owner/..", "--pr", "7"], {}, "OWNER/NAME"),
        (["--repo", REPOSITORY, "--commit", "main"], {}, "commit's hash"),
    ],
)
def test_bad_usage_sends_nothing(server, arguments, env, message):
    assert message in comment(FAILED, *arguments, exits=2, **env)
    assert server.requests == []


def test_a_dry_run_prints_the_comment(server):
    assert comment(FAILED, "--dry-run") == body([FAILED])
    assert server.requests == []
