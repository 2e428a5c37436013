"""Each package's native files, and the modules through which users reach them."""

import functools
from collections.abc import Iterable, Iterator

from libclash.engine.imports.finder import ModuleKind
from libclash.engine.imports.modules import Modules
from libclash.knowledge import runtimes
from libclash.packages.binaries.model import Binary, Native
from libclash.packages.sources.package import Form, Package
from libclash.support import paths

_PYTHON_TAGS = (".cpython-", ".cp3", ".pypy")


class Inventory:
    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._prefix = modules.prefix
        self._finder = modules.finder
        self._natives: dict[Package, dict[str, Native]] = {}
        self._on_demand: dict[str, list[str]] = {}

    def natives(self, package: Package) -> dict[str, Native]:
        """Return a package's native files by path.

        Of an installed package, only those in site-packages count: the rest is judged when an order loads it. A prefix
        without Python has no orders, so there every file counts.
        """
        if package not in self._natives:
            site_packages = self._prefix.layout.site_packages
            is_partly_judged = package.form is Form.INSTALLED and site_packages in self._prefix.folders
            within = site_packages if is_partly_judged else ""
            found = [*package.natives(within), *self._impostors(package, within)]
            self._natives[package] = {path: native for path, native in found if self._prefix.owners[path] is package}
        return self._natives[package]

    def _impostors(self, package: Package, within: str) -> Iterator[tuple[str, Native]]:
        """A `.so` that is not native may be a linker script or test data. Yield those that Python is to import."""
        for path, name in package.files.items():
            if not path.endswith(".so") or not paths.is_within(path, within) or package.store.facts(name).native:
                continue
            if self._finder.name_of(path) and self._modules.usage.is_required(path):
                yield path, Native(error="it is not a native library")

    def binaries(self, files: Iterable[str]) -> dict[str, Binary]:
        """Return those of the files that this platform can load, by path."""
        loadable = {}
        for path in files:
            binary = self._prefix.binary(path)
            if binary:
                loadable[path] = binary
        return loadable

    @functools.cached_property
    def judged(self) -> list[Package]:
        return [package for package in self._prefix.packages if package.judged]

    @functools.cached_property
    def native_modules(self) -> list[str]:
        """The entry modules of the judged packages. One with no native code stands for its requirements."""
        stood_for: set[str] = set()
        for package in self.judged:
            if package.form is not Form.INSTALLED and not self.natives(package):
                stood_for.update(package.requirement_names)
        chosen = [package for package in self._prefix.packages if package.judged or package.name in stood_for]
        return sorted({name for package in chosen for name in self.entry_modules(package)})

    def required_modules(self, package: Package) -> list[str]:
        """Return the entry modules of a package's direct requirements, less those that are simulated anyway."""
        required = [other for other in self._prefix.packages if other.name in package.requirement_names]
        modules = {module for other in required if not other.judged for module in self.entry_modules(other)}
        return sorted(modules.difference(self.native_modules))

    def entry_modules(self, package: Package) -> list[str]:
        """Return the outermost modules through which a user reaches a package's native code."""
        files = [path for path, native in self.natives(package).items() if self._is_for_this_system(path, native)]
        names = self._outermost_modules(files)
        if names:
            return package.namesakes_among(names) or names
        # The library may lie beside the Python package, or be a conda package of its own.
        if files or _wraps_a_library(package):
            return self._outermost_modules(path for path in package.files if path.endswith("/__init__.py"))[:1]
        return []

    def _is_for_this_system(self, path: str, native: Native) -> bool:
        system = self._prefix.layout.platform.os
        return bool(self._finder.extension_name(path)) or any(binary.os is system for binary in native.slices)

    def _outermost_modules(self, files: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self._outermost_module, files))))

    def _outermost_module(self, path: str) -> str | None:
        """Return the first module on the way to a file that is not a namespace package."""
        root = max((root for root in self._roots if paths.is_within(path, root)), key=len, default=None)
        if root is None:
            return None
        parts = path.removeprefix(root).lstrip("/").split("/")[:-1]
        if self._is_extension(path):
            parts.append(self._finder.extension_name(path) or "")
        for depth, part in enumerate(parts, 1):
            name = ".".join(parts[:depth])
            module = self._finder.find(name) if part.isidentifier() else None
            if module is None:
                return None
            if module.kind is not ModuleKind.NAMESPACE:
                return None if self._finder.is_standard(name) else name
        return None

    @functools.cached_property
    def _roots(self) -> list[str]:
        """The entries of sys.path that hold packages."""
        site = self._prefix.layout.site_packages
        loose = [package.import_root for package in self._prefix.packages if package.import_root is not None]
        return [site, *loose, *(folder for folder in self._finder.search_path if paths.is_within(folder, site))]

    def loaded_on_demand(self, name: str) -> list[str]:
        """Return a module's extensions, then the libraries in its folder that only dlopen can be for."""
        if name not in self._on_demand:
            module = self._finder.find(name)
            if module is None or self._finder.is_standard(name):
                return []
            files = (path for folder in module.folders for path in self._prefix.walk(folder))
            owners = dict.fromkeys(self._prefix.owners[path] for path in files)
            natives = [path for owner in owners for path in self.natives(owner)]
            folders = tuple(folder + "/" for folder in module.folders)
            inside = [path for path in natives if path.startswith(folders)]
            extensions = sorted(filter(self._is_extension, inside), key=self._likely_import_order)
            others = [path for path in inside if not self._is_extension(path)]
            self._on_demand[name] = extensions + self.unlinked(others, natives)
        return self._on_demand[name]

    def _is_extension(self, path: str) -> bool:
        if self._finder.extension_name(path) is None:
            return False
        binary = self._prefix.binary(path)
        return (binary is None or binary.is_extension) and self._finder.name_of(path) is not None

    def _likely_import_order(self, path: str) -> tuple[int, bool, int]:
        """The module that is nearest the top, public and needs least is the likeliest to be imported first."""
        binary = self._prefix.binary(path)
        needs = len(binary.dependencies) if binary else 0
        return path.count("/"), paths.base_name(path).startswith("_"), needs

    def unlinked(self, files: list[str], neighbours: list[str]) -> list[str]:
        """Return the libraries among the files that none of the neighbours links to. Runtimes are left out."""
        binaries = self.binaries(neighbours)
        linked = {runtimes.stem(needed.name) for binary in binaries.values() for needed in binary.dependencies}
        unlinked = []
        for path in files:
            binary = binaries.get(path)
            if binary is None or not binary.is_library or (binary.is_extension and self.is_for_other_python(path)):
                continue
            if runtimes.stem(path) not in linked and not runtimes.family_by_name(path):
                unlinked.append(path)
        return unlinked

    def is_for_other_python(self, path: str) -> bool:
        return any(tag in path for tag in _PYTHON_TAGS) and not self._finder.extension_name(path)


def _wraps_a_library(package: Package) -> bool:
    """Whether it requires a package named as its own library would be, as py-xgboost requires libxgboost."""
    library = "lib" + package.name.removeprefix("py-")
    return any(spec.startswith(library) for spec in package.requires)
