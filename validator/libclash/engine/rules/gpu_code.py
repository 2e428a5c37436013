"""A package has neither machine code nor PTX that the described GPU can run."""

from collections.abc import Collection, Iterator

from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.model.machine import Gpu
from libclash.model.results import Severity, Verdict
from libclash.packages.binaries.model import CudaUse
from libclash.packages.sources.package import Package

RULE = "gpu-code"


def run(scene: Scene) -> Iterator[Judgement]:
    for gpu in scene.request.machine.gpus:
        for package, uses in _by_package(scene).items():
            lacking = {path: use for path, use in uses.items() if not _suits(use, gpu)}
            if lacking:
                is_grave = is_the_main_code(scene, package, lacking)
                yield _judge(scene, package, gpu, lacking, Severity.ERROR if is_grave else Severity.NOTE)


def is_the_main_code(scene: Scene, package: Package, files: Collection[str]) -> bool:
    """Whether work on a GPU cannot do without these files of a package.

    Code for special GPUs is usual: a file of its own in a package, or a library that a framework links to.
    """
    by_package = _by_package(scene)
    has_modules = any(binary.is_extension for _, native in package.natives() for binary in native.slices)
    if not has_modules and not by_package.keys().isdisjoint(_linking_packages(scene, package)):
        return False
    sizes = {path: use.size for path, use in by_package[package].items()}
    is_most = 2 * sum(sizes[path] for path in files) > sum(sizes.values())
    return len(files) == len(sizes) or (is_most and impacts.of_files(scene, files).required)


def _by_package(scene: Scene) -> dict[Package, dict[str, CudaUse]]:
    found: dict[Package, dict[str, CudaUse]] = {}
    for path, binary in scene.binaries.items():
        if binary.cuda and binary.cuda.codes:
            found.setdefault(scene.prefix.owners[path], {})[path] = binary.cuda
    return found


def _suits(use: CudaUse, gpu: Gpu) -> bool:
    return any(code.suits(gpu) for code in use.codes)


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
    remedy = f"Add -gencode arch=compute_{gpu.major}{gpu.minor},code={gpu}, or PTX for an earlier GPU."
    for_users = f"Choose a release that is built for {gpu}."
    if severity is Severity.NOTE:
        remedy = "Nothing, unless your work uses those parts."
        for_users = ""
    return scene.judge(
        RULE,
        severity,
        [package.name, str(gpu)],
        message=f"{subject} no code that runs on {gpu}: {listing(map(scene.prefix.short, files), 3)}.\n"
        f"{scene.prefix.short(files[0])} is built for {listing(map(str, codes), 12)}. It loads, but its kernels fail "
        'with "no kernel image is available for execution on the device".',
        remedy=remedy,
        for_users=for_users,
        files=files,
        effects={} if severity is Severity.NOTE else impact.effects(Verdict.RISK),
        location=impact.location,
    )
