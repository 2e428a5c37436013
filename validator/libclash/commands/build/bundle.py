"""Copying a wheel's libraries into it, with auditwheel or delocate, or leaving the OpenMP runtime to a conda prefix."""

import os
import sys
import tempfile
from pathlib import Path

from libclash.commands.build import tools
from libclash.commands.build.log import BuildError, Log, search_path
from libclash.commands.build.toolchain import Toolchain
from libclash.commands.fix import routes, wheel_writer
from libclash.knowledge import runtimes
from libclash.model.platforms import OS, Platform
from libclash.model.pythons import Interpreter, host_python
from libclash.packages.binaries.edits import Edits
from libclash.packages.binaries.rewrite import rewrite
from libclash.packages.sources.package import Layout
from libclash.packages.sources.wheel import Wheel
from libclash.support import paths

_OPENMP_STEMS = ("libomp", "libgomp", "libiomp5")


def bundle(wheel: Path, platform: Platform, chain: Toolchain, log: Log, scratch: Path, *, exclude_openmp: bool) -> Path:
    (package,) = Wheel.from_file(wheel).packages(Layout.usual(platform, host_python(), conda=True))
    if next(package.natives(), None) is None:
        return wheel
    folder = scratch / "bundled"
    variables = dict(chain.bundling)
    command: list[str | Path]
    if platform.os is OS.MACOS:
        name = "delocate"
        pattern = "/{}."
        command = [sys.executable, "-P", "-m", "delocate.cmd.delocate_wheel", "--verbose"]
        variables |= {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}  # It is one of our own dependencies.
    else:
        auditwheel = tools.program("auditwheel", "auditwheel >=6.4", "patchelf", needs=("patchelf",))
        name = "auditwheel"
        pattern = "{}.so*"
        command = [auditwheel, "repair"]
        variables |= {"PATH": search_path(auditwheel.parent)}
    command += [f"--exclude={pattern.format(stem)}" for stem in _OPENMP_STEMS if exclude_openmp]
    log.run(f"Bundling libraries with {name}", [*command, "--wheel-dir", folder, wheel], variables)
    return next(folder.glob("*.whl"), wheel)


def point_at_prefix(file: Path, platform: Platform, python: Interpreter, scratch: Path) -> tuple[str, ...]:
    """Have each user of an OpenMP runtime look in the prefix's lib folder. Return the conda packages that supply it."""
    wheel = Wheel.from_file(file)
    macos = platform.os is OS.MACOS
    (package,) = wheel.packages(Layout.usual(platform, python, conda=True))
    origin = "@loader_path" if macos else "$ORIGIN"
    needs: set[str] = set()
    copies: dict[str, Path] = {}
    edits: dict[Path, Edits] = {}
    for path, native in package.natives():
        names = [dependency.name for part in native.slices for dependency in part.dependencies]
        asked = {name: runtimes.family_by_name(name) for name in names}
        openmp = {
            name: family for name, family in asked.items() if family and family.kind is runtimes.RuntimeKind.OPENMP
        }
        if not openmp:
            continue
        needs |= {family.conda_package for family in openmp.values()}
        member = package.files[path]
        copies[member] = copy = Path(tempfile.mkdtemp(dir=scratch), paths.base_name(path))
        with copy.open("wb") as stream:
            stream.writelines(wheel.store.chunks(member))
        absolute = [name for name in openmp if macos and not name.startswith("@rpath/")]
        rpath = f"{origin}/{routes.route(path, 'lib')}"
        edits[copy] = Edits(renames={name: f"@rpath/{paths.base_name(name)}" for name in absolute}, rpaths=[rpath])
    refusals = rewrite(edits)
    if refusals:
        raise BuildError(f"cannot point {file.name} at the prefix's OpenMP runtime: {'; '.join(refusals.values())}")
    wheel_writer.write(wheel, copies, scratch / file.name)
    os.replace(scratch / file.name, file)
    return tuple(sorted(needs))
