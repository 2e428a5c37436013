"""How a package's own Python code uses one of its native files: not at all, perhaps, or always."""

import functools
import re
from collections.abc import Callable

from libclash.engine.imports import outline
from libclash.engine.imports.events import Event, Import, ImportFile, OpenLibrary
from libclash.engine.imports.finder import Finder, Module
from libclash.knowledge.runtimes import stem
from libclash.packages.archives.texts import is_in_test_suite
from libclash.packages.sources.package import Form, Package
from libclash.support import cache, paths

_NOT_FOR_USERS = re.compile(r"/(tests?|testing|examples?|demos?|benchmarks?)/")
_OPENING_CALLS = ("CDLL(", "LoadLibrary(", "load_library(", "dlopen(")
_SEARCHES = cache.Table(
    "search", dict[str, list[str]], made_by=("packages/archives", "engine/imports", "packages/sources")
)
_FILES_WORTH_AN_ENTRY = 50


def is_for_users(path: str) -> bool:
    """Whether a module is part of what a package offers, and not of its tests or examples."""
    return not _NOT_FOR_USERS.search(path)


def sources_mentioning(package: Package, word: str) -> list[str]:
    """Return the package's Python files, its test suite aside, whose code holds `word`."""
    if word not in package.mentions:
        needle = word.encode()
        found = search_sources(package, f"word {word}", lambda source: [word] if needle in source else [])
        package.mentions[word] = list(found)
    return package.mentions[word]


def search_sources(package: Package, question: str, search: Callable[[bytes], list[str]]) -> dict[str, list[str]]:
    """Return what a search finds in each Python file where it finds anything. `question` names the search.

    For a package file of some size the answer is kept in the cache, which spares the next run all of its source.
    """
    is_kept = package.form in (Form.WHEEL, Form.CONDA) and len(package.files) >= _FILES_WORTH_AN_ENTRY
    key = f"{package.store.fingerprint} {question}"
    by_member = _SEARCHES.load(key) if is_kept else None
    if by_member is None:
        results = ((package.files[path], search(source)) for path, source in python_sources(package))
        by_member = {member: found for member, found in results if found}
        if is_kept:
            _SEARCHES.store(key, by_member)
    return {path: by_member[member] for path, member in package.files.items() if member in by_member}


@functools.lru_cache(maxsize=2)
def python_sources(package: Package) -> list[tuple[str, bytes]]:
    """Return each Python file's path and code. The questions about one package come together, so they are kept."""
    sources = []
    for path, name in package.files.items():
        is_code = path.endswith(".py") and not is_in_test_suite(name)
        if is_code and package.store.facts(name).size <= outline.LARGEST_SOURCE:
            sources.append((path, package.store.python_source(name)))
    return sources


def _word_for(path: str) -> str:
    """Return what source must spell to load a file, whichever prefix and suffix it adds."""
    file_name = paths.base_name(path)
    return file_name[: len(stem(file_name))].removeprefix("lib")


class Usage:
    def __init__(self, finder: Finder, events_of: Callable[[Module], list[Event]]) -> None:
        self._finder = finder
        self._prefix = finder.prefix
        self._events_of = events_of
        self._named: dict[str, bool] = {}
        self._loaders: dict[str, str | None] = {}

    def is_named(self, path: str) -> bool:
        """Whether the package has a string that names the file, and code that opens libraries."""
        if path not in self._named:
            owner = self._prefix.owners[path]
            word = _word_for(path)
            spelling = re.compile(rf"""["'/](lib)?{re.escape(word)}(["']|\.(so|dylib|dll|\d|\{{|%))""".encode())
            sources = map(self._prefix.python_source, sources_mentioning(owner, word))
            names_it = any(map(spelling.search, sources))
            self._named[path] = names_it and any(sources_mentioning(owner, call) for call in _OPENING_CALLS)
        return self._named[path]

    def folders_it_may_add(self, path: str) -> list[str]:
        """Return the folders of DLLs of a file's package, if its code can add a DLL directory at all."""
        owner = self._prefix.owners.get(path)
        if owner is None:
            return []
        folders = {paths.parent(file): None for file in owner.files if file.lower().endswith(".dll")}
        can_add = folders and any(map(is_for_users, sources_mentioning(owner, "add_dll_directory(")))
        return list(folders) if can_add else []

    def is_required(self, path: str) -> bool:
        return self.loader_of(path) is not None

    def loader_of(self, path: str) -> str | None:
        """Return a module of the file's own package, tests aside, that loads it unconditionally."""
        if path not in self._loaders:
            self._loaders[path] = self._find_loader(path)
        return self._loaders[path]

    def _find_loader(self, path: str) -> str | None:
        owner = self._prefix.owners.get(path)
        if owner is None:
            return None
        import_name = self._finder.name_of(path)
        for source in sources_mentioning(owner, _word_for(path)):
            name = self._finder.name_of(source) if is_for_users(source) else None
            module = self._finder.find(name) if name else None
            if module and self._loads(module, path, import_name):
                return module.name
        return None

    def _loads(self, module: Module, path: str, import_name: str | None) -> bool:
        for event in self._events_of(module):
            match event:
                case Import(imported, _, guarded) if imported == import_name:
                    # A submodule that explains the failure is the front of an optional part.
                    is_front_of_a_part = guarded and not module.folders and "." in module.name
                    return not is_front_of_a_part
                case OpenLibrary(opened) | ImportFile(opened) if opened in (path, paths.base_name(path)):
                    return True
                case Import(imported) if not self._finder.is_importable(imported.partition(".")[0]):
                    return False  # The module is for those who install something more.
        return False
