"""The compilers and tools with which a wheel is built and bundled."""

import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from libclash.commands.build import tools
from libclash.model.platforms import OS, host_platform


@dataclass(frozen=True)
class Toolchain:
    compiling: Mapping[str, str] = field(default_factory=dict)
    """Environment variables for the backend."""
    bundling: Mapping[str, str] = field(default_factory=dict)
    """Environment variables for auditwheel or delocate."""
    meson_cross_file: Path | None = None

    @property
    def is_cross(self) -> bool:
        return self.meson_cross_file is not None


def _before(name: str, value: str, separator: str = " ") -> dict[str, str]:
    return {name: separator.join(filter(None, [value, os.environ.get(name)]))}


def native(scratch: Path, *, llvm_openmp: bool) -> Toolchain:
    """Return this machine's compilers. With `llvm_openmp`, they link conda-forge's libomp."""
    system = host_platform().os
    if system is OS.MACOS:
        flags = "-Wl,-headerpad_max_install_names"
        variables = {}
        if llvm_openmp:
            prefix = tools.conda_prefix("llvm-openmp")
            flags += " " + shlex.join([f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"])
            variables = _before("CPATH", f"{prefix}/include", os.pathsep) | {"OpenMP_ROOT": str(prefix)}
        return Toolchain(variables | _before("LDFLAGS", flags))
    if not llvm_openmp:
        return Toolchain()
    # libomp also has GCC's entry points, so it can answer when gcc -fopenmp asks for libgomp.
    folder = scratch / "openmp"
    folder.mkdir()
    shutil.copy(tools.conda_prefix("llvm-openmp") / "lib/libomp.so", folder)
    (folder / "libgomp.so").symlink_to("libomp.so")
    found_at_run_time = _before("LD_LIBRARY_PATH", str(folder), os.pathsep)
    return Toolchain(_before("LDFLAGS", shlex.quote(f"-L{folder}")) | found_at_run_time, found_at_run_time)
