"""What a conda package declares, beside what its files link to."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from libclash.engine.loaders.process import Link
from libclash.engine.rules.scene import Scene
from libclash.model import conda_specs
from libclash.packages.sources import conda_libraries
from libclash.packages.sources.package import Form, Package
from libclash.support import paths


@dataclass(frozen=True)
class ForeignLink:
    """A request that a file of another package answers."""

    file: str
    request: str
    answer: str
    providers: tuple[Package, ...]
    """The owners of the name that was asked for, and then the owner of the file behind that name."""


@dataclass
class Declarations:
    scene: Scene
    package: Package
    specs: tuple[str, ...]
    """Its run requirements."""
    run_exports: tuple[str, ...] | None
    """Of every kind. None where they are unknown."""

    @functools.cached_property
    def by_name(self) -> dict[str, Package]:
        return conda_libraries.conda_packages(self.scene.prefix)

    @functools.cached_property
    def required(self) -> dict[Package, list[Package]]:
        """Each requirement that is in the prefix, with its parts."""
        found = filter(None, (self.by_name.get(conda_specs.name_in(spec)) for spec in self.specs))
        return {package: conda_libraries.with_parts(package, self.by_name) for package in found}

    @functools.cached_property
    def links(self) -> list[ForeignLink]:
        found: dict[tuple[str, str], ForeignLink] = {}
        owners = self.scene.prefix.owners
        for process in self.scene.processes:
            for link in process.links:
                file = _asking_file(link)
                if owners.get(file) is not self.package or not link.image or not link.image.inside:
                    continue
                if (file, link.request) not in found:
                    answer = link.image.path
                    providers = self._providers(link.request, answer)
                    found[file, link.request] = ForeignLink(file, link.request, answer, providers)
        return [link for link in found.values() if self.package not in link.providers]

    def _providers(self, request: str, answer: str) -> tuple[Package, ...]:
        """`libblas.so.3` is one package's link to another's file, and to declare either is enough."""
        prefix = self.scene.prefix
        name = paths.base_name(request)
        places = [paths.join(folder, name) for folder in (prefix.layout.library_folder, paths.parent(answer))]
        providers = []
        for path in (*places, answer):
            if path in prefix.owners:
                providers += prefix.shared_paths.get(path, [prefix.owners[path]])
        return tuple(dict.fromkeys(providers))


def _asking_file(link: Link) -> str:
    if link.requester and link.requester.path:
        return link.requester.path
    return link.cause.location.file if link.cause.location else ""


def of_judged_packages(scene: Scene) -> Iterator[Declarations]:
    """Yield one for each conda package that is being released. Who checks an environment cannot change its recipes."""
    for package in scene.prefix.packages:
        if package.judged and package.form is Form.CONDA:
            yield Declarations(scene, package, package.requires, package.exported_specs)
        elif package.future_requires is not None:
            yield Declarations(scene, package, package.future_requires, package.exported_specs)


def is_partner(scene: Scene, package: Package) -> bool:
    """Whether a package was named only to choose the version of another target's requirement.

    Outputs of one recipe share their version, so they are not each other's partners.
    """
    for other in scene.prefix.packages:
        is_other_release = other.judged and other.form is Form.CONDA and other.version != package.version
        if is_other_release and package.name in map(conda_specs.name_in, other.requires):
            return True
    return False
