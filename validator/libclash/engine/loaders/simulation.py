"""One simulated process: an import order's loads, played through the platform's loader."""

import contextlib
from collections.abc import Iterable, Iterator

from libclash.engine.imports.modules import Modules
from libclash.engine.imports.native_side import Opening
from libclash.engine.imports.walk import ImportWalk
from libclash.engine.loaders.base import Loader, Machine
from libclash.engine.loaders.dyld import Dyld
from libclash.engine.loaders.linux import Glibc, Musl
from libclash.engine.loaders.process import Cause, Failure, Fault, Image, Phase, Process
from libclash.engine.loaders.windows import Windows
from libclash.knowledge import load_flags, runtimes
from libclash.model.platforms import OS, Platform
from libclash.model.request import Imports
from libclash.support import paths


def is_expected_outside(failure: Failure) -> bool:
    """Whether the library that is lacking is Homebrew's or MacPorts' OpenMP, which some wheels ask for on purpose."""
    image = failure.link.image if failure.link else None
    if failure.fault is not Fault.NO_LIBRARY or image is None:
        return False
    return runtimes.is_left_to_a_package_manager(image.path)


def _stop_the_load(failures: list[Failure]) -> bool:
    return not all(map(is_expected_outside, failures))


def _loader_for(platform: Platform) -> type[Loader]:
    if platform.os is OS.MACOS:
        return Dyld
    if platform.os is OS.WINDOWS:
        return Windows
    return Musl if platform.musl else Glibc


class _ImportLoads:
    """The native side of an ImportWalk: it opens what Python code asks for."""

    def __init__(self, loader: Loader) -> None:
        self.phase = Phase.IMPORT
        self.tried: set[str] = set()
        self.images_before_failure: int | None = None
        """How many images were loaded when the first load failed that Python does not survive."""
        self._loader = loader
        self._failed_optional: dict[str, Opening] = {}

    def has_library(self, name: str) -> bool | None:
        return self._loader.system.finds_library(name)

    def add_dll_directory(self, path: str) -> None:
        self._loader.dll_directories.insert(0, path)

    def remove_dll_directory(self, path: str) -> None:
        if path in self._loader.dll_directories:
            self._loader.dll_directories.remove(path)

    def extend_path(self, folders: list[str]) -> None:
        self._loader.path_folders[:0] = folders

    def open(self, opening: Opening) -> bool:
        mark = self._loader.mark()
        cause = Cause(self.phase, opening.path, opening.modules, opening.location, opening.optional)
        failures = self._loader.open(opening.path, cause, opening.flags)
        earlier = None if opening.optional else self._optional_load_behind(failures)
        if earlier:
            # This load relies on one that looked optional, so that failure is the one to report.
            self._loader.undo(mark, forget=True)
            self.open(earlier._replace(modules=opening.modules, optional=False))
            return self.open(opening)
        self.tried.add(opening.path)
        self._loader.process.failures += failures
        if not _stop_the_load(failures):
            self._forget_earlier_tries(opening.path)
            return True
        if opening.optional:
            only_asked = opening.flags & self._loader.dlopen_flags.RTLD_NOLOAD
            if self._loader.prefix.file(opening.path) and not only_asked:
                self._failed_optional[paths.base_name(opening.path)] = opening
            self._loader.undo(mark)
        elif self.images_before_failure is None:
            self.images_before_failure = mark.images
        return False

    def _forget_earlier_tries(self, path: str) -> None:
        """A package may try a file, load what it lacks, and try again. Then nothing has gone wrong."""
        earlier = self._failed_optional.get(paths.base_name(path))
        if earlier and earlier.path == path:
            del self._failed_optional[paths.base_name(path)]
            process = self._loader.process
            process.failures[:] = [
                failure for failure in process.failures if failure.cause.target != path or not _stop_the_load([failure])
            ]

    def _optional_load_behind(self, failures: list[Failure]) -> Opening | None:
        """Return an earlier optional load that failed, if it was of a library that is now lacking."""
        for failure in failures:
            if failure.link and failure.fault is Fault.NO_LIBRARY:
                earlier = self._failed_optional.pop(paths.base_name(failure.link.request), None)
                if earlier:
                    return earlier
        return None


class Simulation:
    def __init__(self, machine: Machine, modules: Modules, imports: Imports = (), program: str | None = None) -> None:
        """Start Python and import the modules; or, with `program`, start that."""
        self.process = Process(imports)
        self._prefix = machine.prefix
        self._modules = modules
        loader_type = _loader_for(self._prefix.layout.platform)
        self._loader = loader_type(machine, self.process, program or self._prefix.interpreter)
        self._loads = _ImportLoads(self._loader)
        self._walk = ImportWalk(modules, self._loads)
        self.process.unresolved = self._walk.unresolved
        self.process.missing = self._walk.missing
        if program is None:
            self._walk.start_python()
        for name in imports:
            self._walk.import_module(name)
        stopped_at = self._loads.images_before_failure
        self.process.imported_count = len(self.process.images) if stopped_at is None else stopped_at

    def load_on_demand(self, files: Iterable[str]) -> None:
        """Load files that importing did not reach, and keep those that load."""
        self._loads.phase = Phase.ON_DEMAND
        for path in files:
            self._load_extra(path, keep=True)
        self._loader.load_delayed()

    def probe(self, files: Iterable[str], *, keep: bool) -> None:
        """Load files that no order reaches, only to see whether they can be."""
        self._loads.phase = Phase.PROBE
        for path in files:
            self._load_extra(path, keep=keep)

    def _load_extra(self, path: str, *, keep: bool) -> None:
        if path in self._loads.tried or self._loader.has_loaded(path):
            return
        binary = self._prefix.binary(path)
        module_name = self._modules.finder.name_of(path) if binary is None or binary.is_extension else None
        mark = self._loader.mark()
        failures = self._open_alone(path, module_name)
        preparer = self._preparer(path, module_name) if _stop_the_load(failures) else None
        if preparer:
            # Its package may prepare the load. Reading that for every file would be slow, so it is the second try.
            self._loader.undo(mark, forget=True)
            self._walk.import_module(preparer, optional=True)
            if self._loader.has_loaded(path):
                return
            mark = self._loader.mark()
            with self._unseen_dll_directories(path):
                failures = self._open_alone(path, module_name)
        self._loads.tried.add(path)
        self.process.failures += failures
        is_kept = keep and not _stop_the_load(failures)
        if not is_kept or (not module_name and self._is_unused_and_clashing(path, mark.images)):
            self._loader.undo(mark)

    @contextlib.contextmanager
    def _unseen_dll_directories(self, path: str) -> Iterator[None]:
        """A package may add DLL directories in code that was not followed. They are taken to be its own folders."""
        directories = self._loader.dll_directories
        place_of = self._modules.finder.place_of
        was_followed = path in self._loads.tried or place_of(path) in map(place_of, directories)
        folders = [] if was_followed else self._modules.usage.folders_it_may_add(path)
        directories[:0] = folders
        try:
            yield
        finally:
            del directories[: len(folders)]

    def _open_alone(self, path: str, module_name: str | None) -> list[Failure]:
        """Open a module as an import does, and any other file as ctypes does."""
        system = self._prefix.layout.platform.os
        if module_name:
            return self._loader.open(path, Cause(self._loads.phase, path, (module_name,)), load_flags.of_import(system))
        return self._loader.open(path, Cause(self._loads.phase, path), load_flags.of_ctypes(system))

    def _preparer(self, path: str, module_name: str | None) -> str | None:
        """Return the module that loads a file, or else the package that it is in."""
        loader = self._modules.usage.loader_of(path)
        if loader or not module_name:
            return loader
        return module_name.rpartition(".")[0]

    def _is_unused_and_clashing(self, path: str, first_new: int) -> bool:
        """A library that its package's Python never names is for other programs, and must not raise an alarm."""
        if self._loads.phase is not Phase.ON_DEMAND:
            return False
        return any(map(_could_clash, self.process.images[first_new:])) and not self._modules.usage.is_named(path)


def _could_clash(image: Image) -> bool:
    return bool(image.runtime or (image.binary and image.binary.objc_classes))
