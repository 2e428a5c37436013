"""A package carries a runtime that its channel provides."""

from collections.abc import Iterator

from libclash.engine.loaders.process import runtime_of
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.knowledge import runtimes
from libclash.model.results import Severity
from libclash.packages.sources.package import Form, Package

RULE = "bundled-runtime"


def run(scene: Scene) -> Iterator[Judgement]:
    for package, binaries in scene.judged_binaries():
        if package.name in runtimes.RUNTIME_PROVIDERS or (package.form is Form.INSTALLED and not package.is_conda):
            continue
        carried: dict[runtimes.Family, list[str]] = {}
        for path, binary in binaries.items():
            family = runtime_of(path, binary)
            if family:
                carried.setdefault(family, []).append(path)
        for family, files in carried.items():
            is_static = all(runtimes.is_static(path, binaries[path].name) for path in files)
            yield _judge(scene, package, family, files, is_static=is_static)


def _judge(scene: Scene, package: Package, family: runtimes.Family, files: list[str], *, is_static: bool) -> Judgement:
    form = f"{family.title}, linked statically" if is_static else family.title
    message = f"{package} carries its own {form}: {listing(map(scene.prefix.short, files))}."
    severity = Severity.NOTE
    remedy = "Nothing, unless it is used beside another copy. Check it with the packages that it is used with."
    if package.is_conda:
        message += f"\nOther conda packages use the copy in {family.conda_package}, so a process gets two."
        severity = Severity.ERROR
        remedy = f"Depend on {family.conda_package} and link to its library."
    return scene.judge(
        RULE,
        severity,
        [package.name, family.key],
        message=message,
        remedy=remedy,
        files=files,
        mendable=package.is_conda and not is_static,
    )
