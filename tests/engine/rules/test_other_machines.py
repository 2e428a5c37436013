"""What works on the builder's machine and not on a user's: Visual C++ runtimes, FIPS hosts, other Pythons."""

import os
import signal
import subprocess
import zipfile

import pytest

import libclash
from helpers import real
from helpers.native import elf, pe
from helpers.packages import conda_package, wheel
from helpers.pairs import INIT, LINUX, WINDOWS, alarms, run, with_extension, with_library

MUTEX = "EXPORT void _Mtx_lock(void) {} EXPORT void _Mtx_init_in_situ(void) {}"


def rules(*targets, **options):
    found, verdicts = alarms(*targets, **options)
    return [(finding.rule, finding.severity) for finding in found], verdicts


def cxx_runtime(folder, minor, name="msvcp140.dll"):
    folder.mkdir()
    (folder / "version.rc").write_text(f"1 VERSIONINFO FILEVERSION 14,{minor},0,0 {{}}")
    subprocess.run([real.tool("llvm-rc"), "/no-preprocess", "version.rc"], cwd=folder, check=True)
    return pe(folder / name, MUTEX, folder / "version.res")


def mutex_user(name, minor, runtime, calls="_Mtx_lock();", *, bundles=False):
    source = f"void _Mtx_lock(), _Mtx_init_in_situ(); EXPORT void PyInit__core(void) {{ {calls} }}"
    data = bytearray(pe(runtime.with_name("core.pyd"), source, needs=[runtime]).read_bytes())
    optional_header = int.from_bytes(data[60:64], "little") + 24
    data[optional_header + 2 : optional_header + 4] = 14, minor
    files = {f"{name}/__init__.py": "from . import _core", f"{name}/_core.pyd": bytes(data)}
    return wheel(runtime.parent, name, files | ({f"{name}/{runtime.name}": runtime} if bundles else {}), WINDOWS)


def test_an_old_cxx_runtime_breaks_only_the_new_mutex(tmp_path):
    old = cxx_runtime(tmp_path / "old", 27)
    holder = mutex_user("holder", 29, old, bundles=True)
    assert rules(holder, mutex_user("early", 38, old)) == ([], {})
    assert rules(holder, mutex_user("cured", 44, old, "_Mtx_init_in_situ(); _Mtx_lock();")) == ([], {})
    found, verdicts = rules(holder, mutex_user("late", 44, old))
    assert (found[0], verdicts) == (("shadowed-library", "warning"), {"holder,late": "risk"})
    assert rules(mutex_user("own", 40, old, bundles=True)) == ([("shadowed-library", "warning")], {"own": "risk"})
    renamed = cxx_runtime(tmp_path / "renamed", 27, "msvcp140-0123456789abcdef0123456789abcdef.dll")
    assert rules(mutex_user("mended", 44, renamed, bundles=True))[1] == {"mended": "risk"}
    assert rules(mutex_user("fresh", 44, cxx_runtime(tmp_path / "new", 40), bundles=True)) == ([], {})


def test_only_the_author_is_warned_of_the_machines_cxx_runtime(tmp_path):
    late = mutex_user("late", 44, cxx_runtime(tmp_path / "old", 27))
    assert rules(late) == ([("msvc-runtime", "warning")], {})
    page = tmp_path / "simple/late/index.html"
    page.parent.mkdir(parents=True)
    page.write_text(f'<a href="{late.as_uri()}">{late.name}</a>')
    report = libclash.check(pip="late", index_url=page.parents[1].as_uri(), platform="win-64", python="3.11")
    assert [(finding.rule, finding.severity) for finding in report.findings] == [("msvc-runtime", "note")]


def test_a_distributions_openssl_aborts_in_fips_mode(tmp_path):
    broken = real.wheel("opencv_python_headless-4.13.0.90-cp37-abi3-manylinux_2_28_x86_64.whl")
    with zipfile.ZipFile(broken) as archive:
        (name,) = (name for name in archive.namelist() if "libcrypto" in name)
        crypto = tmp_path / os.path.basename(name)
        crypto.write_bytes(archive.read(name))
    package = with_library(tmp_path, "secure", crypto)
    assert run(tmp_path, [package], "import secure").returncode == 0
    in_fips_mode = run(tmp_path, [package], "import os; os.environ['OPENSSL_FORCE_FIPS_MODE'] = '1'; import secure")
    assert in_fips_mode.returncode == -signal.SIGABRT
    assert rules(package) == ([("fips-self-test", "warning")], {})


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("_Py_Dealloc", ([("wrong-tag", "error")], {"a": "fails"})),
        ("PyModule_Create2", ([("wrong-tag", "warning")], {"a": "risk"})),
        ("_Py_DecRefShared", ([], {})),
    ],
)
def test_a_module_for_the_gil_under_the_tag_none(tmp_path, call, expected):
    core = elf(tmp_path / "core", f"void {call}(); void PyInit__core(void) {{ {call}(); }}")
    package = with_extension(tmp_path, "a", core, "cp314-none-linux_x86_64")
    assert rules(package, python="3.14t") == expected
    assert rules(package, python="3.14") == ([], {})


def test_default_orders_pair_a_wheel_with_the_extensions_of_condas_python(tmp_path):
    def library(folder, source):
        return elf(tmp_path / folder / "libbase.so.1", source, soname="libbase.so.1")

    old, new = library("old", "void early() {}"), library("new", "void early() {} void late() {}")
    (tmp_path / "main.c").write_text("int main() {}")
    subprocess.run(["cc", "main.c", "-o", "python", "-Wl,-rpath,$ORIGIN/../lib"], cwd=tmp_path, check=True)
    source = "void late(); void PyInit__sqlite3(void) { late(); }"
    files = {
        "bin/python3.11": tmp_path / "python",
        "lib/libbase.so.1": new,
        "lib/python3.11/os.py": "",
        "lib/python3.11/sqlite3/__init__.py": "import _sqlite3",
        "lib/python3.11/lib-dynload/_sqlite3.so": elf(tmp_path / "ext", source, needs=[new], rpath="$ORIGIN/../.."),
    }
    python = conda_package(tmp_path, "python", files, version="3.11.0")
    for bundled, expected in ((old, {"arrow,sqlite3": "fails"}), (new, {})):
        core = elf(tmp_path / "libarrow.so", needs=[bundled], rpath="$ORIGIN")
        assert rules(python, with_library(bundled.parent, "arrow", core, [bundled]))[1] == expected


ZSTD = "int ZSTD_size(void) { return %d; } %s"
WHOLE_ZSTD = ZSTD % (2, "int ZSTD_free(void) { return ZSTD_size(); } int ZSTD_end(void) { return ZSTD_free(); }")


@pytest.mark.parametrize("visibility", ["default", "hidden"])
def test_a_private_copy_answers_the_real_library_in_its_own_chain(tmp_path, visibility):
    library = elf(tmp_path / "libzstd.so.1", WHOLE_ZSTD, soname="libzstd.so.1")
    provider = wheel(tmp_path, "zstd", {"zstd/libzstd.so.1": library}, LINUX)
    source = f'__attribute__((visibility("{visibility}"))) ' + ZSTD % (1, "")
    flow = with_library(
        tmp_path, "flow", elf(tmp_path / "libflow.so", source, needs=[library], rpath="$ORIGIN/../zstd")
    )
    crosses = run(tmp_path, [flow, provider], "import flow; print(flow.lib.ZSTD_end())").stdout.strip() == "1"
    assert crosses == (visibility == "default")
    assert rules(flow, provider) == (([("interposed-symbol", "warning")], {"flow": "risk"}) if crosses else ([], {}))


def test_no_order_is_recommended_in_which_something_crosses(tmp_path):
    def package(name, offers, calls):
        functions = "".join(f"int {function}(void) {{ return {len(name)}; }}" for function in (*offers, *calls))
        body = " + ".join(f"{function}()" for function in calls)
        library = elf(tmp_path / f"lib{name}.so", f"{functions} int {name}_run(void) {{ return {body}; }}")
        return with_library(tmp_path, name, library, mode="RTLD_GLOBAL")

    many = [f"pack_{number}" for number in range(20)]
    (finding,), verdicts = alarms(package("first", many, ["hash_it"]), package("second", ["hash_it"], many))
    assert verdicts == {"first,second": "risk", "second,first": "risk"}
    assert "import in the order" not in finding.remedy


@pytest.mark.parametrize(("is_named", "expected"), [(False, []), (True, [("interposed-symbol", "warning")])])
def test_a_plugin_that_no_import_loads_raises_no_alarm(tmp_path, is_named, expected):
    first = with_library(tmp_path, "first", elf(tmp_path / "libfirst.so", "int scale() {}"), mode="RTLD_GLOBAL")
    files = {
        "second/__init__.py": "from . import _core\n" + is_named * "def load():\n    ctypes.CDLL('libextra.so')",
        "second/_core.so": elf(tmp_path / "core", INIT),
        "second/libextra.so": elf(tmp_path / "extra", "int scale() {} int answer() { return scale(); }"),
    }
    assert rules(first, wheel(tmp_path, "second", files, LINUX), orders=["first,second"])[0] == expected


@pytest.mark.parametrize(("soname", "is_loose"), [(None, False), ("libshape.so.3.22.3", True)])
def test_a_library_without_a_soname_is_asked_for_by_its_link(tmp_path, soname, is_loose):
    files = {
        "lib/libshape.so.3.22.3": elf(tmp_path / "shape", soname=soname),
        "info/run_exports.json": '{"weak": ["shape >=3.22.3,<4.0a0"]}',
    }
    package = conda_package(tmp_path, "shape", files, links={"lib/libshape.so": "libshape.so.3.22.3"}, version="3.22.3")
    assert (("loose-run-exports", "warning") in rules(package)[0]) == is_loose
