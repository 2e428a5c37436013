"""Following an import order through the modules' summaries, as one Python process would.

The walk decides which files are opened, in which order, and what a failure does to the imports under way. It hands each
load to a NativeSide, and knows nothing of how loaders work.

A summary is made as if every load works. When one fails here, the walk asks for the module's summary with that
failure, and goes on in there. So `try`, flags and fallbacks need no rules of their own.
"""

from collections.abc import Generator

from libclash.engine.imports import compiled, events
from libclash.engine.imports.events import USUAL, Assumptions, Chance, Event, Failing
from libclash.engine.imports.finder import Module, ModuleKind
from libclash.engine.imports.frames import Fate, Frame, fate_of
from libclash.engine.imports.lacks import Lack, Missing
from libclash.engine.imports.modules import Modules
from libclash.engine.imports.native_side import NativeSide, Opening
from libclash.engine.imports.providers import Provided, top_of
from libclash.knowledge import load_flags, systems
from libclash.model.results import Location, Skipped
from libclash.support import paths

_DEEPEST_IMPORT = 400
_MOST_FAILURES = 64
"""Of one module, each of which has it evaluated again."""
_NOT_FOUND = Failing("ModuleNotFoundError")
_IMPORT_ERROR = Failing("ImportError")


_Task = Generator["_Task", Failing | None, Failing | None]
"""An import under way. It yields each nested one, and gives its failure. Packages nest deeper than Python's stack."""


class ImportWalk:
    def __init__(self, modules: Modules, native_side: NativeSide) -> None:
        self.unresolved: list[Skipped] = []
        """What may stop the order, or load something, and is not known."""
        self.missing: list[Missing] = []
        """What the imports lack and cannot do without."""
        self.done_without: set[str] = set()
        """The names of what they lack and can do without."""
        self._modules = modules
        self._finder = modules.finder
        self._linker = modules.linker
        self._native_side = native_side
        self._imported: set[str] = set()
        self._hidden: set[str] = set()
        """The imported modules in whose place the process may have others."""
        self._provided = Provided()
        self._flags: dict[str, events.Flag] = {}
        """By name: the variables that differ from those in the usual process."""
        self._flag_changes = 0
        self._frames: list[Frame] = []
        self._doubts_of: dict[str, list[Skipped]] = {}
        """By the path of a file that could not be loaded: what that has added to `unresolved`."""
        self._is_optional = False
        self._import_flags = load_flags.of_import(modules.prefix.layout.platform.os)

    @property
    def begun(self) -> list[Module]:
        return self._provided.begun

    def start_python(self) -> None:
        """Run what .pth files and sitecustomize do. Python survives their failures."""
        for module in self._modules.startup:
            self._drive(self._run(module), optional=True)

    def import_module(self, name: str, *, optional: bool = False) -> None:
        self._drive(self._import(name), optional=optional)

    def _drive(self, task: _Task, *, optional: bool) -> None:
        self._is_optional = optional
        tasks = [task]
        result = None
        while tasks:
            try:
                tasks.append(tasks[-1].send(result))
                result = None
            except StopIteration as ended:
                tasks.pop()
                result = ended.value

    def _import(self, name: str) -> _Task:
        """Import a module after its packages."""
        doubt = None
        package = name.rpartition(".")[0]
        if package and package not in self._imported:
            doubt = yield self._import(package)
            if (doubt and doubt.is_certain) or name in self._imported:
                return doubt
        module = self._finder.find(name)
        if module is None:
            return self._miss(name) or doubt
        self._imported.add(name)
        if len(self._frames) > _DEEPEST_IMPORT:
            self.unresolved.append(Skipped(f"the import of {name}", "imports nest too deeply to follow"))
            return None
        if package in self._hidden or self._linker.providers.may_be_hidden(name, self._provided):
            self._hidden.add(name)
            yield from self._run_as_optional(module)
            return doubt
        failing = yield self._run(module)
        if failing and failing.is_certain:
            self._imported.discard(name)
        return failing or doubt

    def _run_as_optional(self, module: Module) -> _Task:
        was_optional = self._is_optional
        self._is_optional = True
        yield self._run(module)
        self._is_optional = was_optional
        return None

    def _miss(self, name: str) -> Failing | None:
        if self._finder.is_standard(name) or not self._frames:
            self._imported.add(name)
            return None
        frame = self._frames[-1]
        assert frame.event
        missing = self._linker.missing_module(name, frame.event.line, frame.module, self._provided)
        if missing and missing.lack is Lack.NAME and frame.module.kind is ModuleKind.EXTENSION:
            return None
        if missing:
            return self._fail(_NOT_FOUND, missing)
        package = self._finder.find(name.rpartition(".")[0]) if "." in name else None
        if package is None or not frame.event.guarded:
            return None  # The summary has allowed for a doubt about the first part of the name.
        # A folder's modules are nearly always files, and a file's submodules never are.
        return _NOT_FOUND._replace(chance=Chance.LIKELY if package.folders else Chance.UNLIKELY)

    def _run(self, module: Module) -> _Task:
        """Play a module's events. Return its failure, which may be only possible."""
        self._provided.begun.append(module)
        if module.kind is ModuleKind.EXTENSION:
            failing = self._start_extension(module)
            if failing:
                return failing
        frame = Frame(module, self._modules.summary(module))
        self._assume(frame, USUAL)
        self._frames.append(frame)
        try:
            return (yield from self._play(frame))
        finally:
            self._frames.pop()

    def _play(self, frame: Frame) -> _Task:
        played: set[str] = set()
        doubt = None
        position = 0
        while position < len(frame.summary.events):
            summary = frame.summary
            event = summary.events[position]
            position += 1
            # Nearly every event is an import that has already happened.
            if type(event) is events.Import and event.module in self._imported and not event.taken_as_absent:
                continue
            if not self._is_followed(event, frame) or (played and event.key in played and _is_done_once(event)):
                continue
            frame.event = event
            if type(event) is events.Import and not event.taken_as_absent:
                failing = yield self._import(event.module)
            elif type(event) is events.ImportNames:
                failing = yield from self._import_names(event, frame)
            else:
                failing = self._act(event, frame)
            is_caught_here = event.guarded or event.chance is not Chance.CERTAIN
            if failing is None:
                pass
            elif type(event) is events.Raise or not is_caught_here:
                if failing.is_certain:
                    return failing
                doubt = doubt or failing
            elif len(frame.assumptions.failing) < _MOST_FAILURES and (failing.is_certain or event.guarded):
                self._assume(frame, frame.assumptions.with_failure(event, failing))
            if frame.changes_seen != self._flag_changes:
                self._assume(frame, frame.assumptions)
            if frame.summary is not summary:
                done = (each for each in summary.events[:position] if each.chance.is_followed or each is event)
                played.update(each.key for each in done if _is_done_once(each))
                # The earlier statements have run, whatever they would do in the process as it is now.
                position = sum(each.line < event.line for each in frame.summary.events)
        return doubt

    def _assume(self, frame: Frame, assumptions: Assumptions) -> None:
        """Go on in the module's summary for these assumptions, and for the flags as this process has them."""
        frame.changes_seen = self._flag_changes
        if not assumptions.failing and not (frame.summary.flags_read and self._flags):
            return
        read = frame.summary.flags_read.union(flag.name for flag in assumptions.flags)
        flags = (frame.flags_before.get(name, self._flags.get(name)) for name in read)
        assumptions = assumptions._replace(flags=frozenset(filter(None, flags)))
        if assumptions != frame.assumptions:
            frame.assumptions = assumptions
            frame.summary = self._modules.summary(frame.module, assumptions)
            self._flags |= {flag.name: flag for flag in frame.summary.flags_changed}
            # The new summary may read further flags.
            self._flag_changes += 1

    def _set_flag(self, event: events.SetFlag, frame: Frame) -> None:
        name = event.flag.name
        frame.flags_before.setdefault(name, self._flags.get(name))
        self._flags[name] = event.flag if event.chance is Chance.CERTAIN else events.Flag(name)
        self._flag_changes += 1

    def _is_followed(self, event: Event, frame: Frame) -> bool:
        """One process takes one path. Off that path, only what can make a failure less than certain counts."""
        if event.chance.is_followed or isinstance(event, events.Provide | events.AddDllDirectory | events.ExtendPath):
            return True
        if event.chance is Chance.REMOTE:
            return False
        if type(event) is events.OpenLibrary:
            return self._modules.prefix.lacks(event.name) or (event.guarded and bool(_if_a_driver(event.name)))
        return type(event) in (events.Raise, events.SetFlag)

    def _import_names(self, event: events.ImportNames, frame: Frame) -> _Task:
        linked = self._linker.link(event)
        doubt = None
        for name in linked.submodules:
            if name not in self._imported:
                failing = yield self._import(name)
                if failing and failing.is_certain:
                    return failing
                doubt = doubt or failing
        for name in linked.lacking if not self._finder.is_standard(event.module) else ():
            missing = self._linker.missing_name(event, name, frame.module, self._provided)
            failing = self._fail(_IMPORT_ERROR, missing) if missing else None
            if failing:
                return failing
            if event.guarded and missing is None:
                doubt = _IMPORT_ERROR._replace(chance=Chance.LIKELY)
        if not event.guarded or linked.is_sure or not self._finder.find(event.module):
            return doubt
        # A package tests so for a part of its own that no file shows. Another's open module usually has the name.
        is_own = top_of(event.module) == top_of(frame.module.name)
        return doubt or _IMPORT_ERROR._replace(chance=Chance.LIKELY if is_own else Chance.UNLIKELY)

    def _act(self, event: Event, frame: Frame) -> Failing | None:
        match event:
            case events.Import(module):
                # The summary took it to be absent. The process may have been given it, and then both can happen.
                if module in self._imported or self._linker.providers.python_may_provide(
                    module, frame.module, self._provided
                ):
                    return _NOT_FOUND._replace(chance=Chance.UNLIKELY)
                self.done_without.add(module)
            case events.OpenLibrary(name, flags):
                return self._open_library(name, flags, frame)
            case events.FindLibrary(name):
                is_there = self._native_side.has_library(name)
                if not is_there:
                    return self._lack_system_library(f"lib{name}", frame, is_certain=is_there is False)
                return _if_a_driver(f"lib{name}.so")
            case events.ImportFile(path):
                return self._open(path, self._import_flags, _IMPORT_ERROR)
            case events.AddDllDirectory(path):
                self._native_side.add_dll_directory(path)
            case events.RemoveDllDirectory(path) if event.chance is Chance.CERTAIN:
                self._native_side.remove_dll_directory(path)
            case events.ExtendPath(folders):
                self._native_side.extend_path(list(folders))
            case events.SetDlopenFlags(flags):
                self._import_flags = flags
            case events.SetFlag():
                self._set_flag(event, frame)
            case events.Provide():
                self._provided.add(event, frame.module)
            case events.Raise():
                return self._raise(event, frame)
            case events.Unresolved(why) if self._fate(_IMPORT_ERROR, only_if_certain=True) is Fate.STOPS:
                self._note_unresolved("a load", why)
        return None

    def _raise(self, event: events.Raise, frame: Frame) -> Failing | None:
        failing = event.failing
        if not failing.is_certain:
            return failing
        usual = self._modules.summary(frame.module).certain_raise
        if frame.assumptions.failing and (usual is None or usual.line != event.line):
            return failing  # A failure has led here, and its fate was judged then.
        cause = self._linker.cause_of(event, frame.module, self._provided)
        return self._fail(failing, cause) if cause else failing._replace(chance=Chance.LIKELY)

    def _start_extension(self, module: Module) -> Failing | None:
        refusal = compiled.refusal(module, self._finder)
        failing = self._open(module.path, self._import_flags, refusal or _IMPORT_ERROR, module)
        if failing:
            return failing
        if refusal:
            # The rule on the array library reports it. All that is left is to take the path that the error takes.
            return None if self._fate(refusal) is Fate.STOPS else self._fail(refusal, None, module.name)
        if self._linker.lacks_init_function(module):
            importer = self._frames[-1].module if self._frames else module
            missing = Missing(Lack.INIT_FUNCTION, module.name, importer.path, self._line(), (module.path,))
            return self._fail(_IMPORT_ERROR, missing)
        return None

    def _open_library(self, name: str, flags: int, frame: Frame) -> Failing | None:
        if any(name in missing.files for missing in self.missing):
            return None  # The module has already raised because this library is absent. That is one fault, not two.
        is_the_machines = not self._modules.prefix.file(name) and not self._modules.prefix.lacks(name)
        assert frame.event
        if not (is_the_machines and frame.event.guarded):
            return self._open(name, flags, Failing("OSError"))
        # Python code often tries a few of the machine's names in turn.
        if self._native_side.open(self._opening(name, flags, optional=True)):
            return _if_a_driver(paths.base_name(name))
        return self._lack_system_library(
            paths.base_name(name), frame, is_certain=self._modules.prefix.system_files is not None
        )

    def _lack_system_library(self, name: str, frame: Frame, *, is_certain: bool) -> Failing | None:
        missing = Missing(Lack.SYSTEM_LIBRARY, name, frame.module.path, self._line(), is_certain=is_certain)
        failing = self._fail(Failing("OSError"), missing)
        return failing._replace(chance=Chance.LIKELY) if failing and not is_certain else failing

    def _opening(self, path: str, flags: int, *, optional: bool, extension: Module | None = None) -> Opening:
        under_way = [frame.module.name for frame in self._frames] + ([extension.name] if extension else [])
        location = Location(self._frames[-1].module.path, self._line()) if self._line() else None
        return Opening(path, flags, tuple(under_way), location, optional)

    def _open(self, path: str, flags: int, failing: Failing, extension: Module | None = None) -> Failing | None:
        """Open a file. The rules can refuse one that the loader takes, so each must know whether it is needed."""
        is_needed = self._fate(failing, only_if_certain=True) is Fate.STOPS
        is_absent = self._modules.prefix.lacks(path)
        if is_needed and is_absent and self._blame_an_earlier_setback():
            return None
        opening = self._opening(path, flags, optional=not is_needed, extension=extension)
        if self._native_side.open(opening) or is_needed:
            for doubt in self._doubts_of.pop(path, ()):
                self.unresolved.remove(doubt)
            return None
        if self._frames and not is_absent:
            self._frames[-1].setbacks.append(opening)
        earlier = len(self.unresolved)
        survived = self._fail(failing, None, self._modules.prefix.short(path))
        self._doubts_of.setdefault(path, []).extend(self.unresolved[earlier:])
        return survived

    def _is_retired_source(self, missing: Missing | None) -> bool:
        """Whether an absent module was plain Python, of which a branch that is no longer taken still speaks."""
        if missing is None or missing.lack is not Lack.MODULE or missing.files:
            return False
        is_named_like_an_extension = missing.name.rpartition(".")[2].startswith("_")
        owner = self._modules.prefix.owners[missing.needed_by]
        has_its_extensions = next(owner.natives(), None) is not None
        return has_its_extensions and not is_named_like_an_extension

    def _fail(self, failing: Failing, missing: Missing | None, what: str = "") -> Failing | None:
        """Meet a failure, and return it for the imports under way to handle.

        One that stops the order is reported instead, and the walk goes on, so as to find what else is wrong.
        """
        fate = self._fate(failing)
        if fate is Fate.STOPS:
            is_own_fault = missing is not None and missing.lack in (Lack.INIT_FUNCTION, Lack.NAME)
            if (is_own_fault or not self._blame_an_earlier_setback(missing)) and missing:
                self.missing.append(missing)
            return None
        if missing:
            self.done_without.add(missing.name)
            if missing.files and missing.lack is not Lack.NAME:
                self._frames[-1].setbacks.append(missing)
        # What another project may lack is usually behind a test for just that.
        is_about_own_files = missing is None or missing.lack in (Lack.MODULE, Lack.LIBRARY, Lack.INIT_FUNCTION)
        if fate is Fate.MAY_STOP and is_about_own_files and not self._is_retired_source(missing):
            subject = missing.name if missing else what
            self._note_unresolved("a load", f"{subject} cannot be loaded, and it is not known whether it is needed")
        return failing

    def _blame_an_earlier_setback(self, missing: Missing | None = None) -> bool:
        """Report a file that the module ships and could not use. What it tried after that was only a fallback."""
        setbacks = self._frames[-1].setbacks if self._frames else []
        if not setbacks or (missing and missing.files):
            return False
        first = setbacks[0]
        if isinstance(first, Missing):
            self.missing.append(first)
            return True
        return not self._native_side.open(first._replace(optional=False))

    def _fate(self, failing: Failing, *, only_if_certain: bool = False) -> Fate:
        if self._is_optional:
            return Fate.SURVIVED
        return fate_of(failing, self._frames, self._modules, only_if_certain=only_if_certain)

    def _line(self) -> int:
        return self._frames[-1].event.line if self._frames and self._frames[-1].event else 0

    def _note_unresolved(self, what: str, why: str) -> None:
        prefix = self._modules.prefix
        path = self._frames[-1].module.path
        if path in prefix.owners:
            self.unresolved.append(Skipped(f"{what} at {prefix.short(path)}:{self._line()}", why))


def _if_a_driver(library: str) -> Failing | None:
    """The loaders take a GPU's driver as present. Code that tests for it runs on machines without one too."""
    return Failing("OSError", Chance.UNLIKELY) if systems.DRIVERS.fullmatch(library) else None


def _is_done_once(event: Event) -> bool:
    return not isinstance(event, events.Provide | events.SetFlag | events.Raise | events.Unresolved)
