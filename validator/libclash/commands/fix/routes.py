"""The steps that make a binary's request reach a given file, on each platform."""

import posixpath
from collections.abc import Iterator

from libclash.commands.fix.plan import AddRpath, InsertDllDirectoryCall, Redirect, RefusedError, Step
from libclash.engine.rules.scene import listing
from libclash.model.platforms import OS, dotted
from libclash.packages.binaries.model import Binary, Dependency
from libclash.packages.sources.package import Package
from libclash.packages.sources.prefix import Prefix
from libclash.support import paths


def route(file: str, target: str) -> str:
    """Return the way from a file's folder to a target."""
    return posixpath.relpath("/" + target, "/" + paths.parent(file))


def _route_from(origin: str, file: str, target: str) -> str:
    """Return the route as a loader takes it. `origin` is the loader's word for the file's folder."""
    return f"{origin}/{route(file, target)}".removesuffix("/.")


def reach(prefix: Prefix, package: Package, user: str, request: str, library: str) -> Iterator[Step]:
    """Yield the steps that make the file `user` open the path `library` where it now asks for `request`."""
    layout = prefix.layout
    folder = paths.parent(library)
    name = paths.base_name(library)
    in_conda_folder = layout.conda and folder == layout.library_folder
    if layout.platform.os is OS.WINDOWS:
        if request.lower() != name.lower():
            yield Step(package, user, Redirect(request, name))
        if not in_conda_folder and folder != paths.parent(user):
            module = _first_module(prefix, package, user)
            yield Step(package, module, InsertDllDirectoryCall(route(module, folder)))
        return
    rpath = None
    if layout.platform.os is OS.LINUX:
        new_request = name
        rpath = _route_from("$ORIGIN", user, folder)
    elif in_conda_folder:
        new_request = f"@rpath/{name}"
        rpath = _route_from("@loader_path", user, folder)
    else:
        # No earlier rpath and no loaded image can answer this in its place.
        new_request = _route_from("@loader_path", user, library)
    if new_request != request:
        yield Step(package, user, Redirect(request, new_request))
    if rpath:
        yield Step(package, user, AddRpath(rpath))


def _first_module(prefix: Prefix, package: Package, user: str) -> str:
    """Return the `__init__.py` that runs before a file is loaded: the highest above it, or the package's only one."""
    site = prefix.layout.site_packages
    modules = [path for path in package.files if path.endswith("/__init__.py") and paths.is_within(path, site)]
    above = [module for module in modules if paths.is_within(user, paths.parent(module))]
    tops = [module for module in modules if paths.parent(paths.parent(module)) == site]
    if above:
        return min(above, key=len)
    if len(tops) == 1:
        return tops[0]
    raise RefusedError(f"no __init__.py runs before {prefix.short(user)} is loaded, to add a DLL directory in")


def require_fit(user: str, dependency: Dependency, symbols: frozenset[str], title: str, library: Binary) -> None:
    """Refuse unless a library has the symbols and versions that one of its users needs."""
    unversioned = library.for_any_version.set
    lacking = [name for name in symbols - library.exports.set if name.partition("@")[0] not in unversioned]
    if lacking:
        raise RefusedError(f"{title} lacks the symbols {listing(sorted(lacking))}, which {user} uses")
    lacking_versions = [version for version in dependency.versions if version not in library.versions]
    if lacking_versions:
        raise RefusedError(f"{title} lacks the symbol versions {listing(lacking_versions)}, which {user} needs")
    if library.compatibility < dependency.compatibility:
        raise RefusedError(
            f"{title} has compatibility version {dotted(library.compatibility)}, "
            f"and {user} needs {dotted(dependency.compatibility)}"
        )
