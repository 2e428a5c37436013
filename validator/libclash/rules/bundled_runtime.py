"""A package carries a runtime that its channel provides."""

from collections.abc import Iterator

from libclash.knowledge import runtimes
from libclash.loaders.process import runtime_of
from libclash.results import Severity
from libclash.rules.scene import Judgement, Scene, listing
from libclash.sources.package import Form

RULE = "bundled-runtime"


def run(scene: Scene) -> Iterator[Judgement]:
    for package, binaries in scene.judged_binaries():
        if package.name in runtimes.RUNTIME_PROVIDERS or (package.form is Form.INSTALLED and not package.is_conda):
            continue
        carried: dict[runtimes.Family, list[str]] = {}
        for path, binary in binaries.items():
            if family := runtime_of(path, binary):
                carried.setdefault(family, []).append(path)
        for family, files in carried.items():
            static = all(runtimes.is_static(path, binaries[path].name) for path in files)
            remedy = "Nothing, unless it is used beside another copy. Check it with the packages that it is used with."
            if package.is_conda:
                remedy = f"Depend on {family.conda_package} and link to its library."
            yield scene.judge(
                RULE,
                Severity.ERROR if package.is_conda else Severity.NOTE,
                [package.name, family.key],
                message=f"{package} carries its own {family.title}{', linked statically' * static}: "
                f"{listing(map(scene.prefix.short, files))}."
                + f"\nOther conda packages use the copy in {family.conda_package}, so a process gets two."
                * package.is_conda,
                remedy=remedy,
                files=files,
                mendable=package.is_conda and not static,
            )
