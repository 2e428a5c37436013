"""A Mach-O file or Metal library needs a newer macOS than its package promises, or than the machine has."""

from collections.abc import Iterator

from libclash.platforms import OS, Version, dotted
from libclash.results import Severity
from libclash.rules import impact as impacts
from libclash.rules.scene import Judgement, Scene, listing
from libclash.sources.package import Package

RULE = "os-too-old"


def _release(version: Version) -> Version:
    """From macOS 11 on, tags carry no minor version. Old tools call 11 "10.16"."""
    return (11,) if version[:2] == (10, 16) else version[:1] if version >= (11,) else version[:2]


def run(scene: Scene) -> Iterator[Judgement]:
    if scene.system.platform.os is not OS.MACOS:
        return
    needs: dict[Package, dict[str, Version]] = {}
    for path, native in scene.natives.items():
        binary = scene.binaries.get(path)
        if needed := binary.minimum_os if binary else native.metallib_os:
            needs.setdefault(scene.prefix.owners[path], {})[path] = needed
    for package, files in needs.items():
        machine, promise = scene.system.version, package.promises.get(scene.system.platform)
        for limit in filter(None, (machine, promise)):
            if newer := {path: need for path, need in files.items() if _release(need) > _release(limit)}:
                yield _judge(scene, package, newer, limit, on_machine=limit is machine)
                break


def _judge(scene: Scene, package: Package, files: dict[str, Version], limit: Version, *, on_machine: bool) -> Judgement:
    impact = impacts.of_files(scene, files) if on_machine else impacts.Impact()
    ordered = sorted(files, key=lambda path: (not (one := scene.binaries.get(path)) or not one.is_extension, path))
    examples = listing(f"{scene.prefix.short(path)} ({dotted(files[path])})" for path in ordered)
    claim = "this machine has" if on_machine else "it claims to run on"
    return scene.judge(
        RULE,
        Severity.ERROR if impact.required else Severity.WARNING,
        [package.name],
        message=f"{package} needs macOS {dotted(max(files.values()))}, but {claim} {dotted(limit)}.\n"
        f"Built for a newer macOS: {examples}.",
        remedy="Set MACOSX_DEPLOYMENT_TARGET for the package and all that it bundles, or raise its tag.",
        files=ordered,
        effects=impact.effects(),
    )
