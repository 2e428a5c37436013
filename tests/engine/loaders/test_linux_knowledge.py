"""What we record of Linux systems, held to auditwheel's policies and to real C libraries."""

import importlib.metadata
import json
from pathlib import Path

import pytest

import libclash
from helpers import graphs, packages, running_loaders
from helpers.native import elf
from libclash.engine.loaders.system import System
from libclash.knowledge import c_library, systems
from libclash.model.platforms import OS, Platform, leading_version, machine_name
from libclash.packages import binaries


def policies(kind):
    path = importlib.metadata.distribution("auditwheel").locate_file(f"auditwheel/policy/{kind}-policy.json")
    return [policy for policy in json.loads(path.read_text(encoding="utf-8")) if policy["name"] != "linux"]


@pytest.mark.quick
@pytest.mark.parametrize("policy", policies("manylinux"), ids=lambda policy: policy["name"])
def test_the_libstdcxx_limits_are_auditwheels(policy):
    glibc = leading_version(policy["name"].removeprefix("manylinux_").replace("_", "."))
    for machine, versions in policy["symbol_versions"].items():
        theirs = {family: max(map(leading_version, versions[family]), default=()) for family in ("GLIBCXX", "CXXABI")}
        if theirs["GLIBCXX"]:
            assert systems.libstdcxx_limits(glibc, machine_name(machine)) == theirs, machine


@pytest.mark.quick
@pytest.mark.parametrize(("kind", "ours"), [("manylinux", systems.MANYLINUX), ("musllinux", systems.MUSLLINUX)])
def test_the_promised_libraries_are_auditwheels(kind, ours):
    system = System(Platform(OS.LINUX, "x86_64", musl=kind == "musllinux"))
    theirs = {name for policy in policies(kind) for name in policy["lib_whitelist"]}
    assert {name for name in theirs if not system.is_c_runtime(name)} == ours


def exports(path):
    with open(path, "rb") as stream:
        return binaries.parse(stream, Path(path).stat().st_size).slices[0].exports.set


@pytest.mark.slow
def test_the_table_of_c_symbols_covers_glibc_and_musl():
    sysroot = running_loaders.aarch64_prefix() / "aarch64-conda-linux-gnu/sysroot"
    names = set(exports(next(Path("/lib").glob("ld-musl-*.so.1"))))
    for library in ("libc.so.6", "libm.so.6"):
        for symbol in exports(sysroot / "lib64" / library):
            name, _, version = symbol.partition("@GLIBC_")
            if () < leading_version(version) <= (2, 36) and not name.startswith("GLIBC_"):
                names.add(name)
    assert len(names) > 2000
    assert {name for name in names if not c_library.may_define(name)} == set()


@pytest.mark.parametrize("tag", ["manylinux_2_17_aarch64", "musllinux_1_2_aarch64"])
@pytest.mark.parametrize(("symbol", "is_missing"), [("dgemm_", True), ("cosf", False), ("pthread_create", False)])
def test_a_c_symbol_that_no_foreign_c_library_has_is_missing(tag, symbol, is_missing, tmp_path):
    source = f"void {symbol}(void); void PyInit_ext(void) {{ {symbol}(); }}"
    extension = elf(tmp_path / "ext.so", source, compiler=[*graphs.aarch64_compiler(), "-fno-builtin"])
    files = {"pkg/__init__.py": "from . import ext", "pkg/ext.abi3.so": extension}
    report = libclash.check(packages.wheel(tmp_path, "pkg", files, f"cp311-abi3-{tag}"), system="tag")
    assert [finding.rule for finding in report.findings] == (["missing-symbol"] if is_missing else [])
