"""A file that the process needs has no code for its machine."""

from collections.abc import Iterator

from libclash import paths
from libclash.binaries.model import Native
from libclash.loaders.process import Fault
from libclash.results import Severity
from libclash.rules import impact as impacts
from libclash.rules.scene import Judgement, Scene, listing
from libclash.sources.package import Form, Package

RULE = "wrong-architecture"


def run(scene: Scene) -> Iterator[Judgement]:
    prefix = scene.prefix
    failures = (one for process in scene.processes for one in process.failures if one.fault is Fault.UNFIT_FILE)
    asked_for = [failure.link.unfit for failure in failures if failure.link and failure.link.unfit in prefix.owners]
    misfits: dict[Package, dict[str, Native]] = {}
    for path in dict.fromkeys([*filter(None, asked_for), *_misplaced(scene)]):
        if (native := prefix.native(path)) and native.slices:
            misfits.setdefault(prefix.owners[path], {})[path] = native
    for package, files in misfits.items():
        impact = impacts.of_files(scene, files)
        nothing_fits = not any(prefix.owners[path] is package for path in scene.binaries)
        if not package.judged and not impact.orders:
            continue
        kinds = listing(
            f"{one.os} {one.machine}" + " (not macOS)" * (one.apple_platform != 1)
            for native in files.values()
            for one in native.slices
        )
        ending = "Nothing in it can be loaded." if nothing_fits else impact.consequence()
        yield scene.judge(
            RULE,
            Severity.ERROR if nothing_fits else impact.severity,
            [package.name],
            message=f"{package} is installed on {prefix.layout.platform}, but holds code for {kinds} only.\n"
            f"In {listing(map(prefix.short, files))}. {ending}",
            remedy="Build every binary for each architecture that the package claims, or correct its tag.",
            files=files,
            effects=impact.effects(),
        )


def _misplaced(scene: Scene) -> Iterator[str]:
    """Files that nothing asks for, but that can only have been meant for this platform."""
    layout, fitting = scene.prefix.layout, {scene.prefix.owners[path] for path in scene.binaries}
    for path, native in scene.natives.items():
        owner = scene.prefix.owners[path]
        if path in scene.binaries or not (owner.promises or owner.form is Form.BUILDING):
            continue
        public = paths.parent(path) in (layout.library_folder, layout.script_folder) and not path.endswith(".exe")
        meant = (one.is_extension or (one.is_library and one.os is layout.platform.os) for one in native.slices)
        if public or (owner not in fitting and any(meant)):
            yield path
