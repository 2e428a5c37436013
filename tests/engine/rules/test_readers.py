"""A package's author is told all. Its user is told what can break here, and what a user can do."""

import pytest

from helpers import native, packages
from helpers.command import report


@pytest.fixture
def too_new(tmp_path):
    """A wheel that is tagged for an older macOS than its module was built for."""
    module = native.macho(tmp_path / "_m.so", "void PyInit__m(void) {}", minos="13.0")
    files = {"toy/__init__.py": "from . import _m", "toy/_m.cpython-311-darwin.so": module}
    return packages.wheel(tmp_path / "dist", "toy", files, "cp311-cp311-macosx_11_0_arm64", "1")


@pytest.fixture
def project(too_new, tmp_path):
    path = tmp_path / "requirements.txt"
    path.write_text(f"--no-index\n-f {too_new.parent.as_posix()}\ntoy\n")
    return path


def finding(*arguments):
    found = report(*arguments, "--platform", "osx-arm64", "--python", "3.11")["findings"]
    (only,) = (one for one in found if one["rule"] == "os-too-old")
    return only


def test_a_broken_promise_to_other_machines_warns_only_the_author(too_new, project):
    for_author = finding("check", too_new)
    assert for_author["severity"] == "warning"
    assert "MACOSX_DEPLOYMENT_TARGET" in for_author["remedy"]
    for_user = finding("check", project)
    assert for_user["severity"] == "note"
    assert for_user["remedy"] == "Update macOS, or choose another release."
    assert for_user["id"] == for_author["id"]


def test_whoever_runs_the_gate_is_an_author(project):
    assert finding("gate", project)["severity"] == "warning"
