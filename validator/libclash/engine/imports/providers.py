"""Whether a process may have a module or a name that no file shows, because code has made it at run time."""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from libclash.engine.imports import hollow
from libclash.engine.imports.events import Means, ModuleSummary, Provide
from libclash.engine.imports.finder import Finder, Module, ModuleKind
from libclash.engine.imports.usage import Usage
from libclash.knowledge import python_api
from libclash.packages.binaries import c_api
from libclash.packages.binaries.model import Binary
from libclash.packages.sources.package import Package


@dataclass
class Provided:
    """What one process has gained that no file shows."""

    by_whom: dict[tuple[Means, str], set[str]] = field(default_factory=dict)
    """The top-level packages whose modules made each."""
    begun: list[Module] = field(default_factory=list)
    """The modules that have begun to run, in order."""
    first_folders: set[str] = field(default_factory=set)

    def add(self, event: Provide, module: Module) -> None:
        if event.means is Means.FIRST_FOLDER:
            self.first_folders.add(event.what)
        self.by_whom.setdefault((event.means, event.what), set()).add(top_of(module.name))


class Providers:
    def __init__(self, finder: Finder, summary_of: Callable[[Module], ModuleSummary], usage: Usage) -> None:
        self._finder = finder
        self._prefix = finder.prefix
        self._summary_of = summary_of
        self._usage = usage
        self._can_register = functools.cache(self._has_means_to_register)
        self._tops_in = functools.cache(self._list_tops_in)

    def may_have_set(self, module: Module, name: str, provided: Provided) -> bool:
        """Whether other code of this process may have given a module a name."""
        starred = self._with_stars(module)
        for each in starred:
            settings = ((Means.ATTRIBUTE, f"{each}:"), (Means.ATTRIBUTE, f"{each}:{name}"), (Means.MODULES, each))
            # A package stores its own name where nothing is known of the key. That replaces no module.
            if any(setting in provided.by_whom for setting in settings[: 2 + ("." in each)]):
                return True
        relatives = [other for other in provided.begun if top_of(other.name) == top_of(module.name)]
        summaries = [self._summary_of(other).names for other in relatives if other.kind is ModuleKind.SOURCE]
        if any(names.fills_others for names in summaries) and any(name in names.bound for names in summaries):
            return True
        extensions = (other for other in relatives if other.kind is ModuleKind.EXTENSION)
        return any(self._may_fill(extension, module) for extension in extensions)

    def _with_stars(self, module: Module) -> list[str]:
        names = [module.name]
        for name in names:
            found = self._finder.find(name)
            names += [star for star in self._summary_of(found).names.stars if star not in names] if found else []
        return names

    def _may_fill(self, extension: Module, module: Module) -> bool:
        """Whether C code may add names to a module: to one that it names, or to the top of its package."""
        binary = self.binary(extension.path)
        if binary is None or c_api.is_cython(binary):
            return False
        is_near = module.name in (top_of(extension.name), extension.name.rpartition(".")[0])
        return module.name in binary.python_modules or (is_near and self._can_register(extension))

    def python_may_provide(self, name: str, importer: Module, provided: Provided) -> bool:
        """Whether Python code of this process has done something that may provide a module."""
        for (means, what), makers in provided.by_whom.items():
            if means is Means.MODULES and (name.startswith(what) or what.startswith(f"{name}.")):
                return True
            if means is Means.FINDER and (top_of(name) in makers or self._is_named_in(what, top_of(name))):
                return True
        return self.may_be_vendored(name, importer, provided)

    def may_be_vendored(self, name: str, importer: Module, provided: Provided) -> bool:
        """Whether a folder that has joined sys.path may hold a module, or another copy of its package."""
        top = top_of(name)
        for (means, folder), makers in provided.by_whom.items():
            if means not in (Means.FOLDER, Means.FIRST_FOLDER):
                continue
            if top in self._tops_in(folder):
                return True
            # An unknown folder is taken to serve only the package that has added it.
            if not folder and top_of(importer.name) in makers and top != top_of(importer.name):
                return True
        return False

    def _list_tops_in(self, folder: str) -> set[str]:
        return set(map(top_of, self._prefix.listdir(folder) or ())) if folder else set()

    def may_be_hidden(self, name: str, provided: Provided) -> bool:
        """Whether an import may get a stand-in or a vendored copy, and never run the installed module."""
        has_a_stand_in = (Means.MODULES, name) in provided.by_whom
        return has_a_stand_in or any(name in self._tops_in(folder) for folder in provided.first_folders)

    def _is_named_in(self, path: str, name: str) -> bool:
        owner = self._prefix.owners.get(path)
        spelling = re.compile(rf"""["']{re.escape(name)}\b""".encode())
        return owner is not None and path in self._usage.sources_matching(owner, spelling, name)

    def may_provide(self, name: str, importer: Module, provided: Provided, *, was_built: bool) -> bool:
        """As `python_may_provide`, with what the extensions that have started may do."""
        owner = self._prefix.owners[importer.path]
        has_lost_it = hollow.lacks_extensions(owner) and name.rpartition(".")[2].startswith("_")
        if self.python_may_provide(name, importer, provided) and not (
            has_lost_it and self._only_shares_its_namespace(name)
        ):
            return True
        extensions = [
            module
            for module in provided.begun
            if module.kind is ModuleKind.EXTENSION
            and (top_of(module.name) == top_of(name) or self._prefix.owners.get(module.path) is owner)
        ]
        if any(self._holds_module(extension, name) for extension in extensions):
            return True
        if was_built or self._finder.is_stub_of_a_lost_extension(name):
            return False
        return any(self._may_register(extension, name) for extension in extensions if extension != importer)

    def _only_shares_its_namespace(self, name: str) -> bool:
        package = self._finder.find(name.rpartition(".")[0])
        owner = self._prefix.owners.get(package.path) if package else None
        return bool(package and owner and package.path in self._usage.sources_mentioning(owner, "extend_path("))

    def _holds_module(self, extension: Module, name: str) -> bool:
        """Whether another module is linked into an extension, which then brings a finder for it."""
        last = name.rpartition(".")[2]
        binary = self.binary(extension.path) if extension.name.rpartition(".")[2] != last else None
        return binary is not None and not init_functions(last).isdisjoint(binary.exports)

    def _may_register(self, extension: Module, name: str) -> bool:
        """An extension adds modules below the package that it is in, or at the top of its project."""
        package = name.rpartition(".")[0]
        is_near = package in ("", top_of(extension.name)) or package.startswith(extension.name.rpartition(".")[0])
        return is_near and self._can_register(extension)

    def _has_means_to_register(self, extension: Module) -> bool:
        """Whether an extension, or a library of its package, can reach sys.modules."""
        binary = self.binary(extension.path)
        owner = self._prefix.owners.get(extension.path)
        if binary is None or owner is None or c_api.is_cython(binary):
            return False
        return any(map(c_api.can_reach_sys_modules, [binary, *self._libraries_of(owner)]))

    def _libraries_of(self, owner: Package) -> Iterator[Binary]:
        binaries = filter(None, (self.binary(path) for path, _ in owner.natives(self._prefix.layout.site_packages)))
        return (binary for binary in binaries if binary.is_library and not binary.is_extension)

    def binary(self, path: str) -> Binary | None:
        real = self._prefix.file(path)
        return self._prefix.binary(real) if real else None


def init_functions(last_name: str) -> set[str]:
    return {prefix + last_name for prefix in python_api.INIT_PREFIXES}


def top_of(name: str) -> str:
    return name.partition(".")[0]
