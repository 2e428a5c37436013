"""Windows, as CPython 3.8 and later calls it. See Microsoft's "Dynamic-link library search order"."""

from collections.abc import Iterable, Iterator

from libclash import paths
from libclash.binaries.model import Dependency
from libclash.knowledge import systems
from libclash.loaders.base import Candidate, Found
from libclash.loaders.process import BY_LOADED_NAME, BY_OWN_PATH, FROM_SYSTEM, Image, Link, Route
from libclash.loaders.two_level import TwoLevelLoader

SYSTEM32 = "C:/Windows/System32"


class Windows(TwoLevelLoader):
    _own_folder = ""
    """The folder of the file that the current call names, which is searched for its whole graph."""

    def aliases(self, image: Image) -> Iterable[str]:
        return [image.name.lower()]

    def start(self) -> None:
        if self.prefix.layout.conda:
            self.dll_directories.append(self.prefix.layout.library_folder)
        self._own_folder = paths.parent(self.main.path)
        if self.main.binary is None:
            for name in ("vcruntime140.dll", *self._python_libraries()):
                self.answer(self.link(self.main, Dependency(name)), Found(f"C:/Python/{name}", name, Route("Python")))
        self._load_graph(self.main, 0)

    def _python_libraries(self) -> tuple[str, ...]:
        python = self.prefix.layout.python
        if not python.is_cpython:
            return (f"lib{python}-c.dll",)
        return f"python3{python.version[1]}{python.abi_flags}.dll", f"python3{python.abi_flags}.dll"

    def load(self, name: str, *, global_scope: bool | None, caller: Image | None) -> Link:
        first_new = len(self.process.images)
        if "/" in name:
            self._own_folder = self.prefix.inside(paths.parent(name))
            link = self.answer(self.link(caller, Dependency(name)), self.search([Candidate(name, BY_OWN_PATH)]))
        else:
            self._own_folder = paths.parent(self.main.path)
            link = self._request(caller, Dependency(name if "." in name else name + ".dll"))
        if link.image and not link.reused:
            self._load_graph(link.image, first_new)
        return link

    def _load_graph(self, root: Image, first_new: int) -> None:
        self._resolve_imports(root)
        for image in self.process.images[first_new:]:
            self.bind_direct(image)

    def _resolve_imports(self, root: Image) -> None:
        pending = [root]
        while pending:
            image = pending.pop()
            image.links = [self._request(image, needed) for needed in image.binary.dependencies] if image.binary else []
            pending += [link.image for link in reversed(image.links) if link.image and not link.reused]

    def forwarded_to(self, provider: Image, library: str) -> Image | None:
        """Windows loads the target of a forwarder when an import first needs it."""
        if image := self.by_name.get(library.lower()):
            return image
        first_new, link = len(self.process.images), self._request(provider, Dependency(library))
        if link.image and not link.reused:
            self._load_graph(link.image, first_new)
        return link.image

    def _request(self, requester: Image | None, dependency: Dependency) -> Link:
        link, name = self.link(requester, dependency), dependency.name.lower()
        always_systems = name in systems.WINDOWS_SYSTEM or name.startswith(systems.WINDOWS_API_SETS)
        known_dll = always_systems and not name.startswith(("icu", "d3dcompiler", "dbg", "directml", "opengl"))
        found = Found(None) if known_dll else self.search(self._candidates(name))
        if not found.real and (self.system.promises(name) or self.system.has_in_system32(name)):
            found = Found(f"{SYSTEM32}/{name}", name, FROM_SYSTEM)
        if image := self.by_name.get(name):
            return self.reuse(link, image, BY_LOADED_NAME, found)
        return self.answer(link, found)

    def _candidates(self, name: str) -> Iterator[Candidate]:
        folders = [
            (self._own_folder, "the folder of the opened file"),
            (paths.parent(self.main.path), "the program's folder"),
        ]
        for folder, step in (*folders, *((folder, "add_dll_directory") for folder in self.dll_directories)):
            key = "by lower-case name", folder
            if key not in self.machine.memo:
                self.machine.memo[key] = {entry.lower(): entry for entry in self.prefix.listdir(folder) or ()}
            if entry := self.machine.memo[key].get(name):
                yield Candidate(paths.join(folder, entry), Route(step))
