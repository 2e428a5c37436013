"""A Mach-O file or Metal library needs a newer macOS than its package promises, or than the machine has."""

from collections.abc import Iterator
from typing import NamedTuple

from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene, listing, symbol_listing
from libclash.knowledge import macos_symbols
from libclash.knowledge.macos_symbols import Arrival
from libclash.model.platforms import OS, Version, dotted
from libclash.model.results import Severity, Verdict
from libclash.packages.binaries.model import Binary
from libclash.packages.sources.package import Package

RULE = "os-too-old"


class _Limit(NamedTuple):
    """The oldest macOS on which a package has to load."""

    macos: Version
    is_this_machine: bool
    by_major_only: bool = False
    """From macOS 11 on, a wheel's tag cannot give a minor version. conda's __osx can."""

    def is_below(self, need: Version) -> bool:
        return self._comparable(need) > self._comparable(self.macos)

    def _comparable(self, version: Version) -> Version:
        major, minor, *_ = (*version, 0)
        if (major, minor) == (10, 16):  # Old tools call macOS 11 so.
            return 11, 0
        return major, 0 if self.by_major_only and major >= 11 else minor


class _NewSymbol(NamedTuple):
    """A strong import that older systems do not answer."""

    arrival: Arrival
    name: str
    path: str


def run(scene: Scene) -> Iterator[Judgement]:
    if scene.system.platform.os is not OS.MACOS:
        return
    for package, minimums in _minimum_versions(scene).items():
        symbols = [symbol for path in minimums for symbol in _new_symbols(path, scene.binaries.get(path))]
        for limit in _limits(scene, package):
            files = {path: minimum for path, minimum in minimums.items() if limit.is_below(minimum)}
            lacking = [symbol for symbol in symbols if limit.is_below(symbol.arrival.earliest)]
            if files or lacking:
                yield _judge(scene, package, limit, files, sorted(lacking, reverse=True))
                break


def _limits(scene: Scene, package: Package) -> Iterator[_Limit]:
    if scene.system.version:
        yield _Limit(scene.system.version, is_this_machine=True)
    promise = package.promises.get(scene.system.platform)
    if promise:
        yield _Limit(promise, is_this_machine=False, by_major_only=not package.is_conda)


def _minimum_versions(scene: Scene) -> dict[Package, dict[str, Version]]:
    """Return the oldest macOS that each judged file was built for."""
    needs: dict[Package, dict[str, Version]] = {}
    for path, native in scene.natives.items():
        binary = scene.binaries.get(path)
        minimum = binary.minimum_os if binary else native.metallib_os
        if minimum:
            needs.setdefault(scene.prefix.owners[path], {})[path] = minimum
    return needs


def _new_symbols(path: str, binary: Binary | None) -> Iterator[_NewSymbol]:
    for dependency in binary.dependencies if binary else ():
        arrivals = macos_symbols.arrivals(dependency.name)
        if arrivals and not dependency.weak:
            yield from (_NewSymbol(arrivals[name], name, path) for name in dependency.symbols if name in arrivals)


def _judge(
    scene: Scene, package: Package, limit: _Limit, files: dict[str, Version], lacking: list[_NewSymbol]
) -> Judgement:
    """dyld does not compare the versions. A load fails only if the file uses something that the older system lacks."""

    def extensions_first(path: str) -> tuple[bool, str]:
        binary = scene.binaries.get(path)
        return binary is None or not binary.is_extension, path

    ordered = sorted(files, key=extensions_first)
    users = list(dict.fromkeys(symbol.path for symbol in lacking))
    claim = "this machine has" if limit.is_this_machine else "it claims to run on"
    lines = [f"{package} needs {_needed(files, lacking)}, but {claim} {dotted(limit.macos)}."]
    if files:
        examples = listing(f"{scene.prefix.short(path)} ({dotted(files[path])})" for path in ordered)
        lines.append(f"Built for a newer macOS: {examples}.")
    if lacking:
        lines.append(
            f"The system's libraries there lack {symbol_listing(symbol.name for symbol in lacking)}, so "
            f"{listing(map(scene.prefix.short, users), 2)} cannot load. The first of these, {lacking[0].name}, came "
            f"{lacking[0].arrival}."
        )
    promise = "__osx requirement" if package.is_conda else "tag"
    remedy = f"Set MACOSX_DEPLOYMENT_TARGET for the package and all that it bundles, or raise its {promise}."
    if not files:
        remedy = (
            "Build with the SDK's own headers and their availability checks on, or link the C++ library of the "
            f"compiler that you use, or raise the package's {promise}."
        )
    effects = None
    if limit.is_this_machine:
        effects = impacts.of_files(scene, [*files, *users]).effects(Verdict.RISK)
    return scene.judge(
        RULE,
        Severity.WARNING,
        [package.name],
        message="\n".join(lines),
        remedy=remedy,
        for_users="Update macOS, or choose another release.",
        is_about_other_machines=not limit.is_this_machine,
        files=[*ordered, *users],
        effects=effects,
        symbols=[symbol.name for symbol in lacking],
    )


def _needed(files: dict[str, Version], lacking: list[_NewSymbol]) -> str:
    built_for = max(files.values(), default=())
    newest = lacking[0].arrival if lacking else None
    if newest is None or newest.earliest <= built_for:
        return f"macOS {dotted(built_for)}"
    return f"a macOS after {dotted(newest.macos)}" if newest.is_later else f"macOS {dotted(newest.macos)}"
