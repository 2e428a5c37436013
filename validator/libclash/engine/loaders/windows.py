"""Windows, as CPython 3.8 and later calls it. See Microsoft's "Dynamic-link library search order"."""

from collections.abc import Iterable, Iterator

from libclash.engine.loaders.base import Candidate, Found, Machine
from libclash.engine.loaders.process import BY_LOADED_NAME, BY_OWN_PATH, FROM_SYSTEM, Image, Link, Phase, Process, Route
from libclash.engine.loaders.two_level import TwoLevelLoader
from libclash.knowledge import load_flags, systems
from libclash.packages.binaries.model import Dependency
from libclash.support import paths

SYSTEM32 = "C:/Windows/System32"
_BESIDE_OPENED_FILE = Route("the folder of the opened file")
_BESIDE_PROGRAM = Route("the program's folder")
_BY_ADDED_DIRECTORY = Route("add_dll_directory")
_BY_PATH = Route("PATH")
_WITH_PYTHON = Route("Python")


class Windows(TwoLevelLoader):
    def __init__(self, machine: Machine, process: Process, program: str | None) -> None:
        self._folders: list[Candidate] = []
        """Where the current call searches, for every DLL that it brings in."""
        self._bound_late: set[Image] = set()
        super().__init__(machine, process, program)

    def aliases(self, image: Image) -> Iterable[str]:
        return [image.name.lower()]

    def start(self) -> None:
        if self.prefix.layout.conda:
            # Activation puts these on PATH, and conda's Python also adds them as DLL directories.
            self.path_folders = ["", *systems.CONDA_DLL_FOLDERS]
            if self.runs_python:
                self.dll_directories = list(systems.CONDA_DLL_FOLDERS)
        if self.main.binary is None:
            for name in self._python_libraries():
                self.answer(self.link(self.main, Dependency(name)), Found(f"C:/Python/{name}", name, _WITH_PYTHON))
        self._folders = list(self._search_order(load_flags.STANDARD_SEARCH, None))
        self._load_graph(self.main, 0)

    def _python_libraries(self) -> tuple[str, ...]:
        python = self.prefix.layout.python
        if not python.is_cpython:
            return "vcruntime140.dll", f"lib{python}-c.dll"
        abi = python.abi_flags
        return "vcruntime140.dll", f"python3{python.version[1]}{abi}.dll", f"python3{abi}.dll"

    def load(self, name: str, flags: int, caller: Image | None) -> Link:
        first_new = len(self.process.images)
        if "." not in paths.base_name(name):
            name += ".dll"
        if "/" in name:
            self._folders = list(self._search_order(flags, self.prefix.inside(paths.parent(name))))
            link = self.answer(self.link(caller, Dependency(name)), self.search([Candidate(name, BY_OWN_PATH)]))
        else:
            self._folders = list(self._search_order(flags, None))
            link = self._request(caller, Dependency(name))
        if link.image and not link.reused:
            self._load_graph(link.image, first_new)
        return link

    def _search_order(self, flags: int, opened_folder: str | None) -> Iterator[Candidate]:
        """Yield the folders that a call with these flags searches. `opened_folder` is that of the path it gives."""
        if not flags & load_flags.ANY_SEARCH_FLAG:
            if flags & load_flags.LOAD_WITH_ALTERED_SEARCH_PATH and opened_folder is not None:
                yield Candidate(opened_folder, _BESIDE_OPENED_FILE)
            else:
                yield from self._program_folder()
            yield from (Candidate(folder, _BY_PATH) for folder in self.path_folders)
            return
        if flags & load_flags.SEARCH_DLL_LOAD_DIR and opened_folder is not None:
            yield Candidate(opened_folder, _BESIDE_OPENED_FILE)
        if flags & (load_flags.SEARCH_APPLICATION_DIR | load_flags.SEARCH_DEFAULT_DIRS):
            yield from self._program_folder()
        if flags & (load_flags.SEARCH_USER_DIRS | load_flags.SEARCH_DEFAULT_DIRS):
            yield from (Candidate(folder, _BY_ADDED_DIRECTORY) for folder in self.dll_directories)

    def _program_folder(self) -> Iterator[Candidate]:
        """A venv's python.exe only starts the base interpreter, which lies outside the prefix."""
        if self.main.path or self.prefix.layout.conda:
            yield Candidate(paths.parent(self.main.path), _BESIDE_PROGRAM)

    def _load_graph(self, root: Image, first_new: int) -> None:
        pending = [root]
        while pending:
            image = pending.pop()
            if image.binary:
                needs = [dependency for dependency in image.binary.dependencies if not dependency.weak]
                image.links = [self._request(image, dependency) for dependency in needs]
                pending += [link.image for link in reversed(image.links) if link.image and not link.reused]
        for image in self.process.images[first_new:]:
            self.bind_direct(image)

    def load_delayed(self) -> None:
        """Load the delay-loaded DLLs, as the first call into each would. What they lack stops no import."""
        for image in self.process.images:
            if image.binary is None or image in self._bound_late:
                continue
            self._bound_late.add(image)
            for dependency in image.binary.dependencies:
                if dependency.weak:
                    self._load_late(image, dependency)

    def _load_late(self, image: Image, dependency: Dependency) -> None:
        phase = Phase.PROBE if image.cause.phase is Phase.PROBE else Phase.ON_DEMAND
        self.cause = image.cause._replace(phase=phase, optional=True)
        self.failures = []
        # The standard search applies, unless the DLL's own hook looks elsewhere. That cannot be seen, so all count.
        self._folders = [
            *self._search_order(load_flags.of_import(self.system.platform.os), paths.parent(image.path)),
            *self._search_order(load_flags.STANDARD_SEARCH, None),
        ]
        mark = self.mark()
        link = self._request(image, dependency)
        if link.image and not link.reused:
            self._load_graph(link.image, mark.images)
        self.process.failures += self.failures
        if self.failures:
            self.undo(mark)
        else:
            image.links.append(link)
            self.bind_link(image, link)

    def forwarded_to(self, provider: Image, library: str) -> Image | None:
        """Windows loads the target of a forwarder when an import first needs it."""
        if library.lower() in self.by_name:
            return self.by_name[library.lower()]
        first_new = len(self.process.images)
        link = self._request(provider, Dependency(library))
        if link.image and not link.reused:
            self._load_graph(link.image, first_new)
        return link.image

    def _request(self, requester: Image | None, dependency: Dependency) -> Link:
        link = self.link(requester, dependency)
        name = dependency.name.lower()
        found = self.search(self._candidates(name))
        if found.real is None and (self.system.promises(name) or self.system.has_in_system32(name)):
            found = Found(f"{SYSTEM32}/{name}", name, FROM_SYSTEM)
        if name in self.by_name:
            return self.reuse(link, self.by_name[name], BY_LOADED_NAME, found)
        return self.answer(link, found)

    def _candidates(self, name: str) -> Iterator[Candidate]:
        if name in systems.KNOWN_DLLS or name.startswith(systems.WINDOWS_API_SETS):
            return
        for folder, route in self._folders:
            if route == _BY_PATH and name in systems.WINDOWS_SYSTEM:
                return  # System32 comes before PATH.
            yield Candidate(paths.join(folder, name), route)
