"""Following an import order through the modules' events, as one Python process would.

The walk decides which files are opened, in which order, and what a failure does to the imports under way. It hands each
of these to a NativeSide, and knows nothing of how loaders work.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from libclash.engine.imports import events
from libclash.engine.imports.absence import Lack, Missing
from libclash.engine.imports.events import Event
from libclash.engine.imports.finder import Module, ModuleKind
from libclash.engine.imports.modules import Modules
from libclash.knowledge import load_flags
from libclash.model.results import Location, Skipped

_DEEPEST_IMPORT = 400


class Opening(NamedTuple):
    """Python asks the loader for a file."""

    path: str
    flags: int
    """Those of dlopen or LoadLibraryEx."""
    modules: tuple[str, ...]
    """The imports under way, outermost first."""
    location: Location | None
    optional: bool
    """Python code would go on without it."""
    guessed: bool = False
    """The path may come from the wrong branch of an unknown test."""


class NativeSide(Protocol):
    def open(self, opening: Opening) -> bool:
        """Load a file, and return whether that worked."""

    def add_dll_directory(self, path: str) -> None: ...

    def remove_dll_directory(self, path: str) -> None: ...

    def extend_path(self, folders: list[str]) -> None: ...


@dataclass(slots=True)
class _Frame:
    """Events that are being played: those of a module, or those of an Attempt."""

    remaining: Iterator[Event]
    module: Module | None = None
    attempt: events.Attempt | None = None


class ImportWalk:
    """It keeps its own stack, since real packages nest imports deeper than Python's recursion limit would let it."""

    def __init__(self, modules: Modules, native_side: NativeSide) -> None:
        self.unresolved: list[Skipped] = []
        self.missing: list[Missing] = []
        """What the imports lack and cannot do without."""
        self.done_without: set[str] = set()
        """The names of what they lack and can do without."""
        self.begun: list[Module] = []
        """The modules that have begun to run, in order."""
        self._modules = modules
        self._finder = modules.finder
        self._native_side = native_side
        self._imported: set[str] = set()
        self._frames: list[_Frame] = []
        self._under_way: list[Module] = []
        self._attempts = 0
        self._import_flags = load_flags.of_import(modules.prefix.layout.platform.os)

    def start_python(self) -> None:
        """Run what .pth files and sitecustomize do. Python survives their failures."""
        for module, sequence in self._modules.startup:
            self._under_way = [module]
            self._play(events.Attempt(sequence))
        self._under_way = []

    def import_module(self, name: str, *, optional: bool = False) -> None:
        statement = events.Import(name, 0)
        self._play(events.Attempt([statement]) if optional else statement)

    def _play(self, first: Event) -> None:
        self._frames.append(_Frame(iter([first])))
        while self._frames:
            frame = self._frames[-1]
            for event in frame.remaining:
                # Nearly every event is an import that has already happened.
                if type(event) is not events.Import:
                    self._act(event)
                    break
                if event.module not in self._imported:
                    self._import(event)
                    break
            else:
                self._leave()

    def _leave(self) -> _Frame:
        frame = self._frames.pop()
        if frame.module:
            self._under_way.pop()
        if frame.attempt:
            self._attempts -= 1
        return frame

    def _fail(self) -> None:
        """Unwind to the nearest Attempt, and play its fallback. With none, go on, so as to find what else is wrong."""
        while self._attempts:
            frame = self._leave()
            if frame.module:
                self._imported.discard(frame.module.name)
            if frame.attempt:
                self._frames.append(_Frame(iter(frame.attempt.fallback)))
                return

    def _act(self, event: Event) -> None:
        match event:
            case events.Attempt(body):
                self._attempts += 1
                self._frames.append(_Frame(iter(body), attempt=event))
            case events.OpenLibrary(name, flags, line, guessed):
                # The walk goes on after a module has raised for want of a library. That is one fault, not two.
                if not any(name in missing.files for missing in self.missing):
                    self._open(name, flags, self._here(line), guessed=guessed)
            case events.ImportFile(path, line):
                self._open(path, self._import_flags, self._here(line))
            case events.AddDllDirectory(path):
                self._native_side.add_dll_directory(path)
            case events.RemoveDllDirectory(path):
                self._native_side.remove_dll_directory(path)
            case events.ExtendPath(folders):
                self._native_side.extend_path(folders)
            case events.SetDlopenFlags(flags):
                self._import_flags = flags
            case events.Raise():
                self._note_missing(self._modules.absence.of_raise(event, self._under_way[-1], self.begun))
                self._fail()
            case events.Unresolved(why, line):
                self._note_unresolved(why, line)

    def _import(self, statement: events.Import) -> None:
        """Import the outermost of a name's packages that is not imported yet, and then come back for the rest."""
        name = self._first_step(statement.module)
        if name != statement.module:
            self._frames.append(_Frame(iter([statement])))
        self._imported.add(name)
        if len(self._under_way) > _DEEPEST_IMPORT:
            self.unresolved.append(Skipped(f"the import of {name}", "imports nest too deeply to follow"))
            return
        module = self._finder.find(name)
        if module is not None:
            self._enter(module, statement.line)
        elif not self._finder.is_importable(name):
            self._miss(name, statement)

    def _first_step(self, name: str) -> str:
        while True:
            package = name.rpartition(".")[0]
            if not package or package in self._imported:
                return name
            name = package

    def _miss(self, name: str, statement: events.Import) -> None:
        """No file answers. A submodule may still be made at run time, so it fails only if surely missing."""
        missing = None
        if self._under_way:
            missing = self._modules.absence.of_import(statement, self._under_way[-1], self.begun)
        if missing is None and "." in name:
            return
        self._note_missing(missing)
        self._imported.discard(name)
        if name != statement.module:
            self._leave()  # The rest of the name cannot be imported either.
        self._fail()

    def _note_missing(self, missing: Missing | None) -> None:
        if missing and self._attempts:
            self.done_without.add(missing.name)
        elif missing:
            self.missing.append(missing)

    def _enter(self, module: Module, line: int) -> None:
        if module.kind is ModuleKind.EXTENSION:
            self._enter_extension(module, line)
        else:
            self._begin(module)

    def _begin(self, module: Module) -> None:
        self._under_way.append(module)
        self.begun.append(module)
        self._frames.append(_Frame(iter(self._modules.events(module)), module))

    def _enter_extension(self, module: Module, line: int) -> None:
        location = self._here(line)
        importer = self._under_way[-1] if self._under_way else module
        self._begin(module)
        if not self._open(module.path, self._import_flags, location):
            return
        if self._modules.absence.lacks_init_function(module):
            self._note_missing(Missing(Lack.INIT_FUNCTION, module.name, importer.path, line, (module.path,)))
            self._fail()

    def _open(self, path: str, flags: int, location: Location | None, *, guessed: bool = False) -> bool:
        under_way = tuple([module.name for module in self._under_way])
        is_loaded = self._native_side.open(Opening(path, flags, under_way, location, self._attempts > 0, guessed))
        if not is_loaded:
            self._fail()
        return is_loaded

    def _here(self, line: int) -> Location | None:
        if not line or not self._under_way:
            return None
        return Location(self._under_way[-1].path, line)

    def _note_unresolved(self, why: str, line: int) -> None:
        prefix = self._modules.prefix
        path = self._under_way[-1].path
        if not self._attempts and path in prefix.owners:
            self.unresolved.append(Skipped(f"a load at {prefix.short(path)}:{line}", why))
