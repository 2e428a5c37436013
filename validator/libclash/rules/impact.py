"""How much a failed load, or a file that cannot load, matters: to its package, and to each order."""

from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from libclash import paths
from libclash.loaders.process import Cause, Failure, Phase, Process
from libclash.request import Imports
from libclash.results import Location, Severity, Verdict
from libclash.rules.scene import Scene, listing, spell
from libclash.sources.package import Form, Package

Key = TypeVar("Key", bound=Hashable)


@dataclass
class Impact:
    required: bool = False
    """Some load that it stops is one that the package cannot do without."""
    orders: dict[Imports, None] = field(default_factory=dict)
    """The orders that it stops."""
    location: Location | None = None
    failures: list[Failure] = field(default_factory=list)

    def add(self, scene: Scene, process: Process, cause: Cause) -> None:
        if is_required(scene, cause):
            self.required, self.location = True, self.location or cause.location
            if cause.phase is not Phase.PROBE or not process.imports:
                self.orders[process.imports] = None

    @property
    def severity(self) -> Severity:
        return Severity.ERROR if self.required else Severity.WARNING

    def effects(self, verdict: Verdict = Verdict.FAILS) -> dict[Imports, Verdict]:
        return dict.fromkeys(self.orders, verdict)

    @property
    def requesters(self) -> list[str]:
        return list(dict.fromkeys(asker(failure) for failure in self.failures))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for failure in self.failures for name in failure.names))

    def consequence(self) -> str:
        if not self.required:
            return "No module of the package loads it unconditionally, so only code that asks for it fails."
        orders = sorted(filter(None, self.orders), key=len)
        shortest = [order for order in orders if len(order) == len(orders[0])]
        return f"This stops {listing(map(spell, shortest))}." if orders else "It cannot be loaded."


def asker(failure: Failure) -> str:
    """The binary that asks, or else the Python file."""
    if failure.requester and failure.requester.path:
        return failure.requester.path
    return failure.cause.location.file if failure.cause.location else failure.cause.target


def is_required(scene: Scene, cause: Cause) -> bool:
    if cause.optional or cause.phase in (Phase.START, Phase.IMPORT):
        return not cause.optional
    if cause.location:
        return False
    owner = scene.prefix.owners.get(cause.target)
    if owner is None or (owner.form is Form.LOOSE and owner.import_root is None):
        return True
    # A conda package's libraries and programs are its interface. Plugins lie deeper.
    layout = scene.prefix.layout
    public = owner.is_conda and paths.parent(cause.target) in (layout.library_folder, layout.script_folder)
    return public or scene.modules.usage.is_required(cause.target)


def of_failures(scene: Scene, key_of: Callable[[Failure], Key | None]) -> Iterator[tuple[Key, Impact]]:
    """Gather the failures that have a key. One in a package that is only context counts if it stops an order."""
    impacts: dict[Key, Impact] = {}
    for process in scene.processes:
        for failure in process.failures:
            if (key := key_of(failure)) is not None:
                impact = impacts.setdefault(key, Impact())
                impact.failures.append(failure)
                impact.add(scene, process, failure.cause)
    for key, impact in impacts.items():
        owners = (scene.prefix.owners.get(path) for one in impact.failures for path in (asker(one), one.cause.target))
        if impact.orders or any(owner and owner.judged for owner in owners):
            yield key, impact


def of_files(scene: Scene, files: Collection[str]) -> Impact:
    """The impact of files that the loader would refuse."""
    impact, wanted = Impact(), set(files)
    for process in scene.processes:
        causes = [image.cause for image in (*process.images, *process.dropped) if image.path in wanted]
        for cause in (*causes, *(link.cause for link in process.links if link.unfit in wanted and not link.reused)):
            impact.add(scene, process, cause)
    return impact


def absent_requirements(scene: Scene, package: Package | None) -> list[str]:
    """What a package declares that is not among the targets."""
    return [name for name in package.requirement_names if name not in scene.present] if package else []
