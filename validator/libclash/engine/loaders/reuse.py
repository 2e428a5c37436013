"""Keeping simulated processes, for a set in which only some wheels have other releases.

A process still holds if it looked at no file of those wheels, and each module that it ran still does the same.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from libclash.engine.imports.modules import Modules
from libclash.engine.imports.reuse import places_changed_by, setting_of
from libclash.engine.loaders.base import Machine
from libclash.engine.loaders.process import Process
from libclash.engine.loaders.simulation import Simulation, Trace
from libclash.model.request import Imports
from libclash.packages.sources.package import Form, Package
from libclash.support import paths


@dataclass(frozen=True)
class _Kept:
    process: Process
    on_demand: list[str]
    trace: Trace


class Processes:
    """The processes of one prefix. Those of an `earlier` prefix are taken over where they still hold."""

    def __init__(self, machine: Machine, modules: Modules, earlier: "Remembered | None" = None) -> None:
        self._machine = machine
        self._modules = modules
        self._kept: dict[Imports, _Kept] = {}
        self._candidates: dict[Imports, _Kept] = {}
        if earlier and earlier.conditions == self._conditions():
            self._candidates = dict(self._untouched(earlier))

    def of(self, imports: Imports, on_demand: list[str]) -> Process:
        """Return the process that imports these modules, and then loads the files `on_demand`."""
        kept = self._candidates.get(imports)
        if kept is None or kept.on_demand != on_demand or not self._modules_do_the_same(kept.trace):
            places: set[str] = set()
            with self._modules.finder.noting_in(places):
                simulation = Simulation(self._machine, self._modules, imports)
                simulation.load_on_demand(on_demand)
            kept = _Kept(simulation.process, on_demand, simulation.trace(places))
        self._kept[imports] = kept
        return kept.process

    def remembered(self) -> "Remembered":
        return Remembered(self._conditions(), self._modules.prefix.packages, self._kept)

    def _conditions(self) -> object:
        """Return what any process may depend on. Whether an import is missing depends on what the set requires."""
        roles = [
            (package.name, package.form, package.judged, package.requirement_names, set(package.distributions))
            for package in self._modules.prefix.packages
        ]
        return setting_of(self._modules.finder), self._machine.system, roles, self._modules.startup

    def _untouched(self, earlier: "Remembered") -> Iterator[tuple[Imports, _Kept]]:
        changed = set(earlier.packages).symmetric_difference(self._modules.prefix.packages)
        if any(package.form is not Form.WHEEL or package.links for package in changed):
            # A link can lead anywhere, and a conda package's metadata steers the loading of others.
            return
        places = places_changed_by(changed, self._modules.finder)
        names = {_library_name(path) for package in changed for path in package.files}
        for imports, kept in earlier.processes.items():
            trace = kept.trace
            if places.isdisjoint(trace.places) and names.isdisjoint(map(_library_name, trace.libraries)):
                yield imports, kept

    def _modules_do_the_same(self, trace: Trace) -> bool:
        """A module may take values from a changed package without importing it in this process."""
        if any(self._modules.events(module) != events for module, events in trace.modules):
            return False
        return all(self._modules.usage.loader_of(path) == loader for path, loader in trace.loaders.items())


@dataclass(frozen=True)
class Remembered:
    """The processes of a prefix that has been judged. It does not keep that prefix alive."""

    conditions: object
    packages: list[Package]
    processes: dict[Imports, _Kept]


def _library_name(path: str) -> str:
    """Return a name that is the same for a file and for every request that could find it."""
    return paths.base_name(path.replace("\\", "/")).lower().removesuffix(".dll")
