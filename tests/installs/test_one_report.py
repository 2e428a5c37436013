"""Several platforms and Pythons in one run, and project files in the other commands."""

import json
import shutil
from pathlib import Path

import pytest

import libclash
from helpers import command
from helpers.project_files import run, uv_project, write

TWO_BY_TWO = ("--platform", "linux-64", "--platform", "win-64", "--python", "3.11", "--python", "3.12")


@pytest.fixture
def requirements(index):
    return write("requirements.txt", f"-i {index.url}\npure\nuser\n")


def test_a_finding_is_shown_once_above_a_grid(requirements):
    reports = [f"--report={name}={name}.out" for name in ("json", "markdown", "sarif", "github", "html")]
    done = command.libclash("check", requirements, *TWO_BY_TWO, *reports)
    assert done.returncode == 1
    assert done.stdout.count("error missing-symbol") == 1
    assert "[linux-64/py3.11, linux-64/py3.12]" in done.stdout
    assert "          py3.11  py3.12\nlinux-64  failed  failed\nwin-64    passed  passed\n" in done.stdout
    assert "check failed: 1 error" in done.stdout
    assert "| `linux-64` | failed | failed |" in Path("markdown.out").read_text()
    assert Path("html.out").read_text().count("<strong>Remedy:</strong>") == 1
    assert Path("github.out").read_text().count("::error file=requirements.txt,line=3,") == 1
    (result,) = json.loads(Path("sarif.out").read_text())["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("requirements.txt", 3)
    findings = json.loads(Path("json.out").read_text())["findings"]
    assert [finding["group"] for finding in findings] == ["linux-64/py3.11", "linux-64/py3.12"]


def test_a_group_that_cannot_be_solved_does_not_stop_the_others(index):
    index.shape("1.0", works=True, name="linuxonly", elsewhere=False)
    write("requirements.txt", f"-i {index.url}\nlinuxonly\n")
    for targets in (["requirements.txt"], ["--pip", "linuxonly", "--index-url", index.url]):
        document = command.report("check", *targets, *TWO_BY_TWO[:4], "--python", "3.12", exits=2)
        assert not document["passed"]
        assert [package["group"] for package in document["packages"]] == ["linux-64/py3.12"]
        assert [item["group"] for item in document["skipped"]] == ["win-64/py3.12"]


def test_the_settings_take_lists(index):
    write("libclash.toml", 'platform = ["osx-arm64", "win-64"]\npython = "3.13t"\n')
    report = libclash.check(pip="pure", index_url=index.url)
    assert [package.group for package in report.packages] == ["osx-arm64/py3.13t", "win-64/py3.13t"]


def test_audit_takes_several_platforms(index):
    document = command.report("audit", "--pip=user", "--index-url", index.url, *TWO_BY_TWO[:4], "-j1", "-o", "audit")
    statuses = {entry["group"].partition("/")[0]: entry["status"] for entry in document["audited"]}
    assert statuses == {"linux-64": "failed", "win-64": "passed"}


def test_an_updated_lock_fails_only_for_what_it_brought(index):
    index.user(name="second")
    uv_project(index, "user")
    run("uv", "lock")
    shutil.copy("uv.lock", "main.lock")
    write("main.json", json.dumps(libclash.check("uv.lock").to_json()))
    for added, new_ids in (("pure", []), ("second", ["second"])):
        uv_project(index, "user", added)
        run("uv", "lock")
        for baseline in ("main.lock", "main.json"):
            report = libclash.check("uv.lock", baseline=baseline)
            assert [finding.packages[0] for finding in report.findings if not report.is_known(finding)] == new_ids
            assert report.passed == (not new_ids)
        assert libclash.gate("uv.lock", baseline="main.lock").passed == (not new_ids)


def test_smoke_runs_this_platform_and_tree_shows_all(requirements):
    report = libclash.smoke(requirements)
    assert {run.imports for run in report.runs if run.outcome != "passed"} >= {("user",)}
    assert {item.platform for item in report.skipped} == {"osx-arm64", "win-64"}
    assert "libshape.so.1" in command.libclash("tree", requirements).stdout


def test_a_wheel_beside_a_lock_takes_the_place_of_the_locked_one(index):
    uv_project(index, "user")
    run("uv", "lock")
    assert libclash.check(["uv.lock", *index.folder.glob("files/shape-1.0-*linux*")]).passed
    assert libclash.check("uv.lock", pip="shape<2", platform="linux-64").passed
