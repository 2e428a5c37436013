"""numpy from conda-forge beside torch 2.3.1 on Apple silicon, and the same fault live on Linux."""

import hashlib
import io
import subprocess
import sys
import zipfile
from pathlib import Path

import lief
import pytest

from helpers import real
from helpers.command import findings, libclash, report, verdicts
from helpers.packages import SPIN_WORK
from libclash.packages import binaries
from libclash.packages.binaries.model import Signature

BESIDE_NUMPY = ("--conda", "numpy", "--platform", "osx-arm64", "--python", "3.11")
USER = "torch/lib/libtorch_cpu.dylib"


def test_check_predicts_the_order_that_crashes():
    document = report("check", "--pip", "torch==2.3.1", *BESIDE_NUMPY, exits=1)
    assert findings(document) == [("duplicate-runtime", "error")]
    assert verdicts(document) == {"numpy": "ok", "torch": "ok", "numpy,torch": "fails", "torch,numpy": "ok"}
    finding = document["findings"][0]
    assert finding["files"] == ["lib/libomp.dylib", "lib/python3.11/site-packages/torch/lib/libomp.dylib"]
    assert finding["packages"] == ["llvm-openmp", "torch"]
    for fact in ("libopenblas", "@loader_path/libomp.dylib", "`import torch; import numpy` is fine"):
        assert fact in finding["message"]
    assert "libclash fix --pip torch==2.3.1 --conda numpy" in finding["remedy"]


def test_the_next_release_ships_the_file_and_is_fine():
    document = report("check", "--pip", "torch==2.4.0", *BESIDE_NUMPY, exits=0)
    assert findings(document) == []
    assert verdicts(document)["numpy,torch"] == verdicts(document)["torch,numpy"] == "ok"
    loaded = {",".join(order["imports"]): order["loaded"] for order in document["orders"]}
    assert any(path.endswith("torch/lib/libomp.dylib") for path in loaded["torch,numpy"])


def test_fix_unbundles_the_runtime(tmp_path):
    original = real.wheel("torch-2.3.1-cp311-none-macosx_11_0_arm64.whl")
    digest = hashlib.sha256(original.read_bytes()).digest()
    document = report("fix", original, *BESIDE_NUMPY, "-o", tmp_path / "out", exits=0)
    assert verdicts(document)["numpy,torch"] == verdicts(document)["torch,numpy"] == "ok"
    assert hashlib.sha256(original.read_bytes()).digest() == digest
    (mended,) = (tmp_path / "out").iterdir()
    assert [Path(artifact) for artifact in document["artifacts"]] == [mended]
    with zipfile.ZipFile(original) as before, zipfile.ZipFile(mended) as after:
        assert "torch/lib/libomp.dylib" not in after.namelist()
        old, new = before.read(USER), after.read(USER)
    (tmp_path / "user").write_bytes(new)
    fat = lief.MachO.parse(str(tmp_path / "user"), lief.MachO.ParserConfig.quick)
    binary = fat.at(0)
    assert "@rpath/libomp.dylib" in [library.name for library in binary.libraries]
    assert "@loader_path/../../../.." in [rpath.path for rpath in binary.rpaths]
    start, end = 32 + binary.header.sizeof_cmds, binary.code_signature.data_offset
    assert len(old) == len(new)
    assert memoryview(old)[start:end].tobytes() == memoryview(new)[start:end].tobytes()
    assert binaries.parse(io.BytesIO(new), len(new)).slices[0].signature is Signature.AD_HOC
    assert findings(report("check", mended, *BESIDE_NUMPY, exits=0)) == []
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", tmp_path / "site"]
    subprocess.run([*install, "--platform", "macosx_11_0_arm64", "--python-version", "3.11", mended], check=True)


def test_the_same_fault_live_on_linux(spin_wheel, tmp_path):
    prefix = real.conda_prefix(*real.MKL_NUMPY, pip=(spin_wheel,), at=tmp_path / "prefix")
    predicted = report("check", prefix, exits=1)
    assert findings(predicted) == [("duplicate-runtime", "error")]
    assert (verdicts(predicted)["numpy,spin"], verdicts(predicted)["spin,numpy"]) == ("risk", "fails")

    smoke = ("smoke", prefix, "--order", "numpy,spin", "--order", "spin,numpy", "--run", SPIN_WORK)
    runs = report(*smoke, exits=1)["runs"]
    assert [(run["outcome"], run["signal"]) for run in runs] == [("passed", None), ("crashed", "SIGABRT")]

    (mended,) = report("fix", spin_wheel, prefix, "-o", tmp_path / "out", exits=0)["artifacts"]
    real.pip_install(prefix, "--reinstall", "--no-deps", mended)
    assert [run["outcome"] for run in report(*smoke, exits=0)["runs"]] == ["passed", "passed"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.whl"], "missing.whl does not exist"),
        (["--pip", "libclash-no-such-package"], "libclash-no-such-package"),
        (["--conda", "libclash-no-such-package"], "libclash-no-such-package"),
        (["--conda", "numpy<1", "--conda", "numpy>2"], "no conda packages"),
        (["--pip", "not a spec"], "is not a pip requirement"),
        (["--platform", "osx-arm"], "Did you mean 'osx-arm64'"),
    ],
)
def test_bad_input_gives_one_message_and_leaves_nothing(arguments, cause, tmp_path):
    done = libclash("fix", *arguments, "-o", tmp_path / "out")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert not list(tmp_path.iterdir())
