"""A Mach-O file or Metal library needs a newer macOS than its package promises, or than the machine has."""

from collections.abc import Iterator

from libclash.platforms import OS, Version, dotted
from libclash.results import Severity, Verdict
from libclash.rules import impact as impacts
from libclash.rules.scene import Judgement, Scene, listing
from libclash.sources.package import Package

RULE = "os-too-old"


def run(scene: Scene) -> Iterator[Judgement]:
    if scene.system.platform.os is not OS.MACOS:
        return
    machine = scene.system.version
    for package, needs in _minimum_versions(scene).items():
        promise = package.promises.get(scene.system.platform)
        if machine and _newer_than(machine, needs):
            yield _judge(scene, package, _newer_than(machine, needs), machine, on_machine=True)
        elif promise:
            # From macOS 11 on, a wheel's tag cannot give a minor version. conda's __osx can.
            beyond_promise = _newer_than(promise, needs, by_major_only=not package.is_conda)
            if beyond_promise:
                yield _judge(scene, package, beyond_promise, promise, on_machine=False)


def _minimum_versions(scene: Scene) -> dict[Package, dict[str, Version]]:
    """Return the oldest macOS that each judged file was built for."""
    needs: dict[Package, dict[str, Version]] = {}
    for path, native in scene.natives.items():
        binary = scene.binaries.get(path)
        minimum = binary.minimum_os if binary else native.metallib_os
        if minimum:
            needs.setdefault(scene.prefix.owners[path], {})[path] = minimum
    return needs


def _newer_than(limit: Version, needs: dict[str, Version], *, by_major_only: bool = False) -> dict[str, Version]:
    def comparable(version: Version) -> Version:
        major, minor, *_ = (*version, 0)
        if (major, minor) == (10, 16):  # Old tools call macOS 11 so.
            return 11, 0
        return major, 0 if by_major_only and major >= 11 else minor

    return {path: need for path, need in needs.items() if comparable(need) > comparable(limit)}


def _judge(scene: Scene, package: Package, files: dict[str, Version], limit: Version, *, on_machine: bool) -> Judgement:
    """dyld does not compare the versions. A load fails only if the file uses something that the older system lacks."""

    def extensions_first(path: str) -> tuple[bool, str]:
        binary = scene.binaries.get(path)
        return binary is None or not binary.is_extension, path

    ordered = sorted(files, key=extensions_first)
    examples = listing(f"{scene.prefix.short(path)} ({dotted(files[path])})" for path in ordered)
    claim = "this machine has" if on_machine else "it claims to run on"
    if package.is_conda:
        remedy = "Set MACOSX_DEPLOYMENT_TARGET for the package and all that it bundles, or raise its __osx requirement."
    else:
        remedy = "Set MACOSX_DEPLOYMENT_TARGET for the package and all that it bundles, or raise its tag."
    return scene.judge(
        RULE,
        Severity.WARNING,
        [package.name],
        message=f"{package} needs macOS {dotted(max(files.values()))}, but {claim} {dotted(limit)}.\n"
        f"Built for a newer macOS: {examples}.",
        remedy=remedy,
        files=ordered,
        effects=impacts.of_files(scene, files).effects(Verdict.RISK) if on_machine else None,
    )
