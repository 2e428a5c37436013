"""The pipeline of docs/pipeline.md: build tensorlet, see it clash with conda's numpy, mend it, and run it."""

from pathlib import Path

import pytest

from helpers import projects
from helpers.command import findings, report, verdicts

pytestmark = pytest.mark.slow

RECIPE = projects.REPOSITORY / "recipes/tensorlet"
BOTH_ORDERS = ("--order", "numpy,tensorlet", "--order", "tensorlet,numpy")


def build_check_fix(folder, build_options, partners):
    built = report(
        "build", RECIPE, "--kind", "wheel", "--python", "3.11", *build_options, "-o", folder / "dist", exits=0
    )
    (wheel,) = built["artifacts"]
    assert findings(built, "note") == [("bundled-runtime", "note")]

    before = report("check", wheel, *partners, exits=1)
    assert findings(before) == [("duplicate-runtime", "error")]
    assert verdicts(before)["tensorlet,numpy"] == "fails"

    (mended,) = report("fix", wheel, *partners, "-o", folder / "fixed", exits=0)["artifacts"]
    after = report("check", mended, *partners, *BOTH_ORDERS, exits=0)
    assert (findings(after), set(verdicts(after).values())) == ([], {"ok"})
    return wheel, mended


def test_on_linux_the_crash_is_predicted_seen_and_cured(tmp_path):
    partners = ("--conda", "numpy", "--conda", "libblas * *mkl", "--python", "3.11")
    wheel, mended = build_check_fix(tmp_path, ["--llvm-openmp"], partners)
    runs = report("smoke", wheel, *partners, *BOTH_ORDERS, exits=1)["runs"]
    assert [(run["outcome"], run["signal"]) for run in runs] == [("passed", None), ("crashed", "SIGABRT")]
    runs = report("smoke", mended, *partners, *BOTH_ORDERS, exits=0)["runs"]
    assert [run["outcome"] for run in runs] == ["passed", "passed"]


def test_for_macos_the_check_passes_after_the_fix(tmp_path):
    partners = ("--conda", "numpy", "--python", "3.11")
    _, mended = build_check_fix(tmp_path, ["--platform", "osx-arm64"], partners)
    assert Path(mended).name.endswith("macosx_11_0_arm64.whl")
