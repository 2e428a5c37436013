"""Copying a wheel's libraries into it, with auditwheel or delocate, or leaving the OpenMP runtime to a conda prefix."""

import os
import posixpath
import sys
from pathlib import Path

from libclash.binaries import elf_edit, macho_edit
from libclash.build import tools
from libclash.build.log import BuildError, Log, search_path
from libclash.build.toolchain import Toolchain
from libclash.knowledge import runtimes
from libclash.platforms import OS, Platform, Version, host_python
from libclash.repair import wheel_writer
from libclash.sources import paths
from libclash.sources.package import Layout
from libclash.sources.wheel import Wheel

_OPENMP_STEMS = ("libomp", "libgomp", "libiomp5")


def bundle(wheel: Path, platform: Platform, chain: Toolchain, log: Log, scratch: Path, *, exclude_openmp: bool) -> Path:
    (package,) = Wheel(wheel).packages(Layout.usual(platform, host_python(), conda=True))
    if next(package.natives(), None) is None:
        return wheel
    folder, variables = scratch / "bundled", dict(chain.bundling)
    command: list[str | Path]
    if platform.os is OS.MACOS:
        name, pattern = "delocate", "/{}."
        command = [sys.executable, "-P", "-m", "delocate.cmd.delocate_wheel", "--verbose"]
        variables |= {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}  # It is one of our own dependencies.
    else:
        auditwheel = tools.program("auditwheel", "auditwheel >=6.4", "patchelf", needs=("patchelf",))
        name, pattern = "auditwheel", "{}.so*"
        command = [auditwheel, "repair"]
        variables |= {"PATH": search_path(auditwheel.parent)}
    command += [f"--exclude={pattern.format(stem)}" for stem in _OPENMP_STEMS if exclude_openmp]
    log.run(f"Bundling libraries with {name}", [*command, "--wheel-dir", folder, wheel], variables)
    return next(folder.glob("*.whl"), wheel)


def point_at_prefix(file: Path, platform: Platform, python: Version, scratch: Path) -> tuple[str, ...]:
    """Have each user of an OpenMP runtime look in the prefix's lib folder. Return the conda packages that supply it."""
    wheel, needs, changes = Wheel(file), set[str](), dict[str, Path | None]()
    (package,) = wheel.packages(Layout.usual(platform, python, conda=True))
    for path, native in package.natives():
        asked = {one.name for binary in native.slices for one in binary.dependencies}
        families = {name: one for name in asked if (one := runtimes.family_by_name(name))}
        if not (openmp := {name: one for name, one in families.items() if one.kind is runtimes.Kind.OPENMP}):
            continue
        needs |= {family.conda_package for family in openmp.values()}
        member = package.files[path]
        changes[member] = copy = scratch / f"member-{len(changes)}"
        with copy.open("wb") as stream:
            stream.writelines(wheel.store.chunks(member))
        try:
            _relink(copy, platform, sorted(openmp), posixpath.relpath("/lib", "/" + paths.parent(path)))
        except macho_edit.EditError as error:
            raise BuildError(f"cannot point {member} at the prefix's OpenMP runtime: {error}") from error
    if changes:
        wheel_writer.write(wheel, changes, scratch / file.name)
        os.replace(scratch / file.name, file)
    return tuple(sorted(needs))


def _relink(binary: Path, platform: Platform, requests: list[str], route: str) -> None:
    if platform.os is OS.LINUX:
        elf_edit.edit(binary, {}, [f"$ORIGIN/{route}"])
        return
    for request in requests:
        if request != (wanted := f"@rpath/{paths.base_name(request)}"):
            macho_edit.edit(binary, macho_edit.redirect(request, wanted))
    macho_edit.edit(binary, macho_edit.add_rpath(f"@loader_path/{route}"))
