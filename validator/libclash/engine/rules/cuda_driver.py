"""The described driver is too old for a package's CUDA runtime, or for the PTX that the GPU would need."""

from collections.abc import Iterator

from libclash.engine.rules import impact as impacts
from libclash.engine.rules.gpu_code import is_the_main_code
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.knowledge import cuda
from libclash.model.machine import Gpu
from libclash.model.platforms import Version, dotted
from libclash.model.results import Severity, Verdict
from libclash.packages.binaries.model import Binary

RULE = "cuda-driver"
_WHY = {
    "runtime": 'The first CUDA call fails with "CUDA driver version is insufficient for CUDA runtime version".',
    "PTX": "There is no machine code for the GPU, and the driver cannot compile the PTX: "
    '"the provided PTX was compiled with an unsupported toolchain".',
}


def run(scene: Scene) -> Iterator[Judgement]:
    machine = scene.request.machine
    if machine.cuda is None:
        return
    on_new_runtimes: dict[str, Version] = {}
    for package, binaries in scene.by_owner(scene.binaries):
        runtimes = {path: need for path, binary in binaries.items() if (need := _for_runtime(binary))}
        too_new = {path: need for path, need in runtimes.items() if need > machine.cuda}
        # A package may hold a build for each generation, and choose.
        if too_new and (len(too_new) == len(runtimes) or impacts.of_files(scene, too_new).required):
            on_new_runtimes |= too_new
            continue
        for_ptx = {path: _for_ptx(binary, machine.gpus) for path, binary in binaries.items()}
        too_new = {path: need for path, need in for_ptx.items() if need > machine.cuda}
        if too_new:
            severity = Severity.ERROR if is_the_main_code(scene, package, too_new) else Severity.NOTE
            yield _judge(scene, [package.name, "ptx"], "PTX", too_new, severity)
    if on_new_runtimes:
        yield _judge(scene, ["runtime"], "runtime", on_new_runtimes, Severity.ERROR)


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


def _judge(scene: Scene, key: list[str], kind: str, needs: dict[str, Version], severity: Severity) -> Judgement:
    """The packages that others only serve come first: they are the ones to choose again."""
    owners = scene.prefix.owners
    required = {name for path in needs for name in owners[path].requirement_names}
    files = sorted(needs, key=lambda path: owners[path].name in required)
    driver = dotted(scene.request.machine.cuda or ())
    needed = dotted(max(needs.values()))
    impact = impacts.of_files(scene, needs)
    return scene.judge(
        RULE,
        severity,
        key,
        message=f"The {kind} of {listing((str(owners[path]) for path in files), 2)} needs a driver for CUDA {needed}, "
        f"and the driver supports {driver}.\nNeeded by {listing(map(scene.prefix.short, files), 3)}. {_WHY[kind]}",
        remedy=f"Update the driver to one for CUDA {needed}, or choose a release that is built with CUDA {driver}.",
        files=files,
        effects=impact.effects(Verdict.RISK) if severity is Severity.ERROR else {},
        location=impact.location,
    )
