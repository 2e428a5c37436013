"""The Session, through which every command judges its sets of packages."""

import contextlib
import gc
from collections.abc import Iterator
from dataclasses import replace

from libclash.engine import groups, policy, provenance
from libclash.engine.analysis import Analysis, require_modules
from libclash.engine.assembly import Assembly
from libclash.engine.imports import unreached
from libclash.engine.imports.modules import Modules
from libclash.engine.imports.summaries import Shelf
from libclash.engine.loaders.base import Machine, SymbolMemo
from libclash.engine.loaders.orders import Survey
from libclash.engine.loaders.system import System
from libclash.engine.project_order import project_order
from libclash.engine.rules.registry import RULES
from libclash.engine.rules.scene import Scene
from libclash.installs.resolve import sets
from libclash.installs.resolve.reader import PackageReader
from libclash.installs.resolve.shared_facts import store_for
from libclash.model.install_set import InstallSet
from libclash.model.machine import MachineSpec
from libclash.model.request import Imports, Request
from libclash.model.results import OtherChoice, Skipped, UnjudgedGroup
from libclash.model.settings import Settings
from libclash.packages.sources.consulted import Consulted
from libclash.packages.sources.prefix import Prefix
from libclash.packages.sources.system_files import SystemFiles
from libclash.packages.systems import described
from libclash.support import progress
from libclash.support.errors import FetchError


class Session:
    """Judges InstallSets, and remembers its work, so that a set which differs by one package costs about one package.

    It remembers the packages that it has read, their summaries, and the symbols that binaries share.
    So it does not see a file change: after changing one, make a new Session.
    """

    def __init__(self, settings: Settings, *, offers_solve: bool = True, reader: PackageReader | None = None) -> None:
        policy.validate(settings)
        self.settings = settings
        self._offers_solve = offers_solve
        self.reader = reader or PackageReader(store_for(settings.facts))
        self._shelf = Shelf(self.reader.store)
        self._symbols: SymbolMemo = {}
        self._system_files: dict[object, SystemFiles | None] = {}

    def judge_all(self, *requests: Request) -> list[Analysis]:
        """Judge every set that the requests name. A group that cannot be solved or fetched is listed as skipped."""
        analyses = [analysis for request in requests for analysis in self.judge_each(request)]
        require_modules(analyses)
        return analyses

    def judge_each(self, request: Request) -> list[Analysis]:
        """As `judge_all`, but an order may name a module that none of these sets has."""
        work = self.pending_sets(request)
        analyses = []
        errors = {}
        with (
            progress.task("Judging the sets of packages", len(work)) if len(work) > 1 else progress.silent() as advance
        ):
            for pending in work:
                try:
                    analyses.append(self.judge(sets.fetched(pending.solve(), self.reader), request))
                except FetchError as error:
                    errors[pending.target.group] = error
                advance(1)
        unjudged = groups.unjudged(errors, is_any_judged=bool(analyses))
        if all(analysis.is_an_empty_project for analysis in analyses):
            groups.refuse_empty_project([item for analysis in analyses for item in analysis.skipped])
        return [_with_skipped(analysis, unjudged) for analysis in analyses] if unjudged else analyses

    def pending_sets(self, request: Request) -> list[sets.PendingSet]:
        return groups.pending_sets(request, self.reader)

    def install_sets(self, request: Request) -> list[InstallSet]:
        """Return every set, solved. It is an error if one cannot be."""
        return [pending.solve() for pending in self.pending_sets(request)]

    def assemble(self, install_set: InstallSet) -> Assembly:
        """Read a set's packages, fetching those whose facts are not in the cache."""
        return Assembly.read(install_set, self.reader)

    def prefix(self, assembly: Assembly, machine: MachineSpec | None = None) -> Prefix:
        """Overlay the packages, on the files of the described machine. By default that is this one, if they fit it."""
        machine = machine or MachineSpec()
        key = machine.system, assembly.layout.platform
        if key not in self._system_files:
            self._system_files[key] = described.files_of(machine, assembly.layout.platform)
        files = self._system_files[key]
        return Prefix(assembly.layout, assembly.packages(), Consulted(files) if files else None)

    def judge(self, install_set: InstallSet, request: Request) -> Analysis:
        """Simulate a set's orders and run the rules.

        The request gives the orders and the system, and the words for the commands that remedies print.
        """
        assembly = self.assemble(install_set)
        prefix = self.prefix(assembly, request.machine)
        with progress.task(f"Simulating {prefix.layout.group}"), _collector_paused():
            modules = Modules(prefix, self._shelf, is_whole_set=_is_whole(install_set, request))
            modules.read_ahead()
            analysis = self._analyse(assembly, request, modules)
        modules.save()
        prefix.save_facts()
        return analysis

    def _analyse(self, assembly: Assembly, request: Request, modules: Modules) -> Analysis:
        prefix = modules.prefix
        system = System(prefix.layout.platform, prefix.system_files, frozenset(self.settings.outside_libraries))
        machine = Machine(prefix, system, self._symbols)
        survey = Survey(machine, modules)
        absent = _absent_modules(request.orders, modules)
        chosen = request.orders or survey.default_orders()
        if not request.orders and (of_project := project_order(assembly.install_set.terms, modules.finder)):
            chosen = [*chosen, of_project]
        orders = [survey.simulate(order) for order in dict.fromkeys(chosen) if order not in absent]
        processes = list(dict.fromkeys([*orders, *survey.leftovers()]))
        simulated = {name for process in processes for name in process.imports}
        unimportable = unreached.unimportable(modules, simulated)
        modules.free_memory()  # The rules need the room for symbols.
        natives = {path: native for package in survey.judged for path, native in survey.natives(package).items()}
        scene = Scene(request, prefix, system, modules, processes, natives, machine, unimportable)
        judgements = tuple(
            provenance.located(found, assembly, scene) for rule in RULES.values() for found in rule(scene)
        )
        if self._offers_solve:
            judgements = tuple(provenance.offering_solve(found, assembly, scene) for found in judgements)
        if natives and not orders and not request.orders:
            # With no module to import, the one order is the process that loads the libraries together.
            orders = processes[-1:]
        skipped = [*assembly.skipped, *survey.skipped, *described.unjudged(request.machine, prefix.layout.platform)]
        for package in survey.judged:
            if package.recipe_error:
                skipped.append(Skipped(f"what the recipe of {package.name} declares", package.recipe_error))
        for process in orders:
            skipped += process.unresolved
        return Analysis(assembly, scene, tuple(orders), judgements, tuple(dict.fromkeys(skipped)), absent)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Nearly all that judging makes lives to its end. Scanning it again and again would take as long as the work."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _is_whole(install_set: InstallSet, request: Request) -> bool:
    """Whether an installer has chosen the packages, and all that it chose are here."""
    was_solved = install_set.terms.tool or request.pip or request.conda or request.deps
    lacks_nothing = all(isinstance(item, OtherChoice) for item in install_set.skipped)
    return bool(was_solved) and not install_set.terms.unbuilt and lacks_nothing


def _with_skipped(analysis: Analysis, more: list[UnjudgedGroup]) -> Analysis:
    """The set lists them too, for whoever judges it again."""
    install_set = analysis.assembly.install_set
    assembly = replace(analysis.assembly, install_set=replace(install_set, skipped=(*install_set.skipped, *more)))
    return replace(analysis, assembly=assembly, skipped=(*analysis.skipped, *more))


def _absent_modules(orders: tuple[Imports, ...], modules: Modules) -> dict[Imports, str]:
    absent = {}
    for order in orders:
        for name in order:
            if not modules.finder.find(name) and not modules.finder.is_standard(name):
                absent[order] = name
    return absent
