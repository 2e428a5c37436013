"""A toolchain for Apple silicon on Linux, with no Apple SDK: zig, cctools, and conda-forge's Python and libomp."""

import os
import re
import shlex
import sys
import zipfile
from pathlib import Path

from libclash.commands.build import tools
from libclash.commands.build.log import BuildError, Log, search_path
from libclash.commands.build.toolchain import Toolchain
from libclash.model.platforms import OS, Platform, Version, dotted, leading_version
from libclash.support import cache
from libclash.support.errors import FetchError, UsageError

TARGET = Platform(OS.MACOS, "arm64")
_ZIG = "ziglang>=0.15,<0.18"
_CCTOOLS = ("otool", "install_name_tool", "lipo", "codesign_allocate", "ar", "ranlib", "nm", "strip")
_NUMPY_HEADERS = ("target/numpy/_core/include", "target/numpy/core/include")
_SYSCONFIG = "_sysconfigdata_cross"

_CMAKE = """\
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_SYSTEM_VERSION 20.0.0)
set(CMAKE_C_COMPILER "{bin}/cc")
set(CMAKE_CXX_COMPILER "{bin}/c++")
set(CMAKE_AR "{bin}/ar" CACHE FILEPATH "")
set(CMAKE_RANLIB "{bin}/ranlib" CACHE FILEPATH "")
set(CMAKE_STRIP "{bin}/strip" CACHE FILEPATH "")
set(CMAKE_INSTALL_NAME_TOOL "{bin}/install_name_tool" CACHE FILEPATH "")
set(CMAKE_FIND_ROOT_PATH "{prefix}" "{scratch}")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
# FindPython asks this machine's Python, which answers with the target's configuration.
set(CMAKE_CROSSCOMPILING_EMULATOR env)
foreach(package Python Python3)
  set(${{package}}_INCLUDE_DIR "{headers}" CACHE PATH "" FORCE)
endforeach()
foreach(language C CXX)
  set(OpenMP_${{language}}_FLAGS -fopenmp CACHE STRING "")
  set(OpenMP_${{language}}_LIB_NAMES omp CACHE STRING "")
endforeach()
set(OpenMP_omp_LIBRARY "{prefix}/lib/libomp.dylib" CACHE FILEPATH "")
"""
_MESON = """\
[binaries]
c = '{bin}/cc'
cpp = '{bin}/c++'
ar = '{bin}/ar'
strip = '{bin}/strip'
[host_machine]
system = 'darwin'
cpu_family = 'aarch64'
cpu = 'arm64'
endian = 'little'
[properties]
needs_exe_wrapper = true
"""


def _deployment_target() -> str:
    text = os.environ.get("MACOSX_DEPLOYMENT_TARGET") or "11.0"
    if not re.fullmatch(r"\d{2}(\.\d+){0,2}", text):
        raise UsageError(f"MACOSX_DEPLOYMENT_TARGET is '{text}', which is no macOS version. Write it as in 11.0.")
    return dotted(max((*leading_version(text), 0)[:2], (11, 0)))


def _zig(log: Log, index_url: str | None) -> Path:
    def install(folder: Path) -> None:
        arguments = ("pip", "install", "--python", sys.executable, "--target", folder, _ZIG)
        tools.uv(log, "Installing zig", *arguments, index_url=index_url)

    return tools.provided(("pip", _ZIG), install) / "ziglang" / "zig"


def _link_apple_tools(folder: Path) -> None:
    """Link Apple's binary tools into the folder, under the plain names that delocate calls."""
    programs = tools.conda_prefix("cctools_osx-arm64", "sigtool") / "bin"
    for name in _CCTOOLS:
        program = next(programs.glob(f"arm64-apple-darwin*-{name}"), None)
        if program is None:
            raise FetchError(f"{programs.parent} has no {name}. Delete that folder to have it installed again.")
        (folder / name).symlink_to(program)
    (folder / "codesign").symlink_to(programs / "codesign")


def _write_sysconfig(folder: Path, original: Path, compilers: Path, headers: Path, macos: str) -> None:
    """Write the target Python's own configuration, with our compilers in place of the ones that built it."""
    cc = shlex.quote(str(compilers / "cc"))
    cxx = shlex.quote(str(compilers / "c++"))
    module = " -bundle -undefined dynamic_lookup"
    changes: dict[str, object] = {"CC": cc, "CXX": cxx, "LDSHARED": cc + module, "LDCXXSHARED": cxx + module}
    changes |= {"AR": str(compilers / "ar"), "CFLAGS": "-O2 -DNDEBUG -fwrapv", "CPPFLAGS": "", "LDFLAGS": ""}
    changes |= {"INCLUDEPY": str(headers), "CONFINCLUDEPY": str(headers), "LIBDIR": str(original.parents[1])}
    changes |= {"MACOSX_DEPLOYMENT_TARGET": macos, "Py_ENABLE_SHARED": 0, "LIBPC": ""}
    folder.mkdir()
    text = f"{original.read_text('utf-8')}\nbuild_time_vars.update({changes!r})\n"
    (folder / f"{_SYSCONFIG}.py").write_text(text, "utf-8")


def toolchain(python: Version, index_url: str | None, log: Log, scratch: Path) -> Toolchain:
    macos = _deployment_target()
    version = dotted(python)
    prefix = tools.unpacked((f"python {version}.*", "llvm-openmp"), TARGET, ("python", "libpython", "llvm-openmp"))
    headers = prefix / f"include/python{version}"
    zig = _zig(log, index_url)
    apple = scratch / "apple"
    compilers = scratch / "apple" / "cross"
    compilers.mkdir(parents=True)
    _link_apple_tools(compilers)
    for name in ("otool", "install_name_tool", "lipo", "codesign", "codesign_allocate"):
        (apple / name).symlink_to(compilers / name)
    header_path = os.pathsep.join(map(str, (headers, *(scratch / folder for folder in _NUMPY_HEADERS))))
    for driver in ("cc", "c++"):
        words = (sys.executable, "-IS", Path(__file__).with_name("zig_cc.py"), zig, f"aarch64-macos.{macos}")
        command = shlex.join(map(str, (*words, prefix, header_path, driver)))
        (compilers / driver).write_text(f'#!/bin/sh\nexec {command} "$@"\n', "utf-8")
        (compilers / driver).chmod(0o755)
    original = prefix / f"lib/python{version}/_sysconfigdata__darwin_darwin.py"
    _write_sysconfig(scratch / "sysconfig", original, compilers, headers, macos)
    cmake = scratch / "toolchain.cmake"
    meson = scratch / "cross.ini"
    cmake.write_text(_CMAKE.format(bin=compilers, prefix=prefix, headers=headers, scratch=scratch), "utf-8")
    meson.write_text(_MESON.format(bin=compilers), "utf-8")
    bundling = {"PATH": search_path(apple), "DYLD_FALLBACK_LIBRARY_PATH": str(prefix / "lib")}
    compiling = {
        "PATH": search_path(apple),
        "CC": str(compilers / "cc"),
        "CXX": str(compilers / "c++"),
        "AR": str(compilers / "ar"),
        "CMAKE_TOOLCHAIN_FILE": str(cmake),
        "MACOSX_DEPLOYMENT_TARGET": macos,
        "PKG_CONFIG_LIBDIR": str(scratch / "sysconfig"),  # It holds no .pc file, which hides this machine's.
        "PYTHONPATH": str(scratch / "sysconfig"),
        "_PYTHON_SYSCONFIGDATA_NAME": _SYSCONFIG,
        "_PYTHON_HOST_PLATFORM": f"macosx-{macos}-arm64",
        "ZIG_GLOBAL_CACHE_DIR": str(cache.directory("zig")),
        "ZIG_LOCAL_CACHE_DIR": str(scratch / "zig"),
    }
    return Toolchain(compiling, bundling, meson)


def fetch_numpy_headers(python: Path, index_url: str | None, log: Log, scratch: Path) -> None:
    """Fetch the target's NumPy, whose headers differ from this machine's, as in the size of long double."""
    for metadata in python.parents[1].glob("lib/python*/site-packages/numpy-*.dist-info"):
        arguments: list[str | Path] = ["pip", "install", "--python", python, "--target", scratch / "target"]
        arguments += ["--python-platform=aarch64-apple-darwin", "--only-binary=:all:", metadata.stem.replace("-", "==")]
        tools.uv(log, f"Fetching numpy's headers for {TARGET}", *arguments, index_url=index_url)


def require_target(wheel: Path) -> None:
    """Raise if the backend ignored the toolchain, and made a wheel that no Mac can install or import."""
    with zipfile.ZipFile(wheel) as archive:
        named = [name for name in archive.namelist() if re.search(r"-linux-\w+\.so$", name)]
    if named or not re.search(r"-(any|macosx_\w+_arm64)$", wheel.stem):
        raise BuildError(f"the project's backend cannot cross-build for {TARGET}: it made {(*named, wheel.name)[0]}")
