"""macOS: dyld 940 and later. See Loader.cpp and JustInTimeLoader.cpp in apple-oss-distributions/dyld."""

import posixpath
from collections.abc import Iterable, Iterator

from libclash import paths
from libclash.binaries.model import Binary, Dependency
from libclash.knowledge import runtimes, systems
from libclash.loaders.base import Candidate, Found
from libclash.loaders.process import BY_OWN_PATH, FROM_SYSTEM, Image, Link, Route
from libclash.loaders.two_level import TwoLevelLoader

RPATH = "@rpath/"
_BY_INSTALL_NAME = Route("already loaded under this install name")
_BY_LIBRARY_PATH = Route("DYLD_LIBRARY_PATH")
_BY_FALLBACK = Route("fallback folder")


class Dyld(TwoLevelLoader):
    def aliases(self, image: Image) -> Iterable[str]:
        """dyld matches the real path and the install name exactly, and never the base name."""
        if image.path:
            yield self.prefix.absolute(image.path)
        if image.binary and image.binary.name:
            yield image.binary.name

    def start(self) -> None:
        if self.main.binary is None:
            self._request(self.main, Dependency(systems.LIBSYSTEM))
        self._load_dependents(self.main)
        self._bind(self.process.images)

    def load(self, name: str, *, global_scope: bool | None, caller: Image | None) -> Link:
        first_new = len(self.process.images)
        link = self._request(caller, Dependency(name), opened=True)
        is_local = global_scope is False
        if link.image and link.reused:
            link.image.hidden &= is_local
        elif link.image:
            link.image.hidden = is_local
            self._load_dependents(link.image)
            self._bind(self.process.images[first_new:])
        return link

    def _load_dependents(self, root: Image) -> None:
        """An image resolves all of its own requests before any of them is descended into."""
        pending = [root]
        done = set(self.process.images) - {root}
        while pending:
            image = pending.pop()
            if image in done or image.binary is None:
                continue
            done.add(image)
            image.links = [self._request(image, dependency) for dependency in image.binary.dependencies]
            below = [child for child in image.dependencies() if child not in done]
            for child in below:
                child.parent = image
            pending += reversed(below)

    def _request(self, requester: Image | None, dependency: Dependency, *, opened: bool = False) -> Link:
        """Answer a load command or, with `opened`, a call of dlopen."""
        link = self.link(requester, dependency)
        name = dependency.name
        if name.startswith(systems.MACOS_FOLDERS) and name in self.by_name:
            return self.reuse(link, self.by_name[name], FROM_SYSTEM)
        candidates = list(self._candidates(name, requester or self.main, opened=opened))
        image = self._loaded_before_searching(name, opened=opened)
        if image:
            return self.reuse(link, image, _BY_INSTALL_NAME, self.search(candidates))
        found = self._search_loaded(candidates) or self.search(candidates)
        if found.real:
            return self.answer(link, found)
        if name.startswith(systems.MACOS_FOLDERS):
            return self.answer(link, Found(name, name, FROM_SYSTEM))
        return self.answer(link, found, assume=_meant_outside(candidates))

    def _loaded_before_searching(self, name: str, *, opened: bool) -> Image | None:
        """Return the loaded image that answers to an @rpath name, or to a load command's absolute path."""
        if opened and "/" not in name:
            name = RPATH + name
        if name.startswith(RPATH) or (name.startswith("/") and not opened):
            return self.by_name.get(name)
        return None

    def _search_loaded(self, candidates: list[Candidate]) -> Found | None:
        """Return the loaded image that a candidate names, unless an earlier candidate is a file."""
        for path, route in candidates:
            image = self.by_name.get(path)
            if image and not image.assumed:
                return Found(image.path, path, route)
            if self.prefix.file(path):
                break
        return None

    def is_on_system(self, path: str) -> bool:
        return systems.ships_with_macos(path) or super().is_on_system(path)

    def _candidates(self, name: str, asker: Image, *, opened: bool) -> Iterator[Candidate]:
        leaf = paths.base_name(name)
        for folder in self.system.library_path():
            yield Candidate(f"{folder}/{leaf}", _BY_LIBRARY_PATH)
        if name.startswith(RPATH) or (opened and name == leaf):
            yield from self._rpath_candidates(name.removeprefix(RPATH), asker)
        else:
            path = self._expand(name, asker)
            if path is not None:
                yield Candidate(path, FROM_SYSTEM if name.startswith(systems.MACOS_FOLDERS) else BY_OWN_PATH)
        has_fallbacks = name == leaf if opened else _is_built_with_old_sdk(asker)
        if has_fallbacks:
            for folder in systems.DYLD_FALLBACK_FOLDERS:
                yield Candidate(f"{folder}/{leaf}", _BY_FALLBACK)

    def _rpath_candidates(self, tail: str, asker: Image) -> Iterator[Candidate]:
        for holder in self.run_path_holders(asker):
            for rpath in self.rpaths_of(holder):
                folder = self._expand(rpath, holder)
                if folder is not None:
                    route = Route(f"LC_RPATH {rpath} of {holder.name or 'python'}", is_builders_choice=True)
                    yield Candidate(paths.join(folder, tail), route)

    def _expand(self, path: str, holder: Image) -> str | None:
        """Return an absolute path, or None for one that depends on the working directory."""
        token, slash, rest = path.partition("/")
        if token == "@loader_path":
            return paths.parent(self.prefix.absolute(holder.path)) + slash + rest
        if token == "@executable_path":
            return paths.parent(self.prefix.absolute(self.main.path or "bin/python")) + slash + rest
        return path if paths.is_absolute(path) else None

    def _bind(self, new: list[Image]) -> None:
        for image in new:
            if image.binary:
                self.bind_direct(image)
                self._coalesce(image, image.binary)
                self._bind_flat(image, image.binary)

    def _coalesce(self, image: Image, binary: Binary) -> None:
        """Weak lookups ignore the two-level namespace: the first definition wins, unless a later one is strong."""
        wanted = binary.weak_lookups
        if not wanted:
            return
        winners: dict[Image, frozenset[str]] = {}
        taken: set[str] = set()
        taken_by_strong: set[str] = set()
        for other in self.process.images:
            if other.binary is None or not other.binary.weak_definitions or (other.hidden and other is not image):
                continue
            found = self.machine.common(wanted, other.binary.exports)
            overriding = found - self.machine.common(wanted, other.binary.weak_definitions) - taken_by_strong
            if overriding:
                taken_by_strong |= overriding
                winners = {earlier: names - overriding for earlier, names in winners.items()}
            winners[other] = (found - taken) | overriding
            taken |= found
        image.coalesced = {other: names for other, names in winners.items() if names and other is not image}

    def _bind_flat(self, image: Image, binary: Binary) -> None:
        lacking = binary.imports.set
        if not lacking:
            return
        linked = set(image.dependencies())
        scope = [other for other in self.process.images if not other.hidden or other is image or other in linked]
        for provider in scope:
            if provider.binary:
                found = self.machine.common(binary.imports, provider.binary.exports) & lacking
                self.record(image, provider, found)
                lacking -= found
        self.report_undefined(image, lacking, scope)

    def cannot_be_the_systems(self, symbol: str, image: Image, unread: list[Image]) -> bool:
        if _was_in_no_linked_library(symbol, image) and not _may_be_loaded_unlinked(symbol, image):
            return True
        return super().cannot_be_the_systems(symbol, image, unread)


def _is_built_with_old_sdk(image: Image) -> bool:
    return image.binary is not None and (image.binary.sdk or ()) < systems.DYLD_NO_FALLBACK_FROM_SDK


def _was_in_no_linked_library(symbol: str, image: Image) -> bool:
    """In a two-level file, the linker makes a flat lookup only of what none of the libraries given to it had."""
    binary = image.binary
    return binary is not None and not binary.flat_namespace and symbol not in binary.weak_lookups.set


def _may_be_loaded_unlinked(symbol: str, image: Image) -> bool:
    """Whether an unreadable library that the linker was not given could define a symbol."""
    if systems.MACOS_ALWAYS_LOADED.match(symbol) or runtimes.OPENMP_ENTRY.match(symbol):
        return True
    return bool(systems.MACOS_FRAMEWORK_SYMBOL.match(symbol)) and _loads_a_framework(image)


def _loads_a_framework(root: Image) -> bool:
    """A framework loads further frameworks, which the linker was not given."""
    reached = [root]
    for image in reached:
        reached += [child for child in image.dependencies() if child not in reached]
    return any(image.path.startswith("/System/") for image in reached)


def _meant_outside(candidates: list[Candidate]) -> str | None:
    """Return the place among a package manager's files where the builder of a binary meant the library to be."""
    for path, route in candidates:
        place = posixpath.normpath(path)
        if route.is_builders_choice and place.startswith(systems.MACOS_PACKAGE_MANAGERS):
            return place
    return None
