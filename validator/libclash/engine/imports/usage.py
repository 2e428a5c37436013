"""Which words a package's Python code holds, and whether it needs one of its native files."""

import re
from collections.abc import Callable

from libclash.engine.imports import outline
from libclash.engine.imports.events import (
    ENVIRONMENT,
    USUAL,
    Assumptions,
    Chance,
    Event,
    Failing,
    FindLibrary,
    Flag,
    Import,
    ImportFile,
    ImportNames,
    ModuleSummary,
    OpenLibrary,
)
from libclash.engine.imports.finder import Finder, Module
from libclash.engine.imports.summaries import Summaries
from libclash.knowledge.runtimes import stem
from libclash.packages.archives.texts import is_in_test_suite
from libclash.packages.sources.package import Package
from libclash.support import paths

_NOT_FOR_USERS = re.compile(r"/(tests?|testing|examples?|demos?|benchmarks?)/")
_MOST_NAMES_TRIED = 4
_OPENING_CALLS = ("CDLL(", "LoadLibrary(", "load_library(", "dlopen(")


def is_for_users(path: str) -> bool:
    """Whether a module is part of what a package offers, and not of its tests or examples."""
    return not _NOT_FOR_USERS.search(path)


def python_sources(package: Package) -> list[tuple[str, bytes]]:
    """Return the path and the code of each Python file, the test suite aside."""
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
    def __init__(
        self, finder: Finder, summaries: Summaries, summary_of: Callable[[Module, Assumptions], ModuleSummary]
    ) -> None:
        self._finder = finder
        self._prefix = finder.prefix
        self._summaries = summaries
        self._summary_of = summary_of
        self._loaders: dict[str, str | None] = {}
        self._last_read: tuple[Package, list[tuple[str, bytes]]] | None = None

    def free_memory(self) -> None:
        self._last_read = None

    def search(self, package: Package, question: str, find: Callable[[bytes], list[str]]) -> dict[str, list[str]]:
        """Return what `find` finds in each Python file where it finds anything.

        The answer is kept in the package's summary under `question`, which spares the next run all of its source.
        """

        def work() -> dict[str, list[str]]:
            # The questions about one package come together.
            if self._last_read is None or self._last_read[0] is not package:
                self._last_read = package, python_sources(package)
            results = ((path, find(source)) for path, source in self._last_read[1])
            return {path: found for path, found in results if found}

        return self._summaries.search(package, question, work)

    def sources_mentioning(self, package: Package, word: str) -> list[str]:
        """Return the package's Python files, its test suite aside, whose code holds `word`."""
        needle = word.encode("utf-8", "replace")
        return list(self.search(package, f"word {word!a}", lambda source: [""] if needle in source else []))

    def sources_matching(self, package: Package, pattern: re.Pattern[bytes], word: str = "") -> list[str]:
        """As `sources_mentioning`, for a pattern. A `word` that every match holds makes the search quicker."""
        needle = word.encode("utf-8", "replace")

        def find(source: bytes) -> list[str]:
            return [""] if needle in source and pattern.search(source) else []

        return list(self.search(package, f"pattern {pattern.pattern!a}", find))

    def is_named(self, path: str) -> bool:
        """Whether the package has a string that names the file, and code that opens libraries."""
        owner = self._prefix.owners[path]
        word = _word_for(path)
        spelling = re.compile(rf"""["'/](lib)?{re.escape(word)}(["']|\.(so|dylib|dll|\d|\{{|%))""".encode())
        names_it = bool(self.sources_matching(owner, spelling, word))
        return names_it and any(self.sources_mentioning(owner, call) for call in _OPENING_CALLS)

    def folders_it_may_add(self, path: str) -> list[str]:
        """Return the folders of DLLs of a file's package, if its code can add a DLL directory at all."""
        owner = self._prefix.owners.get(path)
        if owner is None:
            return []
        folders = {paths.parent(file): None for file in owner.files if file.lower().endswith(".dll")}
        can_add = folders and any(map(is_for_users, self.sources_mentioning(owner, "add_dll_directory(")))
        return list(folders) if can_add else []

    def is_required(self, path: str) -> bool:
        return self.loader_of(path) is not None

    def loader_of(self, path: str) -> str | None:
        """Return a module of the file's own package, tests aside, that certainly loads it and fails without it."""
        if path not in self._loaders:
            self._loaders[path] = self._find_loader(path)
        return self._loaders[path]

    def _find_loader(self, path: str) -> str | None:
        owner = self._prefix.owners.get(path)
        if owner is None:
            return None
        import_name = self._finder.name_of(path)
        for source in self.sources_mentioning(owner, _word_for(path)):
            name = self._finder.name_of(source) if is_for_users(source) else None
            module = self._finder.find(name) if name else None
            if module and self._needs(module, path, import_name):
                return module.name
        return None

    def _needs(self, module: Module, path: str, import_name: str | None) -> bool:
        for event in self._summary_of(module, self._on_any_machine(module, path)).events:
            if event.chance is not Chance.CERTAIN:
                continue
            if _asks_for(event, path, import_name):
                return not event.guarded or self._fails_without(module, event)
            needed = event.module.partition(".")[0] if type(event) is Import and not event.guarded else None
            if needed and self._finder.is_there(needed, module) is False:
                return False  # The module is for those who install something more.
        return False

    def _on_any_machine(self, module: Module, path: str) -> Assumptions:
        """Return assumptions that leave open what differs between processes: the machine's libraries, and switches."""
        read = self._summary_of(module, USUAL).flags_read
        holders = filter(None, map(self._finder.find, sorted({name.partition(":")[0] for name in read})))
        changed = (
            self._summary_of(holder, self._with_doubtful_tests(holder, path)).flags_changed for holder in holders
        )
        flags = frozenset(Flag(flag.name) for each in changed for flag in each if flag.name in read)
        flags |= {Flag(name) for name in read if self._may_be_set_by_its_package(name, module)}
        own = self._with_doubtful_tests(module, path)
        return own._replace(flags=flags) if flags else own

    def _may_be_set_by_its_package(self, flag: str, reader: Module) -> bool:
        holder, _, variable = flag.partition(":")
        if holder != ENVIRONMENT:
            return False
        setting = re.compile(
            rf"""(setdefault\(\s*["']{re.escape(variable)}\b|{re.escape(variable)}["']\] *=[^=])""".encode()
        )
        setters = self.sources_matching(self._prefix.owners[reader.path], setting, variable)
        return any(path != reader.path and is_for_users(path) for path in setters)

    def _with_doubtful_tests(self, module: Module, path: str) -> Assumptions:
        assumptions = USUAL
        # The failure of one test shows the next name that is tried.
        for _ in range(_MOST_NAMES_TRIED):
            before = assumptions
            for event in self._summary_of(module, assumptions).events:
                tries_a_name = type(event) is OpenLibrary and event.guarded and "/" not in event.name
                if (tries_a_name or type(event) is FindLibrary) and not _asks_for(event, path, None):
                    assumptions = assumptions.with_failure(event, Failing("OSError", Chance.UNLIKELY))
            if assumptions == before:
                break
        return assumptions

    def _fails_without(self, module: Module, event: Event) -> bool:
        if type(event) is not OpenLibrary and "." in module.name and not module.folders:
            # A plain submodule that catches the error, to raise its own, stands for an optional part of the package.
            return False
        failing = Failing("OSError" if type(event) is OpenLibrary else "ImportError")
        return self._summary_of(module, USUAL.with_failure(event, failing)).certain_raise is not None


def _asks_for(event: Event, path: str, import_name: str | None) -> bool:
    match event:
        case Import(imported):
            return imported == import_name
        case ImportNames(package, names):
            return any(f"{package}.{name}" == import_name for name in names)
        case OpenLibrary(opened) | ImportFile(opened):
            return opened in (path, paths.base_name(path))
    return False
