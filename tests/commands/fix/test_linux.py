"""ELF repairs, proved by the real loader and a real conda installer."""

import asyncio
import json
import shutil
import subprocess
import sys
import zipfile

import pytest
import rattler
from conda_package_streaming.transmute import transmute

from helpers import native, packages, real
from helpers.command import findings, verdicts
from helpers.packages import SPIN_WORK
from helpers.repair import assert_record_is_true, report, run_python, snapshot, statuses, unzip
from libclash.packages.binaries import elf_relink
from libclash.packages.binaries.edits import Edits

SITE = "lib/python3.11/site-packages"
TAG = "cp{0}{1}-cp{0}{1}-linux_x86_64".format(*sys.version_info)
OPEN = "import ctypes, os\nlibrary = ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libone.so'))\n"


def both_orders(prefix):
    codes = (f"import {order}; {SPIN_WORK}" for order in ("numpy, spin", "spin, numpy"))
    return [run_python(code, prefix / "bin/python").returncode for code in codes]


def ctypes_wheel(folder, library, extra=()):
    return packages.wheel(folder, "one", {"one/__init__.py": OPEN, "one/libone.so": library, **dict(extra)}, TAG)


def test_in_place_and_undo_on_a_real_prefix(spin_wheel, tmp_path):
    prefix = real.conda_prefix(*real.MKL_NUMPY, pip=(spin_wheel,), at=tmp_path / "prefix")
    (extension,) = (prefix / SITE / "spin").glob("*.so")
    (tmp_path / "cached").hardlink_to(extension)
    original, before = extension.read_bytes(), snapshot(prefix / SITE)
    assert both_orders(prefix) == [0, -6]

    untouched = report("fix", prefix, "-o", tmp_path / "out", exits=0)
    assert untouched["repairs"] == []
    assert "it needs --in-place" in [one["why"] for one in untouched["skipped"]]
    assert snapshot(prefix / SITE) == before

    assert statuses(report("fix", prefix, "--in-place", exits=0)) == [("duplicate-runtime", "done")]
    assert both_orders(prefix) == [0, 0]
    assert (tmp_path / "cached").read_bytes() == original
    again = report("fix", prefix, "--in-place", exits=0)
    assert (again["repairs"], findings(again)) == ([], [])

    assert findings(report("fix", prefix, "--undo", exits=0)) == [("duplicate-runtime", "error")]
    assert snapshot(prefix / SITE) == before
    assert not (prefix / ".libclash-undo").exists()


@pytest.mark.parametrize("suffix", [".tar.bz2", ".conda"])
def test_a_mended_conda_package_installs_and_computes(suffix, spin_wheel, mkl_prefix, tmp_path):
    site = unzip(spin_wheel, tmp_path / "site")
    files = {f"{SITE}/{path.relative_to(site)}": path for path in site.rglob("*") if path.is_file()}
    plain = packages.conda_package(tmp_path / "plain", "spin", files | {"etc/where": "/opt/placeholder/x"})
    shutil.unpack_archive(plain, tree := tmp_path / "tree", filter="data")
    listing = json.loads((tree / "info/paths.json").read_text())
    listing["paths"][-1] |= {"prefix_placeholder": "/opt/placeholder", "file_mode": "text"}
    (tree / "info/paths.json").write_text(json.dumps(listing))
    members = {str(path.relative_to(tree)): path for path in sorted(tree.rglob("*")) if path.is_file()}
    package = packages.tarball(tmp_path / plain.name, members)
    if suffix == ".conda":
        package = transmute(str(package), str(tmp_path))
    document = report("fix", package, mkl_prefix, "-o", tmp_path / "out", exits=0)
    assert ({status for _, status in statuses(document)}, findings(document)) == ({"done"}, [])
    (mended,) = (tmp_path / "out").iterdir()
    assert mended.name == "spin-1.0-0" + suffix

    prefix = real.conda_prefix(*real.MKL_NUMPY, at=tmp_path / "prefix")
    record = asyncio.run(rattler.RepoDataRecord.from_package_archive(mended))
    assert [spec.split()[0] for spec in record.depends] == ["llvm-openmp"]
    installed = [rattler.PrefixRecord.from_path(path) for path in (prefix / "conda-meta").glob("*.json")]
    asyncio.run(rattler.install([*installed, record], prefix, cache_dir=tmp_path / "pkgs", show_progress=False))
    assert both_orders(prefix) == [0, 0]
    assert (prefix / "etc/where").read_text() == f"{prefix}/x"
    assert "spin.libs" not in (prefix / SITE / "spin-1.0.dist-info/RECORD").read_text()
    assert findings(report("check", prefix, exits=0)) == []


def test_two_wheels_share_a_real_runtime(spin_wheel, mkl_prefix, tmp_path):
    site = unzip(spin_wheel, tmp_path / "site")

    def renamed(data):
        return data.replace(b"0a1b2c3d", b"9f8e7d6c").replace(b"spin.libs", b"twin.libs")

    files = {f"twin/{path.name}": renamed(path.read_bytes()) for path in site.glob("spin/*")}
    files["twin.libs/libomp-9f8e7d6c.so"] = renamed((site / "spin.libs/libomp-0a1b2c3d.so").read_bytes())
    twin = packages.wheel(tmp_path, "twin", files)
    (mended,) = report("fix", spin_wheel, twin, "-o", tmp_path / "out", exits=0)["artifacts"]

    def outcomes(folder, wheels):
        for wheel in wheels:
            unzip(wheel, folder)
        codes = (f"import {order}; assert spin.work() == twin.work()" for order in ("spin, twin", "twin, spin"))
        return [run_python(code, mkl_prefix / "bin/python", cwd=folder).returncode for code in codes]

    assert outcomes(tmp_path / "before", [spin_wheel, twin]) == [-6, -6]
    assert outcomes(tmp_path / "after", [spin_wheel, mended]) == [0, 0]


def test_a_library_that_is_in_the_wheel_is_reached(tmp_path):
    inner = native.elf(tmp_path / "libz9.so", "int z(void) { return 9; }", soname="libz9.so")
    outer = native.elf(tmp_path / "libone.so", "int z(void); int one(void) { return z(); }", needs=[inner])
    wheel = ctypes_wheel(tmp_path, outer, {"one/deep/libz9.so": inner})
    assert statuses(report("fix", wheel, "-o", tmp_path / "out", exits=0)) == [("missing-library", "done")]
    code = "import one; print(one.library.one())"
    assert "libz9.so" in run_python(code, cwd=unzip(wheel, tmp_path / "before")).stderr
    assert run_python(code, cwd=unzip(tmp_path / "out" / wheel.name, tmp_path / "after")).stdout == "9\n"


def test_a_library_that_is_nowhere_is_left_to_the_build(tmp_path):
    inner = native.elf(tmp_path / "libz9.so", soname="libz9.so")
    wheel = ctypes_wheel(tmp_path, native.elf(tmp_path / "libone.so", needs=[inner]))
    document = report("fix", wheel, "-o", tmp_path / "out", exits=0)
    assert (document["repairs"], findings(document)) == ([], [("missing-library", "error")])


@pytest.mark.parametrize("has_header", [True, False])
def test_a_needless_executable_stack_is_cleared(has_header, tmp_path):
    library = native.elf(tmp_path / "libone.so", "int one(void) { return 1; }", "-zexecstack", "-Wl,--build-id")
    if not has_header:  # Without PT_GNU_STACK, glibc takes the stack to be executable.
        library.write_bytes(library.read_bytes().replace((0x6474E551).to_bytes(4, "little"), bytes(4), 1))
    wheel = ctypes_wheel(tmp_path, library)
    assert statuses(report("fix", wheel, "-o", tmp_path / "out", exits=0)) == [("executable-stack", "done")]
    code = "import one; print([line.split()[1] for line in open('/proc/self/maps') if '[stack]' in line])"
    assert run_python(code, cwd=unzip(tmp_path / "out" / wheel.name, tmp_path / "site")).stdout == "['rw-p']\n"


def test_a_needed_executable_stack_is_refused(tmp_path):
    source = "int call(int (*f)(void)); int one(int x) { int inner(void) { return x; } return call(inner); }"
    library = native.elf(tmp_path / "libone.so", source + "int call(int (*f)(void)) { return f(); }", "-zexecstack")
    (repair,) = report("fix", ctypes_wheel(tmp_path, library), "-o", tmp_path / "out", exits=1)["repairs"]
    assert "trampolines" in repair["why"]


def test_a_wrong_record_is_written_again(tmp_path):
    wheel = ctypes_wheel(tmp_path, native.elf(tmp_path / "libone.so"))
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("one/é, added.py", "")
    assert statuses(report("fix", wheel, "-o", tmp_path / "out", exits=0)) == [("broken-record", "done")]
    assert_record_is_true(tmp_path / "out" / wheel.name)


@pytest.mark.parametrize("lief", ["lief==0.17.*", "lief==1.0.*"])
def test_relinking_on_each_lief(lief, tmp_path):
    (tmp_path / "map").write_text("V1 { global: z; };")
    old, new = (
        native.elf(
            tmp_path / name / f"lib{name}.so",
            f"int z(void) {{ return {n}; }}",
            f"-Wl,--version-script={tmp_path}/map",
            soname=f"lib{name}.so",
        )
        for n, name in enumerate(("old", "a_much_longer_name"))
    )
    library = native.elf(
        tmp_path / "libone.so", "int z(void); int one(void) { return z(); }", needs=[old], runpath="/none"
    )
    program = tmp_path / "program"
    subprocess.run(
        ["cc", "-xc", "-", "-xnone", old, "-o", program], input=b"int z(void); int main() { return z(); }", check=True
    )
    edits = Edits({old.name: new.name}, rpaths=[f"$ORIGIN/{new.parent.name}"])
    assert elf_relink.relink({library: edits, program: edits}, str(real.venv(lief) / "bin/python")) == {}
    assert run_python(f"import ctypes; print(ctypes.CDLL('{library}').one())").stdout == "1\n"
    assert subprocess.run([program], check=False).returncode == 1


@pytest.mark.slow
def test_pyqt5_no_longer_hides_the_prefixs_libstdcxx_from_scipy(tmp_path):
    wheels = [
        real.wheel("PyQt5-5.15.6-cp36-abi3-manylinux1_x86_64.whl"),
        real.wheel("PyQt5_Qt5-5.15.2-py3-none-manylinux2014_x86_64.whl"),
    ]
    prefix = real.conda_prefix("python=3.12", "scipy=1.18.1", "libglib", pip=wheels, at=tmp_path / "prefix")
    orders = ("PyQt5.QtCore,scipy.interpolate", "scipy.interpolate,PyQt5.QtCore")
    work = "assert scipy.interpolate.CubicSpline([0, 1, 2], [0, 1, 4])(3) > 8 and PyQt5.QtCore.QPoint(1, 2).y() == 2"

    def outcomes():
        return [run_python(f"import {order}; {work}", prefix / "bin/python").returncode for order in orders]

    assert outcomes() == [1, 0]
    document = report("fix", prefix, "--in-place", *(f"--order={order}" for order in orders), exits=0)
    assert ("shadowed-library", "done") in statuses(document)
    assert verdicts(document) == dict.fromkeys(orders, "ok")
    assert outcomes() == [0, 0]
