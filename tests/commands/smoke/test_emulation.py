"""`--emulate`: cross-built wheels under qemu and Wine."""

import subprocess

import pytest

from helpers import native, real
from helpers.command import findings, libclash, report
from helpers.smoke import extension_source, package_wheel

CRASH = "*(volatile int *)0 = 1;"
AARCH64 = "cp311-cp311-manylinux_2_28_aarch64"


def aarch64_wheel(folder, statement=""):
    compiler = (real.tool("clang"), "-target", "aarch64-linux-gnu")
    linking = "-nostdlib", f"--ld-path={real.tool('ld.lld')}"
    core = native.elf(folder / "_core.so", extension_source("_core", statement), *linking, compiler=compiler)
    return package_wheel(folder, {"_core.cpython-311-aarch64-linux-gnu.so": core}, AARCH64)


def windows_wheel(folder, statement=""):
    python = native.pe(folder / "python311.dll", "EXPORT void PyModule_Create2(void) {}")
    source = extension_source("_core", statement)
    core = native.pe(folder / "_core.pyd", source, "/export:PyInit__core", needs=[python])
    return package_wheel(folder, {"_core.cp311-win_amd64.pyd": core}, "cp311-cp311-win_amd64")


@pytest.mark.slow
def test_qemu_stops_a_fault_that_only_a_run_shows(tmp_path):
    (run,) = report("gate", aarch64_wheel(tmp_path / "good"), "--emulate", "--strict", exits=0)["runs"]
    assert (run["emulator"], run["modules"]) == ("qemu", ["demo._core"])
    assert run["environment"] == "linux-aarch64/py3.11 under qemu"
    faulty = aarch64_wheel(tmp_path / "bad", CRASH)
    report("gate", faulty, exits=0)
    crash = report("gate", faulty, "--emulate", exits=1)["runs"][-1]
    assert (crash["imports"], crash["signal"]) == (["demo._core"], "SIGSEGV")
    assert subprocess.run(crash["diagnosis"]["reproducer"], shell=True, capture_output=True).returncode in (-11, 139)


@pytest.mark.slow
def test_a_failure_under_wine_alone_is_a_warning(tmp_path):
    strictly = "--emulate", "--fail-on", "warning"
    (run,) = report("gate", windows_wheel(tmp_path / "good"), *strictly, exits=0)["runs"]
    assert (run["emulator"], run["modules"]) == ("wine", ["demo._core"])
    faulty = windows_wheel(tmp_path / "bad", CRASH)
    document = report("gate", faulty, "--emulate", exits=0)
    assert findings(document) == [("emulated-run", "warning")]
    assert (document["runs"][-1]["outcome"], document["runs"][-1]["is_warning"]) == ("crashed", True)
    report("gate", faulty, *strictly, exits=1)


def test_without_the_emulator_it_says_what_to_install(tmp_path):
    wheel = package_wheel(tmp_path, {}, AARCH64)
    assert "--emulate runs it under qemu-aarch64" in libclash("smoke", wheel).stderr
    done = libclash("smoke", wheel, "--emulate", env={"PATH": str(tmp_path)})
    assert (done.returncode, "apt install qemu-user" in done.stderr) == (2, True)
