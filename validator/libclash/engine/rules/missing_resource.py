"""A library that opens a Metal library has none."""

from collections.abc import Iterator

from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.model.results import Severity
from libclash.packages.binaries.model import Binary
from libclash.support import paths

RULE = "missing-resource"


def run(scene: Scene) -> Iterator[Judgement]:
    users = {path: binary for path, binary in scene.binaries.items() if binary.metallibs}
    if not users:
        return
    kernels = [path for path in scene.prefix.owners if path.endswith((".metallib", ".metal"))]
    for package, binaries in scene.by_owner(users):
        has_its_own = any(scene.prefix.owners[path] is package and path.endswith(".metallib") for path in kernels)
        lacking = {path: binary for path, binary in binaries.items() if not _finds_any(path, binary, kernels)}
        if not package.judged or has_its_own or not lacking:
            continue
        names = listing(name for binary in lacking.values() for name in binary.metallibs)
        remedy = "Install the .metallib beside the library."
        if impacts.absent_requirements(scene, package):
            remedy += " Or check again with --deps."
        yield scene.judge(
            RULE,
            Severity.WARNING,
            [package.name],
            message=f"{package} opens a Metal library ({names}), but has no .metallib file.\n"
            f"Named in {listing(map(scene.prefix.short, lacking))}. The first GPU call will fail.",
            remedy=remedy,
            files=lacking,
        )


def _finds_any(path: str, binary: Binary, kernels: list[str]) -> bool:
    """Whether a Metal file has a name that the binary holds, or lies beside it."""
    folder = paths.parent(path)
    return any(paths.base_name(kernel) in binary.metallibs or paths.parent(kernel) == folder for kernel in kernels)
