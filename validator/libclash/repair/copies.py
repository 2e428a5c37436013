"""The copies of a runtime, who uses each, and whether one can stand in for another."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from libclash import paths
from libclash.binaries import pe_edit
from libclash.binaries.model import Binary, Dependency
from libclash.knowledge import runtimes
from libclash.loaders.process import runtime_of
from libclash.platforms import OS, Version, dotted
from libclash.repair import routes
from libclash.repair.plan import RefusedError
from libclash.rules.scene import Scene
from libclash.sources.package import Package


@dataclass(frozen=True)
class Copy:
    path: str
    package: Package | None
    """None outside the prefix."""
    binary: Binary | None
    title: str

    @classmethod
    def at(cls, scene: Scene, path: str, package: Package | None = None) -> "Copy":
        """With `package`, that package's own file, even where another's has replaced it."""
        prefix, platform = scene.prefix, scene.prefix.layout.platform
        package = package or prefix.owners.get(path)
        if package is None:
            return cls(path, None, prefix.binary(path) if prefix.file(path) else None, path)
        native = package.store.facts(package.files[path]).native
        binary = native.slice_for(platform.os, platform.machine) if native else None
        return cls(path, package, binary, f"{prefix.short(path)} from {package}")

    @property
    def family(self) -> runtimes.Family | None:
        return runtime_of(self.path, self.binary)

    @property
    def is_static(self) -> bool:
        return runtimes.is_static(self.path, self.binary.name if self.binary else None)

    @property
    def is_provided(self) -> bool:
        """It comes from a package whose job is to ship it."""
        return self.package is not None and self.package.name in runtimes.RUNTIME_PROVIDERS

    @functools.cached_property
    def ordinals(self) -> dict[str, int]:
        """Of a DLL: the ordinal of each exported name."""
        if self.package is None:
            return {}
        return pe_edit.exported_names(b"".join(self.package.store.chunks(self.package.files[self.path])))


@dataclass(frozen=True)
class Use:
    package: Package
    path: str
    binary: Binary
    dependency: Dependency


def aliases(scene: Scene, copy: Copy) -> list[str]:
    """The links in a copy's own package that lead to it."""
    return [link for link in (copy.package.links if copy.package else ()) if scene.prefix.file(link) == copy.path]


def uses(scene: Scene, copy: Copy) -> list[Use]:
    """Every request that is meant for a copy: those that a simulated process made, and those of its own package."""
    meant: dict[tuple[str, str], bool] = {}
    for link in (link for process in scene.processes for link in process.links):
        if link.requester and link.requester.inside and link.image and link.is_answered:
            key = link.requester.path, link.request
            meant[key] = meant.get(key, False) or (link.displaced or link.image.path) == copy.path
    names = {paths.base_name(path).lower() for path in (copy.path, *aliases(scene, copy))}
    names |= {paths.base_name(copy.binary.name).lower()} if copy.binary and copy.binary.name else set()
    users = [path for (path, _), is_for_copy in meant.items() if is_for_copy]
    users += [path for path, _ in copy.package.natives()] if copy.package else []
    found = []
    for path in (path for path in dict.fromkeys(users) if path != copy.path):
        owner, native = scene.prefix.owners[path], scene.prefix.native(scene.prefix.file(path) or path)
        for binary in native.slices if native else ():
            for one in binary.dependencies:
                if meant.get((path, one.name), owner is copy.package and paths.base_name(one.name).lower() in names):
                    found.append(Use(owner, path, binary, one))
    return found


def prove(scene: Scene, copy: Copy, survivor: Copy, own_uses: list[Use]) -> frozenset[str]:
    """Refuse unless the survivor can do the copy's work. Return the symbols that are used."""
    platform, new = scene.prefix.layout.platform, survivor.binary
    if new is None:
        raise RefusedError(f"{survivor.title} has no code for the architecture {platform.machine} ({platform})")
    _require_family(copy, survivor)
    _require_system(scene, copy, survivor, own_uses)
    offered = copy.binary.exports.set if copy.binary else frozenset()
    used: set[str] = set()
    for user, dependency, symbols in _needs(scene, copy, own_uses, offered):
        names = frozenset(_name_of(one, copy, survivor, user) for one in symbols)
        routes.require_fit(user, dependency, names, survivor.title, new)
        used |= names
    return frozenset(used)


def _name_of(symbol: str, copy: Copy, survivor: Copy, user: str) -> str:
    """An ordinal means nothing outside its own DLL, so it goes by its name there."""
    if not symbol.startswith("#"):
        return symbol
    names = [name for name, ordinal in copy.ordinals.items() if ordinal == int(symbol[1:])]
    if not names:
        raise RefusedError(f"{user} imports the ordinal {symbol[1:]} of {copy.title}, which has no name to match it by")
    return max(names, key=survivor.ordinals.__contains__)


def renumbering(use: Use, copy: Copy, survivor: Copy) -> tuple[tuple[int, int], ...]:
    """The imported ordinals that differ in a survivor that has been proved, from old to new."""
    imported = (symbol for symbol in use.dependency.symbols.set if symbol.startswith("#"))
    pairs = ((int(one[1:]), survivor.ordinals[_name_of(one, copy, survivor, use.path)]) for one in imported)
    return tuple(sorted((old, new) for old, new in pairs if old != new))


def _needs(
    scene: Scene, copy: Copy, own_uses: list[Use], offered: frozenset[str]
) -> Iterator[tuple[str, Dependency, frozenset[str]]]:
    prefix = scene.prefix
    for use in own_uses:
        if use.binary.machine == prefix.layout.platform.machine:
            looked_up = use.binary.imports.set
            taken = looked_up & offered if offered else set(filter(runtimes.OPENMP_ENTRY.match, looked_up))
            yield prefix.short(use.path), use.dependency, use.dependency.symbols.set | taken
    # A file can take symbols from the copy without asking for it by name.
    for image in (image for process in scene.processes for image in process.images):
        if image.inside and prefix.owners[image.path] is copy.package and image.path != copy.path:
            for provider, symbols in image.bound.items():
                if provider.path == copy.path:
                    yield prefix.short(image.path), Dependency(""), symbols


def _require_family(copy: Copy, survivor: Copy) -> None:
    """LLVM's and Intel's runtimes share their code, and both implement GNU's and Microsoft's entry points."""
    old, new = copy.family, survivor.family
    if old and new and old is not new and not (new.exclusive and old.kind is new.kind):
        raise RefusedError(f"{survivor.title} is {new.title}, a runtime family that cannot stand in for {old.title}")


def _require_system(scene: Scene, copy: Copy, survivor: Copy, own_uses: list[Use]) -> None:
    """The survivor must run on the oldest macOS that each of its new users claims, if the old copy did."""
    platform = scene.prefix.layout.platform
    needed = survivor.binary.minimum_os if survivor.binary else None
    provider = survivor.package
    if platform.os is not OS.MACOS or not needed or not provider:
        return
    for use in own_uses:
        claims = [use.package.promises.get(platform) or use.binary.minimum_os]
        if copy.binary:
            claims.append(copy.binary.minimum_os)
        # conda installs the provider only where it runs. A wheel's tag has no such excuse in another wheel's tag.
        if provider.is_conda:
            claims.append(provider.promises.get(platform))
        oldest = max(filter(None, claims), default=needed)
        if _is_later_macos(needed, oldest):
            raise RefusedError(
                f"{survivor.title} needs macOS {dotted(needed)}, and {use.package.name} runs on {dotted(oldest)}"
            )


def _is_later_macos(version: Version, than: Version) -> bool:
    """From macOS 11 on, a wheel's tag holds no minor version."""
    if version[0] >= 11:
        return version[0] > than[0]
    return version[:2] > than[:2]
