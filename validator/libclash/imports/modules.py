"""The load events of every module in a prefix, worked out when first asked for."""

import functools
import re
import sys
from collections.abc import Iterator

from libclash import cache
from libclash.imports import outline
from libclash.imports.events import Attempt, Event, Import, ImportFile, OpenLibrary, Unresolved, flatten
from libclash.imports.finder import Finder, Kind, Module
from libclash.imports.standard import StandardLibrary
from libclash.imports.statements import Evaluator
from libclash.imports.values import UNKNOWN, Scope
from libclash.knowledge.runtimes import stem
from libclash.sources import paths
from libclash.sources.package import Package
from libclash.sources.prefix import Prefix

# Evaluation nests as deeply as the imports that it needs values from, at some twenty frames a module.
_RECURSION_LIMIT = 4000
_TEST_FOLDER = re.compile(r"/(tests?|testing|examples?|demos?|benchmarks?)/")


class Modules:
    def __init__(self, prefix: Prefix, question: str = "") -> None:
        """In an import cycle, values depend on which module is read first, so events are cached per `question`."""
        self.prefix, self.finder = prefix, Finder(prefix)
        self._scopes: dict[str, Scope] = {}
        fingerprints = [(package.store.fingerprint, package.name) for package in prefix.packages]
        interpreter = prefix.interpreter and (prefix.interpreter, prefix.facts(prefix.interpreter).sha256)
        self._key = f"events {prefix.layout} {prefix.root} {interpreter} {fingerprints} {question}"
        cached = cache.load(self._key)
        self._events: dict[str, list[Event]] = cached if isinstance(cached, dict) else {}
        self._named: dict[str, bool] = {}
        self._loaders: dict[str, str | None] = {}
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))

    @functools.cached_property
    def standard(self) -> StandardLibrary:
        return StandardLibrary(self.finder)

    def save(self) -> None:
        if self._scopes:
            cache.store(self._key, self._events)

    @functools.cached_property
    def startup(self) -> list[tuple[Module, list[Event]]]:
        """What the import lines of .pth files and sitecustomize do before any order."""
        site, found = self.prefix.layout.site_packages, []
        for name in sorted(name for name in self.prefix.listdir(site) or () if name.endswith(".pth")):
            if real := self.prefix.file(paths.join(site, name)):
                lines = self.prefix.read(real).decode("utf-8-sig", "replace").splitlines()
                scope = Scope(Module(name, Kind.SOURCE, real), {})
                scope.source = "\n".join(line if line.startswith(("import ", "import\t")) else "" for line in lines)
                found.append((scope.module, Evaluator(self).run_module(outline.outline(scope.source), scope)))
        if customise := self.finder.find("sitecustomize"):
            found.append((customise, [Import(customise.name, 0)]))
        return found

    def read_ahead(self) -> None:
        """Work through the Python of large wheels now, while other threads are still inflating their binaries."""
        large = (one for one in self.prefix.packages if one.judged and one.store.has_large_members)
        pending, seen = [package.name.replace("-", "_") for package in large if not self._events], set()
        while pending:
            name = pending.pop()
            if name not in seen and (module := self.finder.find(name)) and module.kind is Kind.SOURCE:
                seen.add(name)
                imports = [event.module for event in flatten(self.events(module)) if isinstance(event, Import)]
                pending += [*reversed(imports), name.rpartition(".")[0]]

    def events(self, module: Module) -> list[Event]:
        if module.name not in self._events:
            if module.kind is Kind.SOURCE:
                self.scope_of(module.name)
            else:
                self._events[module.name] = list(self._imports_from_c(module))
        return self._events.get(module.name, [])

    def scope_of(self, module: str) -> Scope | None:
        if module in self._scopes:
            return self._scopes[module]
        found = self.finder.find(module)
        if found is None:
            return None
        path = self.prefix.absolute(found.path)
        package = module if found.folders else module.rpartition(".")[0]
        names = {"__name__": module, "__file__": path, "__package__": package, "__spec__": UNKNOWN}
        folders = [self.prefix.absolute(folder) for folder in found.folders]
        scope = self._scopes[module] = Scope(found, {**names, "__path__": folders})
        if found.kind is Kind.SOURCE:
            self._events.setdefault(module, self._evaluate(found, scope))
        return scope

    def _evaluate(self, module: Module, scope: Scope) -> list[Event]:
        real = self.prefix.file(module.path) or module.path
        if self.prefix.facts(real).size > outline.LARGEST_SOURCE:
            return [Unresolved(f"its source is over {outline.LARGEST_SOURCE >> 20} MiB", 1)]
        scope.source = self.prefix.read(real).decode("utf-8-sig", "replace").replace("\r\n", "\n")
        return Evaluator(self).run_module(outline.outline(scope.source), scope)

    def _imports_from_c(self, module: Module) -> Iterator[Event]:
        """An extension names the modules that it imports in its strings. Other extensions among them are likely."""
        real = self.prefix.file(module.path)
        binary = self.prefix.binary(real) if real else None
        for name in binary.python_modules if binary else ():
            if name.endswith("_CAPI") and self.finder.is_standard(name):
                yield Import(name.rpartition(".")[0], 0)
            # Another package's public module is more often imported by a function than at the start.
            at_start = "._" in name or name.partition(".")[0] == module.name.partition(".")[0]
            if at_start and name != module.name and (found := self.finder.find(name)) and found.kind is Kind.EXTENSION:
                yield Attempt([Import(name, 0)])

    def sources_mentioning(self, package: Package, word: str) -> Iterator[str]:
        needle = word.encode()
        for path, name in package.files.items():
            readable = path.endswith(".py") and package.store.facts(name).size <= outline.LARGEST_SOURCE
            if readable and needle in package.store.read(name):
                yield path

    def _word(self, path: str) -> str:
        """What source must spell to load a file, whichever prefix and suffix it adds."""
        name = paths.base_name(path)
        return name[: len(stem(name))].removeprefix("lib")

    def is_named(self, path: str) -> bool:
        """Whether the package has a string that names the file, and code that opens libraries."""
        if path not in self._named:
            owner = self.prefix.owners[path]
            spelling = re.compile(
                rf"""["'/](lib)?{re.escape(self._word(path))}(["']|\.(so|dylib|dll|\d|\{{|%))""".encode()
            )
            sources = self.sources_mentioning(owner, self._word(path))
            named = any(spelling.search(self.prefix.read(source)) for source in sources)
            opens = (
                self.sources_mentioning(owner, call) for call in ("CDLL(", "LoadLibrary(", "load_library(", "dlopen(")
            )
            self._named[path] = named and any(next(sources, None) for sources in opens)
        return self._named[path]

    def is_required(self, path: str) -> bool:
        return self.loader_of(path) is not None

    def loader_of(self, path: str) -> str | None:
        """A module of the file's own package, tests aside, that loads it unconditionally."""
        if path not in self._loaders:
            owner, name = self.prefix.owners.get(path), self.finder.name_of(path)
            sources = self.sources_mentioning(owner, self._word(path)) if owner else ()
            names = (self.finder.name_of(source) for source in sources if not _TEST_FOLDER.search(source))
            modules = (self.finder.find(one) for one in names if one)
            self._loaders[path] = next((one.name for one in modules if one and self._loads(one, path, name)), None)
        return self._loaders[path]

    def _loads(self, module: Module, path: str, name: str | None) -> bool:
        for event in self.events(module):
            match event:
                case Import(imported, _, guarded) if imported == name:
                    # A submodule that explains the failure is the front of an optional part.
                    return not guarded or bool(module.folders) or "." not in module.name
                case OpenLibrary(opened) | ImportFile(opened) if opened in (path, paths.base_name(path)):
                    return True
                case Import(imported) if not self.finder.is_importable(imported.partition(".")[0]):
                    return False  # The module is for those who install something more.
        return False
