"""`cpu-level` on compiled code. qemu, with a processor of each level, gives the truth."""

import shutil
import signal
import subprocess
import sys
import zipfile

import pytest

import libclash
from helpers.native import elf
from helpers.packages import conda_package, wheel
from helpers.pairs import INIT, LINUX, WINDOWS, alarms, with_extension, with_library
from libclash.knowledge.processors import QEMU_MODELS

LOOP = "int x[4096]; %s void scale(void) { for (int i = 0; i < 4096; i++) x[i] = x[i] * x[i] + 1; }\n"
CLONES = '__attribute__((target_clones("avx512f", "avx2", "default")))'
LEVELS = ["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"]


def vectorised(path, level="x86-64", *flags, attribute="", more=""):
    compiler = ("cc", "-O3", "-mprefer-vector-width=512", f"-march={level}", *flags)
    return elf(path, LOOP % attribute + more, "-s", compiler=compiler, soname=path.name)


def rules(*targets, **options):
    return [(finding.rule, finding.severity) for finding in alarms(*targets, **options)[0]]


@pytest.mark.parametrize("notes", [(), ("-Wa,-mx86-used-note=yes", "-nostartfiles")], ids=["code", "notes"])
@pytest.mark.parametrize("level", LEVELS)
def test_each_level_against_each_processor(tmp_path, level, notes):
    package = with_library(tmp_path, "fast", vectorised(tmp_path / "libfast.so", level, *notes))
    fails = [cpu for cpu in LEVELS if rules(package, cpu=cpu) == [("cpu-level", "error")]]
    assert fails == LEVELS[: LEVELS.index(level)]
    assert rules(package) == ([("cpu-level", "warning")] if level > "x86-64-v2" else [])


@pytest.mark.slow
@pytest.mark.parametrize(("level", "attribute"), [*((level, "") for level in LEVELS), ("x86-64", CLONES)])
def test_the_prediction_is_what_qemu_does(tmp_path, level, attribute):
    library = vectorised(tmp_path / "libfast.so", level, attribute=attribute)
    package = with_library(tmp_path, "fast", library, more_code="lib.scale()")
    with zipfile.ZipFile(package) as archive:
        archive.extractall(tmp_path / "site")
    for cpu, model in QEMU_MODELS.items():
        command = [shutil.which("qemu-x86_64"), "-cpu", model, sys.executable, "-S", "-c", "import fast"]
        done = subprocess.run(command, cwd=tmp_path / "site", capture_output=True)
        assert done.returncode == (-signal.SIGILL if rules(package, cpu=cpu) else 0), cpu


def test_a_note_of_what_is_needed_counts_in_spite_of_dispatch(tmp_path):
    library = elf(tmp_path / "libfast.so", LOOP % CLONES, "-Wl,-z,x86-64-v3")
    (finding,), verdicts = alarms(with_library(tmp_path, "fast", library), cpu="x86-64-v2")
    assert "glibc refuses" in finding.message
    assert verdicts == {"fast": "fails"}


def test_dispatch_in_c_is_quiet(tmp_path):
    cloned = with_library(tmp_path, "cloned", vectorised(tmp_path / "libcloned.so", attribute=CLONES))
    kernels = vectorised(tmp_path / "libkernels.so", "x86-64-v4")
    chooses = 'void scale(void); void run(void) { if (__builtin_cpu_supports("avx512f")) scale(); }'
    front = elf(tmp_path / "libfront.so", chooses, needs=[kernels], rpath="$ORIGIN")
    assert rules(cloned, with_library(tmp_path, "front", front, [kernels]), cpu="x86-64") == []
    blind = elf(tmp_path / "libblind.so", "void scale(void); void run() { scale(); }", needs=[kernels], rpath="$ORIGIN")
    assert rules(with_library(tmp_path, "blind", blind, [kernels])) == [("cpu-level", "warning")]


def test_a_library_of_its_own_package_may_test_the_processor_for_it(tmp_path):
    for name, expected in (("libbase.so", []), ("libbase-0a1b2c3d.so", [("cpu-level", "warning")])):
        base = elf(tmp_path / name, 'int fast(void) { return __builtin_cpu_supports("avx"); }', soname=name)
        source = 'int fast(void); void work(void) { if (fast()) __asm__("vzeroupper"); }'
        library = elf(tmp_path / "libcrc.so", source, needs=[base], rpath="$ORIGIN")
        assert rules(with_library(tmp_path, "crc", library, [base])) == expected


@pytest.mark.parametrize(
    "source",
    [
        "if 'avx512f' in open('/proc/cpuinfo').read():\n    from . import _fast\nelse:\n    from . import _core",
        "import os\nif os.cpu_count() > 99:\n    from . import _fast\nelse:\n    from . import _core",
        "import importlib, os\nimportlib.import_module('._' + os.uname().nodename, __name__)",
    ],
)
def test_dispatch_in_python_is_quiet(tmp_path, source):
    fast = vectorised(tmp_path / "fast", "x86-64-v4", more="void PyInit__fast(void) {}")
    files = {"a/__init__.py": source, "a/_fast.so": fast, "a/_core.so": vectorised(tmp_path / "core", more=INIT)}
    assert rules(wheel(tmp_path, "a", files, LINUX), cpu="x86-64-v2") == []


def test_one_function_for_avx_in_baseline_code_is_quiet(tmp_path):
    special = '__attribute__((target("avx"))) void special(void) { __asm__("vzeroupper"); }'
    assert rules(with_library(tmp_path, "a", vectorised(tmp_path / "liba.so", more=special)), cpu="x86-64") == []


def test_an_except_clause_is_no_dispatch(tmp_path):
    core = vectorised(tmp_path / "core", "x86-64-v4", more=INIT)
    source = "try:\n    from . import _core\nexcept ImportError:\n    pass"
    assert rules(with_extension(tmp_path, "a", core, source=source)) == [("cpu-level", "warning")]


def test_a_module_that_guards_the_others_is_quiet(tmp_path):
    files = {"a/__init__.py": "from . import cpu_check, _core", "a/cpu_check.py": ""}
    files["a/_core.so"] = vectorised(tmp_path / "core", "x86-64-v3", more=INIT)
    assert rules(wheel(tmp_path, "a", files, LINUX)) == []


def test_bytes_that_only_look_like_an_instruction_are_quiet(tmp_path):
    source = "long PyInit__core(void) { return 0x77f8c5c110487cf162; } long f(void) { return 0x1010487cf16277f8; }"
    assert rules(with_extension(tmp_path, "a", elf(tmp_path / "core", source)), cpu="x86-64") == []


def test_a_platform_whose_code_is_not_read_is_not_passed_in_silence(tmp_path):
    package = wheel(tmp_path, "a", {"a/__init__.py": ""}, WINDOWS)
    assert not libclash.check(package, cpu="x86-64-v2", strict=True).passed
    assert libclash.check(package, strict=True).passed


def test_a_conda_package_may_require_its_level(tmp_path):
    files = {"lib/libfast.so": vectorised(tmp_path / "libfast.so", "x86-64-v3")}
    assert rules(conda_package(tmp_path, "plain", files)) == [("cpu-level", "warning")]
    assert rules(conda_package(tmp_path, "levelled", files, depends=["_x86_64-microarch-level >=3"])) == []
