"""`solve` on public incidents, from a lock that has the fault. The Linux ones are run before and after."""

import subprocess
from pathlib import Path

import pytest

import libclash
from helpers import real
from helpers.packages import SPIN_WORK
from helpers.project_files import failing_platforms, run, write

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def project_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lock_with(python, platform, asked, faulty):
    write("requirements.in", "\n".join(asked.split()))
    write("faulty.txt", "\n".join(faulty.split()))
    target = ["--python-version", python, "--python-platform", platform]
    run("uv", "pip", "compile", "requirements.in", "-c", "faulty.txt", *target, "-o", "pylock.toml")
    return "pylock.toml"


@pytest.mark.parametrize(
    ("python", "asked", "faulty", "code", "pin"),
    [
        ("3.12", "pandas", "pandas==2.1.1 numpy==2.0.0", "import pandas", "numpy==1.26.4"),
        ("3.13", "xmlsec", "xmlsec==1.3.16 lxml==5.4.0", "import xmlsec", "lxml==6.0.0"),
        (
            "3.10",
            "pygptj pyllamacpp",
            "pygptj==2.0.0 pyllamacpp==2.1.1",
            "import _pygptj, _pyllamacpp",
            "pygptj==2.0.1",
        ),
        (
            "3.10",
            "shapely<2.0.2 duckdb==0.6.0 numpy<2",
            "shapely==1.8.5",
            "import shapely.geometry, duckdb",
            "shapely==2.0.0",
        ),
    ],
)
def test_the_pin_ends_a_real_failure(python, asked, faulty, code, pin):
    lock = lock_with(python, "x86_64-manylinux_2_28", asked, faulty)
    prefix = Path("env").absolute()
    run("uv", "venv", "--python", real.conda_prefix(f"python={python}") / "bin/python", prefix)
    real.pip_install(prefix, "-r", lock)
    assert subprocess.run([prefix / "bin/python", "-c", code], capture_output=True).returncode != 0

    # Every release of pyllamacpp needs AVX2, which is a warning unless the processor is known.
    machine = {"python": python, "platform": "linux-64", "cpu": "x86-64-v3"}
    report = libclash.solve(lock, **machine, fail_on="warning", output="pins.txt")
    assert report.passed
    assert Path("pins.txt").read_text().splitlines()[1:] == [pin]
    real.pip_install(prefix, "-r", "requirements.in", "-c", "pins.txt")
    subprocess.run([prefix / "bin/python", "-c", code], check=True)


@pytest.mark.parametrize(
    ("python", "platforms", "asked", "faulty", "pin"),
    [
        ("3.12", ("win-64", "windows"), "pyqt6", "pyqt6==6.6.0 pyqt6-qt6==6.6.1", "pyqt6>=6.6.1"),
        ("3.9", ("osx-arm64", "aarch64-apple-darwin"), "regex", "regex==2021.10.8", "regex>=2021.11.1"),
    ],
)
def test_the_pin_for_another_platform(python, platforms, asked, faulty, pin):
    platform, as_uv_calls_it = platforms
    report = libclash.solve(lock_with(python, as_uv_calls_it, asked, faulty), python=python, platform=platform)
    assert report.passed
    assert [snippet.text for snippet in report.snippets] == [pin]


def test_a_pixi_project_with_torch_on_the_mac_only():
    write("names.json", "{}")
    text = """
        [workspace]
        channels = ["conda-forge"]
        platforms = ["linux-64", "osx-arm64"]
        conda-pypi-map = { conda-forge = "names.json" }
        [dependencies]
        python = "3.11.*"
        numpy = "*"
        [target.osx-arm64.pypi-dependencies]
        torch = "==2.3.1"
    """
    manifest = write("pixi.toml", text)
    run("pixi", "lock")
    report = libclash.check("pixi.lock")
    assert {package.group for package in report.packages} == {"linux-64/py3.11", "osx-arm64/py3.11"}
    assert failing_platforms(report) == {"osx-arm64"}

    write(manifest, manifest.read_text().replace("==2.3.1", ">=2.3.1"))
    report = libclash.solve("pixi.lock")
    assert [(move.name, move.last_bad, move.to) for move in report.pins] == [("torch", "2.3.1", "2.4.0")]
    # Which of the two depends on the newest release of torch.
    heading, line = report.snippets[0].text.splitlines()
    assert heading == "[target.osx-arm64.pypi-dependencies]"
    assert line in ('torch = ">=2.4.0"', 'torch = "==2.4.0"')


def test_another_blas_variant_ends_a_clash_of_runtimes(spin_wheel):
    """The wheel is given as a file, so conda's side has to give way."""
    report = libclash.solve([real.conda_prefix(*real.MKL_NUMPY), spin_wheel], output="specs.txt")
    assert report.passed
    specs = Path("specs.txt").read_text().splitlines()[1:]
    prefix = real.conda_prefix("python=3.11", "numpy", *specs, pip=(spin_wheel,), at=Path("env").absolute())
    assert libclash.smoke(prefix, orders=["spin,numpy", "numpy,spin"], run=SPIN_WORK).passed
