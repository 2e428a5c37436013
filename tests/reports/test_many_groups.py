"""What holds in many groups is said once."""

import pytest

from helpers.command import libclash
from helpers.packages import wheel
from libclash.model.results import Finding, Report, Severity, Skipped
from libclash.reports import groups

pytestmark = pytest.mark.quick


def test_a_project_whose_packages_differ_by_platform_is_one_line(tmp_path):
    names = ["a", "b", "c", "d", "e", "windows"]
    for name in names:
        wheel(tmp_path / "dist", name, {f"{name}.py": ""}, "py3-none-any", "1")
    project = tmp_path / "requirements.txt"
    project.write_text("--no-index\n-f dist\n" + "\n".join(names) + "; sys_platform == 'win32'\n")
    done = libclash("check", project, "--python", "3.11", cwd=tmp_path)
    (judged,) = (line for line in done.stdout.splitlines() if line.startswith("Judged"))
    assert judged.startswith("Judged a 1, b 1, c 1, d 1 and 1 to 2 more on linux-64/py3.11, osx-arm64/py3.11, win-64")


def test_what_was_skipped_for_one_reason_is_one_entry():
    everywhere = [f"{platform}/py3.{minor}" for platform in ("win-64", "osx-arm64") for minor in (10, 9)]
    skipped = [Skipped(f"the runs on {group}", "this machine cannot") for group in everywhere]
    other = Skipped("the runs on linux-64/py3.9", "no such Python")
    assert groups.shared_skipped(Report("gate", True, (*skipped, other))) == [
        Skipped("the runs on osx-arm64, win-64 (py3.9, py3.10)", "this machine cannot"),
        other,
    ]


def test_a_recipes_grid_has_one_row_a_platform():
    def hint(severity, platforms):
        return Finding("hint", "prebuilt-wheel", severity, "", platforms, (), (), "")

    findings = (hint(Severity.NOTE, "linux-64, osx-arm64"), hint(Severity.ERROR, "osx-arm64, win-64"))
    rows = groups.grid(Report("hook run", False, findings=findings))
    assert rows[1:] == [["linux-64", "passed"], ["osx-arm64", "failed"], ["win-64", "failed"]]


def test_reasons_that_differ_only_in_the_group_or_its_platform_are_one_entry():
    names = ("osx-64/py3.13", "osx-arm64/py3.13")
    unbuilt = [Skipped("the requirement numpy", f"it has no wheel for {name}") for name in names]
    unrun = [Skipped(f"the runs for {name}", f"it cannot run {name.partition('/')[0]} code") for name in names]
    assert groups.shared_skipped(Report("gate", True, (*unbuilt, *unrun))) == [
        Skipped("the requirement numpy", "it has no wheel for osx-64/py3.13, osx-arm64/py3.13"),
        Skipped("the runs for osx-64/py3.13, osx-arm64/py3.13", "it cannot run such code"),
    ]
