"""The libraries that a conda package offers to others, and the packages that stand behind a requirement."""

from collections.abc import Iterable

from libclash.knowledge import runtimes
from libclash.model import conda_specs
from libclash.model.platforms import OS
from libclash.packages.binaries.model import Binary
from libclash.packages.sources import conda_recipe
from libclash.packages.sources.package import Package
from libclash.packages.sources.prefix import Prefix
from libclash.support import paths


def public_libraries(package: Package, prefix: Prefix) -> dict[str, Binary]:
    """Return the package's libraries in the folder where every other package looks, by their paths."""
    platform = prefix.layout.platform
    folder = prefix.layout.library_folder
    libraries = {}
    for path, native in package.natives(folder):
        binary = native.slice_for(platform.os, platform.machine)
        if binary and binary.is_library and not binary.is_extension and paths.parent(path) == folder:
            libraries[path] = binary
    return libraries


def link_name(path: str, binary: Binary) -> str:
    """Return the name that a file which links to this library asks for."""
    if binary.os is OS.WINDOWS or not binary.name:
        return paths.base_name(path)
    return paths.base_name(binary.name)


def conda_packages(prefix: Prefix) -> dict[str, Package]:
    return {package.name.lower(): package for package in prefix.packages if package.is_conda}


def with_parts(package: Package, by_name: dict[str, Package]) -> list[Package]:
    """Return a package and those that were split off it: `zlib` holds `libzlib` to its own version.

    To require the whole is to require its parts.
    """
    found = [package]
    for whole in found:
        for spec in whole.requires:
            part = by_name.get(conda_specs.name_in(spec))
            if part and part not in found and part.version == whole.version and conda_specs.is_exact(spec):
                found.append(part)
    return found


def brought_by(specs: Iterable[str], by_name: dict[str, Package]) -> list[Package]:
    """Return the packages of the prefix that these requirements bring along, at any depth."""
    found: list[Package] = []
    pending = list(specs)
    while pending:
        package = by_name.get(conda_specs.name_in(pending.pop()))
        if package and package not in found:
            found.append(package)
            pending += package.requires
    return found


def is_left_to_users(package: Package, library: str, prefix: Prefix) -> bool:
    """Whether a package says that users supply a library: it was built on a CDT for it, or only constrains its package.

    So tk, which constrains `xorg-libx11`, takes libX11 from the system unless that package is installed.
    """
    absent = set(map(conda_specs.name_in, package.constrains)).difference(conda_packages(prefix))
    stem = runtimes.stem(library).removeprefix("lib")
    suppliers = (*absent, *conda_recipe.system_packages(package))
    return any(stem == word.removeprefix("lib") for name in suppliers for word in (name, *name.split("-")))
