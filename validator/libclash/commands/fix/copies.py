"""The copies of a runtime, who uses each, and whether one can stand in for another."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from libclash.commands.fix import routes
from libclash.commands.fix.plan import RefusedError
from libclash.engine.loaders.process import runtime_of
from libclash.engine.rules.scene import Scene
from libclash.knowledge import runtimes
from libclash.model.platforms import OS, Version, dotted
from libclash.packages.binaries import pe_edit
from libclash.packages.binaries.model import Binary, Dependency
from libclash.packages.sources.package import Package
from libclash.support import paths


@dataclass(frozen=True)
class Copy:
    """A file that holds a runtime."""

    path: str
    package: Package | None
    """None outside the prefix."""
    binary: Binary | None
    title: str
    """What messages call it."""

    @classmethod
    def at(cls, scene: Scene, path: str, package: Package | None = None) -> "Copy":
        """Return the copy at a path. With `package` it is that package's own, even if another's has replaced it."""
        prefix = scene.prefix
        package = package or prefix.owners.get(path)
        binary = None
        if package is None:
            if prefix.file(path):
                binary = prefix.binary(path)
            return cls(path, None, binary, title=path)
        platform = prefix.layout.platform
        native = package.store.facts(package.files[path]).native
        if native:
            binary = native.slice_for(platform.os, platform.machine)
        return cls(path, package, binary, title=f"{prefix.short(path)} from {package}")

    @property
    def own_name(self) -> str | None:
        """Its soname or install name."""
        return self.binary.name if self.binary else None

    @property
    def exports(self) -> frozenset[str]:
        return self.binary.exports.set if self.binary else frozenset()

    @property
    def family(self) -> runtimes.Family | None:
        return runtime_of(self.path, self.binary)

    @property
    def is_static(self) -> bool:
        return runtimes.is_static(self.path, self.own_name)

    @property
    def is_provided(self) -> bool:
        """Whether the copy comes from a package whose job is to ship this runtime."""
        return self.package is not None and self.package.name in runtimes.RUNTIME_PROVIDERS

    @functools.cached_property
    def ordinals(self) -> dict[str, int]:
        """Of a DLL: the ordinal of each exported name."""
        if self.package is None:
            return {}
        return pe_edit.exported_names(b"".join(self.package.store.chunks(self.package.files[self.path])))


@dataclass(frozen=True)
class Use:
    """One binary's request for a copy."""

    package: Package
    path: str
    binary: Binary
    dependency: Dependency


def aliases(scene: Scene, copy: Copy) -> list[str]:
    """Return the links in a copy's own package that lead to it."""
    if copy.package is None:
        return []
    return [link for link in copy.package.links if scene.prefix.file(link) == copy.path]


def uses(scene: Scene, copy: Copy) -> list[Use]:
    """Return every request for a copy: those that a simulated process made, and those of its own package."""
    is_for_copy = _simulated_requests(scene, copy)
    names = _lowercase_names(scene, copy)
    users = [path for (path, _), is_meant in is_for_copy.items() if is_meant]
    if copy.package:
        users += [path for path, _ in copy.package.natives()]
    found = []
    for path in dict.fromkeys(users):
        if path == copy.path:
            continue
        owner = scene.prefix.owners[path]
        native = scene.prefix.native(scene.prefix.file(path) or path)
        if native is None:
            continue
        for binary in native.slices:
            for dependency in binary.dependencies:
                # A request that no simulated process made is judged by its name.
                names_own_copy = owner is copy.package and paths.base_name(dependency.name).lower() in names
                if is_for_copy.get((path, dependency.name), names_own_copy):
                    found.append(Use(owner, path, binary, dependency))
    return found


def _simulated_requests(scene: Scene, copy: Copy) -> dict[tuple[str, str], bool]:
    """Return, for each file and request that was answered, whether any process meant this copy by it."""
    is_for_copy: dict[tuple[str, str], bool] = {}
    for process in scene.processes:
        for link in process.links:
            if link.requester and link.requester.inside and link.image and link.is_answered:
                request = (link.requester.path, link.request)
                meant_path = link.displaced or link.image.path
                is_for_copy[request] = is_for_copy.get(request, False) or meant_path == copy.path
    return is_for_copy


def _lowercase_names(scene: Scene, copy: Copy) -> set[str]:
    """Return the file names by which a copy can be asked for."""
    names = [copy.path, *aliases(scene, copy)]
    if copy.own_name:
        names.append(copy.own_name)
    return {paths.base_name(name).lower() for name in names}


def prove(scene: Scene, copy: Copy, survivor: Copy, own_uses: list[Use]) -> frozenset[str]:
    """Refuse unless the survivor can do the copy's work. Return the symbols that are used."""
    if survivor.binary is None:
        platform = scene.prefix.layout.platform
        raise RefusedError(f"{survivor.title} has no code for the architecture {platform.machine} ({platform})")
    _require_family(copy, survivor)
    _require_system(scene, copy, survivor, own_uses)
    used: set[str] = set()
    for user, dependency, symbols in _needs(scene, copy, own_uses):
        names = frozenset(_name_of(symbol, copy, survivor, user) for symbol in symbols)
        routes.require_fit(user, dependency, names, survivor.title, survivor.binary)
        used |= names
    return frozenset(used)


def _name_of(symbol: str, copy: Copy, survivor: Copy, user: str) -> str:
    """Return the name of an imported symbol. An ordinal, such as `#7`, means nothing outside its own DLL."""
    if not symbol.startswith("#"):
        return symbol
    names = [name for name, ordinal in copy.ordinals.items() if ordinal == int(symbol[1:])]
    if not names:
        raise RefusedError(f"{user} imports the ordinal {symbol[1:]} of {copy.title}, which has no name to match it by")
    for name in names:
        if name in survivor.ordinals:
            return name
    return names[0]


def renumbering(use: Use, copy: Copy, survivor: Copy) -> tuple[tuple[int, int], ...]:
    """Return the old and the new number of each imported ordinal that differs in a survivor that has been proved."""
    changes = []
    for symbol in use.dependency.symbols.set:
        if symbol.startswith("#"):
            old = int(symbol[1:])
            new = survivor.ordinals[_name_of(symbol, copy, survivor, use.path)]
            if old != new:
                changes.append((old, new))
    return tuple(sorted(changes))


def _needs(scene: Scene, copy: Copy, own_uses: list[Use]) -> Iterator[tuple[str, Dependency, frozenset[str]]]:
    """Yield each user of a copy, with its request and the symbols that it takes."""
    prefix = scene.prefix
    for use in own_uses:
        if use.binary.machine != prefix.layout.platform.machine:
            continue
        taken = _taken_from(copy, use.binary)
        yield prefix.short(use.path), use.dependency, use.dependency.symbols.set | taken
    # A file can take symbols from the copy without asking for it by name.
    for process in scene.processes:
        for image in process.images:
            if image.inside and prefix.owners[image.path] is copy.package and image.path != copy.path:
                for provider, symbols in image.bound.items():
                    if provider.path == copy.path:
                        yield prefix.short(image.path), Dependency(""), symbols


def _taken_from(copy: Copy, user: Binary) -> frozenset[str]:
    """Return the imports of a binary that a copy answers. If the copy cannot be read, their names must tell."""
    if copy.exports:
        return user.imports.set & copy.exports
    return frozenset(filter(runtimes.OPENMP_ENTRY.match, user.imports.set))


def _require_family(copy: Copy, survivor: Copy) -> None:
    """LLVM's and Intel's runtimes share their code, and both implement GNU's and Microsoft's entry points."""
    old = copy.family
    new = survivor.family
    if old is None or new is None or old is new:
        return
    can_stand_in = new.exclusive and old.kind is new.kind
    if not can_stand_in:
        raise RefusedError(f"{survivor.title} is {new.title}, a runtime family that cannot stand in for {old.title}")


def _require_system(scene: Scene, copy: Copy, survivor: Copy, own_uses: list[Use]) -> None:
    """The survivor must run on the oldest macOS that each of its new users claims, if the old copy did."""
    platform = scene.prefix.layout.platform
    provider = survivor.package
    if platform.os is not OS.MACOS or provider is None or survivor.binary is None:
        return
    needed = survivor.binary.minimum_os
    if not needed:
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
