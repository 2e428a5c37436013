"""macOS: dyld 940 and later. See Loader.cpp and JustInTimeLoader.cpp in apple-oss-distributions/dyld."""

import posixpath
from collections.abc import Iterable, Iterator

from libclash import paths
from libclash.binaries.model import Dependency
from libclash.knowledge import systems
from libclash.loaders.base import Candidate, Found, Loader
from libclash.loaders.process import Image, Link

RPATH = "@rpath/"


class Dyld(Loader):
    def aliases(self, image: Image) -> Iterable[str]:
        """dyld matches the real path and the install name exactly, and never the base name."""
        install_name = image.binary.name if image.binary else None
        return filter(None, (image.path and self.prefix.absolute(image.path), install_name))

    def start(self) -> None:
        if self.main.binary is None:
            self._request(self.main, Dependency("/usr/lib/libSystem.B.dylib"))
        self._load_dependents(self.main)
        self._bind(self.process.images)

    def load(self, name: str, *, global_scope: bool | None, caller: Image | None) -> Link:
        first_new = len(self.process.images)
        link = self._request(caller, Dependency(name), opened=True)
        if link.image and link.reused:
            link.image.hidden &= global_scope is False
        elif link.image:
            link.image.hidden = global_scope is False
            self._load_dependents(link.image)
            self._bind(self.process.images[first_new:])
        return link

    def _load_dependents(self, root: Image) -> None:
        """An image resolves all of its own requests before any of them is descended into."""
        pending, done = [root], set(self.process.images) - {root}
        while pending:
            image = pending.pop()
            if image not in done and image.binary:
                done.add(image)
                image.links = [self._request(image, dependency) for dependency in image.binary.dependencies]
                below = [link.image for link in image.links if link.image and link.image not in done]
                for child in below:
                    child.parent = image
                pending += reversed(below)

    def _request(self, requester: Image | None, dependency: Dependency, *, opened: bool = False) -> Link:
        link, name = self.link(requester, dependency), dependency.name
        key = RPATH + name if opened and "/" not in name else name
        if name.startswith(systems.MACOS_FOLDERS) and name in self.known:
            return self.reuse(link, self.known[name], "system")
        candidates = list(self._candidates(name, requester, opened=opened))
        if (key.startswith(RPATH) or (key.startswith("/") and not opened)) and (image := self.known.get(key)):
            return self.reuse(link, image, "already loaded under this install name", self.search(candidates))
        found = self._search_loaded(candidates) or self.search(candidates)
        if not found.real and name.startswith(systems.MACOS_FOLDERS):
            found = Found(name, name, "system")
        return self.answer(link, found, assume=None if found.real else _outside(candidates))

    def _search_loaded(self, candidates: list[Candidate]) -> Found | None:
        for path, step in candidates:
            if (image := self.known.get(path)) and not image.assumed:
                return Found(image.path, path, step)
            if self.prefix.file(path):
                break
        return None

    def is_on_system(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        in_usr_lib = folder in ("/usr/lib", "/usr/lib/swift") and systems.MACOS_USR_LIB.fullmatch(name)
        return bool(in_usr_lib) or path.startswith("/System/Library/Frameworks/") or super().is_on_system(path)

    def _candidates(self, name: str, requester: Image | None, *, opened: bool) -> Iterator[Candidate]:
        leaf, asker = paths.base_name(name), requester or self.main
        for folder in self.system.library_path():
            yield Candidate(f"{folder}/{leaf}", "DYLD_LIBRARY_PATH")
        if name.startswith(RPATH) or (opened and name == leaf):
            chain = list(asker.ancestry())
            for holder in chain if self.main in chain else [*chain, self.main]:
                for rpath in self._rpaths(holder):
                    if (expanded := self._expand(rpath, holder)) is not None:
                        step = f"LC_RPATH {rpath} of {holder.name or 'python'}"
                        yield Candidate(paths.join(expanded, name.removeprefix(RPATH)), step)
        elif (path := self._expand(name, asker)) is not None:
            yield Candidate(path, "system" if name.startswith(systems.MACOS_FOLDERS) else "its path")
        old_sdk = asker.binary and (asker.binary.sdk or ()) < systems.DYLD_NO_FALLBACK_FROM_SDK
        if name == leaf if opened else old_sdk:
            yield from (Candidate(f"{folder}/{leaf}", "fallback folder") for folder in ("/usr/local/lib", "/usr/lib"))

    def _rpaths(self, image: Image) -> tuple[str, ...]:
        if image.binary:
            return image.binary.rpaths
        # conda-forge's Python is known to have this one.
        return (self.prefix.absolute("lib"),) if image is self.main and self.prefix.layout.conda else ()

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
                self._coalesce(image)
                self._bind_flat(image)

    def _coalesce(self, image: Image) -> None:
        """Weak lookups ignore the two-level namespace: the first definition wins, unless a later one is strong."""
        assert image.binary
        wanted, winners = image.binary.weak_lookups, dict[Image, frozenset[str]]()
        taken: set[str] = set()
        strong: set[str] = set()
        for other in self.process.images if wanted else ():
            if other.binary and other.binary.weak_definitions and (other is image or not other.hidden):
                found = self.machine.common(wanted, other.binary.exports)
                if overriding := found - self.machine.common(wanted, other.binary.weak_definitions) - strong:
                    strong |= overriding
                    winners = {earlier: names - overriding for earlier, names in winners.items()}
                winners[other] = (found - taken) | overriding
                taken |= found
        image.coalesced = {other: names for other, names in winners.items() if names and other is not image}

    def _bind_flat(self, image: Image) -> None:
        assert image.binary
        lacking = image.binary.imports.set
        linked = {link.image for link in image.links}
        scope = [one for one in self.process.images if not one.hidden or one is image or one in linked]
        for provider in scope if lacking else ():
            if provider.binary and (
                found := self.machine.common(image.binary.imports, provider.binary.exports) & lacking
            ):
                self.record(image, provider, found)
                lacking -= found
        self.report_undefined(image, lacking, scope)

    def cannot_be_the_systems(self, symbol: str, image: Image, unread: list[Image]) -> bool:
        # The linker made the symbol a flat lookup because none of the libraries that it was given had it.
        two_level = image.binary and not image.binary.flat_namespace and symbol not in image.binary.weak_lookups.set
        if (
            two_level
            and not (systems.MACOS_FRAMEWORK_SYMBOL.match(symbol) and _loads_a_framework(image))
            and not systems.MACOS_ALWAYS_LOADED.match(symbol)
            and not symbol.startswith(("omp_", "GOMP_"))
        ):
            return True
        return super().cannot_be_the_systems(symbol, image, unread)


def _loads_a_framework(image: Image) -> bool:
    """A framework loads further frameworks, which the linker was not given."""
    reached = [image]
    for one in reached:
        reached += [link.image for link in one.links if link.image and link.image not in reached]
    return any(one.path.startswith("/System/") for one in reached)


def _outside(candidates: list[Candidate]) -> str | None:
    """The place outside the prefix where the builder of a binary meant the library to be."""
    meant = [
        posixpath.normpath(path) for path, step in candidates if step not in ("fallback folder", "DYLD_LIBRARY_PATH")
    ]
    return next((path for path in meant if path.startswith(systems.MACOS_PACKAGE_MANAGERS)), None)
