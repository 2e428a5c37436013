"""Whether a module that no file provides is really missing.

Many are not. Packages make modules at run time, extensions register submodules, and a requirement that is not in the
set may put its files into another's folder. Any sign of these gives the benefit of the doubt.
"""

import enum
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from libclash.engine.imports import hollow
from libclash.engine.imports.events import Import, Raise
from libclash.engine.imports.finder import Finder, Module, ModuleKind
from libclash.engine.imports.usage import sources_mentioning
from libclash.knowledge import python_api
from libclash.knowledge.runtimes import stem
from libclash.model.results import Location
from libclash.packages.binaries import c_api
from libclash.packages.binaries.model import Binary
from libclash.packages.sources.package import Form, Package
from libclash.support import paths

_CHANGES_PACKAGE_PATH = re.compile(rb"__path__\s*(\+?=[^=]|\.(append|insert|extend)|\[:)|declare_namespace")
_SHARES_ITS_NAMESPACE = re.compile(rb"__path__\s*=.*extend_path\(")
_CHANGES_SEARCH_PATH = re.compile(rb"sys\.path\s*(\+?=[^=]|\.(append|insert|extend)|\[.*\]\s*=[^=])|addsitedir")
_ADDS_A_FINDER = re.compile(rb"(meta_path|path_hooks)\s*(\+?=[^=]|\.(append|insert|extend)|\[)")
_REGISTERS_A_MODULE = re.compile(rb"modules(?:\[(.*)\]\s*=[^=]|\.(?:setdefault|update)\((.*))")
_MAKES_A_FILE = re.compile(rb"download|urlretrieve|urlopen|subprocess|os\.system|extractall|shutil\.|build_ext|compile")
_FIXED_KEY = re.compile(rb"""\s*(__name__|["'][\w.]+["'])\s*(,.*)?""")


class Lack(enum.Enum):
    MODULE = enum.auto()
    """A module of the package's own."""
    INIT_FUNCTION = enum.auto()
    """The extension module is there, but Python finds no function to start it."""
    LIBRARY = enum.auto()
    """The package looks for its library, finds none, and fails."""
    REQUIREMENT = enum.auto()
    """Another project's module, which nothing that the package requires provides."""


@dataclass(frozen=True)
class Missing:
    """Something without which an import fails."""

    lack: Lack
    name: str
    """Of the module, or of the library's file."""
    needed_by: str
    """The path of the module that needs it."""
    line: int = 0
    files: tuple[str, ...] = ()
    """The builds of it that this Python cannot use; for a library, the places that were searched."""

    @property
    def location(self) -> Location | None:
        return Location(self.needed_by, self.line) if self.line else None


class Absence:
    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self._prefix = finder.prefix
        self._lacks_init: dict[str, bool] = {}
        # Each order asks the same questions again.
        self._may_make = functools.cache(self._shows_a_way_to_make)
        self._may_register = functools.cache(self._has_means_to_register)

    def of_import(self, statement: Import, importer: Module, imported: Sequence[Module]) -> Missing | None:
        """Judge an import that no file answers. `imported` are the modules that have begun to run, in any package."""
        owner = self._prefix.owners.get(importer.path)
        if owner is None or self._finder.is_standard(statement.module) or self._finder.is_standard(importer.name):
            return None
        name = self._outermost_absent(statement.module)
        folders = self._own_folders(name, importer)
        if folders is None or self._has_bytecode(name, folders):
            return None
        other_builds = self.other_builds(name, folders)
        lack = self._lack(name, importer, owner, has_other_builds=bool(other_builds))
        if lack is None:
            return None
        earlier = [module for module in imported if self._prefix.owners.get(module.path) is owner]
        if any(self._holds_module(module, name) for module in (*earlier, importer)):
            return None
        extensions = [module for module in earlier if module.kind is ModuleKind.EXTENSION and module != importer]
        was_a_file = bool(other_builds) or self._finder.is_stub_of_a_lost_extension(name)
        if not was_a_file and any(self._may_register(module, owner) for module in extensions):
            return None
        maybe_attribute = statement.maybe_attribute and not was_a_file
        sources = [module for module in earlier if module.kind is ModuleKind.SOURCE]
        if any(self._may_make(module, name, maybe_attribute) for module in sources):
            return None
        return Missing(lack, name, importer.path, statement.line, other_builds)

    def _outermost_absent(self, name: str) -> str:
        while "." in name and not self._finder.find(name.rpartition(".")[0]):
            name = name.rpartition(".")[0]
        return name

    def _own_folders(self, name: str, importer: Module) -> Sequence[str] | None:
        """Return where the module would lie. None if that is in another project, or in no folder."""
        package_name = name.rpartition(".")[0]
        if not package_name:
            return self._finder.search_path
        package = self._finder.find(package_name)
        if package is None or not package.folders or package.kind is ModuleKind.EXTENSION:
            return None
        if name.partition(".")[0] != importer.name.partition(".")[0]:
            return None
        owners = self._prefix.owners
        if package.kind is ModuleKind.NAMESPACE:
            # Other projects share a namespace. Below a regular package, it is only a folder without __init__.py.
            top = self._finder.find(name.partition(".")[0])
            is_own = top is not None and owners.get(top.path) is owners.get(importer.path)
        else:
            is_own = owners.get(package.path) is owners.get(importer.path)
        return package.folders if is_own else None

    def _has_bytecode(self, name: str, folders: Sequence[str]) -> bool:
        last = name.rpartition(".")[2]
        return any(self._prefix.file(paths.join(folder, f"{last}.pyc")) for folder in folders)

    def other_builds(self, name: str, folders: Sequence[str]) -> tuple[str, ...]:
        """Return the extension modules of this name that are for another Python or platform."""
        start = name.rpartition(".")[2] + "."
        builds = []
        for folder in folders:
            for entry in self._prefix.listdir(folder) or ():
                if entry.startswith(start) and entry.endswith((".so", ".pyd")):
                    builds.append(paths.join(folder, entry))
        return tuple(sorted(builds))

    def _lack(self, name: str, importer: Module, owner: Package, *, has_other_builds: bool) -> Lack | None:
        if has_other_builds:
            return Lack.MODULE
        if name in python_api.STANDARD_IN_SOME_VERSION:
            return None
        absent = self._absent_requirements(owner)
        own_words = {_first_word(owner.name), _first_word(importer.name)}
        if "." in name:
            # PyQt5-sip puts `sip` into PyQt5's folder. A conda package can be split in any way.
            last_word = _first_word(name.rpartition(".")[2])
            may_come = any(owner.is_conda or own_words & _words(each) or last_word in _words(each) for each in absent)
            return None if may_come else Lack.MODULE
        if name.endswith(python_api.MYPYC_SUFFIX):
            return Lack.MODULE
        if name.startswith("_") and _first_word(name) in own_words:
            return None if any(own_words & _words(each) for each in absent) else Lack.MODULE
        if owner.form is Form.WHEEL and owner.judged and self._is_set_complete:
            return Lack.MODULE if name.startswith("_") else Lack.REQUIREMENT
        if owner.form is Form.INSTALLED and owner.judged and self._finder.sees_a_whole_environment:
            return Lack.REQUIREMENT
        return None

    @functools.cached_property
    def _present(self) -> frozenset[str]:
        return frozenset(name for package in self._prefix.packages for name in (package.name, *package.distributions))

    def _absent_requirements(self, package: Package) -> list[str]:
        return [name for name in package.requirement_names if name not in self._present]

    @functools.cached_property
    def _is_set_complete(self) -> bool:
        return not any(map(self._absent_requirements, self._prefix.packages))

    def _shows_a_way_to_make(self, module: Module, name: str, maybe_attribute: bool) -> bool:
        """Whether a module's source shows a way to provide `name` at run time."""
        source = self._prefix.python_source(self._prefix.file(module.path) or module.path)
        last = name.rpartition(".")[2].encode()
        changes_path = _CHANGES_PACKAGE_PATH if "." in name else _CHANGES_SEARCH_PATH
        is_hollow = hollow.lacks_extensions(self._prefix.owners[module.path])
        if is_hollow:
            source = _SHARES_ITS_NAMESPACE.sub(b"", source)
        if changes_path.search(source) or _ADDS_A_FINDER.search(source):
            return True
        for registration in _REGISTERS_A_MODULE.finditer(source):
            key = registration[1] or registration[2] or b""
            if last in key or not _FIXED_KEY.fullmatch(key):
                return True
        if not maybe_attribute:
            return False
        sets_any_name = b"setattr(" in source and not (is_hollow and last.startswith(b"_"))
        return sets_any_name or bool(re.search(rb"""[."']""" + re.escape(last) + rb"""(\s*=[^=]|["'],)""", source))

    def _holds_module(self, extension: Module, name: str) -> bool:
        """Whether another module is linked into an extension, which then brings a finder for it."""
        last = name.rpartition(".")[2]
        if extension.kind is not ModuleKind.EXTENSION or extension.name.rpartition(".")[2] == last:
            return False
        binary = self._binary(extension.path)
        return binary is not None and not _init_functions(last).isdisjoint(binary.exports)

    def _has_means_to_register(self, extension: Module, owner: Package) -> bool:
        """Whether an extension, or a library of its package, has the means to add a module."""
        binary = self._binary(extension.path)
        if binary is None or c_api.is_cython(binary):
            return False
        candidates = [binary, *self._libraries_of(owner)]
        return any(map(c_api.can_reach_sys_modules, candidates))

    def _libraries_of(self, owner: Package) -> list[Binary]:
        binaries = filter(None, (self._binary(path) for path, _ in owner.natives(self._site_packages)))
        return [binary for binary in binaries if binary.is_library and not binary.is_extension]

    @property
    def _site_packages(self) -> str:
        return self._prefix.layout.site_packages

    def _binary(self, path: str) -> Binary | None:
        real = self._prefix.file(path)
        return self._prefix.binary(real) if real else None

    def lacks_init_function(self, module: Module) -> bool:
        if module.name not in self._lacks_init:
            self._lacks_init[module.name] = self._has_no_init_function(module)
        return self._lacks_init[module.name]

    def _has_no_init_function(self, module: Module) -> bool:
        binary = self._binary(module.path)
        last = module.name.rpartition(".")[2]
        if binary is None or not last.isascii():
            return False
        wanted = _init_functions(last)
        if not wanted.isdisjoint(binary.exports):
            return False
        # dlsym also looks in the libraries that a file links to.
        linked = {paths.base_name(dependency.name) for dependency in binary.dependencies}
        libraries = (self._binary(path) for path in self._prefix.owners if paths.base_name(path) in linked)
        return not any(library and not wanted.isdisjoint(library.exports.set) for library in libraries)

    def of_raise(self, event: Raise, raiser: Module, imported: Sequence[Module]) -> Missing | None:
        """Return what a module raises for want of, if that is something which its package should hold."""
        for statement in event.absent_modules:
            missing = self.of_import(statement, raiser, imported)
            if missing and missing.lack is Lack.MODULE:
                return missing
        owner = self._prefix.owners.get(raiser.path)
        if owner is None or not event.absent_libraries:
            return None
        searched = [self._prefix.inside(path) for path in event.absent_libraries]
        own_place = self._finder.place_of(raiser.path)
        in_own_folder = [path for path in searched if self._finder.place_of(path) == own_place]
        if not in_own_folder or self._may_come_from_elsewhere(owner, searched):
            return None
        if event.guessed and self._libraries_of(owner):
            return None
        return Missing(Lack.LIBRARY, paths.base_name(in_own_folder[0]), raiser.path, event.line, tuple(searched))

    def of_opening(self, path: str, location: Location, *, guessed: bool) -> Missing | None:
        """Judge the load of a file that is not there, by a package that has no order of its own."""
        owner = self._prefix.owners.get(location.file)
        is_in_own_folder = self._finder.place_of(path) == self._finder.place_of(location.file)
        if owner is None or not is_in_own_folder or self._may_come_from_elsewhere(owner, [path]):
            return None
        # A pure wheel may use the machine's library, and name its own folder only as the last resort.
        if guessed and (not owner.promises or self._libraries_of(owner)):
            return None
        if any(_MAKES_A_FILE.search(self._prefix.python_source(source)) for source in _naming(owner, path, location)):
            return None
        return Missing(Lack.LIBRARY, paths.base_name(path), location.file, location.line or 0, (path,))

    def _may_come_from_elsewhere(self, owner: Package, searched: list[str]) -> bool:
        """Whether the machine, or a requirement that is not in the set, may hold the library at one of the places."""
        if any(map(paths.is_absolute, searched)):
            # A wheel for one platform is there to bring its library. A pure one may only wrap the machine's.
            return not owner.promises or owner.is_conda
        absent = self._absent_requirements(owner)
        if owner.is_conda or any(_first_word(owner.name) in _words(name) for name in absent):
            return bool(absent)
        in_site_packages = (path for path in searched if paths.is_within(path, self._site_packages))
        in_folders = (path for path in in_site_packages if paths.parent(path) != self._site_packages)
        return any(_first_word(self._finder.place_of(path)) in _words(name) for path in in_folders for name in absent)


def _init_functions(last_name: str) -> set[str]:
    return {prefix + last_name for prefix in python_api.INIT_PREFIXES}


def _naming(owner: Package, library: str, location: Location) -> list[str]:
    """Return the module that opens a library, and the others that name it."""
    return [location.file, *sources_mentioning(owner, stem(library))]


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower()))


def _first_word(name: str) -> str:
    match = re.search(r"[a-z0-9]+", name.lower())
    return match[0] if match else ""
