"""A package has neither machine code nor PTX that the described GPU can run."""

from collections.abc import Iterator

from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.model.machine import Gpu
from libclash.model.results import Severity, Verdict
from libclash.packages.binaries.model import CudaUse
from libclash.packages.sources.package import Package

RULE = "gpu-code"


def run(scene: Scene) -> Iterator[Judgement]:
    for gpu in scene.request.machine.gpus:
        by_package = gpu_code_by_package(scene)
        for package, uses in by_package.items():
            lacking = {path: use for path, use in uses.items() if not _suits(use, gpu)}
            if lacking:
                yield _judge(scene, package, gpu, lacking, _severity(scene, gpu, package, lacking, by_package))


def gpu_code_by_package(scene: Scene) -> dict[Package, dict[str, CudaUse]]:
    found: dict[Package, dict[str, CudaUse]] = {}
    for path, binary in scene.binaries.items():
        if binary.cuda and binary.cuda.codes:
            found.setdefault(scene.prefix.owners[path], {})[path] = binary.cuda
    return found


def _suits(use: CudaUse, gpu: Gpu) -> bool:
    return any(code.suits(gpu) for code in use.codes)


def _severity(
    scene: Scene,
    gpu: Gpu,
    package: Package,
    lacking: dict[str, CudaUse],
    by_package: dict[Package, dict[str, CudaUse]],
) -> Severity:
    """Code for special GPUs is usual: a file of its own in a package, or a library that a framework links to."""
    for user in _linking_packages(scene, package):
        if any(_suits(use, gpu) for use in by_package.get(user, {}).values()):
            return Severity.NOTE
    uses = by_package[package]
    if len(lacking) == len(uses):
        return Severity.ERROR
    is_most = 2 * sum(use.size for use in lacking.values()) > sum(use.size for use in uses.values())
    return Severity.WARNING if is_most and impacts.of_files(scene, lacking).required else Severity.NOTE


def _linking_packages(scene: Scene, package: Package) -> set[Package]:
    owners = scene.prefix.owners
    return {
        owners[link.requester.path]
        for process in scene.processes
        for link in process.links
        if link.image and link.requester and link.requester.inside and owners.get(link.image.path) is package
    } - {package}


def _judge(scene: Scene, package: Package, gpu: Gpu, lacking: dict[str, CudaUse], severity: Severity) -> Judgement:
    files = sorted(lacking, key=lambda path: -lacking[path].size)
    codes = sorted(lacking[files[0]].codes, key=lambda code: (code.ptx_version is not None, code.gpu))
    impact = impacts.of_files(scene, files)
    subject = f"{package} has" if severity is Severity.ERROR else f"Parts of {package} have"
    remedy = (
        f"Users: choose a release that is built for {gpu}. "
        f"Maintainers: add -gencode arch=compute_{gpu.major}{gpu.minor},code={gpu}, or PTX for an earlier GPU."
    )
    if severity is Severity.NOTE:
        remedy = "Nothing, unless your work uses those parts."
    return scene.judge(
        RULE,
        severity,
        [package.name, str(gpu)],
        message=f"{subject} no code that runs on {gpu}: {listing(map(scene.prefix.short, files), 3)}.\n"
        f"{scene.prefix.short(files[0])} is built for {listing(map(str, codes), 12)}. It loads, but its kernels fail "
        'with "no kernel image is available for execution on the device".',
        remedy=remedy,
        files=files,
        effects={} if severity is Severity.NOTE else impact.effects(Verdict.RISK),
        location=impact.location,
    )
