"""Which processes to simulate: each native package alone, the pairs that can interact, and every file left over."""

import functools
import itertools
from collections.abc import Iterator

from libclash import paths
from libclash.binaries.model import Native
from libclash.imports.finder import Kind
from libclash.imports.modules import Modules
from libclash.knowledge import runtimes
from libclash.loaders.base import Machine
from libclash.loaders.process import Link, Phase, Process
from libclash.loaders.simulation import Simulation
from libclash.request import Imports
from libclash.results import Skipped
from libclash.sources.package import Form, Package

_FULLY_PAIRED = 10
"""When more packages than this meet on one library, each is paired with this many, to keep the work linear."""


class Survey:
    def __init__(self, machine: Machine, modules: Modules) -> None:
        self._machine, self._modules = machine, modules
        self._prefix, self._finder = machine.prefix, modules.finder
        self._processes: dict[Imports, Process] = {}
        self._on_demand: dict[str, list[str]] = {}
        self._natives: dict[Package, dict[str, Native]] = {}
        self.skipped: list[Skipped] = []

    def natives(self, package: Package) -> dict[str, Native]:
        """Of an installed package, only what is in site-packages: the rest is judged when an order loads it."""
        if package not in self._natives:
            within = self._prefix.layout.site_packages if package.form is Form.INSTALLED else ""
            found = [*package.natives(within), *self._impostors(package, within)]
            self._natives[package] = {path: one for path, one in found if self._prefix.owners[path] is package}
        return self._natives[package]

    def _impostors(self, package: Package, within: str) -> Iterator[tuple[str, Native]]:
        """A plain `.so` may be a linker script or test data. It is a defect only if Python is to import it."""
        for path, name in package.files.items():
            suspect = path.endswith(".so") and paths.is_within(path, within) and not package.store.facts(name).native
            if suspect and self._finder.name_of(path) and self._modules.usage.is_required(path):
                yield path, Native(error="it is not a native library")

    @functools.cached_property
    def judged(self) -> list[Package]:
        return [package for package in self._prefix.packages if package.judged]

    @functools.cached_property
    def native_modules(self) -> list[str]:
        """A named package with no native code of its own, such as a metapackage, stands for its requirements."""
        hollow = [one for one in self.judged if one.form is not Form.INSTALLED and not self.natives(one)]
        behind = {name for package in hollow for name in package.requirement_names}
        chosen = (package for package in self._prefix.packages if package.judged or package.name in behind)
        return sorted({name for package in chosen for name in self.entry_modules(package)})

    def entry_modules(self, package: Package) -> list[str]:
        """The outermost modules through which a user reaches a package's native code."""
        system = self._prefix.layout.platform.os
        natives = {
            path: native
            for path, native in self.natives(package).items()
            if self._finder.extension_name(path) or any(binary.os is system for binary in native.slices)
        }
        if names := self._outermost(natives):
            return [name for name in names if name.lower() == package.name.replace("-", "_")] or names
        # The library may lie beside the Python package, or be a conda package of its own.
        wraps_library = any(spec.startswith(f"lib{package.name.removeprefix('py-')}") for spec in package.requires)
        if natives or wraps_library:
            return self._outermost(dict.fromkeys(path for path in package.files if path.endswith("/__init__.py")))[:1]
        return []

    def _outermost(self, files: dict[str, Native] | dict[str, None]) -> list[str]:
        names: dict[str, None] = {}
        for path in files:
            root = max((root for root in self._roots if paths.is_within(path, root)), key=len, default=None)
            if root is None:
                continue
            parts = path.removeprefix(root).lstrip("/").split("/")
            parts[-1:] = [(self._is_extension(path) and self._finder.extension_name(path)) or ""]
            for depth in range(1, len(parts) + 1):
                name = ".".join(parts[:depth])
                module = self._finder.find(name) if parts[depth - 1].isidentifier() else None
                if module is None or module.kind is not Kind.NAMESPACE:
                    names.update({name: None} if module and not self._finder.is_standard(name) else {})
                    break
        return list(names)

    @functools.cached_property
    def _roots(self) -> list[str]:
        loose = (package.import_root for package in self._prefix.packages if package.import_root is not None)
        site = self._prefix.layout.site_packages
        return [site, *loose, *(folder for folder in self._finder.search_path if paths.is_within(folder, site))]

    def simulate(self, imports: Imports) -> Process:
        if imports not in self._processes:
            simulation = Simulation(self._machine, self._modules, imports)
            simulation.load_on_demand(path for name in imports for path in self._loaded_later(name))
            self._processes[imports] = simulation.process
        return self._processes[imports]

    def _loaded_later(self, name: str) -> list[str]:
        """A module's extensions, then the libraries in it that no binary links to, which only dlopen can be for."""
        if name not in self._on_demand:
            module = self._finder.find(name)
            folders = module.folders if module and not self._finder.is_standard(name) else ()
            owners = dict.fromkeys(
                self._prefix.owners[path] for folder in folders for path in self._prefix.walk(folder)
            )
            natives = [path for owner in owners for path in self.natives(owner)]
            inside = [path for path in natives if path.startswith(tuple(folder + "/" for folder in folders))]
            extensions = sorted(filter(self._is_extension, inside), key=self._weight)
            self._on_demand[name] = extensions + self._unlinked([p for p in inside if p not in extensions], natives)
        return self._on_demand[name]

    def _is_extension(self, path: str) -> bool:
        if self._finder.extension_name(path) is None:
            return False
        binary = self._prefix.binary(path)
        return (binary is None or binary.is_extension) and self._finder.name_of(path) is not None

    def _weight(self, path: str) -> tuple[int, bool, int]:
        """The module that is nearest the top, public and needs least is the likeliest to be imported first."""
        binary = self._prefix.binary(path)
        return path.count("/"), paths.base_name(path).startswith("_"), len(binary.dependencies) if binary else 0

    def _unlinked(self, files: list[str], neighbours: list[str]) -> list[str]:
        binaries = {path: binary for path in neighbours if (binary := self._prefix.binary(path))}
        linked = {runtimes.stem(needed.name) for binary in binaries.values() for needed in binary.dependencies}
        libraries = (path for path in files if path in binaries and binaries[path].is_library)
        plain = (path for path in libraries if not binaries[path].is_extension or not self._is_for_other_python(path))
        return [path for path in plain if runtimes.stem(path) not in linked and not runtimes.family_by_name(path)]

    def _is_for_other_python(self, path: str) -> bool:
        return (".cpython-" in path or ".cp3" in path or ".pypy" in path) and not self._finder.extension_name(path)

    def default_orders(self) -> list[Imports]:
        alone = [(name,) for name in self.native_modules]
        users: dict[str, dict[str, set[str]]] = {}
        for order in alone:
            process = self.simulate(order)
            bare = not any(link.cause.phase is Phase.IMPORT for link in process.links if self._is_from(order[0], link))
            entries: dict[str, str] = {}
            for key, link in self._meeting_points(process):
                # Where importing the package loads nothing, its users import a submodule, and so must the pair.
                entry = entries.setdefault(key, link.cause.modules[0] if bare and link.cause.modules else order[0])
                users.setdefault(key, {}).setdefault(entry, set()).add(link.image.path if link.image else "")
        pairs: set[Imports] = set()
        for key, copies in users.items():
            names = list(copies)
            if key != "runtime" and len(set().union(*copies.values())) == 1:
                continue
            for first, second in itertools.product(names[:_FULLY_PAIRED], names):
                if first != second and (key == "runtime" or copies[first] != copies[second]):
                    pairs |= {(first, second), (second, first)}
            if len(names) > _FULLY_PAIRED + 1:
                why = f"each was paired with the first {_FULLY_PAIRED} only; name other pairs with --order"
                self.skipped.append(Skipped(f"some pairs of the {len(names)} packages that share a {key}", why))
        return [*alone, *sorted(pairs)]

    @staticmethod
    def _is_from(name: str, link: Link) -> bool:
        return bool(link.cause.modules) and link.cause.modules[-1].partition(".")[0] == name.partition(".")[0]

    def _meeting_points(self, process: Process) -> Iterator[tuple[str, Link]]:
        """What a package's own loads could share with another's. Those with their own order are left out."""
        others = {name.partition(".")[0] for name in self.native_modules} - {process.imports[0].partition(".")[0]}
        for link in process.links:
            image, cause = link.image, link.cause
            if (
                image is None
                or cause.phase is Phase.START
                or (cause.modules and cause.modules[-1].partition(".")[0] in others)
            ):
                continue
            if image.runtime and image.runtime.kind is runtimes.Kind.OPENMP:
                yield "runtime", link
            if link.requester or (image.binary and not image.binary.is_extension):
                name = (image.binary and image.binary.name) or link.request
                yield f"library named {paths.base_name(name).lower()}", link
            for objc_class in image.binary.objc_classes if image.binary and not link.reused else ():
                yield f"class named {objc_class}", link

    def leftovers(self) -> Iterator[Process]:
        """Simulate each judged package alone, and then every file of theirs that no process has reached."""
        yield from (self.simulate((name,)) for name in self.native_modules)
        processes = list(self._processes.values())
        reached = {image.path for process in processes for image in (*process.images, *process.dropped)}
        together = Simulation(self._machine, self._modules)
        for package in self.judged:
            natives = [path for path in self.natives(package) if not self._is_for_other_python(path)]
            binaries = {
                path: binary for path in natives if path not in reached and (binary := self._prefix.binary(path))
            }
            if not binaries:
                continue
            modules = self.entry_modules(package)
            simulation = Simulation(self._machine, self._modules, tuple(modules)) if modules else together
            libraries = [path for path, binary in binaries.items() if binary.is_library]
            simulation.probe(self._unlinked(libraries, natives), keep=package.form is Form.LOOSE)
            seen = {image.path for image in simulation.process.dropped}
            simulation.probe((path for path in libraries if path not in seen), keep=False)
            if modules:
                yield simulation.process
            for path in (path for path, binary in binaries.items() if not binary.is_library):
                yield Simulation(self._machine, self._modules, program=path).process
        together.process.imported_count = len(together.process.images)
        yield together.process
