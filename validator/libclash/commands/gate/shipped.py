"""The native files of a release, and how they differ from another release's."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import replace

from libclash.commands.gate.release import Batch
from libclash.engine.analysis import Analysis
from libclash.engine.loaders.process import runtime_of
from libclash.knowledge import runtimes
from libclash.model.platforms import OS, dotted
from libclash.model.results import Change, ChangeKind, ShippedBinary
from libclash.packages.binaries.model import Binary, Dependency
from libclash.packages.sources.environment import Environment
from libclash.packages.sources.package import Package
from libclash.support import paths

# Where auditwheel, delvewheel and delocate put the libraries that they bundle.
_BUNDLE_FOLDERS = (".libs", ".dylibs")


def binaries(batches: Sequence[Batch], *, everything: bool = False) -> tuple[ShippedBinary, ...]:
    """Return the native files of the package files given. With none, those of the specs, or else of the environment."""
    found: dict[tuple[str, str, str], ShippedBinary] = {}
    for batch in batches:
        files = [source for source in batch.given if not isinstance(source, Environment)]
        origins = {source.path for source in files or batch.named if not isinstance(source, Environment)}
        for analysis in batch.analyses:
            for package, own in analysis.scene.judged_binaries():
                if everything or not origins or package.origin in origins:
                    for path, binary in own.items():
                        entry = _described(analysis, package, path, binary)
                        found[entry.group, entry.package, entry.path] = entry
    return tuple(found[key] for key in sorted(found))


def _described(analysis: Analysis, package: Package, path: str, binary: Binary) -> ShippedBinary:
    prefix = analysis.scene.prefix
    family = runtime_of(path, binary)
    static = family is not None and runtimes.is_static(path, binary.name)
    bundled = paths.parent(path).endswith(_BUNDLE_FOLDERS) or (family is not None and not static)
    digest = prefix.facts(path).sha256 if bundled else None
    runtime = None
    if family:
        runtime = f"{family.title} (static)" if static else family.title
    return ShippedBinary(
        prefix.layout.group,
        package.name,
        prefix.short(path),
        tuple(_load_commands(binary)),
        runtime,
        digest.hex() if digest else None,
    )


def _load_commands(binary: Binary) -> Iterator[str]:
    if binary.name and binary.os is not OS.WINDOWS:
        yield f"{'LC_ID_DYLIB' if binary.os is OS.MACOS else 'SONAME'} {binary.name}"
    yield from (f"{_request_word(binary.os, needed)} {needed.name}" for needed in binary.dependencies)
    yield from (f"{'LC_RPATH' if binary.os is OS.MACOS else 'RPATH'} {rpath}" for rpath in binary.rpaths)
    yield from (f"RUNPATH {runpath}" for runpath in binary.runpaths or ())
    if binary.minimum_os:
        yield f"minimum macOS {dotted(binary.minimum_os)}"


def _request_word(system: OS, dependency: Dependency) -> str:
    if system is OS.WINDOWS:
        return "DELAY IMPORT" if dependency.weak else "IMPORT"
    if system is not OS.MACOS:
        return "NEEDED"
    if dependency.reexported:
        return "LC_REEXPORT_DYLIB"
    return "LC_LOAD_WEAK_DYLIB" if dependency.weak else "LC_LOAD_DYLIB"


def changes(before: Sequence[ShippedBinary], after: Sequence[ShippedBinary], group: str) -> list[Change]:
    """Compare two builds of one package. A file whose name only gains a new hash or version is the same file."""
    old = {binary.path: binary for binary in before}
    new = {binary.path: binary for binary in after}
    gone = collections.defaultdict(list)
    for path in sorted(old.keys() - new.keys()):
        gone[paths.parent(path), runtimes.stem(path)].append(old[path])
    found = []
    for path, now in new.items():
        then = old.get(path)
        renamed = gone[paths.parent(path), runtimes.stem(path)]
        if then is None and renamed:
            then = renamed.pop(0)
        if then is None:
            found.append(Change(group, now.package, path, ChangeKind.ADDED, added=tuple(_commands(now))))
        elif _lines(then) != _lines(now):
            found.append(_difference(then, now))
    for binaries_left in gone.values():
        found += [Change(group, binary.package, binary.path, ChangeKind.REMOVED) for binary in binaries_left]
    # Reports cut from the end, so bundled libraries come first, and files that only ask for less come last.
    bundled = {binary.path for binary in (*before, *after) if binary.sha256 or binary.runtime}
    return sorted(found, key=lambda change: (change.path not in bundled, _is_minor(change, bundled), change.path))


def _is_minor(change: Change, bundled: set[str]) -> bool:
    return change.path not in bundled and not change.added


def _commands(binary: ShippedBinary) -> list[str]:
    if binary.runtime:
        return [f"runtime {binary.runtime}", *binary.load_commands]
    return list(binary.load_commands)


def _lines(binary: ShippedBinary) -> list[str]:
    """Return all that is compared of a file, as the lines of a diff."""
    lines = [f"file {binary.path}", *_commands(binary)]
    if binary.sha256:
        lines.append(f"sha256 {binary.sha256[:12]}")
    return lines


def _difference(then: ShippedBinary, now: ShippedBinary) -> Change:
    old = collections.Counter(_lines(then))
    new = collections.Counter(_lines(now))
    change = Change(now.group, now.package, now.path, ChangeKind.CHANGED)
    if old != new:
        return replace(change, removed=tuple((old - new).elements()), added=tuple((new - old).elements()))
    # Only the order differs, and loaders search in order.
    moved = [(before, after) for before, after in zip(_lines(then), _lines(now), strict=True) if before != after]
    return replace(change, removed=tuple(before for before, _ in moved), added=tuple(after for _, after in moved))
