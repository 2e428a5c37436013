"""The native files of a release, and how they differ from another release's."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import replace

from libclash import paths
from libclash.analysis.analysis import Analysis
from libclash.binaries.model import Binary, Dependency
from libclash.knowledge import runtimes
from libclash.loaders.process import runtime_of
from libclash.platforms import OS, dotted
from libclash.releases.release import Trial
from libclash.results import Change, ChangeKind, ShippedBinary
from libclash.sources.environment import Environment
from libclash.sources.package import Package

# Where auditwheel, delvewheel and delocate put the libraries that they bundle.
_BUNDLE_FOLDERS = (".libs", ".dylibs")


def binaries(trials: Sequence[Trial], *, everything: bool = False) -> tuple[ShippedBinary, ...]:
    """Those of the files given. With no files, those of the specs; with neither, those of the environment."""
    found: dict[tuple[str, str, str], ShippedBinary] = {}
    for trial in trials:
        files = [source for source in trial.given if not isinstance(source, Environment)]
        origins = {one.path for one in files or trial.named if not isinstance(one, Environment)}
        for analysis in trial.analyses:
            for package, own in analysis.scene.judged_binaries():
                if everything or not origins or package.origin in origins:
                    described = (_described(analysis, package, path, binary) for path, binary in own.items())
                    found.update({(one.group, one.package, one.path): one for one in described})
    return tuple(found[key] for key in sorted(found))


def _described(analysis: Analysis, package: Package, path: str, binary: Binary) -> ShippedBinary:
    prefix, family = analysis.scene.prefix, runtime_of(path, binary)
    static = family is not None and runtimes.is_static(path, binary.name)
    bundled = paths.parent(path).endswith(_BUNDLE_FOLDERS) or (family is not None and not static)
    digest = prefix.facts(path).sha256 if bundled else None
    return ShippedBinary(
        prefix.layout.group,
        package.name,
        prefix.short(path),
        tuple(_load_commands(binary)),
        family.title + " (static)" * static if family else None,
        digest.hex() if digest else None,
    )


def _load_commands(binary: Binary) -> Iterator[str]:
    if binary.name and binary.os is not OS.WINDOWS:
        yield f"{'LC_ID_DYLIB' if binary.os is OS.MACOS else 'SONAME'} {binary.name}"
    yield from (f"{_request_word(binary.os, one)} {one.name}" for one in binary.dependencies)
    yield from (f"{'LC_RPATH' if binary.os is OS.MACOS else 'RPATH'} {rpath}" for rpath in binary.rpaths)
    yield from (f"RUNPATH {runpath}" for runpath in binary.runpaths or ())
    if binary.minimum_os:
        yield f"minimum macOS {dotted(binary.minimum_os)}"


def _request_word(system: OS, dependency: Dependency) -> str:
    if system is OS.WINDOWS:
        return "DELAY IMPORT" if dependency.weak else "IMPORT"
    if system is not OS.MACOS:
        return "NEEDED"
    return (
        "LC_REEXPORT_DYLIB" if dependency.reexported else "LC_LOAD_WEAK_DYLIB" if dependency.weak else "LC_LOAD_DYLIB"
    )


def changes(before: Sequence[ShippedBinary], after: Sequence[ShippedBinary], group: str) -> list[Change]:
    """Compare two builds of one package. A file whose name only gains a new hash or version is the same file."""
    old, new = {one.path: one for one in before}, {one.path: one for one in after}
    gone = collections.defaultdict(list)
    for path in sorted(old.keys() - new.keys()):
        gone[paths.parent(path), runtimes.stem(path)].append(old[path])
    found = []
    for path, now in new.items():
        alike = gone[paths.parent(path), runtimes.stem(path)]
        if (then := old.get(path) or (alike.pop(0) if alike else None)) is None:
            found.append(Change(group, now.package, path, ChangeKind.ADDED, added=tuple(_facts(now))))
        elif change := _difference(then, now):
            found.append(change)
    found += [Change(group, one.package, one.path, ChangeKind.REMOVED) for left in gone.values() for one in left]
    # Reports cut from the end, so bundled libraries come first, and files that only ask for less come last.
    bundled = {one.path for one in (*before, *after) if one.sha256 or one.runtime}
    return sorted(found, key=lambda change: (0 if change.path in bundled else 1 if change.added else 2, change.path))


def _facts(binary: ShippedBinary) -> list[str]:
    return [f"runtime {binary.runtime}"] * bool(binary.runtime) + list(binary.load_commands)


def _difference(then: ShippedBinary, now: ShippedBinary) -> Change | None:
    old, new = (
        [f"file {one.path}", *_facts(one), *([f"sha256 {one.sha256[:12]}"] if one.sha256 else [])]
        for one in (then, now)
    )
    if old == new:
        return None
    removed, added = collections.Counter(old), collections.Counter(new)
    change = Change(now.group, now.package, now.path, ChangeKind.CHANGED)
    if removed != added:
        return replace(change, removed=tuple((removed - added).elements()), added=tuple((added - removed).elements()))
    # Only the order differs, and loaders search in order.
    moved = [pair for pair in zip(old, new, strict=True) if pair[0] != pair[1]]
    return replace(change, removed=tuple(one for one, _ in moved), added=tuple(one for _, one in moved))
