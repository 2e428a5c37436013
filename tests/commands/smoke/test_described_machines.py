"""`smoke` inside a root and on an emulated processor. Each run is compared with its prediction."""

import shutil
import subprocess

import pytest

from helpers import roots
from helpers.command import report
from helpers.native import elf
from helpers.pairs import with_library

pytestmark = pytest.mark.slow


@pytest.fixture
def _bubblewrap():
    if not shutil.which("bwrap") or subprocess.run(["bwrap", "--ro-bind", "/", "/", "true"]).returncode:
        pytest.skip("this machine has no bubblewrap, or does not allow it")


def outcomes(document):
    return {(run["predicted"], run["outcome"]) for run in document["runs"]}


@pytest.fixture
def parser(tmp_path):
    return with_library(tmp_path, "parser", elf(tmp_path / "libparse.so", needs=[roots.host_library("libexpat.so.1")]))


@pytest.mark.usefixtures("_bubblewrap")
def test_a_run_sees_only_the_roots_libraries(tmp_path, parser):
    full = roots.root(tmp_path / "full", "libexpat.so.1")
    for name in ("libpthread.so.0", "libdl.so.2", "libutil.so.1", "librt.so.1"):
        shutil.copy(roots.host_library(name), full / roots.LIB / name)
    passing = report("smoke", parser, "--system", full, exits=0)
    assert (outcomes(passing), passing["skipped"]) == ({("ok", "passed")}, [])
    removal = roots.layer({f"{roots.LIB}/.wh.libexpat.so.1": b""})
    slim = roots.saved(tmp_path / "slim.tar", roots.layer(folder=full), removal)
    (run,) = report("smoke", parser, "--system", slim, exits=1)["runs"]
    assert run["predicted"] == "fails"
    again = subprocess.run(run["diagnosis"]["reproducer"], shell=True, capture_output=True, text=True)
    assert "libexpat.so.1: cannot open" in again.stderr
    crashing = report("smoke", parser, "--system", full, "--run", "import os; os.abort()", exits=1)
    assert {run["signal"] for run in crashing["runs"]} == {"SIGABRT"}


def test_an_illegal_instruction_shows_only_on_the_emulated_processor(tmp_path):
    source = 'void work(void) { __asm__("vzeroupper"); }'
    fast = with_library(tmp_path, "fast", elf(tmp_path / "libfast.so", source), more_code="lib.work()")
    (run,) = report("smoke", fast, "--cpu", "x86-64-v2", "--emulate", exits=1)["runs"]
    assert (run["predicted"], run["signal"]) == ("risk", "SIGILL")
    assert outcomes(report("smoke", fast, "--cpu", "x86-64-v3", "--emulate", exits=0)) == {("ok", "passed")}
    assert any("--emulate" in each["why"] for each in report("smoke", fast, "--cpu", "x86-64-v2")["skipped"])
