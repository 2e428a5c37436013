"""macOS: dyld 940 and later. See Loader.cpp and JustInTimeLoader.cpp in apple-oss-distributions/dyld."""

import posixpath
from collections.abc import Iterable, Iterator

from libclash.engine.loaders.base import Candidate, Found
from libclash.engine.loaders.process import BY_OWN_PATH, FROM_SYSTEM, Image, Link, Route, Scope
from libclash.engine.loaders.two_level import TwoLevelLoader
from libclash.knowledge import macos, runtimes, systems
from libclash.packages.binaries.model import Binary, Dependency
from libclash.support import paths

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

    def load(self, name: str, flags: int, caller: Image | None) -> Link:
        first_new = len(self.process.images)
        link = self._request(caller, Dependency(name), opened=True)
        is_local = bool(flags & self.dlopen_flags.RTLD_LOCAL)
        self.binds_lazily = not flags & self.dlopen_flags.RTLD_NOW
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
        is_systems = macos.may_ship(name)
        if is_systems and name in self.by_name:
            return self.reuse(link, self.by_name[name], FROM_SYSTEM)
        candidates = list(self._candidates(name, requester or self.main, opened=opened))
        image = self._loaded_before_searching(name, opened=opened)
        if image:
            return self.reuse(link, image, _BY_INSTALL_NAME, self._search_files(candidates, opened=opened))
        found = self._search_loaded(candidates) or self._search_files(candidates, opened=opened)
        if found.real:
            return self.answer(link, found)
        if is_systems:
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
            if paths.is_absolute(path) and self.prefix.file_in_any_case(path):
                break
        return None

    def _search_files(self, candidates: list[Candidate], *, opened: bool) -> Found:
        """A relative candidate depends on the working directory, so no file is taken to answer it."""
        absolute = (candidate for candidate in candidates if paths.is_absolute(candidate.path))
        return self.search(absolute, None if opened else self._can_be_linked_to)

    def _can_be_linked_to(self, real: str) -> bool:
        """dyld looks at the kind of a file only when it has to load it."""
        binary = self.prefix.binary(real)
        is_dylib = binary is not None and binary.is_library and not binary.is_bundle
        return is_dylib or self.image_of(real) is not None

    def is_on_system(self, path: str) -> bool:
        return macos.ships(path) or super().is_on_system(path)

    def _candidates(self, name: str, asker: Image, *, opened: bool) -> Iterator[Candidate]:
        leaf = paths.base_name(name)
        is_framework = f"/{leaf}.framework/" in name
        if not is_framework:
            yield from (Candidate(f"{folder}/{leaf}", _BY_LIBRARY_PATH) for folder in self.system.library_path())
        if name.startswith(RPATH):
            yield from self._rpath_candidates(name.removeprefix(RPATH), asker)
        elif opened and name == leaf:
            yield from self._rpath_candidates(name, asker)
            yield Candidate(f"/usr/lib/{name}", _BY_FALLBACK)
            yield Candidate(name, _BY_INSTALL_NAME)
        else:
            yield from self._path_candidates(name, asker)
        if not is_framework and (name == leaf or not opened):
            yield from (Candidate(f"{folder}/{leaf}", _BY_FALLBACK) for folder in self._fallbacks(asker))

    def _path_candidates(self, name: str, asker: Image) -> Iterator[Candidate]:
        path = self._expand(name, asker)
        if path is None:
            return
        if not paths.is_absolute(path):
            yield Candidate(path, _BY_INSTALL_NAME)
        else:
            yield Candidate(path, FROM_SYSTEM if macos.may_ship(name) else BY_OWN_PATH)

    def _fallbacks(self, asker: Image) -> Iterable[str]:
        """A Python that cannot be read is taken to come from an older SDK."""
        chosen = self.system.fallback_library_path()
        if chosen:
            return chosen
        sdk = asker.binary.sdk if asker.binary else None
        return systems.DYLD_FALLBACK_FOLDERS if (sdk or ()) < systems.DYLD_NO_FALLBACK_FROM_SDK else ()

    def _rpath_candidates(self, tail: str, asker: Image) -> Iterator[Candidate]:
        for folder, route in self.inherited_folders(asker):
            yield Candidate(paths.join(folder, tail), route)

    def handed_down(self, holder: Image) -> Iterator[Candidate]:
        for rpath in (*self.rpaths_of(holder), *self.rpaths_to_come(holder)):
            folder = self._expand(rpath, holder)
            if folder is not None:
                yield Candidate(
                    folder, Route(f"LC_RPATH {rpath} of {holder.name or 'python'}", is_builders_choice=True)
                )

    def _expand(self, path: str, holder: Image) -> str | None:
        """Return a path without its leading token, or None if it leads to a Python whose place is unknown."""
        token, slash, rest = path.partition("/")
        if token == "@loader_path" and holder.path:
            return paths.parent(self.prefix.absolute(holder.path)) + slash + rest
        if token not in ("@loader_path", "@executable_path"):
            return path
        if self.main.path:
            return paths.parent(self.prefix.absolute(self.main.path)) + slash + rest
        # A venv's python is a link, and dyld takes the folder of the base interpreter.
        return self.prefix.absolute("bin") + slash + rest if self.prefix.layout.conda else None

    def _bind(self, new: list[Image]) -> None:
        for image in new:
            if image.binary:
                self.bind_direct(image)
                self._coalesce(image, image.binary)
                self._bind_flat(image, image.binary)
                if image.binary.flat_namespace:
                    image.scope = Scope(tuple(self._visible_to(image)))

    def _visible_to(self, image: Image) -> list[Image]:
        return [other for other in self.process.images if not other.hidden or other is image]

    def _coalesce(self, image: Image, binary: Binary) -> None:
        """Weak lookups ignore the two-level namespace: the first definition wins, unless a later one is strong."""
        wanted = binary.weak_lookups
        if not wanted:
            return
        winners: dict[Image, frozenset[str]] = {}
        taken: set[str] = set()
        taken_by_strong: set[str] = set()
        for other in self.process.images:
            if other.binary is None or other.hidden or not other.binary.answers_weak_lookups:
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
        scope = self._visible_to(image)
        for provider in scope:
            if provider.binary:
                found = self.machine.common(binary.imports, provider.binary.exports) & lacking
                if found and not provider.binary.answers_weak_lookups and not binary.flat_namespace:
                    found -= binary.weak_lookups.set
                self.record(image, provider, found)
                lacking -= found
        self.report_undefined(image, lacking, scope)

    def cannot_be_the_systems(self, symbol: str, image: Image, unread: list[Image]) -> bool:
        if _is_hidden_in_a_dependency(symbol, image):
            return True
        if _was_in_no_linked_library(symbol, image) and not _may_be_loaded_unlinked(symbol, image):
            return True
        return super().cannot_be_the_systems(symbol, image, unread)


def _was_in_no_linked_library(symbol: str, image: Image) -> bool:
    """In a two-level file, the linker makes a flat lookup only of what none of the libraries given to it had."""
    binary = image.binary
    return binary is not None and not binary.flat_namespace and symbol not in binary.weak_lookups.set


def _is_hidden_in_a_dependency(symbol: str, image: Image) -> bool:
    """The linker found the symbol in that library, so it is not one of the system's."""
    return any(
        library.hidden and library.binary and symbol in library.binary.exports.set for library in image.dependencies()
    )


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
