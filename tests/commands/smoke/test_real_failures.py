"""Public failures and well-known packages, run for real."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from helpers import real, tensorlet_builds
from helpers.command import libclash, report
from helpers.smoke import module_wheel, outcomes
from libclash.commands.smoke.workloads import WORKLOADS

PROBES = ["fill-uint8", "cast-uint8-float32", "gather-out-of-range", "mse-loss-int64", "attention-gradient"]
SCIENCE = (
    *("python=3.11", "numpy", "scipy", "scikit-learn", "lightgbm * cpu*", "py-xgboost * cpu*", "faiss-cpu", "numba"),
    "pytorch * cpu_generic*",
)
MATRIX = """
[smoke.workloads]
spin = "assert spin.work() == 4999950000"

[smoke.environments]
pip = { pip = "numpy" }
mixed = { conda = "numpy", blas = "mkl" }
"""


def probes(document):
    return {run["probe"]: run for run in document["runs"] if run["probe"]}


def test_one_run_finds_all_about_the_openmp_abort(spin_wheel, tmp_path):
    (tmp_path / "libclash.toml").write_text(MATRIX)
    done = libclash("smoke", spin_wheel, "--report", "json=report.json", cwd=tmp_path)
    document = json.loads((tmp_path / "report.json").read_text())
    assert done.returncode == 1
    assert outcomes(document) == {
        **{(environment, name): "passed" for environment in ("pip", "mixed/mkl") for name in ("numpy", "spin")},
        ("pip", "numpy,spin"): "passed",
        ("pip", "spin,numpy"): "passed",
        ("mixed/mkl", "numpy,spin"): "passed",
        ("mixed/mkl", "spin,numpy"): "crashed",
    }
    crash = document["runs"][-1]
    assert (crash["signal"], crash["predicted"]) == ("SIGABRT", "fails")
    assert "OMP: Error #15" in crash["output"]
    assert [Path(path).name for path in crash["loaded"] if "libomp" in path] == ["libomp-0a1b2c3d.so", "libomp.so"]
    assert not any(run["disagrees"] for run in document["runs"])
    diagnosis = crash["diagnosis"]
    assert diagnosis["imports"] == ["spin", "numpy"]
    assert (diagnosis["bare_imports"], diagnosis["reverse"]) == ("passed", "passed")
    assert diagnosis["triage"]["category"] == "packaging"
    assert b"OMP: Error #15" in subprocess.run(diagnosis["reproducer"], shell=True, capture_output=True).stderr
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["Import", "order", "pip", "mixed/mkl"] in rows
    assert ["import", "spin,", "numpy", "passed", "crashed", "SIGABRT"] in rows


def test_a_predicted_clash_without_a_workload_is_not_cleared(mkl_prefix, spin_wheel):
    done = libclash("smoke", mkl_prefix, spin_wheel, "--order", "spin,numpy")
    assert "passed ! check said fails" in done.stdout
    assert "skipped parallel work in spin" in done.stdout


def test_the_system_libstdcxx_gets_in_first():
    orders = "--order", "PyQt5.QtCore,scipy.interpolate", "--order", "scipy.interpolate,PyQt5.QtCore"
    packages = "--conda", "scipy=1.18.1", "--pip", "PyQt5==5.15.6", "--pip", "PyQt5-Qt5==5.15.2", "--python", "3.12"
    failing, passing = report("smoke", *packages, *orders, exits=1)["runs"]
    assert (failing["outcome"], passing["outcome"]) == ("error", "passed")
    assert "libstdc++.so.6: version" in failing["message"]
    assert (failing["diagnosis"]["reverse"], failing["diagnosis"]["triage"]["category"]) == ("passed", "packaging")
    for run, from_system in ((failing, True), (passing, False)):
        assert [path.startswith("/") for path in run["loaded"] if "libstdc++" in path] == [from_system]


def test_mlx_dies_of_an_index_out_of_range():
    document = report("smoke", real.venv("mlx[cpu]==0.32.5"), "--kernels", "--order", "mlx.core", exits=1)
    assert document["runs"][0]["outcome"] == "passed"
    found = probes(document)
    assert list(found) == PROBES
    gather = found.pop("gather-out-of-range")
    assert (gather["outcome"], gather["signal"], gather["device"]) == ("crashed", "SIGSEGV", "cpu")
    assert ("mlx::core::gather" in gather["diagnosis"]["backtrace"]) == bool(
        shutil.which("gdb") or shutil.which("lldb")
    )
    assert {(run["outcome"], run["message"]) for run in found.values()} == {("passed", "")}
    if gather["diagnosis"]["backtrace"]:
        assert gather["diagnosis"]["triage"]["category"] == "upstream"
    assert "mlx on metal" in document["skipped"][0]["what"]


def test_a_wrong_value_fails_and_a_missing_function_is_skipped(tmp_path):
    source = (
        "def full(*arguments, device='cpu'): raise MemoryError('no room')\n"
        "def gather(x, indices, device): return b'0'\n"
        "def mse_loss(a, b, device): return 5\n"
    )
    document = report("smoke", module_wheel(tmp_path, tensorlet=source), "--kernels", exits=1)
    assert {name: run["message"].partition(", in ")[0] for name, run in probes(document).items()} == {
        "fill-uint8": "raised MemoryError: no room",
        "gather-out-of-range": "AssertionError: wrong value: [48]",
        "mse-loss-int64": "AssertionError: wrong value: 5",
        "attention-gradient": "raised MemoryError: no room",
    }
    assert "cast-uint8-float32" in document["skipped"][-1]["what"]


@pytest.mark.slow
def test_the_workloads_use_threads_and_torch_survives_its_probes(tmp_path):
    names = [name for name in WORKLOADS if name not in ("mlx", "tensorlet")]
    # OpenBLAS may start its threads on import, so what counts is processor time spent off the main thread.
    timed = "import {0}, time\nclock = lambda: time.process_time() - time.thread_time()\nstart = clock()\n{1}\n"
    timed += "assert clock() - start > 1e-4"
    entries = [f"{name} = {json.dumps(timed.format(name, WORKLOADS[name]))}" for name in names]
    (tmp_path / "libclash.toml").write_text("\n".join(["[smoke.workloads]", *entries]))
    orders = [word for name in names for word in ("--order", name)]
    document = report("smoke", real.conda_prefix(*SCIENCE), *orders, "--kernels", exits=0, cwd=tmp_path)
    assert len(document["runs"]) == len(names) + len(PROBES)
    refused = [name for name, run in probes(document).items() if run["message"].startswith("raised")]
    assert refused == ["gather-out-of-range", "mse-loss-int64"]
    assert {run["masked_by"][0] for run in document["runs"] if run["imports"] == ["sklearn"]} == {"sklearn"}


@pytest.mark.slow
def test_tensorlet_does_its_workload_and_survives_its_probes(tmp_path):
    tensorlet_builds.build(tmp_path)
    document = report("smoke", *tmp_path.glob("*.whl"), "--kernels", exits=0)
    assert [run["message"].partition(":")[0] for run in document["runs"]] == [
        "",
        "",
        "",
        "raised IndexError",
        "raised TypeError",
        "",
    ]
