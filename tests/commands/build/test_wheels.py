"""Wheels from real backends, bundled by real auditwheel and delocate."""

import io
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

from helpers import projects, real
from helpers.command import findings, libclash, report, verdicts
from libclash.packages import binaries
from libclash.packages.binaries.model import Signature

FOR_MAC = ("--platform", "osx-arm64", "--python", "3.11")
WORKS = "import spin; assert spin.work() == 4999950000; print(open('/proc/self/maps').read())"
slow = pytest.mark.slow


def build(tmp_path, files, *arguments):
    source = projects.write(tmp_path / "a project", files)
    document = report("build", source, "-o", tmp_path / "out", *arguments, exits=0)
    (wheel,) = map(Path, document["artifacts"])
    assert sorted((tmp_path / "out").iterdir()) == [tmp_path / "out/libclash-build.log", wheel]
    return wheel, document


def natives(wheel):
    with zipfile.ZipFile(wheel) as archive:
        contents = {name: archive.read(name) for name in archive.namelist() if re.search(r"\.so|\.dylib$", name)}
    return {name: binaries.parse(io.BytesIO(data), len(data)).slices[0] for name, data in contents.items()}


def runtimes_used(prefix):
    done = subprocess.run([prefix / "bin/python", "-c", WORKS], capture_output=True, text=True, check=True)
    return set(map(Path, re.findall(r"/\S*/libg?omp\S*", done.stdout)))


def test_a_linux_wheel_carries_its_runtime_and_runs(tmp_path):
    wheel, document = build(tmp_path, projects.BACKENDS["setuptools"])
    assert "manylinux" in wheel.name
    assert (findings(document), verdicts(document)) == ([], {"spin": "ok"})
    (runtime,) = runtimes_used(real.venv(wheel, at=tmp_path / "venv"))
    assert (runtime.parent.name, runtime.name[:8]) == ("spin.libs", "libgomp-")
    assert not (tmp_path / "a project/build").exists()
    assert "spin.c" in (tmp_path / "out/libclash-build.log").read_text()


def test_an_excluded_runtime_comes_from_the_conda_prefix(tmp_path):
    options = ("--llvm-openmp", "--exclude-openmp", "--python", "3.11")
    wheel, document = build(tmp_path, projects.BACKENDS["setuptools"], *options)
    assert list(natives(wheel)) == ["spin/_spin.cpython-311-x86_64-linux-gnu.so"]
    assert findings(document) == []
    assert "lib/libomp.so" in document["orders"][0]["loaded"]
    prefix = real.conda_prefix("python=3.11", "llvm-openmp", pip=(wheel,), at=tmp_path / "prefix")
    assert runtimes_used(prefix) == {prefix / "lib/libomp.so"}


@slow
def test_another_python_is_provisioned(tmp_path):
    wheel, document = build(tmp_path, projects.BACKENDS["setuptools"], "--python", "3.12")
    assert wheel.name.startswith("spin-1.0-cp312-cp312-manylinux")
    assert verdicts(document) == {"spin": "ok"}


@slow
@pytest.mark.parametrize("backend", projects.BACKENDS)
def test_a_cross_build_is_bundled_and_signed(backend, tmp_path):
    wheel, document = build(tmp_path, projects.BACKENDS[backend], *FOR_MAC)
    assert wheel.name == "spin-1.0-cp311-cp311-macosx_11_0_arm64.whl"
    files = natives(wheel)
    runtime, module = sorted(files)
    assert runtime == "spin/.dylibs/libomp.dylib"
    assert module in ("spin/_spin.cpython-311-darwin.so", "spin/_spin.so")
    assert {binary.signature for binary in files.values()} == {Signature.AD_HOC}
    extension = files[module]
    assert "@loader_path/.dylibs/libomp.dylib" in [one.name for one in extension.dependencies]
    assert any("kmpc_fork_call" in name for one in extension.dependencies for name in one.symbols.set)
    assert (findings(document), verdicts(document)) == ([], {"spin": "ok"})


@slow
def test_a_cross_build_can_leave_the_runtime_out(tmp_path):
    wheel, document = build(tmp_path, projects.BACKENDS["setuptools"], *FOR_MAC, "--exclude-openmp", "--conda", "numpy")
    assert list(natives(wheel)) == ["spin/_spin.cpython-311-darwin.so"]
    assert (findings(document), set(verdicts(document).values())) == ([], {"ok"})
    assert "lib/libomp.dylib" in next(one["loaded"] for one in document["orders"] if one["imports"] == ["spin"])


@slow
def test_a_cross_build_sees_the_headers_of_the_targets_numpy(tmp_path):
    files = dict(projects.BACKENDS["setuptools"])
    files["pyproject.toml"] = files["pyproject.toml"].replace('["setuptools"]', '["setuptools", "numpy"]')
    files["setup.py"] = files["setup.py"].replace("setup(", "import numpy\nsetup(include_dirs=[numpy.get_include()], ")
    files["spin.c"] += '#include <numpy/ndarraytypes.h>\n_Static_assert(NPY_SIZEOF_LONGDOUBLE == 8, "x86");\n'
    assert verdicts(build(tmp_path, files, *FOR_MAC)[1]) == {"spin": "ok"}


def test_a_recipe_gives_the_wheel_of_its_source(tmp_path):
    recipe = "package:\n  name: spin\n  version: 1\nsource:\n  path: ../src\n\nbuild:\n  number: 0\n"
    projects.write(tmp_path / "src", projects.PURE)
    wheel, _ = build(tmp_path, {"meta.yaml": recipe}, "--kind", "wheel")
    assert wheel.name.endswith("py3-none-any.whl")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"spin.c": "int f(void) { return nonesuch; }\n"}, "spin.c:1:22: error"),
        ({"setup.py": "raise RuntimeError('needs a GPU')"}, "RuntimeError: needs a GPU"),
        ({"pyproject.toml": "[build-system"}, "pyproject.toml"),
        ({"pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "nonesuch"'}, "nonesuch"),
        ({"pyproject.toml": '[build-system]\nrequires = ["setuptools<0"]'}, "setuptools<0"),
    ],
)
def test_a_failure_shows_the_lines_that_matter(change, cause, tmp_path):
    source = projects.write(tmp_path / "src", projects.BACKENDS["setuptools"] | change)
    done = libclash("build", source, "-o", tmp_path / "out")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert len(done.stderr.splitlines()) < 40
    assert not list((tmp_path / "out").glob("*.whl"))
