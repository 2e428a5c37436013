"""The summary of every module in a prefix: taken from the store where it still holds, and otherwise evaluated."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from libclash.engine.imports import compiled, outline
from libclash.engine.imports.code import Source
from libclash.engine.imports.evaluator import Evaluator
from libclash.engine.imports.events import USUAL, Assumptions, Import, ModuleSummary, Names, Unresolved
from libclash.engine.imports.finder import Finder, Module, ModuleKind
from libclash.engine.imports.linking import Linker
from libclash.engine.imports.standard import StandardLibrary
from libclash.engine.imports.summaries import Shelf, Summaries
from libclash.engine.imports.usage import Usage
from libclash.engine.imports.values import UNKNOWN
from libclash.engine.imports.variables import Variable
from libclash.packages.sources.prefix import Prefix
from libclash.support import paths

# Evaluating a module evaluates those that it takes values from, at twenty frames or more each. Python counts frames for
# each thread, so a long chain goes on in a new one, and the caller's recursion limit can stay as it is.
_MODULES_PER_THREAD = 3
_DEEPEST_EVALUATION = 200
_NAMESPACE = ModuleSummary(names=Names())


class Modules:
    def __init__(self, prefix: Prefix, shelf: Shelf, *, is_whole_set: bool = False) -> None:
        """`is_whole_set` says that an installer has chosen the packages, so that there will be no others."""
        self.prefix = prefix
        self.finder = Finder(prefix)
        self._summaries = Summaries(self.finder, shelf)
        self.usage = Usage(self.finder, self._summaries, self.summary)
        self.linker = Linker(self.finder, self.summary, self.usage, is_whole_set=is_whole_set)
        self._known: dict[str, ModuleSummary] = {}
        self._variants: dict[tuple[str, Assumptions], ModuleSummary] = {}
        self._evaluators: dict[str, Evaluator | None] = {}
        self._depth = 0

    @functools.cached_property
    def standard(self) -> StandardLibrary:
        return StandardLibrary(self.finder)

    def save(self) -> None:
        self._summaries.save()

    def free_memory(self) -> None:
        """Drop the source and the values of the modules. Their summaries stay, and the rest is read again on demand."""
        for evaluator in filter(None, self._evaluators.values()):
            # Its functions refer back to it, and the command line seldom runs the collector.
            evaluator.forget()
        self._evaluators.clear()
        self.usage.free_memory()

    @functools.cached_property
    def startup(self) -> list[Module]:
        """The .pth files and sitecustomize, whose imports run before any order."""
        found = [Module(paths.base_name(path), ModuleKind.STARTUP, path) for path, _ in self.finder.pth_files()]
        return [*found, *filter(None, [self.finder.find("sitecustomize")])]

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
                events = self.summary(module).events
                imports = [event.module for event in events if type(event) is Import and event.chance.is_followed]
                pending += [*reversed(imports), name.rpartition(".")[0]]

    def summary(self, module: Module, assumptions: Assumptions = USUAL) -> ModuleSummary:
        """Return what a module does in a process of which these assumptions hold."""
        if assumptions is USUAL:
            if module.name not in self._known:
                self._known[module.name] = self._stored_or_evaluated(module, assumptions)
            return self._known[module.name]
        key = module.name, assumptions
        if key not in self._variants:
            self._variants[key] = self._stored_or_evaluated(module, assumptions)
        return self._variants[key]

    def _stored_or_evaluated(self, module: Module, assumptions: Assumptions) -> ModuleSummary:
        if module.kind is ModuleKind.NAMESPACE:
            return _NAMESPACE
        summary = self._summaries.module(module, assumptions)
        if summary is None:
            summary = self._summarise(module, assumptions)
            self._summaries.keep_module(module, assumptions, summary)
        return summary

    def _summarise(self, module: Module, assumptions: Assumptions) -> ModuleSummary:
        if module.kind is ModuleKind.EXTENSION:
            return compiled.summary(module, self.finder, assumptions)
        usual = self._usual_evaluator(module)
        if usual is None:
            return ModuleSummary((Unresolved(f"its source is over {outline.LARGEST_SOURCE >> 20} MiB", line=1),))
        usual.run_to(None)
        evaluator = usual if assumptions is USUAL else Evaluator(self, usual.top.source, assumptions)
        evaluator.run_to(None)
        return evaluator.summary(usual)

    def variable(self, module: str, name: str) -> Variable:
        """Return a module's variable, evaluating the module as far as need be."""
        found = self.finder.find(module)
        if found and found.kind is ModuleKind.NAMESPACE:
            return Variable(self.standard.module_variables(found)[name]) if name == "__path__" else Variable()
        evaluator = self._usual_evaluator(found) if found and found.kind is ModuleKind.SOURCE else None
        if evaluator is None:
            is_known = found is not None and name == "__file__"
            return Variable(self.standard.module_variables(found)[name]) if found and is_known else Variable()
        if evaluator.can_run_to(name):
            if self._depth >= _DEEPEST_EVALUATION:
                return Variable(UNKNOWN)
            self._nested(functools.partial(evaluator.run_to, name))
        self.finder.places |= evaluator.places
        return evaluator.variable(name)

    def _nested(self, work: Callable[[], None]) -> None:
        self._depth += 1
        try:
            if self._depth % _MODULES_PER_THREAD:
                work()
            else:
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(work).result()
        finally:
            self._depth -= 1

    def _usual_evaluator(self, module: Module) -> Evaluator | None:
        if module.name not in self._evaluators:
            self._evaluators[module.name] = self._new_evaluator(module)
        return self._evaluators[module.name]

    def _new_evaluator(self, module: Module) -> Evaluator | None:
        """Return None if the source is too large."""
        real = self.prefix.file(module.path) or module.path
        if self.prefix.facts(real).size > outline.LARGEST_SOURCE:
            return None
        text = self.prefix.python_source(real).decode("utf-8-sig", "replace").replace("\r\n", "\n")
        if module.kind is ModuleKind.STARTUP:
            text = "\n".join(line if line.startswith(("import ", "import\t")) else "" for line in text.split("\n"))
        evaluator = Evaluator(self, Source(module, text), USUAL)
        evaluator.places.add(self.finder.place_of(module.path))
        return evaluator
