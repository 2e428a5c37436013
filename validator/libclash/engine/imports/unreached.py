"""What is missing from the parts of a package that no simulated order imports.

A package whose extension was left out has no native code to give it an order, and a large one imports its subpackages
lazily. Evaluating every module would be slow, so a search of the text picks those that are worth following.
"""

import re
from collections.abc import Collection, Iterator

from libclash.engine.imports import hollow
from libclash.engine.imports.events import ImportNames
from libclash.engine.imports.finder import Finder, Module, ModuleKind
from libclash.engine.imports.lacks import Lack, Missing
from libclash.engine.imports.modules import Modules
from libclash.engine.imports.native_side import Opening
from libclash.engine.imports.usage import is_for_users
from libclash.engine.imports.walk import ImportWalk
from libclash.packages.sources.package import Form, Package
from libclash.packages.sources.prefix import Prefix
from libclash.support import paths

# At a module's top level: `from .a._b import c`, `from pkg import _b` and `import pkg._b`.
_PRIVATE_IMPORT = re.compile(rb"\n(?:from ([\w.]*\b_\w+) import|from ([\w.]+) import (_\w+)|import ([\w.]+\._\w+))")
_MOST_WALKS = 40
_NOT_PUBLIC = ("_", "test", "setup", "conftest", "example", "doc")


class _EveryLoadWorks:
    """Other rules judge the loads. This only notes those of files that are not there."""

    def __init__(self, prefix: Prefix) -> None:
        self.in_vain: list[Opening] = []
        self._prefix = prefix

    def open(self, opening: Opening) -> bool:
        is_absent = self._prefix.lacks(opening.path)
        if is_absent and not opening.optional:
            self.in_vain.append(opening)
        return not is_absent

    def has_library(self, name: str) -> bool:
        return True

    def add_dll_directory(self, path: str) -> None:
        pass

    def remove_dll_directory(self, path: str) -> None:
        pass

    def extend_path(self, folders: list[str]) -> None:
        pass


def unimportable(modules: Modules, simulated: Collection[str]) -> list[tuple[Module, Missing]]:
    """Return each public module of the judged packages that cannot be imported, with what it lacks."""
    judged = (package for package in modules.prefix.packages if package.judged)
    return [each for package in judged for each in _missing_in(package, modules, simulated)]


def _missing_in(package: Package, modules: Modules, simulated: Collection[str]) -> Iterator[tuple[Module, Missing]]:
    finder = modules.finder
    names = [name for name in _worth_following(package, modules) if name not in simulated]
    main_modules = _top_level_modules(package, modules) if names else []
    done_without: set[str] = set()
    for name in list(dict.fromkeys(names))[:_MOST_WALKS]:
        module = finder.find(name)
        if module is None:
            continue
        loads = _EveryLoadWorks(modules.prefix)
        walk = ImportWalk(modules, loads)
        walk.start_python()
        walk.import_module(name)
        if "." not in name:
            done_without |= walk.done_without
        # Where an order imports the package, the loader has already met what is absent.
        is_loader_asked = name.partition(".")[0] in simulated
        for missing in walk.missing if is_loader_asked else [*walk.missing, *_absent_libraries(loads, modules)]:
            is_own_fault = _is_about_its_own_files(missing, package, modules)
            if name in main_modules or (is_own_fault and ("." not in name or missing.name not in done_without)):
                yield module, missing


def _is_about_its_own_files(missing: Missing, package: Package, modules: Modules) -> bool:
    """An optional part may import what it likes of other projects."""
    is_own_kind = missing.lack in (Lack.MODULE, Lack.INIT_FUNCTION, Lack.LIBRARY)
    return is_own_kind and modules.prefix.owners[missing.needed_by] is package


def _absent_libraries(loads: _EveryLoadWorks, modules: Modules) -> Iterator[Missing]:
    for opening in loads.in_vain:
        if opening.location:
            missing = modules.linker.missing_library([opening.path], opening.location)
            if missing:
                yield missing


def _worth_following(package: Package, modules: Modules) -> Iterator[str]:
    if package.form is Form.INSTALLED:
        # Of an environment's many packages, follow only those that were built for a platform and hold nothing for it.
        has_natives = next(package.natives(modules.prefix.layout.site_packages), None) is not None
        if package.promises and not package.is_conda and not has_natives:
            yield from _top_level_modules(package, modules)
        return
    top_level = _top_level_modules(package, modules)
    yield from top_level
    if hollow.lacks_extensions(package):
        for top in top_level:
            yield from _public_submodules(top, modules.finder)
    if package.promises:
        for path, statements in modules.usage.search(package, "private imports", _private_imports).items():
            name = modules.finder.name_of(path) if _imports_something_absent(path, statements, modules) else None
            if name and is_for_users(path):
                yield _public_part(name)


def _top_level_modules(package: Package, modules: Modules) -> list[str]:
    """Return the module that has the package's name, or else each public one at its top."""
    site = modules.prefix.layout.site_packages
    namesake = modules.finder.find(package.name.replace("-", "_"))
    if namesake and modules.prefix.owners.get(namesake.path) is package:
        return [namesake.name]
    names = []
    for path in package.files:
        if path.endswith(".py") and site in (paths.parent(path), paths.parent(path.removesuffix("/__init__.py"))):
            name = modules.finder.name_of(path)
            if name and not name.startswith(_NOT_PUBLIC):
                names.append(name)
    return package.namesakes_among(names) or names


def _public_submodules(name: str, finder: Finder) -> Iterator[str]:
    package = finder.find(name)
    for folder in package.folders if package else ():
        for entry in sorted(finder.prefix.listdir(folder) or ()):
            last = entry.removesuffix(".py")
            if last.isidentifier() and not last.startswith(_NOT_PUBLIC):
                yield f"{name}.{last}"


def _private_imports(source: bytes) -> list[str]:
    """Return `MODULE` for each import of a private module, and `PACKAGE NAME` for each of a private name."""
    statements = _PRIVATE_IMPORT.findall(b"\n" + source)
    return [b" ".join(filter(None, groups)).decode() for groups in statements]


def _imports_something_absent(path: str, statements: list[str], modules: Modules) -> bool:
    """Whether a module seems to import a private module of its own project that no file provides."""
    site = modules.prefix.layout.site_packages
    own_package = paths.parent(path).removeprefix(site).strip("/").split("/")
    for statement in statements:
        spelled, _, private_name = statement.partition(" ")
        name = _absolute(spelled, own_package)
        if name.partition(".")[0] != own_package[0]:
            continue
        if not private_name:
            if _is_absent_from_a_folder(name, modules.finder):
                return True
            continue
        is_no_file = _is_absent_from_a_folder(f"{name}.{private_name}", modules.finder)
        if is_no_file and modules.linker.link(ImportNames(name, (private_name,))).lacking:
            return True
    return False


def _is_absent_from_a_folder(name: str, finder: Finder) -> bool:
    """What lies below an extension or a plain module is made at run time, so only a folder can lack a module."""
    if finder.find(name):
        return False
    while "." in name:
        name = name.rpartition(".")[0]
        above = finder.find(name)
        if above:
            return bool(above.folders) and above.kind is not ModuleKind.EXTENSION
    return True


def _absolute(spelled: str, own_package: list[str]) -> str:
    rest = spelled.lstrip(".")
    dots = len(spelled) - len(rest)
    if not dots:
        return spelled
    return ".".join(filter(None, [*own_package[: len(own_package) - dots + 1], rest]))


def _public_part(name: str) -> str:
    """Return a module's name up to its first private part: users import that."""
    parts = name.split(".")
    public = [parts[0]]
    for part in parts[1:]:
        if part.startswith("_"):
            break
        public.append(part)
    return ".".join(public)
