"""The lines that `fix -o` prints for a project make the real tools install the mended wheel, and keep it."""

import subprocess
import sys
from pathlib import Path

import pytest

import libclash
from helpers import command, native, real
from helpers.index import LINUX
from helpers.project_files import run, uv_project, versions, write

RUNTIME = 'const char *marker() { return "__KMP_REGISTERED_LIB_%d"; } int __kmpc_fork_call() { return 7; }'
USER = "int __kmpc_fork_call(); int work() { return __kmpc_fork_call(); }"
OPEN = "import ctypes, os\nassert ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'core.so')).work() == 7\n"
COUNT_RUNTIMES = (
    "import first, second; print(len({line.split()[-1] for line in open('/proc/self/maps') if 'libomp' in line}))"
)


def publish(index, name, version):
    """On Linux it brings an OpenMP runtime of its own."""
    folder = index.folder / "build" / name
    runtime = native.elf(folder / f"libomp-{name}.so", RUNTIME, soname=f"libomp-{name}.so")
    core = native.elf(folder / "core.so", USER, needs=[runtime], rpath="$ORIGIN")
    files = {f"{name}/__init__.py": OPEN, f"{name}/core.so": core, f"{name}/{runtime.name}": runtime}
    index.wheel(name, version)
    index.wheel(name, version, files, LINUX)


def runtimes_in(prefix):
    done = subprocess.run([f"{prefix}/bin/python", "-c", COUNT_RUNTIMES], capture_output=True, text=True, check=True)
    return int(done.stdout)


def mended_lines(target):
    report = libclash.fix(target, output="wheels", keep="first")
    assert [repair.status for repair in report.repairs] == ["done"]
    (snippet,) = report.snippets
    return snippet.text


@pytest.mark.parametrize(
    ("version", "asked", "pinned_by_a_package"),
    [
        ("2.3.1", "second==2.3.1", None),
        ("2.3.1+cpu", "second==2.3.1+cpu", None),
        ("2.3.1", "above", "second"),
        ("2.3.1+cpu", "above", "second==2.3.1+cpu"),
    ],
)
def test_the_mended_wheel_survives_uv_sync(empty_index, version, asked, pinned_by_a_package):
    publish(empty_index, "first", "1.0")
    publish(empty_index, "second", version)
    empty_index.wheel("above", requires=[pinned_by_a_package or "second"])
    project = uv_project(empty_index, "first", asked)
    run("uv", "sync", "--python", sys.executable)
    assert runtimes_in(".venv") == 2

    lines = mended_lines("uv.lock")
    write(project, project.read_text().replace("[[tool.uv.index]]", f"{lines}\n[[tool.uv.index]]"))
    for options in ([], ["--locked", "--reinstall"], ["--upgrade"]):
        run("uv", "sync", *options)
        assert runtimes_in(".venv") == 1
    report = libclash.check("uv.lock")
    assert report.passed
    assert "libclash" in versions(report)["second"]
    assert versions(report, "win-64")["second"] == version
    assert versions(libclash.check(project)) == versions(report)


def test_the_lines_for_a_requirements_file(empty_index):
    version = "2.3.1+cpu"
    publish(empty_index, "first", "1.0")
    publish(empty_index, "second", version)
    head = f"-i {empty_index.url}\nfirst\n"
    requirements = write("requirements.txt", f"{head}second=={version}\n")
    lines = mended_lines(requirements)
    assert lines in command.libclash("fix", requirements, "-o", "wheels", "--keep", "first").stdout
    write(requirements, f"{head}{lines}\n")

    assert runtimes_in(real.venv("-r", requirements, at=Path("by-uv").absolute())) == 1
    by_pip = real.venv(at=Path("by-pip").absolute())
    pip = [sys.executable, "-m", "pip", "--isolated", "--python", by_pip / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "-r", requirements], check=True)
    assert runtimes_in(by_pip) == 1
    report = libclash.check(requirements)
    assert report.passed
    assert versions(report, "win-64")["second"] == version


def test_the_lines_for_poetry(empty_index):
    publish(empty_index, "first", "1.0")
    publish(empty_index, "second", "2.3.1+cpu")
    text = f"""
        [tool.poetry]
        package-mode = false
        [[tool.poetry.source]]
        name = "own"
        url = "{empty_index.url}"
        [tool.poetry.dependencies]
        python = "^3.11"
        first = "*"
        second = "2.3.1+cpu"
    """
    project = write("pyproject.toml", text)
    run("poetry", "lock")
    entries = mended_lines("poetry.lock").removeprefix("[tool.poetry.dependencies]")
    write(project, project.read_text().replace('second = "2.3.1+cpu"', entries))
    run("poetry", "lock")
    report = libclash.check("poetry.lock")
    assert report.passed
    assert (versions(report)["second"], versions(report, "win-64")["second"]) == ("2.3.1+cpu.libclash", "2.3.1+cpu")


def test_the_lines_for_pixi(empty_index):
    publish(empty_index, "first", "1.0")
    publish(empty_index, "second", "2.3.1+cpu")
    write("names.json", "{}")
    text = f"""
        [workspace]
        channels = ["conda-forge"]
        platforms = ["linux-64"]
        conda-pypi-map = {{ conda-forge = "names.json" }}
        pypi-options = {{ index-url = "{empty_index.url}" }}
        [dependencies]
        python = "3.11.*"
        [pypi-dependencies]
        first = "*"
        second = "==2.3.1+cpu"
    """
    project = write("pixi.toml", text)
    run("pixi", "lock")
    write(project, project.read_text() + mended_lines("pixi.lock"))
    run("pixi", "lock")
    report = libclash.check("pixi.lock")
    assert report.passed
    assert versions(report)["second"] == "2.3.1+cpu.libclash"
