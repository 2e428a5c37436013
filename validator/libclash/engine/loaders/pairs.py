"""Which pairs of modules can interact, judged by what each loads alone."""

import enum
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from libclash.engine.loaders.process import Link, Phase, Process
from libclash.engine.loaders.symbol_pairs import Footprint, symbol_pairs
from libclash.knowledge import embedded, partners, runtimes
from libclash.model.request import Imports
from libclash.model.results import Skipped
from libclash.packages.binaries import c_api
from libclash.packages.binaries.model import Binary, TypeRegistry
from libclash.support import paths

_FULLY_PAIRED = 10
"""When more packages than this meet at one point, each is paired with this many, to keep the work linear."""


class Shared(enum.StrEnum):
    RUNTIME = "runtime"
    LIBRARY = "library"
    OBJC_CLASS = "class"
    BOUND_TYPE = "pybind11 type"
    COMMON_MODULE = "module"
    PLUGIN_HOST = "toolkit"


class MeetingPoint(NamedTuple):
    """Something that a process holds once, and that two packages may each bring."""

    kind: Shared
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind} named {self.name}" if self.name else self.kind


class Pairing:
    def __init__(self, native_modules: list[str]) -> None:
        self._top_levels = set(map(_top_level, native_modules))
        self._copies: dict[MeetingPoint, dict[str, set[str]]] = {}
        """For each point, the files that each module brings to it."""
        self._footprints: list[Footprint] = []

    def add(self, process: Process) -> None:
        """Take note of a process that imports one module."""
        (module,) = process.imports
        loads_on_import = any(
            link.cause.phase is Phase.IMPORT and _importer(link) == _top_level(module) for link in process.links
        )
        entries: dict[MeetingPoint, str] = {}
        footprint = Footprint(loaded=frozenset(image.path for image in process.images))
        self._footprints.append(footprint)
        kept = set(process.images)
        for link in self._own_links(process):
            entry = module
            if link.cause.modules and not loads_on_import:
                # Importing the package loads nothing, so its users import a submodule, and so must the pair.
                entry = link.cause.modules[0]
            if link.image and link.image.inside and not link.reused and link.image in kept:
                footprint.entries.setdefault(link.image, entry)
            for point in _meeting_points(link):
                first_entry = entries.setdefault(point, entry)
                files = self._copies.setdefault(point, {}).setdefault(first_entry, set())
                if link.image:
                    files.add(link.image.path)

    def _own_links(self, process: Process) -> Iterator[Link]:
        """Yield the requests that are neither Python's nor those of another module that is simulated by itself."""
        others = self._top_levels - {_top_level(process.imports[0])}
        for link in process.links:
            if link.cause.phase is not Phase.START and _importer(link) not in others:
                yield link

    def pairs(self) -> list[Imports]:
        """Return both orders of each pair that meets."""
        pairs = symbol_pairs(self._footprints)
        for point, copies in self._contested():
            modules = list(copies)
            for first, second in itertools.product(modules[:_FULLY_PAIRED], modules):
                if first != second and (point.kind is Shared.RUNTIME or copies[first] != copies[second]):
                    pairs |= {(first, second), (second, first)}
        return sorted(pairs)

    def skipped(self) -> Iterator[Skipped]:
        """Yield a note for each point at which too many packages meet to pair them all."""
        why = f"each was paired with the first {_FULLY_PAIRED} only; name other pairs with --order"
        for point, copies in self._contested():
            if len(copies) > _FULLY_PAIRED + 1:
                yield Skipped(f"some pairs of the {len(copies)} packages that share a {point}", why)

    def _contested(self) -> Iterator[tuple[MeetingPoint, dict[str, set[str]]]]:
        """Yield the runtime, and every other point that more than one file is brought to."""
        for point, copies in self._copies.items():
            if point.kind is Shared.RUNTIME or len(set().union(*copies.values())) > 1:
                yield point, copies


def _top_level(module: str) -> str:
    return module.partition(".")[0]


def _importer(link: Link) -> str | None:
    """Return the top-level package of the innermost import that was under way."""
    return _top_level(link.cause.modules[-1]) if link.cause.modules else None


def _meeting_points(link: Link) -> Iterator[MeetingPoint]:
    image = link.image
    if image is None:
        return
    binary = image.binary
    if image.runtime and image.runtime.kind is runtimes.RuntimeKind.OPENMP:
        yield MeetingPoint(Shared.RUNTIME)
    if link.requester or (binary and not binary.is_extension):
        name = binary.name if binary and binary.name else link.request
        yield MeetingPoint(Shared.LIBRARY, paths.base_name(name).lower())
    if binary and not link.reused:
        for objc_class in binary.objc_classes:
            yield MeetingPoint(Shared.OBJC_CLASS, objc_class)
        registry = binary.partners.type_registry
        if registry:
            for type_name in registered_types(registry):
                yield MeetingPoint(Shared.BOUND_TYPE, f"{type_name} in {registry.key}")
        for module in common_classes(binary):
            yield MeetingPoint(Shared.COMMON_MODULE, module)
        toolkit = partners.plugin_host_of(image.path)
        if toolkit:
            _, generation = toolkit
            yield MeetingPoint(Shared.PLUGIN_HOST, generation)


@functools.lru_cache(maxsize=8192)
def registered_types(registry: TypeRegistry) -> tuple[str, ...]:
    """Return the classes that a file seems to register with pybind11, less those that any module may mention."""
    return tuple(filter(embedded.is_distinctive_type, registry.shared_types))


def common_classes(binary: Binary) -> dict[str, str]:
    """Return the modules that a file would make for all extensions to share, each with the C++ type that it puts in."""
    registry = binary.partners.type_registry
    if registry is None:
        return {}
    found = {}
    for module, class_name in partners.COMMON_MODULES.items():
        if module in binary.python_modules and partners.MAKES_MODULE in c_api.symbols_used(binary):
            for type_name in registry.shared_types:
                if type_name.endswith(f"::{class_name}"):
                    found[module] = type_name
    return found
