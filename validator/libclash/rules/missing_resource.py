"""A library that opens a Metal library has none."""

from collections.abc import Iterator

from libclash import paths
from libclash.results import Severity
from libclash.rules import impact as impacts
from libclash.rules.scene import Judgement, Scene, listing

RULE = "missing-resource"


def run(scene: Scene) -> Iterator[Judgement]:
    needing = {path: binary for path, binary in scene.binaries.items() if binary.metallibs}
    present = [path for path in scene.prefix.owners if path.endswith((".metallib", ".metal"))] if needing else []
    for package, binaries in scene.by_owner(needing):
        own = any(scene.prefix.owners[path] is package and path.endswith(".metallib") for path in present)
        lacking = {
            path: binary.metallibs
            for path, binary in binaries.items()
            if not any(
                paths.base_name(one) in binary.metallibs or paths.parent(one) == paths.parent(path) for one in present
            )
        }
        if package.judged and lacking and not own:
            absent = impacts.absent_requirements(scene, package)
            names = listing(name for wanted in lacking.values() for name in wanted)
            yield scene.judge(
                RULE,
                Severity.WARNING,
                [package.name],
                message=f"{package} opens a Metal library ({names}), but has no .metallib file.\n"
                f"Named in {listing(map(scene.prefix.short, lacking))}. The first GPU call will fail.",
                remedy="Install the .metallib beside the library." + " Or check again with --deps." * bool(absent),
                files=lacking,
            )
