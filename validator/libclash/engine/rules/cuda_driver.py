"""The described driver is too old for a package's CUDA runtime, or for the PTX that the GPU would need."""

from collections.abc import Iterator

from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.knowledge import cuda
from libclash.model.machine import Gpu
from libclash.model.platforms import Version, dotted
from libclash.model.results import Severity, Verdict
from libclash.packages.binaries.model import Binary
from libclash.packages.sources.package import Package

RULE = "cuda-driver"


def run(scene: Scene) -> Iterator[Judgement]:
    machine = scene.request.machine
    if machine.cuda is None:
        return
    for package, binaries in scene.by_owner(scene.binaries):
        runtimes = {path: need for path, binary in binaries.items() if (need := _for_runtime(binary))}
        too_new = {path: need for path, need in runtimes.items() if need > machine.cuda}
        if too_new:
            # A package may hold a build for each generation, and choose.
            has_other_build = len(too_new) < len(runtimes) and not impacts.of_files(scene, too_new).required
            if not has_other_build:
                why = 'Its first CUDA call fails with "CUDA driver version is insufficient for CUDA runtime version".'
                yield _judge(scene, package, "runtime", too_new, why)
            continue
        for_ptx = {path: _for_ptx(binary, machine.gpus) for path, binary in binaries.items()}
        too_new = {path: need for path, need in for_ptx.items() if need > machine.cuda}
        if too_new:
            why = (
                "It has no machine code for the GPU, and the driver cannot compile its PTX: "
                '"the provided PTX was compiled with an unsupported toolchain".'
            )
            yield _judge(scene, package, "PTX", too_new, why)


def _for_runtime(binary: Binary) -> Version | None:
    """Return the oldest driver for the runtime that a file holds or links to."""
    names = [binary.name or "", *(dependency.name for dependency in binary.dependencies)]
    releases = [binary.cuda.runtime if binary.cuda else None, *map(cuda.release_of_runtime, names)]
    return max(map(cuda.driver_for_runtime, filter(None, releases)), default=None)


def _for_ptx(binary: Binary, gpus: tuple[Gpu, ...]) -> Version:
    """Return the oldest driver that compiles the PTX on which a GPU depends. With no GPU described, any may do."""
    codes = binary.cuda.codes if binary.cuda else ()
    choices = [[code for code in codes if code.suits(gpu)] for gpu in gpus] or [list(codes)]
    needs = (
        min((cuda.release_of_ptx(code.ptx_version) if code.ptx_version else () for code in suitable), default=())
        for suitable in choices
    )
    return max(needs)


def _judge(scene: Scene, package: Package, kind: str, needs: dict[str, Version], why: str) -> Judgement:
    driver = dotted(scene.request.machine.cuda or ())
    needed = dotted(max(needs.values()))
    impact = impacts.of_files(scene, needs)
    return scene.judge(
        RULE,
        Severity.ERROR,
        [package.name, kind.lower()],
        message=f"The {kind} of {package} needs a driver for CUDA {needed}, and the driver supports {driver}.\n"
        f"Needed by {listing(map(scene.prefix.short, needs), 3)}. {why}",
        remedy=f"Update the driver to one for CUDA {needed}, or choose a release that is built with CUDA {driver}.",
        files=needs,
        effects=impact.effects(Verdict.RISK),
        location=impact.location,
    )
