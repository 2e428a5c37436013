"""recipes/tensorlet under conda-forge's own tools."""

import os
import sys

import pytest

from helpers import real
from helpers.tensorlet_builds import ROOT, run

pytestmark = pytest.mark.slow
RECIPE = ROOT / "recipes/tensorlet"


def conda_tool(name, *arguments):
    tools = real.conda_prefix("conda-build", "conda-smithy") / "bin"
    # conda-build reads the conda_build_config.yaml of its working directory.
    return run(tools / name, *arguments, environment={"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}, cwd=ROOT)


def test_lint():
    assert "is in fine form" in conda_tool("conda-smithy", "recipe-lint", RECIPE)


def test_every_variant_builds_and_passes_its_tests(tmp_path):
    options = ["--croot", tmp_path, "--no-anaconda-upload", "--override-channels", "--channel", "conda-forge"]
    log = conda_tool("conda-build", RECIPE, *options, "--error-overlinking")
    variants = ["gnu", "llvm"] if sys.platform == "linux" else ["llvm"]
    built = sorted(package.name.split("-")[2].split("_")[0] for package in tmp_path.glob("*/tensorlet-*.conda"))
    assert built == variants
    assert all(f"check_install.py {variant}" in log for variant in variants)
