"""Linux: glibc (elf/dl-load.c, dl-lookup.c, dl-version.c) and musl (ldso/dynlink.c)."""

import re
from collections.abc import Iterable, Iterator

from libclash import paths
from libclash.binaries.model import Binary, Dependency
from libclash.knowledge import systems
from libclash.loaders.base import Candidate, Found, Loader, Mark
from libclash.loaders.process import Fault, Image, Link

_ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}")
_PYTHON_NEEDS = ("libm.so.6", "libpthread.so.0", "libdl.so.2", "libutil.so.1", "libc.so.6")
Folders = tuple[tuple[str, str], ...]
"""Where to search, each with the step that names it."""


class Glibc(Loader):
    global_scope: list[Image]

    def aliases(self, image: Image) -> Iterable[str]:
        return [image.binary.name] if image.binary and image.binary.name else []

    def start(self) -> None:
        self._search_paths: dict[Image, Folders] = {}
        if self.main.binary is None:
            self.main.links = [self._request(self.main, Dependency(name, weak=True)) for name in _PYTHON_NEEDS]
        self.global_scope = self._load_graph(self.main)
        self._bind(self.process.images, self.global_scope)

    def load(self, name: str, *, global_scope: bool | None, caller: Image | None) -> Link:
        first_new = len(self.process.images)
        link = self._request(caller, Dependency(name))
        if link.image:
            graph = self._load_graph(link.image)
            scope = list(dict.fromkeys(self.global_scope + graph))
            self._bind(self.process.images[first_new:], scope)
            if global_scope:
                self.global_scope = scope
        return link

    def undo(self, mark: Mark, *, forget: bool = False) -> None:
        gone = set(self.process.images[mark.images :])
        self.global_scope = [image for image in self.global_scope if image not in gone]
        super().undo(mark, forget=forget)

    def _load_graph(self, root: Image) -> list[Image]:
        """Load breadth first. The result is the root's own lookup scope."""
        graph, seen = [root], {root}
        for image in graph:
            if image.binary and not image.links:
                image.links = [self._request(image, dependency) for dependency in image.binary.dependencies]
            for link in image.links:
                if link.image and link.image not in seen:
                    seen.add(link.image)
                    graph.append(link.image)
        return graph

    def _request(self, requester: Image | None, dependency: Dependency) -> Link:
        link, name = self.link(requester, dependency), dependency.name
        found = self._find(name, requester or self.main)
        if image := self.known.get(name):
            return self.reuse(link, image, "already loaded under this name", found)
        if image := self.answer(link, found).image:
            self.known[name] = image
        return link

    def _find(self, name: str, requester: Image) -> Found:
        if "/" in name:
            return self.search(Candidate(path, "its path") for path in self._expand([name], requester))
        if requester not in self._search_paths:
            key: tuple[object, ...] = "folders", *(holder.opened_as for holder in self._holders(requester))
            if key not in self.machine.memo:
                folders = (
                    one
                    for one in self._folders(requester)
                    if self.prefix.real(one[0]) is not None or self.system.outside
                )
                self.machine.memo[key] = tuple(dict.fromkeys(folders))
            self._search_paths[requester] = self.machine.memo[key]
        key = name, self._search_paths[requester]
        if key not in self.machine.memo:
            found = self.search(self._candidates(name, self._search_paths[requester]))
            promised = systems.DRIVERS.fullmatch(name) if self.system.on_host else self.system.promises(name)
            if not found.real and (promised or self._is_libpython(name)):
                found = Found(f"/usr/lib/{name}", name, "system")
            self.machine.memo[key] = found
        answer: Found = self.machine.memo[key]
        return answer

    def _is_libpython(self, name: str) -> bool:
        own = f"lib{self.prefix.layout.python.program_name}"
        names = (own + ".so", own + "m.so", own + "-c.so", "libpython3.so")
        return self.prefix.interpreter is None and name.startswith(names)

    def _candidates(self, name: str, folders: Folders) -> Iterator[Candidate]:
        for folder, step in folders:
            yield Candidate(f"{folder}/{name}", step)
        yield from (Candidate(path, "system") for path in self.system.linux_candidates(name))

    def _folders(self, requester: Image) -> Iterator[tuple[str, str]]:
        runpaths = requester.binary.runpaths if requester.binary else None
        for holder in self._holders(requester) if runpaths is None else ():
            if holder.binary is None or holder.binary.runpaths is None:
                yield from self._steps("DT_RPATH", self._rpaths(holder), holder)
        yield from ((folder, "LD_LIBRARY_PATH") for folder in self.system.library_path())
        yield from self._steps("DT_RUNPATH", runpaths or (), requester)

    def _holders(self, requester: Image) -> list[Image]:
        chain = list(requester.ancestry())
        return chain if self.main in chain else [*chain, self.main]

    def _rpaths(self, image: Image) -> tuple[str, ...]:
        if image.binary:
            return image.binary.rpaths
        # conda-forge's Python is known to have this one.
        return (self.prefix.absolute("lib"),) if image is self.main and self.prefix.layout.conda else ()

    def _steps(self, tag: str, entries: Iterable[str], holder: Image) -> Iterator[tuple[str, str]]:
        for entry in entries:
            for folder in self._expand([entry], holder):
                yield folder, f"{tag} {entry} of {holder.name or 'python'}"

    def _expand(self, entries: list[str], holder: Image) -> Iterator[str]:
        """$ORIGIN is the folder that the image was opened through, links and all. Relative entries are left out."""
        origin = paths.parent(self.prefix.absolute(holder.opened_as))
        return filter(paths.is_absolute, (_ORIGIN.sub(lambda _: origin, entry) for entry in entries))

    def _bind(self, new: list[Image], scope: list[Image]) -> None:
        providers = [image for image in scope if image.binary]
        offered = tuple(image.binary for image in providers if image.binary)
        for image in new:
            if image.binary and self._has_versions(image):
                key = image.binary, offered
                if key not in self.machine.symbols:
                    self.machine.symbols[key] = self._look_up(image.binary, offered)
                bound, undefined = self.machine.symbols[key]
                image.bound = {providers[index]: symbols for index, symbols in bound}
                if undefined:
                    self._settle(image, undefined, scope)

    def _has_versions(self, image: Image) -> bool:
        """Versions are checked against the copy that won, with no further search."""
        complete = True
        for link in image.links:
            defined = link.image.binary.versions if link.image and link.image.binary else None
            if defined and (lacking := [version for version in link.dependency.versions if version not in defined]):
                self.fail(Fault.NO_VERSION, image, link, lacking)
                complete = False
        return complete

    def _look_up(
        self, binary: Binary, offered: tuple[Binary, ...]
    ) -> tuple[list[tuple[int, frozenset[str]]], frozenset[str]]:
        bound, lacking = [], binary.imports.set
        for index, provider in enumerate(offered):
            key = "matches", binary, provider
            if key not in self.machine.symbols:
                self.machine.symbols[key] = self._matches(binary, provider)
            if found := self.machine.symbols[key] & lacking:
                bound.append((index, found))
                lacking -= found
        return bound, lacking

    def _matches(self, binary: Binary, provider: Binary) -> frozenset[str]:
        """A definition without a version answers a request for any."""
        key = "versioned imports", binary
        if key not in self.machine.symbols:
            self.machine.symbols[key] = {name.partition("@")[0]: name for name in binary.imports.set if "@" in name}
        versioned = self.machine.symbols[key]
        anything = self._answering_any_version(provider)
        return (binary.imports.set & provider.exports.set) | {
            versioned[name] for name in anything.intersection(versioned)
        }

    def _answering_any_version(self, provider: Binary) -> frozenset[str]:
        return provider.unversioned.set if provider.versions else provider.exports.set

    def _settle(self, image: Image, undefined: frozenset[str], scope: list[Image]) -> None:
        """Give what no readable image defines to an unreadable one that asks for its version, or report it."""
        for link in image.links:
            if link.image and link.image.binary is None and link.dependency.versions:
                suffixes = tuple("@" + version for version in link.dependency.versions)
                theirs = frozenset(name for name in undefined if name.endswith(suffixes))
                self.record(image, link.image, theirs)
                undefined -= theirs
        self.report_undefined(image, undefined, scope)

    def cannot_be_the_systems(self, symbol: str, image: Image, unread: list[Image]) -> bool:
        return "@" in symbol or super().cannot_be_the_systems(symbol, image, unread)


class Musl(Glibc):
    """No symbol versions, one library for all of libc, and both kinds of run path are inherited."""

    def _request(self, requester: Image | None, dependency: Dependency) -> Link:
        if systems.MUSL.fullmatch(dependency.name):
            path = f"/lib/ld-musl-{self.system.platform.machine.replace('arm64', 'aarch64')}.so.1"
            return self.answer(self.link(requester, dependency), Found(path, path, "system"))
        return super()._request(requester, dependency)

    def aliases(self, image: Image) -> Iterable[str]:
        """musl ignores the SONAME: an image answers only to the names that it was searched for by."""
        return []

    def _folders(self, requester: Image) -> Iterator[tuple[str, str]]:
        yield from ((folder, "LD_LIBRARY_PATH") for folder in self.system.library_path())
        for holder in self._holders(requester):
            runpaths = holder.binary.runpaths if holder.binary else None
            yield from self._steps("DT_RUNPATH" if runpaths else "DT_RPATH", runpaths or self._rpaths(holder), holder)

    def _has_versions(self, image: Image) -> bool:
        return True

    def _answering_any_version(self, provider: Binary) -> frozenset[str]:
        return provider.exports.set

    def _settle(self, image: Image, undefined: frozenset[str], scope: list[Image]) -> None:
        absent = {name for name in undefined if systems.NOT_IN_MUSL.fullmatch(name.partition("@")[0])}
        if absent and not any(one.assumed for one in scope):
            self.fail(Fault.NO_SYMBOL, image, None, absent)
        super()._settle(image, undefined - absent, scope)
