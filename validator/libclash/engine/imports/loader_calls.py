"""Calls that load native code or steer the loader -> events."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from libclash.engine.imports.events import (
    AddDllDirectory,
    ExtendPath,
    OpenLibrary,
    SetDlopenFlags,
    Steering,
    Unresolved,
)
from libclash.engine.imports.finder import Finder, Module
from libclash.engine.imports.standard import slashed
from libclash.engine.imports.values import Opaque, Record, options_of
from libclash.knowledge import load_flags
from libclash.model.platforms import OS
from libclash.support import paths

OPENERS = frozenset(
    {"CDLL", "PyDLL", "WinDLL", "OleDLL", "LoadLibrary", "LoadLibraryW", "LoadLibraryExW", "load_library", "dlopen"}
)
STEERERS = frozenset({"add_dll_directory", "AddDllDirectory", "SetDllDirectoryW", "chdir", "setdlopenflags"})
_SUFFIXES = ("", ".so", ".dylib", ".dll", ".pyd")
_USUAL_SUFFIX = {OS.LINUX: ".so", OS.MACOS: ".dylib", OS.WINDOWS: ".dll"}
VAGUE_OPENERS = ("load_library", "dlopen")
"""Anything could be called so. They count only where they clearly name a library."""
_LIBRARY_NAME = re.compile(r"\.(so|dylib|dll|pyd)(\.\d+)*\*?$")
_MOST_GUESSES = 8
MACHINES_LIBRARY = Record()
"""What `find_library` returns when the machine has the library."""


@dataclass(eq=False)
class AddedDirectories(Opaque):
    """What `os.add_dll_directory` returns. Closing it takes the folders out of the search again."""

    folders: list[str]


@dataclass(frozen=True)
class LoaderCall:
    function: str
    args: list[Any]
    keywords: dict[str, Any]
    module: Module
    """The module whose source makes the call."""

    @property
    def first_argument(self) -> Any:
        return self.args[0]

    def number(self, keyword: str, position: int) -> int | None:
        """Return an argument, if it is given and is known to be a number."""
        given = self.args[position] if position < len(self.args) else self.keywords.get(keyword)
        value = options_of(given)[0]
        return value if isinstance(value, int) and 0 <= value < 1 << 32 else None


class Opened(NamedTuple):
    """What a call opens. With all three empty, it opens nothing of the prefix."""

    library: OpenLibrary | None = None
    guesses: tuple[OpenLibrary, ...] = ()
    """Where the path is not known: the libraries of the package that it may be."""
    unresolved: Unresolved | None = None


def is_library_name(path: str) -> bool:
    return bool(_LIBRARY_NAME.search(path))


def folder_in_prefix(path: Any, finder: Finder) -> str:
    """Return a folder as the prefix spells it, or "" if it is not known to be in there."""
    inside = finder.prefix.inside(posixpath.normpath(slashed(path))) if isinstance(path, str | PurePosixPath) else ""
    return inside if inside in finder.prefix.folders and finder.look_at(inside) else ""


def path_events(value: Any, module: Module, finder: Finder) -> list[Steering]:
    """Return what giving PATH a new value means to the loader. An unknown one names the package's folders."""
    if finder.prefix.layout.platform.os is not OS.WINDOWS:
        return []
    if isinstance(value, str):
        entries = [slashed(entry) for entry in value.split(";")]
        folders = [finder.prefix.inside(posixpath.normpath(entry)) for entry in entries if paths.is_absolute(entry)]
    else:
        folders = _own_folders(finder, module)
    return [ExtendPath(tuple(folders))] if folders else []


def steering(call: LoaderCall, finder: Finder) -> list[Steering]:
    if call.function == "setdlopenflags":
        flags = call.number("flags", 0)
        return [] if flags is None else [SetDlopenFlags(flags)]
    events: list[Steering] = []
    if call.function in ("SetDllDirectoryW", "chdir") and finder.prefix.layout.platform.os is OS.WINDOWS:
        events.append(ExtendPath(tuple(_dll_directories(call, finder))))
    if call.function != "chdir":
        events += map(AddDllDirectory, _dll_directories(call, finder))
    return events


def _path_argument(call: LoaderCall, finder: Finder) -> str | None:
    """Return the bare name or the path that is passed. None if it is unknown, or relative to the working directory."""
    if not isinstance(call.first_argument, str | PurePosixPath):
        return None
    path = slashed(call.first_argument)
    if "/" not in path or path.startswith("@rpath/"):
        return path
    return finder.prefix.inside(posixpath.normpath(path)) if paths.is_absolute(path) else None


def _dll_directories(call: LoaderCall, finder: Finder) -> list[str]:
    """A folder that is chosen at run time is taken to be each one that holds the package's own libraries."""
    folder = _path_argument(call, finder)
    if folder:
        return [folder]
    return _own_folders(finder, call.module)


def _own_folders(finder: Finder, module: Module) -> list[str]:
    return list(dict.fromkeys(map(paths.parent, _own_libraries(finder, module))))


def _flags(call: LoaderCall, system: OS) -> int:
    """Return the flags that a call gives to dlopen or LoadLibraryEx. Unknown ones are taken to be the default."""
    if call.function == "LoadLibraryW":
        return load_flags.STANDARD_SEARCH
    if call.function == "LoadLibraryExW":
        return load_flags.of_ctypes(system, winmode=call.number("flags", 2))
    if call.function == "dlopen" and system is not OS.WINDOWS:
        # cffi adds no RTLD_LOCAL, and RTLD_NOW only where RTLD_LAZY is absent.
        flags = call.number("flags", 1) or 0
        return flags if flags & load_flags.DLOPEN[system].RTLD_LAZY else load_flags.of_ctypes(system, flags)
    return load_flags.of_ctypes(system, call.number("mode", 1), call.number("winmode", 5))


def opening(call: LoaderCall, finder: Finder) -> Opened:
    if call.first_argument is None or call.first_argument is MACHINES_LIBRARY:
        return Opened()  # CDLL(None) is the program itself.
    flags = _flags(call, finder.prefix.layout.platform.os)
    library = _library(call, finder)
    if library:
        is_meant = call.function not in VAGUE_OPENERS or _is_meant_as_a_library(library, call.module, finder)
        return Opened(OpenLibrary(library, flags) if is_meant else None)
    unclaimed = _unclaimed_libraries(finder, call.module)
    if len(unclaimed) > 1:
        return Opened(unresolved=Unresolved(f"the library that {call.function}() opens is chosen at run time"))
    # A package may also open a library that its extensions link to, so that the loader need not search for it.
    candidates = unclaimed or _own_libraries(finder, call.module)
    if len(candidates) > _MOST_GUESSES:
        return Opened()
    return Opened(guesses=tuple(OpenLibrary(path, flags) for path in sorted(candidates, key=_needs_of(finder))))


def _needs_of(finder: Finder) -> Callable[[str], int]:
    def count(path: str) -> int:
        binary = finder.prefix.binary(path)
        return len(binary.dependencies) if binary else 0

    return count


def _is_meant_as_a_library(path: str, module: Module, finder: Finder) -> bool:
    """Whether the file is there, or is the one library that its package lacks."""
    if finder.prefix.file(finder.look_at(path)):
        return True
    is_in_own_folder = finder.place_of(path) == finder.place_of(module.path)
    return is_in_own_folder and is_library_name(path) and not _own_libraries(finder, module)


def _library(call: LoaderCall, finder: Finder) -> str | None:
    name = _path_argument(call, finder)
    has_folder = len(call.args) > 1 and isinstance(call.args[1], str | PurePosixPath)
    if not name or call.function != "load_library" or not has_folder:
        return name
    # numpy's form: a name without its suffix, then a folder or a file in it.
    place = finder.look_at(finder.prefix.inside(slashed(call.args[1])))
    folder = paths.parent(place) if finder.prefix.file(place) else place
    candidates = (paths.join(folder, name + suffix) for suffix in _SUFFIXES)
    found = next(filter(finder.prefix.file, candidates), None)
    if found or _own_libraries(finder, call.module):
        return found
    return paths.join(folder, name if is_library_name(name) else name + _USUAL_SUFFIX[finder.prefix.layout.platform.os])


def _own_libraries(finder: Finder, module: Module) -> list[str]:
    """Return the libraries, extension modules aside, of the package that a module is in."""
    prefix = finder.prefix
    owner = prefix.owners.get(finder.look_at(module.path))
    if owner is None or finder.is_standard(module.name):
        return []
    libraries = []
    for path, _ in owner.natives(paths.parent(prefix.layout.site_packages)):
        binary = prefix.binary(path)
        if binary and binary.is_library and not binary.is_extension:
            libraries.append(path)
    return libraries


def _unclaimed_libraries(finder: Finder, module: Module) -> list[str]:
    """Return the package's libraries that no binary of its own links to: only Python code can be loading them."""
    libraries = _own_libraries(finder, module)
    if not libraries:
        return []
    prefix = finder.prefix
    linked = set()
    for _, native in prefix.owners[module.path].natives(paths.parent(prefix.layout.site_packages)):
        for binary in native.slices:
            linked |= {paths.base_name(dependency.name).lower() for dependency in binary.dependencies}
    return [path for path in libraries if linked.isdisjoint(_names_of(path, finder))]


def _names_of(path: str, finder: Finder) -> set[str]:
    """A wheel cannot hold links, so libx.so, libx.so.2 and libx.so.2.1 may be three copies with one SONAME."""
    binary = finder.prefix.binary(path)
    return {paths.base_name(name).lower() for name in (path, binary and binary.name) if name}
