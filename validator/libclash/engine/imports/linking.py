"""Python's names link as symbols do. This tells whether a module or a name that is asked for is really missing."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from libclash.engine.imports import hollow
from libclash.engine.imports.events import ImportNames, ModuleSummary, Raise
from libclash.engine.imports.finder import Finder, Module, ModuleKind
from libclash.engine.imports.lacks import Lack, Missing
from libclash.engine.imports.providers import Provided, Providers, init_functions, top_of
from libclash.engine.imports.usage import Usage
from libclash.knowledge import python_api
from libclash.knowledge.runtimes import stem
from libclash.model.results import Location
from libclash.packages.sources.package import Package
from libclash.support import paths

_OF_EVERY_MODULE = frozenset(
    {"__name__", "__doc__", "__file__", "__path__", "__package__", "__spec__", "__loader__", "__dict__", "__class__"}
)
_MAKES_A_FILE = ("download", "urlretrieve", "urlopen", "subprocess", "os.system", "extractall", "shutil.", "build_ext")


class Linked(NamedTuple):
    """What `from module import names` finds in the files."""

    submodules: tuple[str, ...]
    """The full names of those that it has to import."""
    lacking: tuple[str, ...]
    is_sure: bool
    """Every other name is known to be there."""


class Linker:
    def __init__(
        self, finder: Finder, summary_of: Callable[[Module], ModuleSummary], usage: Usage, *, is_whole_set: bool
    ) -> None:
        self._finder = finder
        self._prefix = finder.prefix
        self._summary_of = summary_of
        self._usage = usage
        self._is_whole_set = is_whole_set
        self.providers = Providers(finder, summary_of, usage)
        # Each order asks the same questions again.
        self._linked: dict[tuple[str, tuple[str, ...]], Linked] = {}
        self.lacks_init_function = functools.cache(self._lacks_init_function)

    def link(self, event: ImportNames) -> Linked:
        key = event.module, event.names
        if key not in self._linked:
            self._linked[key] = self._link(event)
        return self._linked[key]

    def _link(self, event: ImportNames) -> Linked:
        module = self._finder.find(event.module)
        if module is None:
            return Linked((), (), is_sure=False)
        submodules = []
        answers = {}
        for name in event.names:
            if module.folders and self._finder.find(f"{module.name}.{name}"):
                # Python takes an attribute of that name first, and then imports nothing.
                if name not in self._summary_of(module).names.bound:
                    submodules.append(f"{module.name}.{name}")
            else:
                answers[name] = self._has_name(module, name, set())
        lacking = [name for name, answer in answers.items() if answer is False or self._is_lost(module, name, answer)]
        return Linked(tuple(submodules), tuple(lacking), is_sure=None not in answers.values())

    def _has_name(self, module: Module, name: str, seen: set[str]) -> bool | None:
        """Return whether a module has a name, or None if it may gain it."""
        seen.add(module.name)
        names = self._summary_of(module).names
        if name in names.bound:
            return True
        answer = None if names.is_open or name in _OF_EVERY_MODULE else False
        for star in names.stars:
            source = self._finder.find(star)
            if source is None or self._finder.is_standard(star):
                answer = None
            elif star not in seen:
                exported = self._summary_of(source).names.exported
                if exported is None and name.startswith("_") and "__all__" not in self._summary_of(source).names.bound:
                    continue
                if exported is None or name in exported or "__getattr__" in exported:
                    found = True if self._finder.find(f"{star}.{name}") else self._has_name(source, name, seen)
                    answer = answer if found is False else found or answer or None
        return answer

    def _is_lost(self, package: Module, name: str, answer: bool | None) -> bool:
        """Whether a name that an open package may gain is rather an extension module that the build left out."""
        if answer or not package.folders or package.kind is not ModuleKind.SOURCE:
            return False
        submodule = f"{package.name}.{name}"
        if self._finder.is_stub_of_a_lost_extension(submodule) or self._other_builds(submodule, package.folders):
            return True
        owner = self._prefix.owners.get(package.path)
        has_none_to_copy_from = owner is not None and hollow.lacks_extensions(owner) and name.startswith("_")
        return has_none_to_copy_from and "__getattr__" not in self._summary_of(package).names.bound

    def missing_name(self, event: ImportNames, name: str, importer: Module, provided: Provided) -> Missing | None:
        """Judge a name that no file of a module shows. Return None if this process may have it all the same."""
        module = self._finder.find(event.module)
        assert module is not None
        if not self._is_lost(module, name, None) and self.providers.may_have_set(module, name, provided):
            return None
        if module.folders:
            return self.missing_module(f"{module.name}.{name}", event.line, importer, provided)
        if self._is_own(module, importer) or self.providers.may_be_vendored(module.name, importer, provided):
            return None
        return Missing(Lack.NAME, f"{module.name}.{name}", importer.path, event.line, (module.path,))

    def missing_module(self, name: str, line: int, importer: Module, provided: Provided) -> Missing | None:
        """Judge an import that no file answers. Return None if this process may find the module all the same."""
        owner = self._prefix.owners.get(importer.path)
        if owner is None or self._finder.is_standard(name) or self._finder.is_standard(importer.name):
            return None
        name = self._outermost_absent(name)
        package = self._finder.find(name.rpartition(".")[0]) if "." in name else None
        if package and (not package.folders or package.kind is ModuleKind.EXTENSION):
            return self._missing_below_a_file(name, line, package, importer, provided)
        folders = package.folders if package else self._finder.search_path
        other_builds = self._other_builds(name, folders)
        if self._has_bytecode(name, folders) or self.providers.may_provide(
            name, importer, provided, was_built=bool(other_builds)
        ):
            return None
        if other_builds:
            return Missing(Lack.MODULE, name, importer.path, line, other_builds)
        if package is None:
            return self._missing_at_the_top(name, line, importer, owner)
        if self._may_come_with_a_requirement(name, package, owner):
            return None
        if self._is_own(package, importer):
            return Missing(Lack.MODULE, name, importer.path, line)
        if package.kind is ModuleKind.NAMESPACE:
            return self._missing_requirement(name, line, importer, owner)
        return Missing(Lack.NAME, name, importer.path, line, (package.path,))

    def _missing_below_a_file(
        self, name: str, line: int, parent: Module, importer: Module, provided: Provided
    ) -> Missing | None:
        """Only what a module does at run time can give it submodules. An extension often does."""
        if parent.kind is ModuleKind.EXTENSION or self._is_own(parent, importer):
            return None
        names = self._summary_of(parent).names
        if (
            names.is_open
            or "__path__" in names.bound
            or self.providers.may_provide(name, importer, provided, was_built=False)
        ):
            return None
        return Missing(Lack.NAME, name, importer.path, line, (parent.path,))

    def _missing_at_the_top(self, name: str, line: int, importer: Module, owner: Package) -> Missing | None:
        own_words = {_first_word(owner.name), _first_word(importer.name)}
        absent = self._finder.absent_requirements(owner)
        is_private_part = name.startswith("_") and _first_word(name) in own_words
        if name.endswith(python_api.MYPYC_SUFFIX) or (
            is_private_part and not any(own_words & _words(r) for r in absent)
        ):
            return Missing(Lack.MODULE, name, importer.path, line)
        if self._finder.is_there(name, importer) is not False:
            return None
        if name.startswith("_") and owner.judged and self._is_complete and self._prefix.layout.root is None:
            return Missing(Lack.MODULE, name, importer.path, line)
        return self._missing_requirement(name, line, importer, owner)

    def _missing_requirement(self, name: str, line: int, importer: Module, owner: Package) -> Missing | None:
        if self._prefix.layout.root is not None:
            is_known = is_whole = self._finder.sees_a_whole_environment and self._is_complete
        else:
            is_known = self._is_complete and bool(owner.installer)
            is_whole = self._is_whole_set
        return Missing(Lack.REQUIREMENT, name, importer.path, line, is_certain=is_whole) if is_known else None

    @functools.cached_property
    def _is_complete(self) -> bool:
        return not any(map(self._finder.absent_requirements, self._prefix.packages))

    def _may_come_with_a_requirement(self, name: str, package: Module, owner: Package) -> bool:
        """PyQt5-sip puts `sip` into PyQt5's folder, and a conda package can be split in any way."""
        words = {_first_word(name), _first_word(name.rpartition(".")[2]), _first_word(owner.name)}
        holders = {owner, self._prefix.owners.get(package.path, owner)}
        absent = ((holder, each) for holder in holders for each in self._finder.absent_requirements(holder))
        return any(holder.is_conda or words & _words(each) for holder, each in absent)

    def _is_own(self, module: Module, importer: Module) -> bool:
        """Other projects share a namespace package. Below a regular one, it is only a folder without __init__.py."""
        if top_of(module.name) != top_of(importer.name):
            return False
        holder = self._finder.find(top_of(module.name)) if module.kind is ModuleKind.NAMESPACE else module
        owners = self._prefix.owners
        return holder is not None and owners.get(holder.path) is owners.get(importer.path)

    def _outermost_absent(self, name: str) -> str:
        while "." in name and not self._finder.find(name.rpartition(".")[0]):
            name = name.rpartition(".")[0]
        return name

    def _has_bytecode(self, name: str, folders: Sequence[str]) -> bool:
        last = name.rpartition(".")[2]
        return any(self._prefix.file(paths.join(folder, f"{last}.pyc")) for folder in folders)

    def _other_builds(self, name: str, folders: Sequence[str]) -> tuple[str, ...]:
        """Return the extension modules of this name that are for another Python or platform."""
        start = name.rpartition(".")[2] + "."
        entries = ((folder, entry) for folder in folders for entry in self._prefix.listdir(folder) or ())
        builds = (
            paths.join(*each) for each in entries if each[1].startswith(start) and each[1].endswith((".so", ".pyd"))
        )
        return tuple(sorted(builds))

    def _lacks_init_function(self, module: Module) -> bool:
        binary = self.providers.binary(module.path)
        last = module.name.rpartition(".")[2]
        if binary is None or not last.isascii():
            return False
        wanted = init_functions(last)
        if not wanted.isdisjoint(binary.exports):
            return False
        # dlsym also looks in the libraries that a file links to.
        linked = {paths.base_name(dependency.name) for dependency in binary.dependencies}
        libraries = (self.providers.binary(path) for path in self._prefix.owners if paths.base_name(path) in linked)
        return not any(library and not wanted.isdisjoint(library.exports.set) for library in libraries)

    def cause_of(self, event: Raise, raiser: Module, provided: Provided) -> Missing | None:
        """Return why a module raises. Return None if what it has looked for in vain may be there after all."""
        owner = self._prefix.owners.get(raiser.path)
        if owner is None or self._finder.is_standard(raiser.name):
            return None
        absent = [self.missing_module(name, event.line, raiser, provided) for name in reversed(event.absent_modules)]
        own = next((missing for missing in absent if missing and missing.lack is Lack.MODULE), None)
        if own:
            return own
        if event.absent_libraries:
            searched = [self._prefix.inside(path) for path in event.absent_libraries]
            return self.missing_library(searched, Location(raiser.path, event.line))
        if absent:
            return None if None in absent else absent[0]
        title = ": ".join(filter(None, [event.own_class or event.error or "an exception", event.message]))
        return Missing(Lack.CONSENT, title, raiser.path, event.line)

    def missing_library(self, searched: list[str], location: Location) -> Missing | None:
        """Judge a library that is at none of the places where its package looks. None if it may yet come to be."""
        owner = self._prefix.owners.get(location.file)
        own_place = self._finder.place_of(location.file)
        in_own_folder = [path for path in searched if self._finder.place_of(path) == own_place]
        if owner is None or not in_own_folder or self._may_come_from_elsewhere(owner, searched):
            return None
        # A pure wheel may fetch or build its library.
        naming = {location.file, *self._usage.sources_mentioning(owner, stem(in_own_folder[0]))}
        words = () if owner.promises else _MAKES_A_FILE
        if any(naming.intersection(self._usage.sources_mentioning(owner, word)) for word in words):
            return None
        name = paths.base_name(in_own_folder[0])
        return Missing(Lack.LIBRARY, name, location.file, location.line or 0, tuple(searched))

    def _may_come_from_elsewhere(self, owner: Package, searched: list[str]) -> bool:
        """Whether a requirement that is not in the set may hold the library at one of the places."""
        absent = self._finder.absent_requirements(owner)
        words = {_first_word(owner.name), *(_first_word(self._finder.place_of(path)) for path in searched)}
        return any(owner.is_conda or words & _words(name) for name in absent)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower()))


def _first_word(name: str) -> str:
    match = re.search(r"[a-z0-9]+", name.lower())
    return match[0] if match else ""
