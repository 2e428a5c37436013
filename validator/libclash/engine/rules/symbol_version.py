"""An ELF file needs a newer glibc or libstdc++ than the machine has, or than its package promises."""

from collections.abc import Iterator

from libclash.engine.loaders.process import Failure, Fault
from libclash.engine.rules import culprits, file_clobber, library_wheels
from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.engine.rules.shadowed_library import culprit
from libclash.knowledge import runtimes, systems
from libclash.model.platforms import Version, dotted, leading_version
from libclash.model.results import Severity
from libclash.packages.binaries.model import Binary
from libclash.packages.sources.package import Package

RULE = "symbol-version"


def run(scene: Scene) -> Iterator[Judgement]:
    def asker_and_provider(failure: Failure) -> tuple[str, str] | None:
        provider = failure.link.image if failure.link else None
        if failure.fault is not Fault.NO_VERSION or provider is None:
            return None
        if culprit(scene, failure) or file_clobber.explains(scene, failure):
            return None  # Another rule reports the cause.
        return scene.owner_name(impacts.asker(failure)), provider.path

    failing = set()
    for (name, provider), impact in impacts.of_failures(scene, asker_and_provider):
        failing.add(name)
        if provider in scene.prefix.owners and any(
            library_wheels.is_offered(scene, path) for path in impact.requesters
        ):
            impact.required = True
        remedy = "Build against an older version of the library, or require a newer one."
        if scene.system.is_image and provider not in scene.prefix.owners:
            remedy = "Use a newer image, or a release that is built for an older system."
        lines = [
            f"{name} needs {listing(impact.names)}, which {scene.prefix.describe(provider)} does not define.",
            f"Needed by {listing(map(scene.prefix.short, impact.requesters))}. {impact.consequence()}",
        ]
        blamed = culprits.of_symbols(scene, impact.failures[0])
        if blamed:
            lines.append(blamed.admission())
        yield scene.judge(
            RULE,
            impact.severity,
            [name, runtimes.stem(provider)],
            message="\n".join(lines),
            remedy=remedy,
            files=[*impact.requesters, provider],
            effects=impact.effects(),
            location=impact.location,
        )
    for package, binaries in scene.judged_binaries():
        promise = package.promises.get(scene.system.platform)
        if promise and not scene.system.platform.musl and package.name not in failing:
            yield from _beyond_promise(scene, package, binaries, promise)
            yield from _not_for_the_image(scene, package, promise)


def _not_for_the_image(scene: Scene, package: Package, promise: Version) -> Iterator[Judgement]:
    glibc = scene.system.version if scene.system.is_image else None
    if glibc and promise[:2] > glibc:
        yield scene.judge(
            RULE,
            Severity.ERROR,
            [package.name, "image"],
            message=f"{package} is for glibc {dotted(promise)} or later, and {scene.request.machine.image} has "
            f"{dotted(glibc)}.\nInstallers refuse it there.",
            remedy="Use a newer image, or a release that is built for an older system.",
            files=[],
            owners=[package],
        )


def _beyond_promise(scene: Scene, package: Package, binaries: dict[str, Binary], glibc: Version) -> Iterator[Judgement]:
    limits = {"GLIBC": glibc}
    if not package.is_conda:
        limits |= systems.libstdcxx_limits(glibc, scene.system.platform.machine)
    excess: dict[str, list[str]] = {}
    for path, binary in binaries.items():
        for version in _versions_asked_of_the_system(scene, binary):
            family, _, number = version.partition("_")
            limit = limits.get(family)
            if limit and leading_version(number)[: len(limit)] > limit:
                excess.setdefault(version, []).append(path)
    if excess:
        newest = sorted(excess, key=lambda version: leading_version(version.partition("_")[2]), reverse=True)
        files = [path for version in newest for path in excess[version]]
        yield scene.judge(
            RULE,
            Severity.WARNING,
            [package.name, "tag"],
            message=f"{package} claims to run with glibc {dotted(glibc)}, but needs {listing(newest)}.\n"
            f"Needed by {listing(map(scene.prefix.short, files))}.",
            remedy="Build on the older system, or raise the wheel's tag or the package's __glibc requirement.",
            for_users="Choose another release, if you have such a system.",
            is_about_other_machines=True,
            files=files,
        )


def _versions_asked_of_the_system(scene: Scene, binary: Binary) -> Iterator[str]:
    for dependency in binary.dependencies:
        if scene.system.is_c_runtime(dependency.name):
            yield from dependency.versions
