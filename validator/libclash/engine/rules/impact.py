"""How much a failed load, or a file that cannot load, matters: to its package, and to each order."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from libclash.engine.loaders.process import Cause, Failure, Phase, Process
from libclash.engine.rules.scene import Scene, listing, spell
from libclash.model.request import Imports
from libclash.model.results import Location, Severity, Verdict
from libclash.packages.sources.package import Form, Package
from libclash.support import paths

Key = TypeVar("Key", bound=Hashable)


@dataclass
class Impact:
    required: bool = False
    """Some load that it stops is one that the package cannot do without."""
    orders: dict[Imports, None] = field(default_factory=dict)
    """The orders that it stops."""
    stops_the_first_import: bool = False
    later_imports: dict[str, None] = field(default_factory=dict)
    """The modules that need a load which importing the order does not reach."""
    location: Location | None = None
    failures: list[Failure] = field(default_factory=list)

    def add(self, scene: Scene, process: Process, cause: Cause) -> None:
        """Count one more load that it stops."""
        if not is_required(scene, cause):
            return
        self.required = True
        self.location = self.location or cause.location
        # A probe is no part of the order whose process it borrows.
        if cause.phase is not Phase.PROBE or not process.imports:
            self.orders[process.imports] = None
        self.stops_the_first_import |= cause.phase in (Phase.START, Phase.IMPORT)
        needed_by = scene.modules.usage.loader_of(cause.target) if cause.phase is Phase.ON_DEMAND else None
        if needed_by:
            self.later_imports[needed_by] = None

    @classmethod
    def together(cls, impacts: Iterable["Impact"]) -> "Impact":
        total = cls()
        for impact in impacts:
            total.required |= impact.required
            total.orders |= impact.orders
            total.stops_the_first_import |= impact.stops_the_first_import
            total.later_imports |= impact.later_imports
            total.location = total.location or impact.location
            total.failures += impact.failures
        return total

    @property
    def severity(self) -> Severity:
        return Severity.ERROR if self.required else Severity.WARNING

    def effects(self, verdict: Verdict = Verdict.FAILS) -> dict[Imports, Verdict]:
        return dict.fromkeys(self.orders, verdict)

    @property
    def requesters(self) -> list[str]:
        return list(dict.fromkeys(asker(failure) for failure in self.failures))

    @property
    def requests(self) -> list[str]:
        """The libraries that were asked for."""
        return list(dict.fromkeys(failure.link.request for failure in self.failures if failure.link))

    @property
    def names(self) -> list[str]:
        """The symbols or versions that are lacking."""
        return list(dict.fromkeys(name for failure in self.failures for name in failure.names))

    def consequence(self) -> str:
        """Return a sentence that says what stops working."""
        if not self.required:
            return "No module of the package loads it unconditionally, so only code that asks for it fails."
        if self.later_imports and not self.stops_the_first_import:
            return f"This stops {listing((spell((module,)) for module in self.later_imports), 3)}."
        orders = [order for order in self.orders if order]
        if not orders:
            return "It cannot be loaded."
        fewest = min(map(len, orders))
        shortest = (order for order in orders if len(order) == fewest)
        return f"This stops {listing(map(spell, shortest))}."


def asker(failure: Failure) -> str:
    """Return the path of the binary that asks, or else of the Python file."""
    if failure.requester and failure.requester.path:
        return failure.requester.path
    if failure.cause.location:
        return failure.cause.location.file
    return failure.cause.target


def is_required(scene: Scene, cause: Cause) -> bool:
    """Whether a package cannot do without this load."""
    if cause.optional:
        return False
    if cause.phase in (Phase.START, Phase.IMPORT):
        return True
    if cause.location:
        # Python code made this load while another file was being tried.
        return False
    owner = scene.prefix.owners.get(cause.target)
    if owner is None or (owner.form is Form.LOOSE and owner.import_root is None):
        return True
    # A conda package's libraries and programs are its interface. Plugins lie deeper.
    layout = scene.prefix.layout
    if owner.is_conda and paths.parent(cause.target) in (layout.library_folder, layout.script_folder):
        return True
    return scene.modules.usage.is_required(cause.target)


def of_failures(scene: Scene, key_of: Callable[[Failure], Key | None]) -> Iterator[tuple[Key, Impact]]:
    """Gather the failures that have a key. One in a package that is only context counts if it stops an order."""
    impacts: dict[Key, Impact] = {}
    for process in scene.processes:
        for failure in process.failures:
            key = key_of(failure)
            if key is not None:
                impact = impacts.setdefault(key, Impact())
                impact.failures.append(failure)
                impact.add(scene, process, failure.cause)
    for key, impact in impacts.items():
        if impact.orders or any(_touches_a_judged_package(scene, failure) for failure in impact.failures):
            yield key, impact


def _touches_a_judged_package(scene: Scene, failure: Failure) -> bool:
    owners = map(scene.prefix.owners.get, (asker(failure), failure.cause.target))
    return any(owner and owner.judged for owner in owners)


def of_files(scene: Scene, files: Collection[str]) -> Impact:
    """Return the impact of files that the loader would refuse."""
    impact = Impact()
    encounters = [encounter for path in set(files) for encounter in scene.encounters.get(path, ())]
    for encounter in sorted(encounters, key=lambda encounter: encounter.number):
        impact.add(scene, encounter.process, encounter.cause)
    return impact


def unmet_requirements(scene: Scene, package: Package | None) -> list[str]:
    """Return what a package requires that is not in the set."""
    if package is None:
        return []
    return [name for name in package.requirement_names if name not in scene.present]


def absent_requirements(scene: Scene, package: Package | None) -> list[str]:
    """Return the unmet requirements that an installer would still add. An installed package gets no more."""
    if package is None or package.form is Form.INSTALLED:
        return []
    return unmet_requirements(scene, package)
