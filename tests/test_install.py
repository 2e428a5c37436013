"""Installed as users install it, outside the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import real
from helpers.packages import SPIN_WORK

ROOT = Path(__file__).parent.parent
FOUNDING = ("--pip", "torch==2.3.1", "--conda", "numpy", "--platform", "osx-arm64", "--python", "3.11")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("python", "lief", "route"), [("3.11", "0.17.*", "wheel"), ("3.12", "1.0.*", "git"), ("3.13", "0.17.*", "wheel")]
)
def test_the_founding_case_runs_from_an_install(python, lief, route, spin_wheel, mkl_prefix, tmp_path):
    subprocess.run([real.conda_prefix(f"python={python}") / "bin/python", "-m", "venv", tmp_path / "venv"], check=True)
    programs, source = tmp_path / "venv/bin", f"git+{ROOT.as_uri()}"
    if route == "wheel":
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True)
        (source,) = tmp_path.glob("*.whl")
    subprocess.run([programs / "pip", "install", "-q", "--no-compile", source, f"lief=={lief}"], check=True)

    def run(*arguments):
        done = subprocess.run([programs / "libclash", *arguments, "--format=json"], capture_output=True, cwd=tmp_path)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)

    assert run("check", *FOUNDING)["findings"][0]["rule"] == "duplicate-runtime"
    assert {order["verdict"] for order in run("fix", *FOUNDING, "-o", "mac")["orders"]} == {"ok"}
    (mended,) = run("fix", spin_wheel, mkl_prefix, "-o", "linux")["artifacts"]
    assert run("smoke", mended, mkl_prefix, "--order", "spin,numpy", "--run", SPIN_WORK)["passed"]
