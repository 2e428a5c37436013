"""Which processes to simulate: each native package alone, the pairs that can interact, and every file left over."""

from collections.abc import Iterator

from libclash.engine.imports.modules import Modules
from libclash.engine.loaders.base import Machine
from libclash.engine.loaders.inventory import Inventory
from libclash.engine.loaders.pairs import Pairing
from libclash.engine.loaders.process import Process
from libclash.engine.loaders.simulation import Simulation
from libclash.engine.loaders.standard_pairs import standard_pairs
from libclash.model.request import Imports
from libclash.model.results import Skipped
from libclash.packages.binaries.model import Native
from libclash.packages.sources.package import Form, Package


class Survey:
    def __init__(self, machine: Machine, modules: Modules) -> None:
        self.skipped: list[Skipped] = []
        self._machine = machine
        self._modules = modules
        self._inventory = Inventory(modules)
        self._processes: dict[Imports, Process] = {}
        self._only_imported: set[str] = set()
        """Modules of packages that are not judged. What work with them would load is not our matter."""

    @property
    def judged(self) -> list[Package]:
        return self._inventory.judged

    def natives(self, package: Package) -> dict[str, Native]:
        return self._inventory.natives(package)

    def simulate(self, imports: Imports) -> Process:
        """Return the process that imports these modules, and then loads what work with them may load."""
        if imports not in self._processes:
            used = [name for name in imports if name not in self._only_imported]
            on_demand = [path for name in used for path in self._inventory.loaded_on_demand(name)]
            simulation = Simulation(self._machine, self._modules, imports)
            simulation.load_on_demand(on_demand)
            self._processes[imports] = simulation.process
        return self._processes[imports]

    def default_orders(self) -> list[Imports]:
        """Return each native module alone, then both orders of each pair that can interact."""
        alone: list[Imports] = [(name,) for name in self._inventory.native_modules]
        pairing = Pairing(self._inventory.native_modules)
        for order in alone:
            pairing.add(self.simulate(order))
        self.skipped += pairing.skipped()
        after_requirements = sorted({order for package in self.judged for order in self._after_requirements(package)})
        with_standard = standard_pairs(self._modules, list(map(self.simulate, alone)), self.simulate)
        return alone + pairing.pairs() + after_requirements + with_standard

    def _after_requirements(self, package: Package) -> Iterator[Imports]:
        """Users often import a package's requirement before it. Yield such orders where the two can interact."""
        for requirement in self._inventory.required_modules(package):
            self._only_imported.add(requirement)
            for module in self._inventory.entry_modules(package):
                first = self.simulate((requirement,))
                second = self.simulate((module,))
                if _starts_with(second, first):
                    continue
                pairing = Pairing([requirement, module])
                pairing.add(first)
                pairing.add(second)
                yield from (pair for pair in pairing.pairs() if pair[0] == requirement)

    def leftovers(self) -> Iterator[Process]:
        """Yield a process for each judged package alone, and then some that load the files which none has reached.

        The last one loads together the libraries of all packages that have no module.
        """
        for name in self._inventory.native_modules:
            yield self.simulate((name,))
        judged = [process for process in self._processes.values() if not self._only_imported >= set(process.imports)]
        reached = {image.path for process in judged for image in (*process.images, *process.dropped)}
        together = Simulation(self._machine, self._modules)
        for package in self.judged:
            yield from self._probe(package, reached, together)
        together.process.imported_count = len(together.process.images)
        yield together.process

    def _probe(self, package: Package, reached: set[str], together: Simulation) -> Iterator[Process]:
        """Load a package's unreached libraries after its modules, and start each of its programs."""
        inventory = self._inventory
        natives = [path for path in inventory.natives(package) if not inventory.is_for_other_python(path)]
        binaries = inventory.binaries(path for path in natives if path not in reached)
        if not binaries:
            return
        modules = inventory.entry_modules(package)
        simulation = Simulation(self._machine, self._modules, tuple(modules)) if modules else together
        libraries = [path for path, binary in binaries.items() if binary.is_library]
        # Those that nothing links to go first: they bring the others in, with the run paths that those rely on.
        simulation.probe(inventory.unlinked(libraries, natives), keep=package.form is Form.LOOSE)
        tried = {image.path for image in simulation.process.dropped}
        simulation.probe((path for path in libraries if path not in tried), keep=False)
        if modules:
            yield simulation.process
        for path, binary in binaries.items():
            if not binary.is_library:
                yield Simulation(self._machine, self._modules, program=path).process


def _starts_with(process: Process, other: Process) -> bool:
    """Whether a process begins by loading what another does, so that importing the other first changes nothing."""
    first_paths = [image.path for image in process.images[: len(other.images)]]
    return first_paths == [image.path for image in other.images]
