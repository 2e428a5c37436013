"""What the gate says of a release as a whole."""

import pytest

import libclash
from helpers.command import report
from helpers.native import macho
from helpers.packages import wheel

TAGS = ("cp311-cp311-manylinux_2_28_x86_64", "cp311-cp311-win_amd64", "cp312-cp312-win_amd64")


def gate(tmp_path, settings, *targets, **options):
    (tmp_path / "libclash.toml").write_text(settings)
    return libclash.gate(targets, config=tmp_path / "libclash.toml", **options)


def release(folder, version, tags):
    for tag in tags:
        wheel(folder, "pkg", {"pkg.py": ""}, tag, version=version)
    return folder


def test_two_versions_among_the_files(tmp_path):
    release(tmp_path / "dist", "1.0", TAGS[:1])
    assert gate(tmp_path, "gate.smoke = false", release(tmp_path / "dist", "1.0+cpu", TAGS[:1])).findings == ()
    (finding,) = gate(tmp_path, "gate.smoke = false", release(tmp_path / "dist", "1.1", TAGS[:1])).findings
    assert (finding.id, finding.severity) == ("mixed-versions:pkg", "warning")


@pytest.mark.parametrize(
    ("tags", "lost"), [(TAGS, None), (TAGS[:2], "win-64/py3.12"), (TAGS[:1], "win-64"), (("py3-none-any",), None)]
)
def test_a_platform_or_python_that_the_baseline_had(tmp_path, tags, lost):
    baseline = release(tmp_path / "old", "1.0", TAGS)
    findings = gate(tmp_path, "gate.smoke = false", release(tmp_path / "new", "1.1", tags), baseline=baseline).findings
    assert [finding.message.partition(", and")[0] for finding in findings] == (
        [f"The baseline has pkg for {lost}"] if lost else []
    )


def test_strict_passes_runs_that_are_expected_elsewhere(tmp_path):
    files = release(tmp_path / "dist", "1.0", TAGS[1:])
    assert not gate(tmp_path, "strict = true\ngate.runs-elsewhere = ['osx-arm64']", files).passed
    passing = gate(tmp_path, "strict = true\ngate.runs-elsewhere = ['win-64']", files)
    assert passing.passed
    assert [item.what for item in passing.skipped] == ["the runs for win-64/py3.11", "the runs for win-64/py3.12"]


def test_a_matrix_entry_that_cannot_run_here_is_predicted(tmp_path):
    core = macho(tmp_path / "core", "void PyInit_pkg(void) {}")
    path = wheel(tmp_path, "pkg", {"pkg.so": core}, "cp311-cp311-macosx_11_0_arm64")
    (tmp_path / "libclash.toml").write_text('[smoke.environments.mac]\npip = ["markupsafe"]')
    document = report("gate", path, cwd=tmp_path, exits=0)
    assert ["markupsafe"] in [order["imports"] for order in document["orders"]]
