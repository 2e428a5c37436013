"""Calls that load native code or steer the loader -> events."""

import posixpath
from pathlib import PurePosixPath
from typing import Any

from libclash import paths
from libclash.imports.events import AddDllDirectory, Event, OpenLibrary, SetDlopenFlags, Unresolved
from libclash.imports.finder import Finder, Module
from libclash.imports.standard import RTLD_GLOBAL, slashed

OPENERS = frozenset(
    {"CDLL", "PyDLL", "WinDLL", "OleDLL", "LoadLibrary", "LoadLibraryW", "LoadLibraryExW", "load_library", "dlopen"}
)
STEERERS = frozenset({"add_dll_directory", "AddDllDirectory", "setdlopenflags"})
_SUFFIXES = ("", ".so", ".dylib", ".dll", ".pyd")


def events_of(
    call: str, args: list[Any], keywords: dict[str, Any], finder: Finder, site: tuple[Module, int]
) -> list[Event]:
    """`site` is the module whose source makes the call, and the line to report."""
    module, line = site
    first = args[0] if args else keywords.get("name")
    known = slashed(first) if isinstance(first, str | PurePosixPath) else None
    if known and "/" in known:
        known = finder.prefix.inside(posixpath.normpath(known)) if paths.is_absolute(known) else None
    if call == "setdlopenflags":
        return [SetDlopenFlags(bool(first & RTLD_GLOBAL))] if isinstance(first, int) else []
    if call in STEERERS:
        folders = [known] if known else dict.fromkeys(map(paths.parent, _own_libraries(finder, module)))
        return [AddDllDirectory(folder) for folder in folders]
    if first is None:
        return []
    mode = keywords.get("mode", args[1] if len(args) > 1 else 0)
    global_scope = isinstance(mode, int) and bool(mode & RTLD_GLOBAL)
    if known and call == "load_library" and len(args) > 1 and isinstance(args[1], str | PurePosixPath):
        # numpy's form: a name without its suffix, then a folder or a file in it.
        place = finder.look_at(finder.prefix.inside(slashed(args[1])))
        folder = paths.parent(place) if finder.prefix.file(place) else place
        known = next(filter(finder.prefix.file, (paths.join(folder, known + end) for end in _SUFFIXES)), None)
    if known:
        return [OpenLibrary(known, global_scope, line)]
    unclaimed = _unclaimed_libraries(finder, module)
    if len(unclaimed) == 1:
        return [OpenLibrary(unclaimed[0], global_scope, line)]
    return [Unresolved(f"the library that {call}() opens is chosen at run time", line)] if unclaimed else []


def _own_libraries(finder: Finder, module: Module) -> list[str]:
    prefix = finder.prefix
    owner = prefix.owners.get(module.path)
    if owner is None or finder.is_standard(module.name):
        return []
    natives = owner.natives(paths.parent(prefix.layout.site_packages))
    return [path for path, _ in natives if (one := prefix.binary(path)) and one.is_library and not one.is_extension]


def _unclaimed_libraries(finder: Finder, module: Module) -> list[str]:
    """The package's libraries that no binary of its own links to: only Python code can be loading them."""
    prefix, libraries = finder.prefix, _own_libraries(finder, module)
    if not libraries:
        return []
    natives = prefix.owners[module.path].natives(paths.parent(prefix.layout.site_packages))
    needed = (needed for _, native in natives for one in native.slices for needed in one.dependencies)
    linked = {paths.base_name(dependency.name).lower() for dependency in needed}
    return [path for path in libraries if paths.base_name(path).lower() not in linked]
