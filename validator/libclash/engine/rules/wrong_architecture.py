"""A file that the process needs has no code for its machine."""

from collections.abc import Iterator

from libclash.engine.loaders.process import Fault
from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.model.results import Severity
from libclash.packages.binaries.model import Binary, Native
from libclash.packages.sources.package import Form, Package
from libclash.support import paths

RULE = "wrong-architecture"


def run(scene: Scene) -> Iterator[Judgement]:
    prefix = scene.prefix
    with_fitting_code = {prefix.owners[path] for path in scene.binaries}
    misfits: dict[Package, dict[str, Native]] = {}
    for path in (*_asked_for(scene), *_misplaced(scene, with_fitting_code)):
        native = prefix.native(path)
        if native and native.slices and not prefix.binary(path):
            misfits.setdefault(prefix.owners[path], {})[path] = native
    for package, files in misfits.items():
        impact = impacts.of_files(scene, files)
        if not package.judged and not impact.orders:
            continue
        severity = impact.severity
        consequence = impact.consequence()
        if package not in with_fitting_code:
            severity = Severity.ERROR
            consequence = "Nothing in it can be loaded."
        kinds = listing(_kind(binary) for native in files.values() for binary in native.slices)
        yield scene.judge(
            RULE,
            severity,
            [package.name],
            message=f"{package} is installed on {prefix.layout.platform}, but holds code for {kinds} only.\n"
            f"In {listing(map(prefix.short, files))}. {consequence}",
            remedy="Build every binary for each architecture that the package claims, or correct its tag.",
            files=files,
            effects=impact.effects(),
        )


def _kind(binary: Binary) -> str:
    kind = f"{binary.os} {binary.machine}"
    return f"{kind} (not macOS)" if binary.is_for_other_apple_system else kind


def _asked_for(scene: Scene) -> Iterator[str]:
    """Yield the files that a failed search had to pass over."""
    for process in scene.processes:
        for failure in process.failures:
            unfit = failure.link.unfit if failure.link else None
            if failure.fault is Fault.UNFIT_FILE and unfit and unfit in scene.prefix.owners:
                yield unfit


def _misplaced(scene: Scene, with_fitting_code: set[Package]) -> Iterator[str]:
    """Yield the files that nothing asks for, but that can only have been meant for this platform."""
    layout = scene.prefix.layout
    for path, native in scene.natives.items():
        owner = scene.prefix.owners[path]
        if path in scene.binaries or not (owner.promises or owner.form is Form.BUILDING):
            continue
        is_public = paths.parent(path) in (layout.library_folder, layout.script_folder) and not path.endswith(".exe")
        is_loadable_code = any(
            binary.is_extension or (binary.is_library and binary.os is layout.platform.os) for binary in native.slices
        )
        if is_public or (is_loadable_code and owner not in with_fitting_code):
            yield path
