"""The load events of every module in a prefix, worked out when first asked for."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from libclash.engine.imports import compiled, hollow, outline, rehearsal
from libclash.engine.imports.absence import Absence
from libclash.engine.imports.events import Event, Import, Raise, Unresolved, flatten
from libclash.engine.imports.finder import Finder, Module, ModuleKind
from libclash.engine.imports.reuse import Evaluated, EventMemory
from libclash.engine.imports.standard import StandardLibrary
from libclash.engine.imports.statements import Evaluator
from libclash.engine.imports.usage import Usage, python_sources
from libclash.engine.imports.values import UNKNOWN, Deferred, NameScope
from libclash.packages.sources.prefix import Prefix
from libclash.support import paths

# Evaluating a module evaluates those that it takes values from, at twenty frames or more each. Python counts frames for
# each thread, so a long chain goes on in a new one, and the caller's recursion limit can stay as it is.
_MODULES_PER_THREAD = 8
_DEEPEST_EVALUATION = 200
_STAR_IMPORT = re.compile(r"import\s*\*")
_ANSWERS_ANY_NAME = re.compile(r"__getattr__|sys\.modules")
_COPIES_NAMES = re.compile(r"\b(globals|locals|vars|exec|setattr)\(|__dict__")


class Modules:
    def __init__(self, prefix: Prefix, memory: EventMemory, question: str = "") -> None:
        """`question` tells apart the runs that may read the modules in different orders."""
        self.prefix = prefix
        self.finder = Finder(prefix)
        self.usage = Usage(self.finder, self.events)
        self.absence = Absence(self.finder)
        self._sources: dict[str, str] = {}
        self._memory = memory
        self._question = question
        self._evaluations = memory.recall(self.finder, question)
        self._scopes: dict[str, NameScope] = {}
        self._current = Evaluated()
        self._depth = 0
        self._has_news = False

    @functools.cached_property
    def standard(self) -> StandardLibrary:
        return StandardLibrary(self.finder)

    def save(self) -> None:
        self._memory.remember(self.finder, self._question, self._evaluations, has_news=self._has_news)

    def free_memory(self) -> None:
        """Drop the source and the values of the modules. Their events stay, and the rest is read again on demand."""
        for scope in self._scopes.values():
            # Its functions refer back to it, and the command line seldom runs the collector.
            scope.names.clear()
        self._scopes.clear()
        self._sources.clear()
        python_sources.cache_clear()

    @functools.cached_property
    def startup(self) -> list[tuple[Module, list[Event]]]:
        """What the import lines of .pth files and sitecustomize do before any order."""
        found = []
        for path, lines in self.finder.pth_files():
            scope = NameScope(Module(paths.base_name(path), ModuleKind.SOURCE, path), {})
            scope.source = "\n".join(line if line.startswith(("import ", "import\t")) else "" for line in lines)
            found.append((scope.module, Evaluator(self).run_module(outline.outline(scope.source), scope)))
        customise = self.finder.find("sitecustomize")
        if customise:
            found.append((customise, [Import(customise.name, 0)]))
        return found

    def read_ahead(self) -> None:
        """Work through the Python of large wheels now, while other threads are still inflating their binaries."""
        unfinished = (package for package in self.prefix.packages if package.judged and package.store.is_still_reading)
        pending = [package.name.replace("-", "_") for package in unfinished]
        seen = set()
        while pending:
            name = pending.pop()
            module = None if name in seen else self.finder.find(name)
            seen.add(name)
            if module and module.kind is ModuleKind.SOURCE:
                imports = [event.module for event in flatten(self.events(module)) if isinstance(event, Import)]
                pending += [*reversed(imports), name.rpartition(".")[0]]

    def events(self, module: Module) -> list[Event]:
        if module.name not in self._evaluations:
            if module.kind is ModuleKind.SOURCE:
                self.scope_of(module.name)
            else:
                evaluated = self._evaluations[module.name] = Evaluated()
                with self._noting_in(evaluated):
                    self.finder.find(module.name)
                    evaluated.events = list(compiled.imports_of(module, self.finder, self.may_bind))
        return self._evaluations[module.name].events

    def scope_of(self, module: str) -> NameScope | None:
        """Return a module's names, evaluating it first if need be. In an import cycle, only some are there yet."""
        self._current.modules_read.add(module)
        found = self.finder.find(module)
        if found is None or module in self._scopes:
            return self._scopes.get(module)
        scope = self._scopes[module] = self._new_scope(found)
        self._has_news = True
        if found.kind is ModuleKind.SOURCE:
            is_new = module not in self._evaluations
            evaluated = self._evaluations.setdefault(module, Evaluated())
            with self._noting_in(evaluated):
                self.finder.find(module)
                events = self._evaluate_nested(found, scope)
            if is_new:
                evaluated.events = events
        return scope

    def deferred(self, compute: Callable[[], Any]) -> Deferred:
        """Return a value that is worked out on demand. What that looks at counts for the module that made it."""
        maker = self._current

        def compute_for_maker() -> Any:
            with self._noting_in(maker):
                return compute()

        return Deferred(compute_for_maker)

    def may_bind(self, package: str, name: str, asking: NameScope | None = None, line: int = 0) -> bool:
        """Whether `from package import name` may find an attribute, judging by the text of its __init__.py.

        `asking` and `line` say where the statement is.
        """
        module = self.finder.find(package)
        if module is None or not module.folders or module.kind is ModuleKind.EXTENSION or name.startswith("__"):
            return True
        if module.kind is ModuleKind.NAMESPACE:
            return False
        source = self._source(module)
        if asking is None or asking.module.name != package:
            is_named = name in source
        else:
            # The text holds the name anyway, in the very statement that asks. Only what comes before can bind it.
            source = "\n".join(source.split("\n")[:line])
            definition = rf"\b(def|class|as|global)\s+{name}\b|\b{name}\s*(:.*)?=[^=]|[\"']{name}[\"']"
            is_named = name in asking.names or re.search(definition, source) is not None
        comes_with_a_star = not name.startswith("_") and _STAR_IMPORT.search(source) is not None
        if is_named or comes_with_a_star:
            return True
        if self.finder.is_stub_of_a_lost_extension(f"{package}.{name}"):
            return False
        if _ANSWERS_ANY_NAME.search(source):
            return True
        # Private names are copied from an extension, if at all.
        owner = self.prefix.owners.get(module.path)
        has_none_to_copy = name.startswith("_") and owner is not None and hollow.lacks_extensions(owner)
        return not has_none_to_copy and _COPIES_NAMES.search(source) is not None

    def offers(self, package: str, name: str) -> bool:
        """Whether a package's __init__.py has a name in quotes, as in `__all__` or a list of lazy submodules."""
        module = self.finder.find(package)
        if module is None or module.kind is not ModuleKind.SOURCE:
            return False
        return re.search(rf"""["']{re.escape(name)}["']""", self._source(module)) is not None

    def _source(self, module: Module) -> str:
        if module.name not in self._sources:
            data = self.prefix.python_source(self.prefix.file(module.path) or module.path)
            self._sources[module.name] = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        return self._sources[module.name]

    @contextlib.contextmanager
    def _noting_in(self, evaluated: Evaluated) -> Iterator[None]:
        outer = self._current
        self._current = evaluated
        try:
            with self.finder.noting_in(evaluated.places):
                yield
        finally:
            self._current = outer

    def _new_scope(self, module: Module) -> NameScope:
        names = {
            "__name__": module.name,
            "__file__": self.prefix.absolute(module.path),
            "__package__": module.name if module.folders else module.name.rpartition(".")[0],
            "__path__": [self.prefix.absolute(folder) for folder in module.folders],
            "__spec__": UNKNOWN,
        }
        return NameScope(module, names)

    def _evaluate_nested(self, module: Module, scope: NameScope) -> list[Event]:
        if self._depth >= _DEEPEST_EVALUATION:
            return [Unresolved("imports nest too deeply to follow", 1)]
        self._depth += 1
        try:
            if self._depth % _MODULES_PER_THREAD:
                return self._evaluate(module, scope)
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(self._evaluate, module, scope).result()
        finally:
            self._depth -= 1

    def _evaluate(self, module: Module, scope: NameScope) -> list[Event]:
        real = self.prefix.file(module.path) or module.path
        if self.prefix.facts(real).size > outline.LARGEST_SOURCE:
            return [Unresolved(f"its source is over {outline.LARGEST_SOURCE >> 20} MiB", 1)]
        scope.source = self._source(module)
        evaluator = Evaluator(self)
        events = evaluator.run_module(outline.outline(scope.source), scope)
        raises_anyway = any(isinstance(event, Raise) for event in events)
        if evaluator.has_guarded_load and "raise" in scope.source and not raises_anyway:
            fresh_scope = self._new_scope(module)
            fresh_scope.source = scope.source
            events += rehearsal.needed_loads(self, fresh_scope)
        return events
