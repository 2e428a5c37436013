"""Play an import order's load events through the platform's loader."""

from collections.abc import Iterable

from libclash.imports import events
from libclash.imports.finder import Kind, Module
from libclash.imports.modules import Modules
from libclash.knowledge import runtimes, systems
from libclash.loaders.base import Loader, Machine
from libclash.loaders.dyld import Dyld
from libclash.loaders.linux import Glibc, Musl
from libclash.loaders.process import Cause, Failure, Fault, Phase, Process
from libclash.loaders.windows import Windows
from libclash.platforms import OS
from libclash.request import Imports
from libclash.results import Location, Skipped
from libclash.sources import paths

_DEEPEST_IMPORT = 400


class _ImportFailedError(Exception):
    """Raised only inside an Attempt. Outside one, the simulation goes on so as to find what else is wrong."""


def is_expected_outside(failure: Failure) -> bool:
    """Homebrew's or MacPorts' OpenMP runtime, which some wheels ask for on purpose."""
    image = failure.link.image if failure.link else None
    if failure.fault is not Fault.NO_LIBRARY or image is None:
        return False
    return image.path.startswith(systems.MACOS_PACKAGE_MANAGERS) and image.runtime is runtimes.LLVM


class Simulation:
    def __init__(self, machine: Machine, modules: Modules, imports: Imports = (), program: str | None = None) -> None:
        self.process = Process(imports)
        self._prefix, self._modules, self._finder = machine.prefix, modules, modules.finder
        platform = self._prefix.layout.platform
        kinds: dict[OS, type[Loader]] = {
            OS.MACOS: Dyld,
            OS.WINDOWS: Windows,
            OS.LINUX: Musl if platform.musl else Glibc,
        }
        self._loader = kinds[platform.os](machine, self.process, program or self._prefix.interpreter)
        self._imported: set[str] = set()
        self._stack: list[Module] = []
        self._tried: set[str] = set()
        self._failed_attempts: dict[str, tuple[str, Location | None, bool | None]] = {}
        self._attempts = 0
        self._phase = Phase.IMPORT
        self._global_imports: bool | None = None
        self._stopped_at: int | None = None
        for module, sequence in () if program else modules.startup:
            self._stack = [module]
            self._attempt(sequence, [])
        self._stack = []
        for name in imports:
            self._import(name)
        self.process.imported_count = len(self.process.images) if self._stopped_at is None else self._stopped_at

    def load_on_demand(self, files: Iterable[str]) -> None:
        """Load files that importing did not reach, and keep those that load."""
        self._phase = Phase.ON_DEMAND
        for path in files:
            self._load_extra(path, keep=True)

    def probe(self, files: Iterable[str], *, keep: bool) -> None:
        self._phase = Phase.PROBE
        for path in files:
            self._load_extra(path, keep=keep)

    def _load_extra(self, path: str, *, keep: bool) -> None:
        if path in self._tried or self._loader.has_loaded(path):
            return
        binary, mark = self._prefix.binary(path), self._loader.mark()
        name = self._finder.name_of(path) if binary is None or binary.is_extension else None
        cause, scope = Cause(self._phase, path, (name,) if name else ()), None if name else False
        failures = self._loader.open(path, cause, global_scope=scope)
        if _stops(failures) and (loader := self._modules.loader_of(path) or (name or "").rpartition(".")[0]):
            # Its package may prepare the load. Reading that for every file would be slow, so it is the second try.
            self._loader.undo(mark, forget=True)
            self._attempt([events.Import(loader, 0)], [])
            if self._loader.has_loaded(path):
                return
            mark = self._loader.mark()
            failures = self._loader.open(path, cause, global_scope=scope)
        self._tried.add(path)
        self.process.failures += failures
        if _stops(failures) or not keep or (not name and self._is_unused_and_clashing(path, mark.images)):
            self._loader.undo(mark)

    def _is_unused_and_clashing(self, path: str, first_new: int) -> bool:
        """A library that its package's Python never names is for other programs, and must not raise an alarm."""
        could_clash = (
            one.runtime or (one.binary and one.binary.objc_classes) for one in self.process.images[first_new:]
        )
        return self._phase is Phase.ON_DEMAND and any(could_clash) and not self._modules.is_named(path)

    def _import(self, name: str, line: int = 0) -> None:
        if name in self._imported:
            return
        if len(self._stack) > _DEEPEST_IMPORT:
            self.process.unresolved.append(Skipped(f"the import of {name}", "imports nest too deeply to follow"))
            return
        package = name.rpartition(".")[0]
        if package and package not in self._imported:
            self._import(package, line)
            if name in self._imported:
                return
        module = self._finder.find(name)
        if module is None:
            if self._finder.is_importable(name):
                self._imported.add(name)
            elif self._attempts and not package:
                raise _ImportFailedError
            return
        location = self._here(line) if module.kind is Kind.EXTENSION else None
        self._imported.add(name)
        self._stack.append(module)
        try:
            if module.kind is Kind.EXTENSION:
                self._open(module.path, location, self._global_imports)
            self._play(self._modules.events(module))
        except _ImportFailedError:
            self._imported.discard(name)
            raise
        finally:
            self._stack.pop()

    def _play(self, sequence: list[events.Event]) -> None:
        for event in sequence:
            if type(event) is events.Import:
                if event.module not in self._imported:
                    self._import(event.module, event.line)
            else:
                self._act(event)

    def _here(self, line: int) -> Location | None:
        return Location(self._stack[-1].path, line) if line and self._stack else None

    def _act(self, event: events.Event) -> None:
        match event:
            case events.Attempt(body, fallback):
                self._attempt(body, fallback)
            case events.OpenLibrary(name, global_scope, line):
                self._open(name, self._here(line), global_scope)
            case events.ImportFile(path, line):
                self._open(path, self._here(line), self._global_imports)
            case events.AddDllDirectory(path):
                self._loader.dll_directories.append(path)
            case events.SetDlopenFlags(global_scope):
                self._global_imports = global_scope or None
            case events.Raise() if self._attempts:
                raise _ImportFailedError
            case events.Unresolved(why, line) if not self._attempts and self._stack[-1].path in self._prefix.owners:
                self.process.unresolved.append(
                    Skipped(f"a load at {self._prefix.short(self._stack[-1].path)}:{line}", why)
                )

    def _attempt(self, body: list[events.Event], fallback: list[events.Event]) -> None:
        self._attempts += 1
        try:
            self._play(body)
        except _ImportFailedError:
            pass
        else:
            return
        finally:
            self._attempts -= 1
        self._play(fallback)

    def _open(self, path: str, location: Location | None, global_scope: bool | None) -> None:
        mark = self._loader.mark()
        cause = Cause(self._phase, path, tuple(module.name for module in self._stack), location, self._attempts > 0)
        failures = self._loader.open(path, cause, global_scope=global_scope)
        lacking = (paths.base_name(one.link.request) for one in failures if one.link and one.fault is Fault.NO_LIBRARY)
        if not self._attempts and (name := next(filter(self._failed_attempts.__contains__, lacking), None)):
            # This load relies on one that looked optional, so that failure is the one to report.
            self._loader.undo(mark, forget=True)
            self._open(*self._failed_attempts.pop(name))
            self._open(path, location, global_scope)
            return
        self._tried.add(path)
        self.process.failures += failures
        if not _stops(failures):
            return
        if self._attempts:
            if self._prefix.file(path):
                self._failed_attempts[paths.base_name(path)] = path, location, global_scope
            self._loader.undo(mark)
            raise _ImportFailedError
        if self._stopped_at is None:
            self._stopped_at = mark.images


def _stops(failures: list[Failure]) -> bool:
    return not all(map(is_expected_outside, failures))
